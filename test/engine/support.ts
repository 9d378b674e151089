import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished } from 'vitest';
import type { PublisherReport } from '../../runtime/model/status.js';
import { filesOf, parseRecords, readRecords, readState } from '../support/records.js';
import { connection, flow, Project, publisher } from '../support/sluice.js';

export const invoices = (from: number, to: number, table = 'invoice') => `
  WITH RECURSIVE n(id) AS (SELECT ${from} UNION ALL SELECT id + 1 FROM n WHERE id < ${to})
  INSERT INTO ${table} SELECT id, hex(randomblob(40)), id * 3 FROM n;`;

export const invoiceTable = (name = 'invoice') =>
  `CREATE TABLE ${name} (id INTEGER PRIMARY KEY, note TEXT, total INTEGER);`;

export const erpSource = (table = '*') => ({
  database: { connectionRef: { name: 'erp' }, capture: 'Triggers', tables: [{ name: table }] },
});
export const filesAt = (name: string) => ({ files: { connectionRef: { name } } });

export interface Shape {
  publisher?: object;
  flow?: object;
  annotations?: Record<string, string>;
  more?: object[];
}

/** A SQLite database that flow `erp` publishes into files, through the real command. */
export class Erp extends Project {
  readonly out = join(this.directory, 'out');
  readonly database = new Sqlite(join(this.directory, 'erp.db'), { timeout: 30_000 });

  constructor(sql = invoiceTable() + invoices(1, 10), shape: Shape = {}) {
    super();
    onTestFinished(() => void this.database.close());
    this.database.exec(`PRAGMA journal_mode = wal; ${sql}`);
    this.shape(shape);
  }

  shape({ annotations, more = [], ...specs }: Shape) {
    this.write([
      publisher({ transformers: 1, microBatching: { maxDelay: '200ms' }, ...specs.publisher }),
      connection('erp', { sqlite: { path: this.database.name } }),
      connection('out', { files: { path: this.out } }),
      flow('erp', { source: erpSource(), destination: filesAt('out'), ...specs.flow }, { annotations }),
      ...more,
    ]);
  }

  exec(sql: string) {
    this.database.exec(sql);
  }

  files = (object = 'invoice') => filesOf(this.out, object);
  records = (object = 'invoice') => readRecords(this.out, object);

  source(table = 'invoice') {
    const rows = this.database.prepare(`SELECT * FROM ${table} ORDER BY id`).all();
    return parseRecords(rows.map((row) => JSON.stringify(row)).join('\n'));
  }

  expectEqual(table = 'invoice', directory = this.out) {
    return expect.poll(() => readState(directory, table)).toEqual(this.source(table));
  }
}

/** Starts `sluice run` with its HTTP port, which answers faster than a command can start. */
export async function serving(project: Project) {
  const process = project.start('run', '--listen', '127.0.0.1:0');
  await expect.poll(() => process.output.stderr).toMatch(/Publisher started/);
  const url = /http:\/\/127.0.0.1:\d+/.exec(process.output.stderr)![0];
  const report = async () => (await (await fetch(`${url}/status`)).json()) as PublisherReport;
  const flow = async (name = 'erp') => (await report()).flows?.find((each) => each.name === name);
  const until = (state: object, name = 'erp') => expect.poll(() => flow(name)).toMatchObject(state);
  const metrics = async () => (await fetch(`${url}/metrics`)).text();
  const metric = async (series: string) => {
    const lines = (await metrics()).replaceAll(/,publisher="main"|publisher="main",/g, '').split('\n');
    return Number(lines.find((line) => line.startsWith(`${series} `))?.slice(series.length) ?? 0);
  };
  return { ...process, url, report, flow, until, metric, metrics };
}

export const json = async (project: Project, ...args: string[]) =>
  JSON.parse((await project.sluice(...args, '-o', 'json')).stdout);

export function inStore(project: Project, sql: string) {
  const store = new Sqlite(join(project.state, 'store.db'));
  try {
    const statement = store.prepare(sql);
    return statement.reader ? statement.pluck().get() : statement.run().changes;
  } finally {
    store.close();
  }
}
