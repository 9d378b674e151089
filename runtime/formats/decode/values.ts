import type { SourceTable, ValueRows } from '../../model/source.js';
import { Output } from '../encode/output.js';
import { encodeWtf8 } from '../flaws.js';
import { Cells, NULL_CELL, type RowSink, wrongCellCount } from './cells.js';

export function decodeValues(values: Pick<ValueRows, 'rows' | 'deletes'>, table: SourceTable, sink: RowSink): void {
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
