import { Option, type Command } from 'commander';
import { addCommand, filenameOption, outputOption, repeated, stateOption } from '../terminal/options.js';
import { addFlowCommand } from './flows.js';

export function addSetupCommands(program: Command): void {
  addCommand(
    program,
    'init',
    'read a database and write the manifests that publish it',
    'init postgres://sluice:secret@localhost/erp --ionapi lake.ionapi',
    "init mysql://sluice:secret@localhost/erp --table 'invoice*'",
    'init sqlite:erp.db --to iceberg:lake',
  )
    .argument('[database-url]', 'by default $DATABASE_URL, which keeps the password out of the process list')
    .option(
      '--to <where>',
      'iceberg, parquet, csv or ndjson, with an optional :DIRECTORY or :s3://BUCKET/PREFIX; or a database URL',
    )
    .addOption(new Option('--ionapi <file>', 'publish to the Data Lake of this .ionapi file').conflicts('to'))
    .option('--logical-id <id>', 'the logical ID that data is sent from')
    .option('--table <pattern>', 'publish only these tables; repeatable', repeated)
    .addOption(
      new Option('--capture <how>', 'by default Log where the server allows it, else Triggers').choices([
        'Log',
        'Triggers',
        'Compare',
      ]),
    )
    .option('--name <name>', "the name of the resources; by default, the database's")
    .option('-n, --namespace <name>', 'the namespace to write into the manifests')
    .option('--dir <dir>', 'where to write', 'manifests')
    .option('--force', 'replace files that exist')
    .addOption(outputOption())
    .action(async (url = process.env.DATABASE_URL ?? '', options) =>
      (await import('../actions/init.js')).init(url, options),
    );

  addCommand(program, 'validate', 'check manifests, offline', 'validate -f sluice.yaml -f secret.yaml')
    .addOption(filenameOption().makeOptionMandatory())
    // Unused, so that a script can pass the same options to every command.
    .addOption(stateOption().hideHelp())
    .addOption(outputOption())
    .action(async (options) => (await import('../actions/validate.js')).validate(options));

  addFlowCommand(
    program,
    'check',
    'try the store, connections and flows, changing nothing',
    'check -f manifests',
    'check erp -n sales',
  ).action(async (names, options) => (await import('../actions/inspect.js')).check(names, options));
}
