import { Option, type Command } from 'commander';
import { addCommand, address, filenameOption, stateOption, withPlanOptions } from '../options.js';

export function addRunCommand(program: Command): void {
  const run = addCommand(
    program,
    'run',
    'publish, without a cluster',
    'run -f manifests/ --state state/',
    'run -f manifests/ --state state/ --once',
  )
    .addOption(filenameOption().makeOptionMandatory())
    .addOption(stateOption().makeOptionMandatory())
    .option('--once', 'load, catch up, deliver everything and exit; with 1 if anything is left undone')
    .option('--listen <host:port>', 'serve metrics, status and the REST API', address)
    .addOption(
      new Option('--log-level <level>', 'the least that is logged')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info')
        .env('SLUICE_LOG_LEVEL'),
    );
  withPlanOptions(run).action(async (options) => (await import('../run.js')).run(options));
}
