import type { SourceTable, ValueRows } from '../../model/source.js';
import { inputOf, Output } from '../encode/output.js';
import { encodeWtf8 } from '../flaws.js';
import { occurrences } from '../reading/records.js';
import { Cells, NULL_CELL, type RowSink, wrongCellCount } from './cells.js';

type Values = Omit<ValueRows, 'table'>;

/** `ValueRows` as one text, which crosses to another thread many times faster than its cells would. */
export interface PackedValues extends Omit<Values, 'rows'> {
  /** Each cell is ended by a NUL. */
  text: string;
  /** For each cell, 1 if it is null. */
  nulls: Uint8Array;
}

/** Leaves rows as they are if they differ in width, or have a NUL or a flaw in them. */
export function packed(values: Values): Values | PackedValues {
  const { rows, ...rest } = values;
  const width = rows[0]?.length ?? 0;
  if (width === 0 || rows.some((row) => row.length !== width)) return values;
  const nulls = new Uint8Array(rows.length * width);
  let at = 0;
  for (const row of rows) for (let cell = 0; cell < width; cell++) nulls[at++] = +(typeof row[cell] !== 'string');
  const text = `${rows.map((row) => row.join('\0')).join('\0')}\0`;
  const isPlain = text.isWellFormed() && occurrences(text, '\0') === nulls.length;
  return isPlain ? { ...rest, count: rows.length, text, nulls } : values;
}

function decodePacked({ text, nulls, count, deletes }: PackedValues, table: SourceTable, sink: RowSink): void {
  const bytes = Buffer.from(text);
  const cells = new Cells(inputOf(bytes), table.columns.length);
  const width = nulls.length / count;
  const deleted = new Set(deletes);
  cells.starts.fill(NULL_CELL);
  for (let row = 0, at = 0; row < count; row++) {
    if (width !== cells.count && !deleted.has(row)) throw wrongCellCount(table, width);
    for (let cell = 0; cell < width; cell++) {
      const start = at;
      while (bytes[at] !== 0) at++;
      cells.set(cell, nulls[row * width + cell] ? NULL_CELL : start, at++);
    }
    if (deleted.has(row)) sink.delete(cells);
    else sink.upsert(cells);
  }
}

export function decodeValues(values: Values | PackedValues, table: SourceTable, sink: RowSink): void {
  if ('text' in values) return decodePacked(values, table, sink);
  const line = new Output(4096);
  const cells = new Cells(line, table.columns.length);
  const deletes = new Set(values.deletes);
  for (const [index, row] of values.rows.entries()) {
    if (row.length !== cells.count && !deletes.has(index)) throw wrongCellCount(table, row.length);
    line.length = 0;
    cells.suspect = false;
    for (let cell = 0; cell < cells.count; cell++) {
      const text = row[cell] ?? null;
      const start = text === null ? NULL_CELL : line.length;
      if (text?.isWellFormed()) {
        line.text(text);
      } else if (text !== null) {
        const flawed = encodeWtf8(text);
        line.reserve(flawed.length);
        line.length += flawed.copy(line.bytes, line.length);
        cells.suspect = true;
      }
      cells.set(cell, start, line.length);
    }
    if (deletes.has(index)) sink.delete(cells);
    else sink.upsert(cells);
  }
}
