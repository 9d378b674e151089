import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { Database, Statement } from 'better-sqlite3';
import { quoteName, type SqliteFile } from '../../../connections/sqlite.js';
import { Transient } from '../../../errors.js';
import type { Json } from '../../../schema.js';
import type { Loader, LoadStep, Rows, SourceTable } from '../../source.js';
import type { Cell } from '../dialect.js';
import { deleteRows, keyColumns, PAGE_BYTES, sizeOf, valueRows } from '../keyed.js';
import { shareFile } from './files.js';
import { cellOf, loggedKey, parseKey, type Sought, storedAs, type Value } from './values.js';

/** `order` is the unique index that rows are paged and found by. Its columns are among the key's. */
export type Memo = { name: string; encoding: string; order: { column: string; collation: string }[] };

const SOUGHT = 'coalesce(CAST(? AS TEXT), ?)';

/** Reads one table in short statements, so that the file is never locked for long. */
export class TableRows {
  private readonly memo: Memo;
  private readonly from: string;
  private readonly key: string;
  private readonly cells: string;

  constructor(
    private readonly file: SqliteFile,
    private readonly table: SourceTable,
    private readonly signal: AbortSignal,
  ) {
    this.memo = table.memo as Memo;
    this.from = `FROM ${quoteName(this.memo.name)}`;
    this.key = loggedKey(table.key.map(quoteName));
    this.cells = table.columns.map(({ name, excluded }) => (excluded ? 'NULL' : quoteName(name))).join(', ');
  }

  async *pages(after: string | null, limit: number): AsyncGenerator<LoadStep> {
    const { order } = this.memo;
    const columns = order.map(({ column }) => quoteName(column));
    const rest = `WHERE (${columns.join()}) > (${order.map(({ collation }) => `${SOUGHT} COLLATE ${quoteName(collation)}`).join()})`;
    const sorted = order.map(({ collation }, place) => `${columns[place]} COLLATE ${quoteName(collation)}`);
    for (let last = after; ; await yieldToOthers()) {
      const sql = `SELECT ${this.cells}, ${this.key} ${this.from} ${last ? rest : ''} ORDER BY ${sorted.join()} LIMIT ${limit}`;
      const bound = last ? this.bind(this.parse(last)) : [];
      const page = await this.file.run(
        (db) =>
          this.take(
            db
              .prepare<Value[], Value[]>(sql)
              .raw()
              .iterate(...bound),
          ),
        this.signal,
      );
      if (page.rows.length === 0) return;
      last = page.last!.at(-1) as string;
      if (this.parse(last).some(({ value }) => value === null)) throw this.nullKey();
      yield { rows: valueRows(this.table, page.rows), rest: { after: last } };
    }
  }

  async *find(keys: Sought[][]): AsyncGenerator<Rows> {
    // Several keys may find one row, as 1 and '1' do in most columns.
    const seen = new Set<string>();
    for (let next = 0; next < keys.length; await yieldToOthers()) {
      const page = await this.read((db) => {
        const statement = this.lookUp(db, `${this.cells}, ${this.key}`);
        const rows: Cell[][] = [];
        for (let bytes = 0; next < keys.length && bytes < PAGE_BYTES; next++) {
          const values = statement.get(...this.bind(keys[next]!));
          if (!values || seen.has(values.at(-1) as string)) continue;
          seen.add(values.at(-1) as string);
          rows.push(this.cellsOf(values));
          bytes += sizeOf(rows.at(-1)!);
        }
        return rows;
      });
      if (page.length > 0) yield valueRows(this.table, page);
    }
  }

  async *changes(logged: string[]): AsyncGenerator<Rows> {
    const columns = keyColumns(this.table);
    const gone = await this.read((db) => {
      const statement = this.lookUp(db, this.key);
      return logged.flatMap((text) => {
        const key = this.parse(text);
        if (key.some(({ value }) => value === null)) {
          if (hasNullKey(db, this.memo.name, this.table.key)) throw this.nullKey();
          return [];
        }
        if (statement.get(...this.bind(key))?.[0] === text) return [];
        return [key.map(({ value }, place) => cellOf(value, columns[place]!.type))];
      });
    });
    if (gone.length > 0) yield deleteRows(this.table, gone);
    yield* this.find(logged.map((text) => this.parse(text)));
  }

  private parse(logged: string): Sought[] {
    return parseKey(logged, this.memo.encoding);
  }

  private read<T>(work: (db: Database) => T): Promise<T> {
    return this.file.run((db) => db.transaction(work)(db), this.signal);
  }

  private lookUp(db: Database, what: string): Statement<Value[], Value[]> {
    const equal = this.memo.order.map(
      ({ column, collation }) => `${quoteName(column)} = ${SOUGHT} COLLATE ${quoteName(collation)}`,
    );
    return db.prepare<Value[], Value[]>(`SELECT ${what} ${this.from} WHERE ${equal.join(' AND ')}`).raw();
  }

  private bind(key: Sought[]): Value[] {
    return this.memo.order.flatMap(({ column }) => {
      const { bytes = null, value } = key[this.table.key.indexOf(column)]!;
      return [bytes, value];
    });
  }

  private take(found: Iterable<Value[]>): { rows: Cell[][]; last?: Value[] } {
    const rows: Cell[][] = [];
    let last: Value[] | undefined;
    let bytes = 0;
    for (last of found) {
      rows.push(this.cellsOf(last));
      bytes += sizeOf(rows.at(-1)!);
      if (bytes >= PAGE_BYTES) break;
    }
    return { rows, last };
  }

  private cellsOf(values: Value[]): Cell[] {
    return this.table.columns.map(({ type }, place) => cellOf(values[place]!, type));
  }

  /** The next reader's survey refuses the table. */
  private nullKey(): Transient {
    return new Transient('NoUsableKey', `A row of ${this.table.name} has NULL in its key.`);
  }
}

/** SQLite lets most primary keys be NULL, in any number of rows. */
export function hasNullKey(db: Database, table: string, key: string[]): boolean {
  const isNull = key.map((column) => `${quoteName(column)} IS NULL`).join(' OR ');
  return db.prepare(`SELECT 1 FROM ${quoteName(table)} WHERE ${isNull} LIMIT 1`).get() !== undefined;
}

/** Counting would keep the file locked. The span of the rowids will do, unless the file is too small for that many. */
function estimateRows(db: Database, table: string): number | undefined {
  if (db.prepare('SELECT 1 FROM pragma_table_list(?) WHERE wr').get(table)) return undefined;
  const end = (which: string): string => `(SELECT ${which}(_rowid_) FROM ${quoteName(table)})`;
  const sql = `SELECT ${end('max')} - ${end('min')} + 1.0 AS span FROM pragma_page_count, pragma_page_size
               WHERE span < page_count * page_size / 8`;
  return db.prepare<[], number>(sql).pluck().get();
}

export function sqliteLoader(path: string, limit: number): Loader {
  async function* using<T>(work: (file: SqliteFile) => AsyncIterable<T>): AsyncGenerator<T> {
    const { file, release } = shareFile(path);
    try {
      yield* work(file);
    } finally {
      release();
    }
  }
  return {
    async split(table, signal) {
      const { file, release } = shareFile(path);
      const estimatedRows = await file
        .run((db) => estimateRows(db, (table.memo as Memo).name), signal)
        .finally(release);
      return { chunks: [{ after: null }], estimatedRows };
    },
    read: (table, chunk: Json, signal) =>
      using((file) => new TableRows(file, table, signal).pages((chunk as { after: string | null }).after, limit)),
    fetch(table, keys, signal) {
      const columns = keyColumns(table);
      const candidates = keys.flatMap((key) =>
        key.reduce<Sought[][]>(
          (heads, text, place) =>
            heads.flatMap((head) => storedAs(text, columns[place]!.type).map((last) => [...head, last])),
          [[]],
        ),
      );
      return using((file) => new TableRows(file, table, signal).find(candidates));
    },
  };
}
