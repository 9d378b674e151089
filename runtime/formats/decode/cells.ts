import { Stalled } from '../../model/errors.js';
import type { SourceTable } from '../../model/source.js';
import type { Input } from '../encode/output.js';
import { NULL_CELL } from '../workspace/assembly/base/kinds.js';
import { Workspace } from '../workspace/workspace.js';

export { NULL_CELL };

/** Where the cells of one row lie in a buffer. One instance serves every row of a job. */
export class Cells {
  /** `NULL_CELL` for a null. */
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  /** Some cell may be flawed. While this is false, no cell is looked at for flaws. */
  suspect = false;

  constructor(
    readonly input: Input,
    readonly count: number,
  ) {
    this.starts = input instanceof Workspace ? input.integers(count) : new Int32Array(count);
    this.ends = input instanceof Workspace ? input.integers(count) : new Int32Array(count);
  }

  set(cell: number, start: number, end: number): void {
    this.starts[cell] = start;
    this.ends[cell] = end;
  }

  /** Makes every cell null. For so few numbers, a loop is quicker than `fill`. */
  clear(): void {
    for (let cell = 0; cell < this.count; cell++) this.starts[cell] = NULL_CELL;
  }

  /** Undefined for a null. */
  textAt(cell: number): string | undefined {
    const start = this.starts[cell];
    return start === NULL_CELL ? undefined : this.input.bytes.toString('utf8', start, this.ends[cell]);
  }

  sameAs(other: Cells, cell: number): boolean {
    const start = this.starts[cell]!;
    const otherStart = other.starts[cell]!;
    if (start === NULL_CELL || otherStart === NULL_CELL) return start === otherStart;
    const { bytes } = this.input;
    const otherBytes = other.input.bytes;
    const length = this.ends[cell]! - start;
    if (length !== other.ends[cell]! - otherStart) return false;
    let at = length - 1;
    while (at >= 0 && bytes[start + at] === otherBytes[otherStart + at]) at--;
    return at < 0;
  }
}

/** What a decoder hands its rows to. Each row is one call of `upsert` or `delete`. */
export interface RowSink {
  upsert(cells: Cells): void;
  delete(cells: Cells): void;
  /** Comes before the `upsert` of a row whose key has changed. */
  deleteOldKey(cells: Cells): void;
  /** For the rows that follow: their timestamp as JSON, or undefined for the time of reading. */
  setTimestamp(json: string | undefined): void;
  /** For the rows that follow: the digits of a variation that came with them. */
  setVariation(digits: string): void;
}

export function undecodable(table: SourceTable, cause: string): Stalled {
  return new Stalled('UndecodableRow', `A row of ${table.name} ${cause}`);
}

export function invalidText(table: SourceTable, column: string): Stalled {
  return new Stalled(
    'InvalidText',
    `A row of ${table.name} has bytes in ${column} that are not valid text. ` +
      'Correct the value in the source, or leave the column out with excludeColumns',
  );
}

export function wrongCellCount(table: SourceTable, cells: number): Stalled {
  return undecodable(table, `has ${cells} values for ${table.columns.length} columns`);
}
