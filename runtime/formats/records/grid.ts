import type { Column } from '../../model/schema.js';
import { codeOf } from '../ascii.js';
import { NULL_CELL } from '../decode/cells.js';
import { skipSpace } from '../decode/json-scan.js';
import { ObjectReader } from '../decode/object-reader.js';
import { inWorkspace, type Workspace } from '../workspace/workspace.js';
import type { Cell } from './cells.js';

/** So many stay in the processor's cache. */
const CELLS_AT_ONCE = 1 << 15;
const LOWER_T = codeOf('t');

/** Where every cell of some NDJSON lines lies, so that rows can be picked and written without a second scan. */
export class Grid {
  readonly width: number;
  rows = 0;
  /** At `row * width + cell`. `NULL_CELL` for a null. */
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  /** Where each line begins, and then the first that is not read yet. */
  private readonly lineStarts: Int32Array;
  private readonly listed: Int32Array;
  private readonly reader: ObjectReader;

  private constructor(
    readonly space: Workspace,
    columns: Column[],
    private readonly mostRows: number,
  ) {
    this.width = columns.length;
    this.starts = space.integers(mostRows * this.width);
    this.ends = space.integers(mostRows * this.width);
    this.lineStarts = space.integers(mostRows + 1);
    this.lineStarts[0] = skipSpace(space.bytes, 0);
    this.listed = space.integers(mostRows);
    const names = columns.map(({ name }) => name);
    this.reader = new ObjectReader(space, names);
  }

  /** Gives `work` a grid of all the lines, of which there are `records`. The grid ends with the call. */
  static ofAll<T>(lines: Uint8Array, columns: Column[], records: number, work: (grid: Grid) => T): T {
    return Grid.open(lines, columns, records, (grid) => {
      grid.readOn();
      if (grid.hasMore) throw new Error(`There are more than ${records} records.`);
      return work(grid);
    });
  }

  /** Gives `work` a grid of each few lines in turn. */
  static inSteps(lines: Uint8Array, columns: Column[], work: (grid: Grid) => void): void {
    Grid.open(lines, columns, Math.ceil(CELLS_AT_ONCE / (columns.length + 1)), (grid) => {
      while (grid.hasMore) grid.space.briefly(() => work(grid.readOn()));
    });
  }

  private static open<T>(lines: Uint8Array, columns: Column[], mostRows: number, work: (grid: Grid) => T): T {
    const needs = { text: [lines], columns: columns.length, room: 8 * mostRows * (columns.length + 1) };
    return inWorkspace(needs, (space) => work(new Grid(space, columns, mostRows)));
  }

  everyRow(): number[] {
    return [...Array(this.rows).keys()];
  }

  /** The address at which routines find these rows, until the next call. */
  list(rows: number[]): number {
    this.listed.set(rows);
    return this.listed.byteOffset;
  }

  lineAt(row: number): string {
    return `${this.space.bytes.toString('utf8', this.lineStarts[row], this.lineStarts[row + 1]).trimEnd()}\n`;
  }

  cellAt(row: number, cell: number): Cell {
    const at = row * this.width + cell;
    return this.starts[at] === NULL_CELL ? null : this.space.bytes.toString('utf8', this.starts[at], this.ends[at]);
  }

  /** For columns that end in the deleted flag, as those of a record do. */
  isDelete(row: number): boolean {
    return this.space.bytes[this.starts[(row + 1) * this.width - 1]!] === LOWER_T;
  }

  /** NaN unless the cell is a whole number that a double holds. */
  wholeAt(row: number, cell: number): number {
    const at = row * this.width + cell;
    return this.starts[at] === NULL_CELL ? NaN : this.space.routines.wholeAt(this.starts[at]!, this.ends[at]!);
  }

  cellsOf(rows: number[]): Cell[][] {
    const { starts, ends, width, lineStarts } = this;
    return rows.map((row) => {
      // Slicing one string is much cheaper than decoding each cell, and gives the same for ASCII.
      const from = lineStarts[row]!;
      const latin1 = this.space.bytes.toString('latin1', from, lineStarts[row + 1]);
      const beyondAscii = /[\x80-\xff]/;
      const isAscii = !beyondAscii.test(latin1);
      const cells: Cell[] = [];
      for (let at = row * width; cells.length < width; at++) {
        const text = starts[at] === NULL_CELL ? null : latin1.slice(starts[at]! - from, ends[at]! - from);
        cells.push(text === null || isAscii || !beyondAscii.test(text) ? text : this.cellAt(row, cells.length));
      }
      return cells;
    });
  }

  private get hasMore(): boolean {
    return this.lineStarts[this.rows]! < this.space.bytes.length;
  }

  /** Moves on to the next lines. */
  readOn(): this {
    const { lineStarts, width } = this;
    lineStarts[0] = lineStarts[this.rows]!;
    this.starts.fill(NULL_CELL);
    for (this.rows = 0; this.rows < this.mostRows && this.hasMore; this.rows++) {
      const end = this.reader.read(this, lineStarts[this.rows]!, this.rows * width);
      lineStarts[this.rows + 1] = skipSpace(this.space.bytes, end);
    }
    return this;
  }
}

/** The cells of each line, in the order of `columns`. */
export function rowsOf(lines: Buffer, columns: Column[]): Cell[][] {
  const steps: Cell[][][] = [];
  Grid.inSteps(lines, columns, (grid) => steps.push(grid.cellsOf(grid.everyRow())));
  return steps.flat();
}
