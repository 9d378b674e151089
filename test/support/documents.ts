import { readFileSync } from 'node:fs';

/** The fenced blocks of a Markdown file that are in this language. */
export function blocksOf(file: string, language: string) {
  const blocks = readFileSync(file, 'utf8').matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'));
  return [...blocks].map(([, block]) => block!);
}

/** What follows `program` wherever the file gives it as a command, in a block or in a line of text. Each comes once. */
export function commandsOf(file: string, program: string) {
  const found = readFileSync(file, 'utf8').matchAll(new RegExp(`(?:^|\`)${program}([^\`#\\n]+)`, 'gm'));
  return [...new Set([...found].map(([, command]) => command!.trim()))];
}
