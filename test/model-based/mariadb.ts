import { onTestFinished } from 'vitest';
import { BINLOG, startMariaDb } from '../support/mariadb.js';
import { databaseConnection } from '../support/sluice.js';
import { generatedColumn, REPLACE, retype, toggleKey } from './common-steps.js';
import type { Database, Engine } from './engine.js';
import { definitionOf, type Draft, insert, isPartitioned, isPlain, type Kind, someRows, writes } from './tables.js';

const alter = ({ table }: Draft, change: string) => `ALTER TABLE ${table.name} ${change}`;
const modify = (draft: Draft, column: string, types: string[]) => [
  alter(draft, `MODIFY ${column} ${retype(draft, column, types)}`),
];
const partition = (part: number) => `PARTITION p${part} VALUES IN (${part})`;

/** A table that could become the partition `part`. */
const filledTwin = (draft: Draft, name: string, part: number) => [
  `CREATE TABLE ${name} LIKE ${draft.table.name}`,
  `ALTER TABLE ${name} REMOVE PARTITIONING`,
  insert(draft, 5, name, part),
];

const PARTITIONS: Kind[] = Object.entries<(draft: Draft, unique: number) => string[]>({
  'add a partition': (draft, part) => [
    alter(draft, `ADD PARTITION (${partition(part)})`),
    insert(draft, 3, draft.table.name, part),
  ],
  'truncate a partition': (draft) => [alter(draft, 'TRUNCATE PARTITION p1')],
  'drop a partition': (draft) => [alter(draft, 'DROP PARTITION p1'), alter(draft, `ADD PARTITION (${partition(1)})`)],
  'exchange a partition': (draft, unique) => [
    ...filledTwin(draft, `x${unique}`, 1),
    alter(draft, `EXCHANGE PARTITION p1 WITH TABLE x${unique}`),
  ],
  'convert a table to a partition': (draft, part) => [
    ...filledTwin(draft, `x${part}`, part),
    alter(draft, `CONVERT TABLE x${part} TO ${partition(part)}`),
  ],
  'convert a partition to a table, write to it and convert it back': (draft, unique) => [
    alter(draft, `CONVERT PARTITION p1 TO TABLE x${unique}`),
    ...writes(draft, `x${unique}`, 1),
    alter(draft, `CONVERT TABLE x${unique} TO ${partition(1)}`),
  ],
}).map(([name, statements]) => ({
  name,
  statements: (draft) => statements(draft, draft.unique()),
  needs: isPartitioned,
}));

const DDL: Kind[] = [
  ...PARTITIONS,
  generatedColumn('VIRTUAL'),
  { name: 'truncate', statements: (draft) => [`TRUNCATE ${draft.table.name}`, insert(draft, 24)] },
  { name: 'rewrite a table', statements: (draft) => [alter(draft, 'FORCE')] },
  { name: 'round a column', statements: (draft) => modify(draft, 'amount', ['decimal(12, 1)', 'decimal(12, 2)']) },
  { name: 'retype a column', statements: (draft) => modify(draft, 'quantity', ['int', 'varchar(20)']) },
  {
    name: 'shorten a column and lengthen it again',
    statements: (draft) => [
      `ALTER IGNORE TABLE ${draft.table.name} MODIFY memo varchar(6)`,
      alter(draft, 'MODIFY memo varchar(40)'),
    ],
  },
  {
    name: 'replace a column in one statement',
    statements: (draft) => [alter(draft, 'DROP memo, ADD memo varchar(40) AFTER note')],
  },
  {
    name: 'retype a key',
    statements: (draft) => modify(draft, 'id', ['int NOT NULL', 'bigint NOT NULL', 'varchar(20) NOT NULL']),
  },
  {
    name: 'change a key',
    statements: (draft) => [alter(draft, `DROP PRIMARY KEY, ADD PRIMARY KEY (${toggleKey(draft)})`)],
  },
  {
    name: 'lose a key',
    statements: (draft) => [alter(draft, 'DROP PRIMARY KEY'), ...writes(draft)],
    mend: ({ name, key }) => [`ALTER TABLE ${name} ADD PRIMARY KEY (${key.join(', ')})`],
  },
  {
    name: 'add a trigger that changes rows',
    statements: (draft) => [
      `CREATE TRIGGER x${draft.unique()} BEFORE UPDATE ON ${draft.table.name} FOR EACH ROW SET NEW.memo = 'triggered'`,
      ...writes(draft),
    ],
  },
  {
    name: 'cascade a delete',
    needs: isPlain,
    statements(draft) {
      const parent = `x${draft.unique()}`;
      return [
        `CREATE TABLE ${parent} (lot int PRIMARY KEY) SELECT DISTINCT lot FROM ${draft.table.name}`,
        alter(draft, `ADD CONSTRAINT ${parent} FOREIGN KEY (lot) REFERENCES ${parent} (lot) ON DELETE CASCADE`),
        `DELETE FROM ${parent} WHERE ${someRows(draft)}`,
        alter(draft, `DROP FOREIGN KEY ${parent}`),
      ];
    },
  },
];

const ON_TRIGGERS: Kind[] = [
  {
    name: 'drop the triggers, write and create them again',
    statements(draft) {
      const [{ name }, written] = [draft.table, writes(draft)];
      return [
        async (query) => {
          const triggers = await query(`
            SELECT trigger_name AS name, sql_mode AS mode, concat_ws(' ', action_timing, event_manipulation, 'ON',
              event_object_table, 'FOR EACH ROW', action_statement) AS definition
            FROM information_schema.triggers WHERE event_object_table = '${name}' AND trigger_name LIKE 'sluice%'`);
          return [
            ...triggers.map((each) => `DROP TRIGGER IF EXISTS ${each.name}`),
            ...written,
            ...triggers.flatMap((each) => [
              `SET sql_mode = '${each.mode}'`,
              `CREATE DEFINER = sluice TRIGGER IF NOT EXISTS ${each.name} ${each.definition}`,
            ]),
            'SET sql_mode = DEFAULT',
          ];
        },
      ];
    },
  },
];

const ON_THE_LOG: Kind[] = [
  {
    name: 'write with partial images',
    statements: (draft) => ['SET binlog_row_image = MINIMAL', ...writes(draft), 'SET binlog_row_image = DEFAULT'],
  },
  ...['COMMIT', 'ROLLBACK'].map((end): Kind => ({
    name: `prepare an XA transaction and ${end.toLowerCase()} it`,
    statements: (draft) => ["XA START 'x'", ...writes(draft), "XA END 'x'", "XA PREPARE 'x'", `XA ${end} 'x'`],
  })),
];

const AS_STATEMENTS: Kind = {
  name: 'write as statements',
  wide: true,
  statements: (draft) => ['SET binlog_format = STATEMENT', ...writes(draft), 'SET binlog_format = DEFAULT'],
};

async function start(flags: string[], grants: { onServer: string; onDatabase: string }): Promise<Database> {
  // Commits must outlive a killed server, and a small redo log makes a snapshot quick.
  const server = await startMariaDb(['--innodb-flush-log-at-trx-commit=2', '--innodb-log-file-size=8M', ...flags]);
  onTestFinished(() => server.stop());
  const database = await server.createDatabase();
  await database.query(`
    CREATE USER sluice IDENTIFIED BY 'sluice'; GRANT ${grants.onServer} ON *.* TO sluice;
    GRANT ${grants.onDatabase} ON ${database.name}.* TO sluice`);
  let session = await database.connect();
  return {
    manifests: databaseConnection('erp', 'mysql', database.url.replace(/\/\/.*@/, '//sluice:sluice@')),
    query: (sql) => session.query(sql).then(([rows]) => (Array.isArray(rows) ? rows : [])),
    administer: (sql) => database.query(sql),
    async whileDown(work) {
      await server.restart('immediate', work);
      session = await database.connect();
    },
  };
}

export const mariadbTriggers: Engine = {
  name: 'MariaDB Triggers',
  capture: 'Triggers',
  create: (table) => [
    `CREATE TABLE ${table.name} ${definitionOf(table)}
     ${table.partitioned ? `PARTITION BY LIST (part) (${partition(0)}, ${partition(1)})` : ''}`,
  ],
  dml: [REPLACE],
  ddl: [...DDL, ...ON_TRIGGERS],
  start: () => start([], { onServer: 'PROCESS', onDatabase: 'SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, TRIGGER' }),
};

export const mariadbLog: Engine = {
  ...mariadbTriggers,
  name: 'MariaDB Log',
  capture: 'Log',
  dml: [REPLACE, ...ON_THE_LOG],
  ddl: [...DDL, AS_STATEMENTS],
  start: () => start(BINLOG, { onServer: 'REPLICATION SLAVE, REPLICATION CLIENT', onDatabase: 'SELECT' }),
};
