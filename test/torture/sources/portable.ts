import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import mysql from 'mysql2/promise';
import { onTestFinished } from 'vitest';
import { BINLOG } from '../../support/mariadb.js';
import { connection, databaseConnection } from '../../support/sluice.js';
import type { Site, Source, Table } from '../ends.js';
import { silentForGood, volume } from '../faults.js';
import type { Random } from '../random.js';
import { mariadbAt } from '../servers.js';
import { key, KEYS, ROLLED_BACK, rowOf, type SqlWrite, sqlWriter, Workload } from '../workload.js';

// MariaDB and SQLite, written to in the SQL that they share.

const TABLES: Table[] = [
  { name: 'entry', key: ['id'], steady: true },
  { name: 'invoice', key: ['id'], steady: true },
  { name: 'draft', key: ['id'], steady: false },
];

const series = (first: number, count: number, step = 1) =>
  Array.from({ length: count }, (_, index) => first + index * step);

function put(table: string, ids: number[], random: Random, note?: string) {
  const rows = ids.map((id) => rowOf(id, random));
  const values = rows.map((row) => `(${row.id}, '${row.amount}', '${note ?? row.note}', '${row.at}')`);
  return `REPLACE INTO ${table} (id, amount, note, at) VALUES ${values.join(', ')}`;
}

const schema = (columns: string, random: Random) =>
  [
    ...TABLES.map(({ name }) => `CREATE TABLE ${name} (id bigint PRIMARY KEY, ${columns})`),
    put('entry', series(-KEYS, KEYS + 1), random),
    put('invoice', series(0, KEYS + 1), random),
    put('draft', series(1, 200), random),
  ].join(';');

const inEach = (statement: (table: string) => string) => ['invoice', 'draft'].map(statement).join(';');
const range = (random: Random) => ((from) => `id BETWEEN ${from} AND ${from + random.between(0, 10)}`)(key(random));

/** Each also adds an entry, whose loss no later write can hide. */
const transaction =
  (write: SqlWrite): SqlWrite =>
  (random, unique) =>
    `BEGIN; ${put('entry', [unique], random)}; ${write(random, unique)}; COMMIT`;

const WRITES: Record<string, SqlWrite> = {
  replace: transaction((random) => inEach((table) => put(table, [key(random), key(random)], random))),
  update: transaction((random) =>
    inEach((table) => `UPDATE ${table} SET amount = '${rowOf(0, random).amount}' WHERE ${range(random)}`),
  ),
  delete: transaction((random) => inEach((table) => `DELETE FROM ${table} WHERE id = ${key(random)}`)),
  'key update': transaction((random, unique) =>
    inEach((table) => `UPDATE ${table} SET id = ${KEYS + unique} WHERE id = ${key(random)}`),
  ),
  rollback: (random) => `BEGIN; ${put('invoice', [key(random)], random, ROLLED_BACK)}; ROLLBACK`,
  'rollback to a savepoint': transaction(
    (random) => `SAVEPOINT half; ${put('invoice', [key(random)], random, ROLLED_BACK)}; ROLLBACK TO half`,
  ),
};

const ddl = (truncate: string): Record<string, SqlWrite> => ({
  'add a column with a default': (_, unique) => `ALTER TABLE draft ADD added_${unique} int DEFAULT ${unique}`,
  truncate: (random) => `${truncate} draft; ${put('draft', series(1, 100, random.between(5, 30)), random)}`,
});

const captureOn = (name: string, capture = 'Triggers') => ({
  database: { connectionRef: { name }, capture, tables: TABLES.map((table) => ({ name: table.name })) },
});

/** Rows that the log has only in part. */
const FOR_THE_LOG: Record<string, SqlWrite> = {
  'partial images': (random, unique) =>
    `SET binlog_row_image = MINIMAL; ${WRITES.update!(random, unique)}; SET binlog_row_image = DEFAULT`,
};

export async function mariadbSource(site: Site, capture: 'Log' | 'Triggers'): Promise<Source> {
  const isLog = capture === 'Log';
  // Small files, so that faults also strike while the log changes its file.
  const { database, url, proxy, faults } = await mariadbAt(site, isLog ? [...BINLOG, '--max-binlog-size=256K'] : []);
  const settings = `SET sql_mode = 'NO_BACKSLASH_ESCAPES', innodb_lock_wait_timeout = 1, lock_wait_timeout = 1;`;
  const writer = (writes: Record<string, SqlWrite>, longestPauseMs: number) => {
    const pool = mysql.createPool({ uri: database.url, connectionLimit: 1, multipleStatements: true });
    onTestFinished(() => pool.end().catch(() => {}));
    const execute = (sql: string) =>
      pool.query(settings + sql).catch(async (error) => {
        await pool.query('ROLLBACK').catch(() => {});
        throw error;
      });
    const expected = /LOCK|SHUTDOWN|KILLED|INTERRUPTED|CONNECTION_LOST|ECONN|EPIPE|closed state/;
    return sqlWriter(writes, longestPauseMs, execute, expected);
  };
  await database.query(settings + schema('amount decimal(20, 4), note text, at datetime(6)', site.random));
  const long = { 'long transaction': transaction((random) => `DO SLEEP(${random.between(1, 3)})`) };
  const name = `${site.flow}-in`;
  return {
    manifests: databaseConnection(name, 'mysql', url),
    spec: captureOn(name, capture),
    tables: TABLES,
    workload: new Workload(site, [
      ...[1, 2].map(() => writer(WRITES, 100 * site.slowness)),
      writer(long, 3000 * site.slowness),
      writer(ddl('TRUNCATE'), 20_000),
      ...(isLog ? [writer(FOR_THE_LOG, 300 * site.slowness)] : []),
    ]),
    faults,
    slowFaults: [silentForGood(site, proxy, isLog ? /SHOW/ : /sluice_\w+_log/)],
    rows: (table) => database.query(`SELECT * FROM ${table}`),
  };
}

export async function sqliteSource(site: Site): Promise<Source> {
  const { path, mounted, gone } = volume(site);
  // Waiting for a lock would stop every proxy of this process.
  const database = new Sqlite(join(path, 'erp.db'), { timeout: 0 });
  onTestFinished(() => void database.close());
  database.exec(`PRAGMA journal_mode = WAL; ${schema('amount text, note text, at text', site.random)}`);
  const execute = async (sql: string) => {
    try {
      database.exec(sql);
    } finally {
      if (database.inTransaction) database.exec('ROLLBACK');
    }
  };
  const name = `${site.flow}-in`;
  return {
    manifests: [connection(name, { sqlite: { path: join(mounted, 'erp.db') } })],
    spec: captureOn(name),
    tables: TABLES,
    workload: new Workload(site, [
      sqlWriter(WRITES, 50 * site.slowness, execute, /^SQLITE_BUSY/),
      sqlWriter(ddl('DELETE FROM'), 20_000, execute, /^SQLITE_BUSY/),
    ]),
    faults: [gone],
    rows: async (table) => database.prepare<[], object>(`SELECT * FROM ${table}`).all(),
  };
}
