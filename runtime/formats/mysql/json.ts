import { codeOf, MINUS, QUOTE, SPACE } from '../ascii.js';
import { type Input, inputOf } from '../encode/output.js';
import { decodeUtf8 } from '../flaws.js';
import { doubleText } from './floats.js';
import { LogDamaged, Type, widthOf } from './images.js';
import type { CellWriter, Line } from './line.js';
import { decimalWriter, integerWriter } from './numbers.js';
import { fraction, packedDate, packedTime } from './temporal.js';

// MySQL stores JSON in a binary form, and prints it in one fixed style.

const Kind = { LargeArray: 3, Literal: 4, Uint16: 6, Uint32: 8, Double: 11, String: 12, Opaque: 15 };
const LITERALS = ['null', 'true', 'false'];
/** By kind. Each signed integer is followed by its unsigned twin. */
const INTEGER_BYTES: Record<number, number> = { 5: 2, 6: 2, 7: 4, 8: 4, 9: 8, 10: 8 };
const [writeSigned, writeUnsigned] = [integerWriter(false), integerWriter(true)];
/** The types of SQL values within JSON, where they differ from those of columns. */
const Sql = { Timestamp: 7, Time: 11, Datetime: 12, String: 253 };
const DEEPEST = 150;
const SCALAR_BYTES = 128;
const [BACKSLASH, DELETE] = [codeOf('\\'), 0x7f];

const damaged = (): LogDamaged => new LogDamaged('holds JSON that cannot be read');

class Printer {
  /** Values never overlap, so there are no more of them than bytes. */
  private valuesLeft: number;

  constructor(
    private readonly line: Line,
    private readonly input: Input,
  ) {
    this.valuesLeft = input.bytes.length;
  }

  value(kind: number, at: number, depth: number): void {
    const { line, input } = this;
    if (depth > DEEPEST || this.valuesLeft-- === 0) throw damaged();
    line.reserve(SCALAR_BYTES);
    const size = INTEGER_BYTES[kind];
    if (size) (kind % 2 === 0 ? writeUnsigned : writeSigned)(line, input, at, at + size);
    else if (kind <= Kind.LargeArray) this.container(kind < 2, kind % 2 === 0 ? 2 : 4, at, depth);
    else if (kind === Kind.Literal) line.text(LITERALS[input.bytes[at]!] ?? this.fail());
    else if (kind === Kind.Double) line.text(doubleText(input.view.getFloat64(at, true)).replace(/^-?\d+$/, '$&.0'));
    else if (kind === Kind.String) this.string(this.counted(at));
    else if (kind === Kind.Opaque) this.opaque(input.bytes[at]!, this.counted(at + 1));
    else this.fail();
  }

  /** A count and a size, an entry for each key, and one for each value. Offsets are from the container's start. */
  private container(isObject: boolean, word: number, start: number, depth: number): void {
    const { line } = this;
    const { bytes } = this.input;
    const count = bytes.readUIntLE(start, word);
    const keys = start + 2 * word;
    const values = keys + (isObject ? count * (word + 2) : 0);
    line.text(isObject ? '{' : '[');
    for (let index = 0; index < count; index++) {
      if (index > 0) line.text(', ');
      if (isObject) {
        const entry = keys + index * (word + 2);
        this.string(this.slice(start + bytes.readUIntLE(entry, word), bytes.readUInt16LE(entry + word)));
        line.text(': ');
      }
      const entry = values + index * (word + 1);
      const kind = bytes.readUInt8(entry);
      const isInline = kind >= Kind.Literal && kind <= (word === 2 ? Kind.Uint16 : Kind.Uint32);
      this.value(kind, isInline ? entry + 1 : start + bytes.readUIntLE(entry + 1, word), depth + 1);
    }
    line.text(isObject ? '}' : ']');
  }

  private string(text: Buffer): void {
    const { line } = this;
    if (text.every((byte) => byte >= SPACE && byte <= DELETE && byte !== QUOTE && byte !== BACKSLASH)) {
      return line.text(`"${text.toString('latin1')}"`);
    }
    const decoded = decodeUtf8(text);
    if (decoded.isWellFormed()) line.text(JSON.stringify(decoded));
    else line.flawed(decoded);
  }

  private opaque(type: number, data: Buffer): void {
    const { line } = this;
    if (type === Sql.String) return this.string(data);
    if (type === Type.Decimal) {
      const [size, scale] = [data.readUInt8(0), data.readUInt8(1)];
      // A decimal that an expression made may have more digits than a column.
      if (size <= 65 && widthOf({ type, size, scale }) !== data.length - 2) this.fail();
      line.reserve(2 * size + SCALAR_BYTES);
      return decimalWriter(size, scale)(line, inputOf(data), 2, data.length);
    }
    line.byte(QUOTE);
    if ([Type.Date, Sql.Time, Sql.Datetime, Sql.Timestamp].includes(type)) this.temporal(type, data.readBigInt64LE());
    else line.text(`base64:type${type}:${data.toString('base64').replace(/.{76}(?=.)/g, '$&\n')}`);
    line.text('"');
  }

  private temporal(type: number, packed: bigint): void {
    const { line } = this;
    const magnitude = packed < 0n ? -packed : packed;
    if (packed < 0n) line.byte(MINUS);
    if (type !== Sql.Time) packedDate(line, Number(magnitude >> 41n));
    if (type === Type.Date) return;
    if (type !== Sql.Time) line.byte(SPACE);
    packedTime(line, Number((magnitude >> 24n) & (type === Sql.Time ? 0x3fffffn : 0x1ffffn)));
    fraction(line, Number(magnitude & 0xffffffn), 6);
  }

  /** The bytes after a length that has seven bits to the byte. */
  private counted(from: number): Buffer {
    let [at, length] = [from, 0];
    for (let unit = 1, byte = 0x80; byte & 0x80; unit *= 128) {
      byte = this.input.bytes.readUInt8(at++);
      length += (byte & 0x7f) * unit;
    }
    return this.slice(at, length);
  }

  private slice(at: number, length: number): Buffer {
    const { bytes } = this.input;
    if (!(at + length <= bytes.length) || (this.valuesLeft -= length) < 0) this.fail();
    return bytes.subarray(at, at + length);
  }

  private fail(): never {
    throw damaged();
  }
}

export const writeJson: CellWriter = (line, { bytes }, start, end) => {
  // A column that was added as NOT NULL holds nothing.
  if (start === end) return line.text('null');
  try {
    new Printer(line, inputOf(bytes.subarray(start, end))).value(bytes[start]!, 1, 0);
  } catch (error) {
    throw error instanceof RangeError ? damaged() : error;
  }
};
