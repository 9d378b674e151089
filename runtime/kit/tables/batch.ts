import { type Cell, columnsOf, isString, lineWriter, textOf } from '../../formats/records/cells.js';
import { Grid, rowsOf } from '../../formats/records/grid.js';
import { inflated } from '../../formats/records/inflate.js';
import { canonicalNumber, digitsOf } from '../../formats/records/numbers.js';
import { Rejected } from '../../model/errors.js';
import { release } from '../../model/release.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { Batch, Binding, Doubt, Recipe, Rows, TableDialect } from './dialect.js';
import { digestOf, TOMBSTONE_BINDINGS } from './registry.js';
import { rescuerOf } from './rescuing.js';

/** Gives the bound cells of some rows in the form that a dialect stages. */
export type Packer = (grid: Grid, rows: number[], bindings: Binding[]) => Rows;

export const writtenOf = (bindings: Binding[]): Binding[] => bindings.filter(({ stored }) => !stored.generated);

export const keyOf = ({ key }: ObjectSchema, bindings: Binding[]): Binding[] =>
  bindings.filter(({ column }) => key.includes(column.name));

/** What is staged of a delete: its key and its variation. */
export function deletedColumnsOf(schema: ObjectSchema, bindings: Binding[]): Binding[] {
  return [...keyOf(schema, bindings), bindings[schema.columns.length]!];
}

/** Prepares some records for their table. It never asks the database, so it can run in any thread. */
export function batchOf(recipe: Recipe, db: Pick<TableDialect, 'holds'>, pack: Packer): Batch {
  const sent = inflated(recipe.pieces);
  const { lines, rescued } = recipe.rescues ? rescue(sent, recipe, db) : { lines: sent, rescued: 0 };
  const records = recipe.pieces.reduce((sum, piece) => sum + piece.records, 0);
  const batch = Grid.ofAll(lines, columnsOf(recipe.schema), records, (grid) => sort(grid, recipe, pack));
  release(sent);
  return { ...batch, rescued };
}

function rescue(
  sent: Buffer,
  { schema, bindings }: Recipe,
  db: Pick<TableDialect, 'holds'>,
): { lines: Buffer; rescued: number } {
  const columns = columnsOf(schema);
  const rows = rowsOf(sent, columns);
  const rescued = rows.filter(rescuerOf(db, schema, bindings)).length;
  const lineOf = lineWriter(columns.map(({ name }) => name));
  return { lines: rescued > 0 ? Buffer.from(rows.map(lineOf).join('')) : sent, rescued };
}

/** Takes all records as they are where keys need not be compared. */
function sort(grid: Grid, recipe: Recipe, pack: Packer): Omit<Batch, 'rescued'> {
  const { schema, bindings } = recipe;
  const all = grid.everyRow();
  const hasDelete = all.some((row) => grid.isDelete(row));
  const isKeyed = schema.key.length > 0;
  if (!isKeyed && hasDelete)
    throw new Rejected('KeyMissing', `${schema.object} has no key, so no row can be deleted. Set its key.`);
  if (!isKeyed || (recipe.trustsKeys && recipe.lastDelete === undefined && !hasDelete)) {
    try {
      return { doubts: [], rows: { upserts: pack(grid, all, writtenOf(bindings)) }, mayRepeatKeys: isKeyed };
    } catch (error) {
      // The refused row may have a newer version in this batch, so compare the keys after all.
      if (!isKeyed || !(error instanceof Rejected)) throw error;
    }
  }
  return sortByKey(grid, recipe, pack);
}

/** Sorts records into deletes and upserts, with only the newest of each key. */
function sortByKey(grid: Grid, recipe: Recipe, pack: Packer): Omit<Batch, 'rescued'> {
  const { schema, bindings, overtaken, settledBelow } = recipe;
  const [deletes, upserts]: [number[], number[]] = [[], []];
  for (const row of newestOf(grid, wholeKeysOf(grid, recipe) ?? keyTextsOf(grid, recipe)))
    if (!overtaken?.has(row)) (grid.isDelete(row) ? deletes : upserts).push(row);
  const lastDelete = highestOf(grid, deletes);
  const doubts = overtaken ? [] : doubtsAbout(grid, upserts, recipe);
  if (doubts.length > 0) return { doubts, lastDelete, mayRepeatKeys: false };
  const packed = (rows: number[], bound: Binding[]): Rows | undefined =>
    rows.length > 0 ? pack(grid, rows, bound) : undefined;
  const unsettled = settledBelow ? deletes.filter((row) => variationOf(grid, row) >= settledBelow) : deletes;
  const rows = {
    deletes: packed(deletes, deletedColumnsOf(schema, bindings)),
    tombstones: unsettled.length > 0 ? tombstonesOf(grid, unsettled, recipe, pack) : undefined,
    upserts: packed(upserts, writtenOf(bindings)),
  };
  return { doubts, rows, lastDelete, mayRepeatKeys: false };
}

// A record ends in its variation, its timestamp and its deleted flag.

function variationOf(grid: Grid, row: number): number | bigint {
  const variation = grid.wholeAt(row, grid.width - 3);
  return Number.isNaN(variation) ? BigInt(grid.cellAt(row, grid.width - 3)!) : variation;
}

function highestOf(grid: Grid, rows: number[]): bigint | undefined {
  const variations = rows.map((row) => variationOf(grid, row));
  return rows.length > 0 ? BigInt(variations.reduce((a, b) => (a > b ? a : b))) : undefined;
}

/** For each key, the row with the highest variation. */
function newestOf(grid: Grid, keyAt: (row: number) => string | number): Iterable<number> {
  const newest = new Map<string | number, number>();
  for (let row = 0; row < grid.rows; row++) {
    const key = keyAt(row);
    const known = newest.get(key);
    if (known === undefined || variationOf(grid, known) <= variationOf(grid, row)) newest.set(key, row);
  }
  return newest.values();
}

/** The keys as numbers, if each is one plain integer in an integer column. That spares making texts of them. */
function wholeKeysOf(grid: Grid, recipe: Recipe): ((row: number) => number) | undefined {
  const [key, ...others] = keyOf(recipe.schema, recipe.bindings);
  if (others.length > 0 || key!.stored.type !== 'integer') return undefined;
  const keys = grid.everyRow().map((row) => grid.wholeAt(row, key!.cell));
  return keys.includes(NaN) ? undefined : (row) => keys[row]!;
}

/** Gives texts that are equal for equal keys. */
function keyTextsOf(grid: Grid, recipe: Recipe): (row: number) => string {
  const bound = keyOf(recipe.schema, recipe.bindings);
  return (row) => {
    let key = '';
    for (const binding of bound) key += (key && ',') + keyPart(grid.cellAt(row, binding.cell), binding, recipe);
    return key;
  };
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

function doubtsAbout(grid: Grid, upserts: number[], recipe: Recipe): Doubt[] {
  const keyAt = keyTextsOf(grid, recipe);
  // Comparing with a bigint is slow, and rounding can only add doubts.
  const lastDelete = Number(recipe.lastDelete ?? -Infinity);
  return upserts
    .filter((row) => Number(variationOf(grid, row)) <= lastDelete)
    .map((row) => ({ row, keyId: digestOf(keyAt(row)), variation: BigInt(variationOf(grid, row)) }));
}

function tombstonesOf(grid: Grid, deletes: number[], recipe: Recipe, pack: Packer): Rows {
  const { schema, bindings, objectId } = recipe;
  const keyAt = keyTextsOf(grid, recipe);
  const bound = deletedColumnsOf(schema, bindings);
  const recordOf = lineWriter([...bound.map(({ column }) => column.name), schema.recordFields.deleted]);
  const columns = TOMBSTONE_BINDINGS.map(({ column }) => column);
  const lineOf = lineWriter(columns.map(({ name }) => name));
  const lines = deletes.map((row) => {
    const cells = bound.map(({ cell }) => grid.cellAt(row, cell));
    return lineOf([
      `"${objectId}"`,
      `"${digestOf(keyAt(row))}"`,
      JSON.stringify(recordOf([...cells, 'true'])),
      cells.at(-1)!,
    ]);
  });
  return Grid.ofAll(Buffer.from(lines.join('')), columns, lines.length, (tombstones) =>
    pack(tombstones, tombstones.everyRow(), TOMBSTONE_BINDINGS),
  );
}
