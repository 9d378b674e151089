import { type BinlogRows, Change, ENTRY_HEADER_BYTES } from '../../model/mysql-rows.js';
import type { SourceTable } from '../../model/source.js';
import type { RowSink } from '../decode/cells.js';
import { inputOf } from '../encode/output.js';
import { standIn } from '../flaws.js';
import { Image, LogDamaged, widthOf } from './images.js';
import { type CellWriter, Line } from './line.js';
import { binlogWriter } from './values.js';

function timestampOf(micros: number): string {
  const millis = new Date(Math.floor(micros / 1000)).toISOString().slice(0, -1);
  return `"${millis}${String(micros % 1000).padStart(3, '0')}Z"`;
}

/** A value that makes no sense becomes a flawed cell. Its row then waits in Error, and is read again by its key. */
function forgiving(write: CellWriter): CellWriter {
  return (line, input, start, end) => {
    try {
      write(line, input, start, end);
    } catch (error) {
      if (!(error instanceof LogDamaged)) throw error;
      line.flawed(standIn(0xff));
    }
  };
}

/** Returns the first commit time, in epoch milliseconds. */
export function decodeBinlog(
  bytes: Buffer,
  { fields }: BinlogRows,
  { columns, key }: SourceTable,
  sink: RowSink,
): number | undefined {
  const input = inputOf(bytes);
  const { view } = input;
  const image = new Image(
    input,
    Int8Array.from(fields, (field) => widthOf(field)!),
  );
  const keyCells = key.map((name) => columns.findIndex((column) => column.name === name));
  const keyWriters = columns.map((column, cell) =>
    keyCells.includes(cell) ? binlogWriter(column, fields[cell]!) : undefined,
  );
  const writers = columns.map((column, cell) =>
    column.excluded ? undefined : (keyWriters[cell] ?? forgiving(binlogWriter(column, fields[cell]!))),
  );
  const [oldKey, row] = [new Line(columns.length), new Line(columns.length)];
  const isUnchanged = (cell: number): boolean => oldKey.cells.sameAs(row.cells, cell);
  let commitTime = Number.NaN;

  for (let at = 0; at < bytes.length;) {
    if (view.getFloat64(at, true) !== commitTime) {
      sink.setTimestamp(timestampOf((commitTime = view.getFloat64(at, true))));
    }
    const change = bytes[at + 8];
    const end = at + ENTRY_HEADER_BYTES + view.getUint32(at + 9, true);
    for (at += ENTRY_HEADER_BYTES; at < end;) {
      if (change !== Change.Insert) {
        at = image.read(at, end);
        oldKey.fill(keyWriters, image);
      }
      if (change === Change.Delete) {
        sink.delete(oldKey.cells);
        continue;
      }
      at = image.read(at, end);
      row.fill(writers, image);
      if (change === Change.Update && !keyCells.every(isUnchanged)) sink.deleteOldKey(oldKey.cells);
      sink.upsert(row.cells);
    }
  }
  return bytes.length > 0 ? Math.floor(view.getFloat64(0, true) / 1000) : undefined;
}
