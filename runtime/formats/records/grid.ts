import type { Column } from '../../model/schema.js';
import { Cells, NULL_CELL } from '../decode/cells.js';
import { ObjectReader, skipSpace } from '../decode/json-scan.js';
import { type Input, inputOf } from '../encode/output.js';
import { type Cell, rowsOf } from './cells.js';

/** Where every cell of some NDJSON lines lies, so that rows can be picked and written without a second scan. */
export class Grid {
  readonly input: Input;
  readonly width: number;
  readonly rows: number = 0;
  /** At `row * width + cell`. `NULL_CELL` for a null. */
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  #cells?: Cell[][];

  constructor(
    lines: Buffer,
    private readonly columns: Column[],
    records: number,
  ) {
    this.input = inputOf(lines);
    this.width = columns.length;
    this.starts = new Int32Array(records * this.width);
    this.ends = new Int32Array(records * this.width);
    const reader = new ObjectReader(columns.map(({ name }) => name));
    const cells = new Cells(this.input, this.width);
    cells.clear();
    for (let at = 0; at < lines.length; at = skipSpace(lines, at), this.rows++) {
      at = reader.read(cells, at);
      moveRow(cells, this);
    }
  }

  cellAt(row: number, cell: number): Cell {
    const at = row * this.width + cell;
    return this.starts[at] === NULL_CELL ? null : this.input.bytes.toString('utf8', this.starts[at], this.ends[at]);
  }

  cellsOf(rows: number[]): Cell[][] {
    const all = (this.#cells ??= [...rowsOf(this.input.bytes, this.columns)]);
    return rows.map((row) => all[row]!);
  }
}

/** For so few numbers, a loop is quicker than `set` and `fill`. */
function moveRow(cells: Cells, { starts, ends, rows, width }: Grid): void {
  for (let cell = 0, at = rows * width; cell < width; cell++, at++) {
    starts[at] = cells.starts[cell]!;
    ends[at] = cells.ends[cell]!;
    cells.starts[cell] = NULL_CELL;
  }
}
