import type { SourceTable, ValueRows } from '../../sources/source.js';
import { Output } from '../encode/output.js';
import { Cells, NULL_CELL, wrongCellCount, type RowSink } from './cells.js';

export function decodeValues(values: Pick<ValueRows, 'rows' | 'deletes'>, table: SourceTable, sink: RowSink): void {
  const line = new Output(4096);
  const cells = new Cells(line, table.columns.length);
  const deletes = new Set(values.deletes);
  for (const [index, row] of values.rows.entries()) {
    if (row.length !== cells.count && !deletes.has(index)) throw wrongCellCount(table, row.length);
    line.length = 0;
    for (let cell = 0; cell < cells.count; cell++) {
      const text = row[cell] ?? null;
      const start = text === null ? NULL_CELL : line.length;
      if (text !== null) line.text(text);
      cells.set(cell, start, line.length);
    }
    if (deletes.has(index)) sink.delete(cells);
    else sink.upsert(cells);
  }
}
