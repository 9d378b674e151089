import { Option, type Command } from 'commander';
import type { Result, Target } from '../targets/target.js';
import { addCommand, positiveInteger, repeated, type TargetOptions, withTargetOptions } from '../terminal/options.js';

export function addFlowCommand(program: Command, name: string, description: string, ...examples: string[]): Command {
  const command = addCommand(program, `${name} [flows...]`, description, ...examples);
  return withTargetOptions(command.option('-l, --selector <labels>', 'the flows with these labels'));
}

function forEachFlow<Options extends TargetOptions>(
  work: (target: Target, flow: string, options: Options) => Promise<Result>,
): (names: string[], options: Options) => Promise<void> {
  return async (names, options) =>
    (await import('../actions/act.js')).each(names, options, (target, flow) => work(target, flow, options));
}

export function addInspectCommands(program: Command): void {
  addFlowCommand(
    program,
    'status',
    'show flows and their tables',
    'status -f manifests --state state',
    'status erp -n sales',
    'status -A --watch',
  )
    .addOption(
      new Option('-A, --all-namespaces', 'one line for each flow of the cluster').conflicts(['filename', 'state']),
    )
    .option('-w, --watch', 'keep showing it; with -o json, one line for each change')
    .action(async (names, options) => (await import('../actions/status.js')).status(names, options));

  addFlowCommand(program, 'history', 'show past runs, per flow and table', 'history billing -f manifests --state state')
    .option('--limit <runs>', 'the most runs to show of each flow', positiveInteger, 20)
    .action(async (names, options) => (await import('../actions/inspect.js')).history(names, options));

  addFlowCommand(
    program,
    'errors',
    'show the messages in Error, and why',
    'errors -n sales',
    'errors erp -n sales --payload MESSAGE > rows.ndjson',
    'errors erp -n sales --discard --table invoice',
  )
    .option('--payload <message>', "print a message's records")
    .addOption(new Option('--discard [message]', 'remove messages for good, which leaves a gap').conflicts('payload'))
    .option('--table <name>', "only this table's messages; repeatable", repeated)
    .option('--all', 'with --discard: every message in Error')
    .action(async (names, options) => (await import('../actions/inspect.js')).errors(names, options));

  const verify = addCommand(
    program,
    'verify <flow>',
    'compare the destination with the source',
    'verify erp -f manifests --state state',
    'verify erp --repair -n sales',
  )
    .option('--repair', 'publish the differences, deletes included')
    .option('--table <name>', 'only this table; repeatable', repeated);
  withTargetOptions(verify).action(async (flow, options) =>
    (await import('../actions/verify.js')).verify(flow, options),
  );

  const query = addCommand(
    program,
    'query <flow> <sql>',
    'run a SELECT on the current rows of an Iceberg or files destination',
    'query erp "SELECT count(*) FROM invoice" -f manifests --state state',
    'query erp "SHOW TABLES" -n sales',
  ).option('--limit <rows>', 'the most rows to show', positiveInteger, 1000);
  withTargetOptions(query).action(async (flow, sql, options) =>
    (await import('../actions/query.js')).query(flow, sql, options),
  );
}

export function addActionCommands(program: Command): void {
  addFlowCommand(
    program,
    'publish',
    'run flows now, and deliver what they hold',
    'publish billing -f manifests --state state',
    'publish -l team=finance -n sales',
  )
    .option('--no-wait', 'only request the run')
    .action(async (names, options) => (await import('../actions/act.js')).publish(names, options));

  addFlowCommand(
    program,
    'reload',
    'read tables again, and delete the rows that are gone',
    'reload erp --table invoice -n sales',
  )
    .option('--table <name>', 'only this table; repeatable', repeated)
    .action(forEachFlow((target, flow, { table }: TargetOptions & { table?: string[] }) => target.reload(flow, table)));

  addFlowCommand(program, 'reset', 'retry the messages in Error now', 'reset erp -n sales').action(
    forEachFlow((target, flow) => target.reset(flow)),
  );

  addFlowCommand(program, 'suspend', 'pause flows', 'suspend erp -n sales').action(
    forEachFlow((target, flow) => target.setSuspended(flow, true)),
  );

  addFlowCommand(program, 'resume', 'go on with suspended flows', 'resume erp -n sales').action(
    forEachFlow((target, flow) => target.setSuspended(flow, false)),
  );

  addFlowCommand(
    program,
    'drop',
    "remove a flow's slot, publication and triggers from its source",
    'drop erp -f manifests --state state',
    'drop erp -f manifests -n sales',
  ).action(async (names, options) => (await import('../actions/cleanup.js')).drop(names, options));

  const erase = addCommand(
    program,
    'erase <flow> <object>',
    'remove rows or columns from the destination, history included',
    'erase erp customer --key 17 42 -n sales',
    'erase erp customer --column ssn --yes -f manifests --state state',
  )
    .option('--key <values...>', 'the rows with these keys; a key of several columns is a JSON array')
    .addOption(new Option('--column <names...>', 'these columns of every row').conflicts('key'))
    .option('--yes', 'carry it out; otherwise it only shows what it would do');
  withTargetOptions(erase).action(async (flow, object, options) =>
    (await import('../actions/erase.js')).erase(flow, object, options),
  );

  const orphans = addCommand(
    program,
    'orphans',
    'list what flows that no longer exist left in the sources',
    'orphans -n sales',
    'orphans --drop NAME -f manifests --state state',
  )
    .option('--drop <name>', 'remove it from its database')
    .addOption(new Option('--forget <name>', 'stop reporting one whose database is gone').conflicts('drop'));
  withTargetOptions(orphans).action(async (options) => (await import('../actions/cleanup.js')).orphans(options));
}
