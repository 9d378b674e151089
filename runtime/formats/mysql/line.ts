import { isUtf8 } from 'node:buffer';
import { Cells, NULL_CELL } from '../decode/cells.js';
import { type Input, Output } from '../encode/output.js';
import { decodeUtf8, encodeWtf8 } from '../flaws.js';

/** Appends the text of the value that lies between `start` and `end`. */
export type CellWriter = (line: Line, input: Input, start: number, end: number) => void;

const ZERO = 0x30;
/** More than any number, date or time takes. */
const SCALAR_BYTES = 128;
/** A multiple of three, so that slices can be turned into Base64 apart. */
const BASE64_SLICE = 3 << 14;

/** One row as the server would print it, in UTF-8. Loads and the binary log both pass through it. */
export class Line extends Output {
  readonly cells: Cells;
  private isAscii = true;

  constructor(count: number) {
    super(4096);
    this.cells = new Cells(this, count);
  }

  /** Replaces the row. A cell that has no writer is null. */
  fill(writers: (CellWriter | undefined)[], { input, starts, ends }: Cells): Cells {
    const { cells } = this;
    this.length = 0;
    this.isAscii = true;
    for (let cell = 0; cell < cells.count; cell++) {
      const write = writers[cell];
      if (write === undefined || starts[cell] === NULL_CELL) {
        cells.set(cell, NULL_CELL, NULL_CELL);
      } else {
        const start = this.length;
        this.reserve(SCALAR_BYTES);
        write(this, input, starts[cell]!, ends[cell]!);
        cells.set(cell, start, this.length);
      }
    }
    cells.suspect = !this.isAscii && !isUtf8(this.bytes.subarray(0, this.length));
    if (cells.suspect) this.keepInvalidBytes();
    return cells;
  }

  /** The server takes surrogates for UTF-8. Stand-ins keep their bytes, so that a key can be found again. */
  private keepInvalidBytes(): void {
    const { starts, ends, count } = this.cells;
    for (let cell = 0; cell < count; cell++) {
      const bytes = this.bytes.subarray(starts[cell], ends[cell]);
      if (!isUtf8(bytes)) this.replace(cell, decodeUtf8(bytes));
    }
  }

  /** Puts text that may be flawed in the place of a cell. */
  replace(cell: number, text: string): void {
    const start = this.length;
    this.flawed(text);
    this.cells.set(cell, start, this.length);
    this.cells.suspect = true;
  }

  flawed(text: string): void {
    const bytes = encodeWtf8(text);
    this.reserve(bytes.length);
    this.length += bytes.copy(this.bytes, this.length);
    this.isAscii = false;
  }

  /** Copies what should be UTF-8. */
  utf8({ bytes, view }: Input, start: number, end: number): void {
    this.reserve(end - start);
    const shift = this.length - start;
    let [at, seen] = [start, 0];
    for (; at + 4 <= end; at += 4) {
      const word = view.getInt32(at, true);
      this.view.setInt32(at + shift, word, true);
      seen |= word;
    }
    for (; at < end; at++) seen |= this.bytes[at + shift] = bytes[at]!;
    this.length = end + shift;
    if (seen & 0x80808080) this.isAscii = false;
  }

  base64(bytes: Buffer, start: number, end: number): void {
    this.reserve(Math.ceil((end - start) / 3) * 4 + 4 * BASE64_SLICE * Number(end - start > BASE64_SLICE));
    for (let at = start; at < end; at += BASE64_SLICE) {
      this.text(bytes.toString('base64', at, Math.min(at + BASE64_SLICE, end)));
    }
  }

  byte(code: number): void {
    this.bytes[this.length++] = code;
  }

  /** The last `count` digits of a number below 2^31, with leading zeros. */
  digits(value: number, count: number): void {
    const { bytes, length } = this;
    for (let at = length + count - 1, left = value | 0; at >= length; at--, left = (left / 10) | 0) {
      bytes[at] = ZERO + (left % 10);
    }
    this.length = length + count;
  }

  /** All digits of a number below 2^31. */
  natural(value: number): void {
    let count = 1;
    for (let limit = 10; value >= limit; limit *= 10) count++;
    this.digits(value, count);
  }
}

export const writeUtf8: CellWriter = (line, input, start, end) => line.utf8(input, start, end);

export const writeBase64: CellWriter = (line, { bytes }, start, end) => line.base64(bytes, start, end);
