import { Cells } from '../../../formats/decode/cells.js';
import { inputOf, Output } from '../../../formats/encode/output.js';
import { standIn } from '../../../formats/flaws.js';
import { bytesIn, flawOf, readResultRow } from '../../../formats/mysql/result.js';
import type { Cell } from '../../../kit/triggers/dialect.js';
import { deleteRows, PAGE_BYTES, sizeOf, valueRows } from '../../../kit/triggers/keyed.js';
import { release } from '../../../model/release.js';
import type { Json } from '../../../model/schema.js';
import type { Loader, LoadStep, Rows, SourceTable } from '../../../model/source.js';
import { parseName } from '../../../model/table-names.js';
import { MysqlSession, type MysqlTarget, quoteName, quoteText } from '../connection/index.js';
import { sqlName } from './catalog.js';
import { type ReadColumn, selectList, withCharsets } from './flaws.js';
import { cellOf, literalOf } from './values.js';

/** `order` is the unique index that rows are paged by. `files` are InnoDB's ids of the table or its partitions. */
export type Memo = { order: string[]; files?: string[] };

export const QUERY_TIMEOUT_MS = 60_000;

/** Room for the row that fills a page. */
const PAGE_SLACK_BYTES = 1 << 16;

/** Reads one table in short statements, each of as many rows as should fill a page. */
export class TableRows {
  private readonly from: string;
  private step: number;
  private described?: Promise<ReadColumn[]>;

  constructor(
    private readonly session: MysqlSession,
    private readonly table: SourceTable,
    private readonly limit: number,
  ) {
    this.from = `FROM ${sqlName(parseName(table.name))}`;
    const mayBeLarge = table.columns.some(
      ({ native, excluded }) => !excluded && /blob|text|json|geom|poly|line/.test(native!.type),
    );
    this.step = Math.min(limit, mayBeLarge ? 50 : 2000);
  }

  /** The main thread looks only at the last row of a page, for where the next begins. */
  async *pages(start: string[] | null): AsyncGenerator<LoadStep> {
    const { table } = this;
    const columns = await this.columns();
    const order = await this.columns((table.memo as Memo).order);
    const ranks = order.map((column) => (column.charset ? asBytes(column) : ranked(column)));
    const read = [...new Set([...columns, ...ranks])];
    const { list, noted } = selectList(read, table.key);
    const select = `SELECT ${list.join(', ')} ${this.from}`;
    const sorted = `ORDER BY ${order.map(({ name }) => quoteName(name)).join(', ')}`;
    for (let after = start; ;) {
      const where = after ? `WHERE ${beyond(order, after)}` : '';
      const { bytes, count, last } = await this.page(`${select} ${where} ${sorted} LIMIT ${this.step}`);
      if (count === 0) return;
      const cells = new Cells(inputOf(bytes), list.length);
      readResultRow(cells, last);
      after = ranks.map((column, place) => {
        const cell = bytesIn(cells, read.indexOf(column))!;
        return order[place]!.charset ? [...cell].map(standIn).join('') : cellOf(cell, column)!;
      });
      yield { rows: { format: 'mysql', table, count, bytes, width: list.length, noted }, rest: { after } };
    }
  }

  async *find(keys: string[][]): AsyncGenerator<Rows> {
    for (let next = 0; next < keys.length;) {
      const some = keys.slice(next, next + this.step);
      const { rows, whole } = await this.read(await this.columns(), await this.having(some));
      if (!whole && some.length > 1) {
        this.step = Math.min(this.step, some.length - 1);
        continue;
      }
      next += some.length;
      if (rows.length > 0) yield valueRows(this.table, rows);
    }
  }

  /** Those of `keys` that no row has. Text is compared as a destination does, whatever the column's collation. */
  async missing(keys: string[][]): Promise<string[][]> {
    const columns = await this.columns(this.table.key);
    const comparable = (key: Cell[]): string =>
      JSON.stringify(
        key.map((cell, place) =>
          /^(timestamp|instant)$/.test(columns[place]!.type) ? cell!.replace(/\.0*$|(\.\d*?)0+$/, '$1') : cell,
        ),
      );
    const present = new Set<string>();
    for (let next = 0; next < keys.length; next += 1000) {
      const { rows } = await this.read(columns, await this.having(keys.slice(next, next + 1000)), Infinity);
      for (const row of rows) present.add(comparable(row));
    }
    return keys.filter((key) => !present.has(comparable(key)));
  }

  async *changes(keys: string[][]): AsyncGenerator<Rows> {
    const gone = new Set(await this.missing(keys));
    if (gone.size > 0) yield deleteRows(this.table, [...gone]);
    yield* this.find([...keys.filter((key) => !gone.has(key)), ...(await this.flawedKeys(keys))]);
  }

  /** Triggers log a question mark for a character that does not convert. These are the keys that may be meant. */
  private async flawedKeys(logged: string[][]): Promise<string[][]> {
    const columns = await this.columns(this.table.key);
    const isInDoubt = (cell: string, place: number): boolean => Boolean(columns[place]!.charset) && cell.includes('?');
    const matching = (cell: string, place: number): string => {
      const name = quoteName(columns[place]!.name);
      if (!isInDoubt(cell, place)) return `${name} = ${literalOf(cell, columns[place]!)}`;
      const pattern = cell.replace(/[\\%_]/g, '\\$&').replaceAll('?', '_');
      return `${name} LIKE ${quoteText(pattern)} AND CONVERT(${name} USING utf8mb4) = BINARY ${quoteText(cell)}`;
    };
    const conditions = logged.filter((key) => key.some(isInDoubt)).map((key) => key.map(matching).join(' AND '));
    if (conditions.length === 0) return [];
    const { rows } = await this.read(columns, `WHERE ${conditions.join(' OR ')}`, Infinity);
    return (rows as string[][]).filter((key) => key.some((cell) => !cell.isWellFormed()));
  }

  /** The columns with these names, or all columns. */
  private async columns(names?: string[]): Promise<ReadColumn[]> {
    const all = await (this.described ??= withCharsets(this.session, this.table, this.from));
    return names?.map((name) => all.find((column) => column.name === name)!) ?? all;
  }

  /** Rows beyond `budget` are discarded as they arrive, since pausing would keep the statement and its lock open. */
  private async read(
    columns: ReadColumn[],
    clauses: string,
    budget = PAGE_BYTES,
  ): Promise<{ rows: Cell[][]; whole: boolean }> {
    const { list, noted } = selectList(columns, this.table.key);
    const rows: Cell[][] = [];
    let [bytes, whole] = [0, true];
    const take = (cells: (Buffer | null)[]): void => {
      whole &&= bytes < budget;
      if (!whole) return;
      const row = columns.map((column, place) => cellOf(cells[place]!, column));
      for (const [index, place] of noted.entries()) row[place] = flawOf(cells[columns.length + index]!) ?? row[place]!;
      rows.push(row);
      bytes += sizeOf(row);
    };
    await this.session.each(`SELECT ${list.join(', ')} ${this.from} ${clauses}`, take);
    if (budget === PAGE_BYTES) this.fitStep(rows.length, bytes);
    return { rows, whole };
  }

  /** As `read`, with the rows as they were sent. `last` is where the last of them begins. */
  private async page(sql: string): Promise<{ bytes: Buffer; count: number; last: number }> {
    const page = new Output(PAGE_BYTES + PAGE_SLACK_BYTES);
    let [count, last] = [0, 0];
    let chunk = inputOf(page.bytes);
    await this.session.eachPacked(sql, (bytes, start, end) => {
      if (page.length >= PAGE_BYTES) return;
      if (bytes !== chunk.bytes) chunk = inputOf(bytes);
      last = page.length;
      count++;
      page.reserve(end - start);
      page.copy(chunk, start, end);
    });
    this.fitStep(count, page.length);
    const bytes = Buffer.allocUnsafeSlow(page.length);
    page.bytes.copy(bytes);
    release(page.bytes);
    return { bytes, count, last };
  }

  private fitStep(rows: number, bytes: number): void {
    if (rows > 0) this.step = Math.min(this.limit, Math.ceil((0.7 * PAGE_BYTES * rows) / bytes));
  }

  private async having(keys: string[][]): Promise<string> {
    const columns = await this.columns(this.table.key);
    const names = columns.map(({ name }) => quoteName(name));
    const literals = keys.map((key) => key.map((cell, place) => literalOf(cell, columns[place]!)));
    if (names.length === 1) return `WHERE ${names[0]} IN (${literals.join(', ')})`;
    return `WHERE ${literals.map((key) => key.map((value, place) => `${names[place]} = ${value}`).join(' AND ')).join(' OR ')}`;
  }
}

/** Some character sets have two codes for one character, or codes that Unicode lacks. Only its bytes place such a key. */
function asBytes({ name }: ReadColumn): ReadColumn {
  return {
    name,
    type: 'binary',
    native: { engine: 'mysql', type: 'varbinary' },
    sql: `CAST(${quoteName(name)} AS BINARY)`,
  };
}

/** ENUM and SET values sort by number, but compare with text as text. */
function ranked(column: ReadColumn): ReadColumn {
  return /^(enum|set)\(/.test(column.native!.type)
    ? { ...column, type: 'integer', sql: `${quoteName(column.name)} + 0` }
    : column;
}

/** Spelled out, since the server finds no range of an index in `(a, b) > (1, 2)`, nor in `>` on an ENUM. */
function beyond(order: ReadColumn[], after: string[]): string {
  const values = order.map((column, place) => literalOf(after[place]!, ranked(column)));
  const ways = order.map(({ name, native }, place) => {
    const labels = native!.type.startsWith('enum(') && native!.type.match(/'(?:[^'\\]|''|\\.)*'/g);
    const later = labels && [...labels.keys()].map((index) => index + 1).slice(Number(values[place]));
    const greater = later ? `IN (${later.join(', ') || 'NULL'})` : `> ${values[place]}`;
    const equal = order.slice(0, place).map((column, index) => `${quoteName(column.name)} = ${values[index]}`);
    return [...equal, `${quoteName(name)} ${greater}`].join(' AND ');
  });
  return ways.join(' OR ');
}

export function mysqlLoader(target: MysqlTarget, limit: number): Loader {
  async function* using<T>(
    table: SourceTable,
    signal: AbortSignal,
    work: (rows: TableRows) => AsyncIterable<T>,
  ): AsyncGenerator<T> {
    const session = await MysqlSession.open(target, signal, QUERY_TIMEOUT_MS);
    try {
      yield* work(new TableRows(session, table, limit));
    } finally {
      await session.close();
    }
  }
  return {
    async split(table, signal) {
      const { schema, name } = parseName(table.name);
      const session = await MysqlSession.open(target, signal, QUERY_TIMEOUT_MS);
      const sql = 'SELECT table_rows FROM information_schema.tables WHERE table_schema = ? AND table_name = ?';
      const [estimate] = await session.query(sql, [schema, name]).finally(() => session.close());
      return { chunks: [{ after: null }], estimatedRows: Number(estimate?.[0] ?? 0) };
    },
    read: (table, chunk: Json, signal) =>
      using(table, signal, (rows) => rows.pages((chunk as { after: string[] | null }).after)),
    fetch: (table, keys, signal) => using(table, signal, (rows) => rows.find(keys)),
  };
}
