import type { Piece } from '../../../model/payload.js';
import { release } from '../../../model/release.js';
import type { Column } from '../../../model/schema.js';
import { NULL_CELL } from '../../decode/cells.js';
import type { Cell } from '../../records/cells.js';
import { Grid } from '../../records/grid.js';
import { inflated } from '../../records/inflate.js';
import { rescuedText } from '../../records/rescue.js';
import { COLUMN_BYTES } from '../../workspace/assembly/base/kinds.js';
import type { ColumnFacts } from '../../workspace/workspace.js';
import type { Field, RowGroup } from '../columns/fields.js';
import { ChunkWriter, groupOf } from './chunk.js';
import { type Converter, converterOf } from './convert.js';

/** A field, and what fills it: the column at this index, the values that do not fit the others, or nothing. */
export interface Target {
  field: Field;
  from?: number | 'Rescued';
  isKey?: boolean;
}

export interface Encoding {
  /** Whole lines, deflated or not. */
  ndjson: (Piece | Uint8Array)[];
  /** The properties to read. The last is the deleted flag. */
  columns: Column[];
  targets: Target[];
  /** If set, deletes go into a row group of their own, with these fields. */
  deleteTargets?: Target[];
  compressed: boolean;
}

export interface Encoded {
  rows: RowGroup;
  deletes?: RowGroup;
  rescued: number;
  /** The records that were left out, since a key column cannot hold their value. */
  strays: { line: string; column: string; isDelete: boolean }[];
}

export function encodeRecords({ ndjson, columns, targets, deleteTargets, compressed }: Encoding): Encoded {
  const bytes = ndjson.reduce((sum, part) => sum + (part instanceof Uint8Array ? part.length : part.bytes), 0);
  const rows = new GroupWriter(columns, targets, compressed, Math.ceil(bytes / columns.length));
  const deletes = deleteTargets && new GroupWriter(columns, deleteTargets, compressed);
  const strays: Encoded['strays'] = [];
  const write = (grid: Grid): void => {
    const all = grid.everyRow();
    const deleted = deletes ? all.filter((row) => grid.isDelete(row)) : [];
    const others = deletes ? all.filter((row) => !grid.isDelete(row)) : all;
    const unfit = [...rows.add(grid, others), ...(deletes?.add(grid, deleted) ?? [])];
    for (const [row, column] of unfit.sort(([a], [b]) => a - b))
      strays.push({ line: grid.lineAt(row), column, isDelete: grid.isDelete(row) });
  };
  for (const part of ndjson) {
    const lines = part instanceof Uint8Array ? part : inflated([part]);
    Grid.inSteps(lines, columns, write);
    if (lines !== part) release(lines);
  }
  return { rows: rows.finish(), deletes: deletes?.finish(), rescued: rows.rescued, strays };
}

interface Filler extends Converter {
  /** Its place among the fillers. */
  index: number;
  cell: number;
  chunk: ChunkWriter;
  target: Target;
}

class GroupWriter {
  rescued = 0;
  private rows = 0;
  private readonly chunks: ChunkWriter[];
  private readonly fillers: Filler[];
  private readonly facts: ColumnFacts[];
  private readonly unfilled: ChunkWriter[];
  private readonly rescue?: ChunkWriter;

  constructor(
    private readonly columns: Column[],
    targets: Target[],
    compressed: boolean,
    bytesPerColumn?: number,
  ) {
    this.chunks = targets.map(({ field }) => new ChunkWriter(field, compressed, bytesPerColumn));
    this.fillers = targets
      .flatMap((target, at) => (typeof target.from === 'number' ? { cell: target.from, target, at } : []))
      .map(({ cell, target, at }, index) => {
        const { usual, convert } = converterOf(columns[cell]!, target.field.type, target.isKey);
        return { usual, convert, index, cell, chunk: this.chunks[at]!, target };
      });
    this.facts = this.fillers.map(({ usual, cell }) => ({ ...usual, cell }));
    this.unfilled = this.chunks.filter((_, at) => targets[at]!.from === undefined);
    this.rescue = this.chunks.find((_, at) => targets[at]!.from === 'Rescued');
  }

  /** Returns the rows that it left out, each with the key column that cannot hold its value. */
  add(grid: Grid, given: number[]): Map<number, string> {
    const table = grid.space.table(this.facts);
    const unfit = this.unfitKeysIn({ grid, table, rows: given, listed: grid.list(given) });
    const rows = unfit.size > 0 ? given.filter((row) => !unfit.has(row)) : given;
    const misfits = new Map<number, [Column, string][]>();
    const listing = { grid, table, rows, listed: grid.list(rows) };
    for (const filler of this.fillers) {
      const { chunk, cell, convert, target } = filler;
      const addRun = (count: number, bytes: number): void => chunk.addPlain(grid.space.window, bytes, count);
      walk(listing, filler, addRun, (row, json) => {
        if (json === null) return chunk.add(null);
        const { value, isExact } = convert(json);
        chunk.add(value);
        if (isExact) return;
        if (!misfits.has(row)) misfits.set(row, []);
        misfits.get(row)!.push([{ ...this.columns[cell]!, name: target.field.name }, json]);
      });
    }
    for (const row of rows) {
      for (const chunk of this.unfilled) chunk.add(null);
      this.rescue?.add(misfits.has(row) ? Buffer.from(rescuedText(misfits.get(row)!)) : null);
    }
    this.rescued += misfits.size;
    this.rows += rows.length;
    return unfit;
  }

  finish(): RowGroup {
    return groupOf(
      this.rows,
      this.chunks.map((chunk) => chunk.finish()),
    );
  }

  /** A key is never rescued, so it is tried before anything of its row is written. */
  private unfitKeysIn(listing: Listing): Map<number, string> {
    const unfit = new Map<number, string>();
    for (const key of this.fillers.filter(({ target }) => target.isKey || target.field.required)) {
      const { name, required } = key.target.field;
      const check = (row: number, json: Cell): void => {
        if (!unfit.has(row) && (json === null ? required : !key.convert(json).isExact)) unfit.set(row, name);
      };
      walk(listing, key, () => {}, check);
    }
    return unfit;
  }
}

/** Some rows of a grid, with the addresses at which the routine finds them and the fillers' columns. */
interface Listing {
  grid: Grid;
  rows: number[];
  listed: number;
  table: number;
}

/** Goes down a column. The routine leaves each run of usual values in the window, and any other cell comes by itself. */
function walk(
  { grid, rows, listed, table }: Listing,
  { usual, index, cell }: Filler,
  onRun: (count: number, bytes: number) => void,
  onCell: (row: number, json: Cell) => void,
): void {
  const { space, starts, ends, width } = grid;
  const column = table + index * COLUMN_BYTES;
  for (let at = 0; at < rows.length;) {
    const row = rows[at]!;
    const next =
      usual && starts[row * width + cell] !== NULL_CELL
        ? space.routines.writePlain(column, listed, at, rows.length, starts.byteOffset, ends.byteOffset, width)
        : at;
    if (next > at) onRun(next - at, space.results[0]!);
    else onCell(row, grid.cellAt(row, cell));
    at = Math.max(next, at + 1);
  }
}
