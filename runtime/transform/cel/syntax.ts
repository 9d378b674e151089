import { type ASTNode, parse } from '@marcbachmann/cel-js';

/** CEL's tokens, as far as it takes to find those that the parser lacks. */
const TOKEN = new RegExp(
  [
    /\/\/.*/,
    /[rR](?<long>"""|''')[^]*?\k<long>|[rR](?<short>["']).*?\k<short>/,
    /[bB]?(?<quote>"""|'''|["'])(?:\\.|[^\\])*?\k<quote>/,
    /`[^`\n]+`/,
    /\d*\.\d+|\w+|[^ \t\r\n]/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'g',
);

const endsOperand = (token: string): boolean => token !== 'in' && /[\w)\]}"'`]$/.test(token);

/**
 * Parses CEL. The parser lacks `.5`, `.name`, a field in backticks, a form feed, and a raw string that ends in a
 * backslash. It gets stand-ins of the same length for them, so positions hold, and values are read from the text.
 */
export function syntaxOf(text: string): ASTNode {
  let previous = '';
  const standIn = (token: string, at: number): string => {
    if (token === '\f') return ' ';
    if (token.startsWith('//')) return token;
    const before = previous;
    previous = token;
    if (/^[rR]["']/.test(token)) return token.replaceAll('\\', '_');
    if (before === '.' && /^`.+`$/.test(token)) return '_'.repeat(token.length);
    if (endsOperand(before)) return token;
    if (/^\.\d/.test(token)) return `0${token.slice(1)}`;
    return token === '.' && /[a-z_]/i.test(text[at + 1] ?? '') ? ' ' : token;
  };
  const readable = text.replace(TOKEN, (token, ...rest: unknown[]) => standIn(token, rest.at(-3) as number));
  return parse(readable).ast;
}

/** The content of a raw string, or undefined for any other literal. */
export const rawIn = (literal: string): string | undefined => /^[rR]("""|'''|["'])(.*)\1$/s.exec(literal)?.[2];
