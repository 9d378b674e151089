import type { SourceTable } from '../../sources/source.js';
import { BACKSLASH, codeOf, NEWLINE, TAB } from '../ascii.js';
import { Cells, NULL_CELL, undecodable, wrongCellCount, type RowSink } from './cells.js';

const NULL_MARK = codeOf('N');
const CONTROLS: Record<string, string> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };
const UNESCAPED = Uint8Array.from(
  { length: 256 },
  (_, byte) => CONTROLS[String.fromCharCode(byte)]?.charCodeAt(0) ?? byte,
);

/** Removes the escapes in place, and returns the cell's new end. */
function unescape(bytes: Buffer, start: number, end: number): number {
  let to = start;
  for (let at = start; at < end; at++) bytes[to++] = bytes[at] === BACKSLASH ? UNESCAPED[bytes[++at]!]! : bytes[at]!;
  return to;
}

/** Finds the cells of the line that begins at `from`, and returns where the next line begins. */
function splitLine(cells: Cells, from: number, table: SourceTable): number {
  const { bytes } = cells;
  let cell = 0;
  let start = from;
  let escaped = false;
  for (let at = from; at < bytes.length; at++) {
    const byte = bytes[at]!;
    if (byte > NEWLINE) {
      if (byte === BACKSLASH) escaped = true;
    } else if (byte === TAB || byte === NEWLINE) {
      if (!escaped) cells.set(cell, start, at);
      else if (bytes[start] === BACKSLASH && bytes[start + 1] === NULL_MARK) cells.set(cell, NULL_CELL, NULL_CELL);
      else cells.set(cell, start, unescape(bytes, start, at));
      cell++;
      start = at + 1;
      escaped = false;
      if (byte === TAB) continue;
      if (cell !== cells.count) throw wrongCellCount(table, cell);
      return start;
    }
  }
  throw undecodable(table, 'is cut short');
}

export function decodeCopy(bytes: Buffer, table: SourceTable, sink: RowSink): void {
  const cells = new Cells(bytes, table.columns.length);
  for (let at = 0; at < bytes.length;) {
    at = splitLine(cells, at, table);
    sink.upsert(cells);
  }
}
