import type { Command } from 'commander';

/** kubectl takes options before a command's name too, as in `-n sales status`. This puts the name first. */
export function commandFirst(program: Command, args: string[]): string[] {
  if (!args[0]?.startsWith('-')) return args;
  const at = args.findIndex((arg, index) => {
    const command = program.commands.find((each) => each.name() === arg);
    const isValue = command?.options.some(
      ({ required, short, long }) => required && [short, long].includes(args[index - 1]),
    );
    return command && !isValue;
  });
  return at < 0 ? args : [args[at]!, ...args.toSpliced(at, 1)];
}
