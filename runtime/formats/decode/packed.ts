import type { PackedRows, SourceTable, ValueRows } from '../../model/source.js';
import type { Input } from '../encode/output.js';
import { Cells, NULL_CELL, type RowSink, wrongCellCount } from './cells.js';
import { decodeValues } from './values.js';

const BEYOND_ASCII = 0x80808080;

type Packed = Omit<PackedRows, 'table'>;

/** Gathers rows of one width into `PackedRows`. It keeps none of their cells, which makes collecting garbage cheap. */
export class Packer {
  private texts: string[] = [];
  private lengths: Int32Array[] = [];
  private count = 0;
  /** The length of the text so far. */
  size = 0;

  add(rows: ValueRows['rows']): this {
    if (rows.length === 0) return this;
    const lengths = new Int32Array(rows.length * rows[0]!.length);
    let at = 0;
    for (const row of rows) for (const cell of row) lengths[at++] = cell?.length ?? NULL_CELL;
    const text = rows.map((row) => row.join(',')).join(',');
    this.texts.push(text);
    this.lengths.push(lengths);
    this.count += rows.length;
    this.size += text.length;
    return this;
  }

  take(): Packed {
    const lengths = new Int32Array(this.lengths.reduce((sum, some) => sum + some.length, 0));
    let at = 0;
    for (const some of this.lengths) {
      lengths.set(some, at);
      at += some.length;
    }
    const packed: Packed = { format: 'packed', count: this.count, text: this.texts.join(','), lengths };
    [this.texts, this.lengths, this.count, this.size] = [[], [], 0, 0];
    return packed;
  }
}

function unpacked({ text, lengths, count }: Packed, width: number): ValueRows['rows'] {
  let at = 0;
  const cellOf = (length: number): string | null => {
    const start = at;
    at += Math.max(length, 0) + 1;
    return length === NULL_CELL ? null : text.slice(start, start + length);
  };
  return Array.from({ length: count }, (_, row) =>
    Array.from(lengths.subarray(row * width, (row + 1) * width), cellOf),
  );
}

/** `input` is the rows' text in UTF-8. */
export function decodePacked(packed: Packed, input: Input, table: SourceTable, sink: RowSink): void {
  const { text, lengths, count } = packed;
  const width = table.columns.length;
  if (lengths.length !== count * width) throw wrongCellCount(table, lengths.length / count);
  if (!text.isWellFormed()) return decodeValues({ rows: unpacked(packed, width) }, table, sink);
  const { bytes, view } = input;
  const cells = new Cells(input, width);
  for (let row = 0, at = 0; row < count; row++) {
    for (let cell = 0; cell < width; cell++) {
      const length = lengths[row * width + cell]!;
      const start = at;
      let left = length;
      for (; left >= 4 && (view.getInt32(at) & BEYOND_ASCII) === 0; left -= 4) at += 4;
      // A character of four bytes counts twice in the length of a string.
      for (; left > 0; left--) {
        const lead = bytes[at]!;
        at += lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        if (lead >= 0xf0) left--;
      }
      cells.set(cell, length === NULL_CELL ? NULL_CELL : start, at++);
    }
    sink.upsert(cells);
  }
}
