import type { MysqlRows } from '../../model/mysql-rows.js';
import type { SourceColumn, SourceTable } from '../../model/source.js';
import { Cells, NULL_CELL, type RowSink, undecodable } from '../decode/cells.js';
import { inputOf } from '../encode/output.js';
import { OVERSIZED, standIn } from '../flaws.js';
import { shortestFloat } from './floats.js';
import { type CellWriter, Line, writeBase64, writeUtf8 } from './line.js';

const NULL_MARK = 0xfb;
/** The bytes that follow each of the marks above `NULL_MARK`. */
const LENGTH_BYTES = [2, 3, 8];

/** A note is NULL for a sound value, empty for one that is too large, and else the value's bytes in hexadecimal. */
export function flawOf(note: Buffer | null): string | undefined {
  if (note === null) return undefined;
  if (note.length === 0) return OVERSIZED;
  const bytes = [...Buffer.from(note.toString(), 'hex')];
  return bytes.map((byte) => (byte < 0x7f ? String.fromCharCode(byte) : standIn(byte))).join('');
}

/** Finds the cells of the row that begins at `from`, and returns where it ends. */
export function readResultRow(cells: Cells, from: number): number {
  const { bytes } = cells.input;
  let at = from;
  for (let cell = 0; cell < cells.count; cell++) {
    let length = bytes[at++]!;
    if (length === NULL_MARK) {
      cells.set(cell, NULL_CELL, NULL_CELL);
      continue;
    }
    if (length > NULL_MARK) {
      const size = LENGTH_BYTES[length - NULL_MARK - 1]!;
      length = bytes.readUIntLE(at, Math.min(size, 6));
      at += size;
    }
    cells.set(cell, at, (at += length));
  }
  return at;
}

export function bytesIn({ input, starts, ends }: Cells, cell: number): Buffer | null {
  return starts[cell] === NULL_CELL ? null : input.bytes.subarray(starts[cell], ends[cell]);
}

const writeFloat: CellWriter = (line, { bytes }, start, end) =>
  line.text(shortestFloat(Number(bytes.toString('latin1', start, end))));

function writerOf({ type, native }: SourceColumn): CellWriter {
  if (type === 'binary') return writeBase64;
  return native!.type.startsWith('float') ? writeFloat : writeUtf8;
}

export function decodeResult(bytes: Buffer, { width, noted }: MysqlRows, table: SourceTable, sink: RowSink): void {
  const sent = new Cells(inputOf(bytes), width);
  const line = new Line(table.columns.length);
  const writers = table.columns.map(writerOf);
  for (let at = 0; at < bytes.length;) {
    at = readResultRow(sent, at);
    if (!(at <= bytes.length)) throw undecodable(table, 'is cut short');
    line.fill(writers, sent);
    for (let index = 0; index < noted.length; index++) {
      const flaw = flawOf(bytesIn(sent, width - noted.length + index));
      if (flaw !== undefined) line.replace(noted[index]!, flaw);
    }
    sink.upsert(line.cells);
  }
}
