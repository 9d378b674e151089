import { createHash } from 'node:crypto';
import { parse } from 'lossless-json';
import { Stalled } from '../../../model/errors.js';
import type { Column, ColumnType } from '../../../model/schema.js';
import type { JsonRows, SourceTable } from '../../../model/source.js';
import type { Compass, Finished } from '../client/compass.js';
import { widen } from '../client/widen.js';
import type { Setting } from './input.js';
import { tableOf } from './table.js';

export interface Result {
  job: Finished;
  columns: Column[];
  /** Equal for equal results. */
  digest: string;
}

const INTEGER = Symbol('integer');
const DECIMAL = Symbol('decimal');
const kindOfNumber = (digits: string): symbol => (/^-?\d{1,18}$/.test(digits) ? INTEGER : DECIMAL);

function typeOf(value: unknown): ColumnType {
  if (typeof value === 'symbol') return value === INTEGER ? 'integer' : 'decimal';
  if (typeof value === 'boolean') return 'boolean';
  return typeof value === 'string' ? 'text' : 'any';
}

/** Runs a query and reads its result through once, since Compass does not give the columns' types. */
export async function resultOf(compass: Compass, sql: string, last: Column[], signal: AbortSignal): Promise<Result> {
  const { columns: listed, ...job } = await compass.run(sql, signal);
  const hash = createHash('sha256');
  const seen = new Map<string, Column>();
  for await (const lines of compass.rows(job, 0, signal)) {
    for (const line of lines) {
      hash.update(line);
      for (const [name, value] of Object.entries(rowOf(line))) {
        const type = typeOf(value);
        if (value !== null && seen.get(name)?.type !== type) seen.set(name, either(seen.get(name), { name, type }));
      }
    }
  }
  // JSON rows leave out null columns.
  const header = listed ?? (await compass.header(job.queryId, signal));
  const names = [...seen.keys()].every((name) => header.includes(name)) ? header : [...seen.keys()];
  // Earlier columns are kept, so that the destination's values are cleared when the result no longer has them.
  const columns = new Map(last.map((column) => [column.name, column]));
  for (const name of names) {
    const found = seen.get(name);
    columns.set(name, found ? either(columns.get(name), found) : (columns.get(name) ?? { name, type: 'text' }));
  }
  return { job, columns: [...columns.values()], digest: hash.digest('hex') };
}

function either(known: Column | undefined, found: Column): Column {
  if (!known) return found;
  // A column may mix numbers and text, because "NaN" and the infinities are written as text.
  return widen(known, found) ?? { name: found.name, type: 'text' };
}

function rowOf(line: Buffer): object {
  try {
    const row = parse(line.toString(), null, kindOfNumber);
    if (typeof row === 'object' && row !== null && !Array.isArray(row)) return row;
  } catch {
    // The parser's message would quote the row.
  }
  throw new Stalled(
    'QueryFailed',
    'A row of the result is no JSON object. Give each column of the query its own name.',
  );
}

export function resultTable(setting: Setting, columns: Column[], key: string[]): SourceTable {
  // With neither rows nor a header, only the key is known.
  const shown = columns.length > 0 ? columns : key.map((name): Column => ({ name, type: 'text' }));
  // `SELECT *` brings Sluice's own fields along. Any other column with such a name is data, and the engine refuses it.
  const { recordFields } = setting.context;
  const stamps = Object.values(recordFields).filter(
    (name) => name.startsWith('_') || (name === recordFields.deleted && key.length > 0),
  );
  const table = tableOf(setting, { from: `query/${setting.object.name}`, columns: shown, key, stamps });
  const missing = key.find((name) => !table.columns.some((column) => column.name === name));
  if (missing === undefined) return table;
  throw new Stalled('UnknownColumn', `The key of ${table.name} names ${missing}, which its query does not select.`);
}

/** A row that `infor.includeDeleted` shows as deleted is a delete. */
export function rowsOf({ context }: Setting, table: SourceTable, lines: Buffer[]): JsonRows {
  const incoming = table.key.length > 0 ? { deleted: { property: context.recordFields.deleted, value: true } } : {};
  return { format: 'json', table, count: lines.length, bytes: Buffer.concat(lines), incoming };
}
