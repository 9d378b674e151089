import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { addDemoCommand } from './commands/demo.js';
import { addActionCommands, addInspectCommands } from './commands/flows.js';
import { addLakeCommand } from './commands/lake.js';
import { addOperatorCommand } from './commands/operator.js';
import { addRunCommand } from './commands/run.js';
import { addSetupCommands } from './commands/setup.js';
import { commandFirst } from './terminal/arguments.js';
import { BAD_INPUT, fail, FAILED } from './terminal/exit.js';

const { description, version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
  description: string;
  version: string;
};

// A command's file only declares it, and imports what does the work when it runs: `--help` loads no driver.
const program = new Command('sluice')
  .description(description)
  .version(version)
  .commandsGroup('Help:')
  .helpCommand(true)
  .exitOverride();
addSetupCommands(program.commandsGroup('Set up:'));
addInspectCommands(program.commandsGroup('Look at flows:'));
addActionCommands(program.commandsGroup('Act on flows:'));
program.commandsGroup('Run:');
addRunCommand(program);
addOperatorCommand(program);
addLakeCommand(program);
addDemoCommand(program);

// A reader such as `head` may leave before the output ends.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? undefined : FAILED));

export async function main(): Promise<void> {
  try {
    await program.parseAsync(commandFirst(program, process.argv.slice(2)), { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode && BAD_INPUT;
    else fail(error);
  }
}
