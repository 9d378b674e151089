import type { Command } from 'commander';
import { addCommand, filenameOption, outputOption } from '../options.js';

export function addSetupCommands(program: Command): void {
  addCommand(program, 'validate', 'check manifests, offline', 'validate -f sluice.yaml -f secret.yaml')
    .addOption(filenameOption().makeOptionMandatory())
    .addOption(outputOption())
    .action(async (options) => (await import('../validate.js')).validate(options));
}
