import { codeOf } from '../../formats/ascii.js';
import { Cells, NULL_CELL } from '../../formats/decode/cells.js';
import { ObjectReader, skipSpace } from '../../formats/decode/json-scan.js';
import { quote } from '../../formats/encode/json.js';
import { inputOf, Output } from '../../formats/encode/output.js';
import { type Cell, columnsOf, isString, lineWriter, rowsOf, textOf } from '../../formats/records/cells.js';
import { inflated } from '../../formats/records/inflate.js';
import { canonicalNumber, digitsOf } from '../../formats/records/numbers.js';
import { Rejected } from '../../model/errors.js';
import { release } from '../../model/release.js';
import type { Column, ObjectSchema } from '../../model/schema.js';
import type { Batch, Binding, Doubt, Recipe, Rows, TableDialect } from './dialect.js';
import { digestOf } from './registry.js';
import { rescuerOf } from './rescuing.js';

const LOWER_T = codeOf('t');

/** Gives the bound cells of NDJSON lines, which have `columns`, in the form that a dialect stages. */
export type Packer = (lines: Buffer, columns: Column[], bindings: Binding[]) => Rows;

interface Change {
  /** Equal for equal keys. */
  key: string;
  keyCells: Cell[];
  variation: bigint;
  deleted: boolean;
  /** Where its line lies. */
  start: number;
  end: number;
}

export const writtenOf = (bindings: Binding[]): Binding[] => bindings.filter(({ stored }) => !stored.generated);

const keyOf = ({ key }: ObjectSchema, bindings: Binding[]): Binding[] =>
  bindings.filter(({ column }) => key.includes(column.name));

/** What is staged of a delete: its key and its variation. */
export function deletedColumnsOf(schema: ObjectSchema, bindings: Binding[]): Binding[] {
  return [...keyOf(schema, bindings), bindings[schema.columns.length]!];
}

/** Does all that applying some records takes, short of asking the database. So it can run in any thread. */
export function batchOf(recipe: Recipe, db: Pick<TableDialect, 'holds'>, pack: Packer): Batch {
  const sent = inflated(recipe.pieces);
  const { lines, rescued } = recipe.rescues ? rescue(sent, recipe, db) : { lines: sent, rescued: 0 };
  const batch = { ...sort(lines, recipe, pack), rescued };
  release(sent);
  return batch;
}

function rescue(
  sent: Buffer,
  { schema, bindings }: Recipe,
  db: Pick<TableDialect, 'holds'>,
): { lines: Buffer; rescued: number } {
  const columns = columnsOf(schema);
  const rows = [...rowsOf(sent, columns)];
  const rescued = rows.filter(rescuerOf(db, schema, bindings)).length;
  const lineOf = lineWriter(columns.map(({ name }) => name));
  return { lines: rescued > 0 ? Buffer.from(rows.map(lineOf).join('')) : sent, rescued };
}

/** Sorts lines into deletes and upserts, with only the newest of each key. */
function sort(lines: Buffer, recipe: Recipe, pack: Packer): Omit<Batch, 'rescued'> {
  const { schema, bindings, lastDelete, overtaken } = recipe;
  const columns = columnsOf(schema);
  const isKeyed = schema.key.length > 0;
  const areTrusted =
    recipe.trustsKeys && lastDelete === undefined && !lines.includes(`${quote(schema.recordFields.deleted)}:true`);
  if (!isKeyed) assertNoDelete(lines, schema);
  if (!isKeyed || areTrusted)
    return { doubts: [], rows: { upserts: pack(lines, columns, writtenOf(bindings)) }, mayRepeatKeys: isKeyed };

  const changes = newestOf(lines, recipe).filter(({ start }) => !overtaken?.has(start));
  const doubts = overtaken ? [] : doubtsAbout(changes, recipe);
  if (doubts.some(({ record }) => !record)) return { doubts, mayRepeatKeys: false };
  const packed = (deleted: boolean, bound: Binding[]): Rows | undefined => {
    const some = changes.filter((change) => change.deleted === deleted);
    if (some.length === 0) return undefined;
    const kept = new Output(lines.length);
    for (const { start, end } of some) kept.length += lines.copy(kept.bytes, kept.length, start, end);
    const rows = pack(kept.bytes.subarray(0, kept.length), columns, bound);
    release(kept.bytes);
    return rows;
  };
  const rows = {
    deletes: packed(true, deletedColumnsOf(schema, bindings)),
    upserts: packed(false, writtenOf(bindings)),
  };
  return { doubts, rows, mayRepeatKeys: false };
}

/** Calls `visit` for each line, with a function that gives its cells. Only those asked for become strings. */
function eachLine(
  lines: Buffer,
  schema: ObjectSchema,
  visit: (cellAt: (cell: number) => Cell, deleted: boolean, start: number, end: number) => void,
): void {
  const names = columnsOf(schema).map(({ name }) => name);
  const reader = new ObjectReader(names);
  const cells = new Cells(inputOf(lines), names.length);
  const { starts, ends } = cells;
  const cellAt = (cell: number): Cell =>
    starts[cell] === NULL_CELL ? null : lines.toString('utf8', starts[cell], ends[cell]);
  for (let start = 0, end; start < lines.length; start = end) {
    starts.fill(NULL_CELL);
    end = skipSpace(lines, reader.read(cells, start));
    visit(cellAt, lines[starts[names.length - 1]!] === LOWER_T, start, end);
  }
}

function assertNoDelete(lines: Buffer, schema: ObjectSchema): void {
  eachLine(lines, schema, (_, deleted) => {
    if (deleted)
      throw new Rejected('KeyMissing', `${schema.object} has no key, so no row can be deleted. Set its key.`);
  });
}

function newestOf(lines: Buffer, recipe: Recipe): Change[] {
  const { schema } = recipe;
  const bound = keyOf(schema, recipe.bindings);
  const newest = new Map<string, Change>();
  eachLine(lines, schema, (cellAt, deleted, start, end) => {
    const keyCells = bound.map(({ cell }) => cellAt(cell));
    const key = bound.map((binding, at) => keyPart(keyCells[at]!, binding, recipe)).join(',');
    const variation = BigInt(cellAt(schema.columns.length)!);
    const known = newest.get(key);
    if (!known || known.variation <= variation) newest.set(key, { key, keyCells, variation, deleted, start, end });
  });
  return [...newest.values()];
}

function keyPart(json: Cell, { column, stored }: Binding, { schema, alignsKeys }: Recipe): string {
  if (!json) throw new Rejected('KeyMissing', `A row of ${schema.object} has NULL in the key column ${column.name}.`);
  // In a text column, 1 and 1.00 are two keys, unless the dialect aligns them.
  const isVerbatim = stored.type === 'text' && column.type !== 'any' && !alignsKeys;
  if (!isString(json)) return JSON.stringify(isVerbatim ? json : canonicalNumber(json));
  // In an untyped source column, 7 and '7' are two keys.
  const text = textOf(json);
  return JSON.stringify(column.type === 'any' && column.native && digitsOf(text) ? json : text);
}

function doubtsAbout(changes: Change[], { schema, bindings, lastDelete }: Recipe): Doubt[] {
  const names = keyOf(schema, bindings).map(({ column }) => column.name);
  const lineOf = lineWriter([...names, schema.recordFields.variation, schema.recordFields.deleted]);
  return changes
    .filter(({ deleted, variation }) => deleted || (lastDelete !== undefined && variation <= lastDelete))
    .map(({ key, keyCells, variation, deleted, start }) => ({
      place: start,
      keyId: digestOf(key),
      variation,
      record: deleted ? lineOf([...keyCells, String(variation), 'true']) : undefined,
    }));
}
