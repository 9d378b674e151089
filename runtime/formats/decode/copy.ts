import { isUtf8 } from 'node:buffer';
import type { SourceTable } from '../../model/source.js';
import { NEWLINE } from '../ascii.js';
import type { Workspace } from '../workspace/workspace.js';
import { Cells, type RowSink, undecodable, wrongCellCount } from './cells.js';

export function decodeCopy(space: Workspace, table: SourceTable, sink: RowSink): void {
  const { bytes, routines, results } = space;
  if (bytes.length > 0 && bytes.at(-1) !== NEWLINE) throw undecodable(table, 'is cut short');
  const cells = new Cells(space, table.columns.length);
  cells.suspect = !isUtf8(bytes);
  for (let at = 0; at < bytes.length;) {
    at = routines.cutLine(at, cells.count, cells.starts.byteOffset, cells.ends.byteOffset);
    if (results[0] !== cells.count) throw wrongCellCount(table, results[0]!);
    sink.upsert(cells);
  }
}
