import { Worker } from 'node:worker_threads';
import { type Problem, problemOf } from '../../../model/errors.js';
import type { SourceColumn, SourceTable, ValueRows } from '../../../model/source.js';
import { quoteName, SqliteFile, SqliteRefusal } from '../connection/index.js';
import { type Memo, TableRows } from '../triggers/rows.js';

// The program of the process that reads a SQLite table, view or query. It gives one answer to each order.

interface Read {
  path: string;
  from: string;
  columns: SourceColumn[];
}

export type Order = Read | 'More';

/** An empty answer ends a read. `code` is that of a statement that SQLite refused. */
export interface Answer {
  rows?: ValueRows['rows'];
  code?: string;
  problem?: Problem;
}

const COPY = 'sluice_copy';
const PAGE_ROWS = 5000;

/** Copies the rows into a temporary table first, so that the file is locked only for as long as SQLite itself needs. */
async function* read({ path, from, columns }: Read): AsyncGenerator<ValueRows['rows']> {
  const file = new SqliteFile(path, { readonly: true });
  try {
    const copied = columns.map((column, place) => ({ ...column, name: `c${place}` }));
    const names = copied.map(({ name }) => name).join();
    const list = columns.map(({ name, excluded }) => (excluded ? 'NULL' : `source.${quoteName(name)}`));
    const encoding = await file.run((db) => {
      db.exec(`CREATE TEMP TABLE IF NOT EXISTS ${COPY} (id INTEGER PRIMARY KEY, ${names})`);
      db.prepare(`INSERT INTO temp.${COPY} (${names}) SELECT ${list.join()} FROM ${from} AS source`).run();
      return db.pragma('encoding', { simple: true }) as string;
    });
    const memo: Memo = { name: COPY, encoding, order: [{ column: 'id', collation: 'BINARY' }] };
    const table: SourceTable = { name: COPY, object: COPY, origin: COPY, columns: copied, key: ['id'], memo };
    for await (const { rows } of new TableRows(file, table, new AbortController().signal).pages(null, PAGE_ROWS))
      yield (rows as ValueRows).rows;
  } finally {
    file.close();
  }
}

let pages: AsyncGenerator<ValueRows['rows']>;

async function answer(order: Order): Promise<Answer> {
  if (order !== 'More') pages = read(order);
  try {
    return { rows: (await pages.next()).value };
  } catch (error) {
    return error instanceof SqliteRefusal ? { code: error.code } : { problem: problemOf(error) };
  }
}

process.on('message', (order: Order) => void answer(order).then((reply) => process.send!(reply)));

// If the publisher is killed during an endless statement, only another thread can notice.
const WATCHDOG = `setInterval(() => process.ppid === ${process.ppid} || process.kill(process.pid, 'SIGKILL'), 500)`;
new Worker(WATCHDOG, { eval: true }).unref();
