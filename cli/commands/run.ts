import type { Command } from 'commander';
import {
  addCommand,
  address,
  filenameOption,
  logLevelOption,
  namespaceOption,
  stateOption,
  withPlanOptions,
} from '../terminal/options.js';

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
    .addOption(namespaceOption())
    .option('--once', 'load, catch up, deliver everything and exit; with 1 if anything is left undone')
    .option('--listen <host:port>', 'serve metrics, status and the REST API', address)
    .addOption(logLevelOption());
  withPlanOptions(run).action(async (options) => {
    (await import('../../runtime/transform/pool.js')).startEarly();
    await (await import('../actions/run.js')).run(options);
  });
}
