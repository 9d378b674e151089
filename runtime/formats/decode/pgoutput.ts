import type { SourceTable } from '../../model/source.js';
import { codeOf } from '../ascii.js';
import { ABSENT_CELL } from '../workspace/assembly/base/kinds.js';
import type { Workspace } from '../workspace/workspace.js';
import { Cells, NULL_CELL, type RowSink, undecodable, wrongCellCount } from './cells.js';

const [DELETE, NEW_TUPLE] = [codeOf('D'), codeOf('N')];
const ENTRY_HEADER_BYTES = 12;
/** The kind of message and the relation's OID. */
const MESSAGE_HEADER_BYTES = 5;
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);

/** Microseconds since 2000 stay a safe integer until 2285. */
function commitTimeAt(view: DataView, at: number): number {
  return view.getInt32(at) * 2 ** 32 + view.getUint32(at + 4);
}

function epochMillisOf(commitTime: number): number {
  return POSTGRES_EPOCH_MS + Math.floor(commitTime / 1000);
}

function timestampOf(commitTime: number): string {
  const millis = new Date(epochMillisOf(commitTime)).toISOString().slice(0, -1);
  return `"${millis}${String(commitTime % 1000).padStart(3, '0')}Z"`;
}

/** Reads the tuple whose tag is at `from` and returns where it ends. An unchanged cell is taken from `old`. */
function readTuple(space: Workspace, from: number, table: SourceTable, cells: Cells, old?: Cells): number {
  const { starts, ends, count } = cells;
  if (space.view.getUint16(from + 1) !== count) throw wrongCellCount(table, space.view.getUint16(from + 1));
  const end = space.routines.cutTuple(from + 3, space.bytes.length, count, starts.byteOffset, ends.byteOffset);
  if (end < 0) throw undecodable(table, 'is cut short');
  for (let cell = 0; space.results[0]! > 0 && cell < count; cell++) {
    if (starts[cell] !== ABSENT_CELL) continue;
    if (table.columns[cell]!.excluded) cells.set(cell, NULL_CELL, NULL_CELL);
    else if (old !== undefined && old.starts[cell] !== NULL_CELL) cells.set(cell, old.starts[cell]!, old.ends[cell]!);
    else throw undecodable(table, `lacks the value of ${table.columns[cell]!.name}`);
  }
  return end;
}

/** Returns the first commit time, in epoch milliseconds. */
export function decodePgOutput(space: Workspace, table: SourceTable, sink: RowSink): number | undefined {
  const { bytes, view } = space;
  const oldRow = new Cells(space, table.columns.length);
  const newRow = new Cells(space, table.columns.length);
  const keyCells = table.columns.flatMap(({ name }, cell) => (table.key.includes(name) ? [cell] : []));
  const isUnchanged = (cell: number): boolean => oldRow.sameAs(newRow, cell);
  let commitTime = Number.NaN;

  for (let at = 0; at < bytes.length;) {
    if (commitTimeAt(view, at) !== commitTime) sink.setTimestamp(timestampOf((commitTime = commitTimeAt(view, at))));
    const message = at + ENTRY_HEADER_BYTES;
    const tuple = message + MESSAGE_HEADER_BYTES;
    at = message + view.getInt32(message - 4);
    if (at > bytes.length) throw undecodable(table, 'is cut short');

    if (bytes[message] === DELETE) {
      readTuple(space, tuple, table, oldRow);
      sink.delete(oldRow);
    } else if (bytes[tuple] === NEW_TUPLE) {
      readTuple(space, tuple, table, newRow);
      sink.upsert(newRow);
    } else {
      readTuple(space, readTuple(space, tuple, table, oldRow), table, newRow, oldRow);
      if (!keyCells.every(isUnchanged)) sink.deleteOldKey(oldRow);
      sink.upsert(newRow);
    }
  }
  return bytes.length > 0 ? epochMillisOf(commitTimeAt(view, 0)) : undefined;
}
