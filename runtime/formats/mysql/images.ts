import { PositionLost } from '../../model/errors.js';
import type { BinlogField } from '../../model/mysql-rows.js';
import { Cells, NULL_CELL } from '../decode/cells.js';
import type { Input } from '../encode/output.js';

/** The column types of a table map. */
export const Type = {
  Tiny: 1,
  Short: 2,
  Long: 3,
  Float: 4,
  Double: 5,
  LongLong: 8,
  Int24: 9,
  Date: 10,
  Year: 13,
  Varchar: 15,
  Bit: 16,
  Timestamp: 17,
  Datetime: 18,
  Time: 19,
  CompressedBlob: 140,
  CompressedVarchar: 141,
  Vector: 242,
  Json: 245,
  Decimal: 246,
  Enum: 247,
  Set: 248,
  Blob: 252,
  Char: 254,
  Geometry: 255,
} as const;

/** The start of a cell that the event leaves out. */
export const ABSENT_CELL = -2;

const FIXED_BYTES: Record<number, number> = {
  [Type.Tiny]: 1,
  [Type.Short]: 2,
  [Type.Int24]: 3,
  [Type.Long]: 4,
  [Type.LongLong]: 8,
  [Type.Float]: 4,
  [Type.Double]: 8,
  [Type.Date]: 3,
  [Type.Year]: 1,
};
const WHOLE_SECONDS_BYTES: Record<number, number> = { [Type.Timestamp]: 4, [Type.Datetime]: 5, [Type.Time]: 3 };
const SHORT_STRINGS: number[] = [Type.Char, Type.Varchar, Type.CompressedVarchar];
const LONG_STRINGS: number[] = [Type.Blob, Type.CompressedBlob, Type.Vector, Type.Json, Type.Geometry];

/** Nothing after such an event can be trusted, so only a reload gets past it. */
export class LogDamaged extends PositionLost {
  constructor(readonly fault: string) {
    super('LogDamaged', `An event of the binary log ${fault}.`);
  }
}

/** A decimal packs nine digits into four bytes, and fewer digits into fewer bytes. */
export const packedBytes = (digits: number): number => 4 * Math.floor(digits / 9) + Math.ceil((digits % 9) / 2);

/** The bytes of a value, or minus the bytes of the length that comes before it. Undefined if no server writes this. */
export function widthOf({ type, size, scale = 0 }: BinlogField): number | undefined {
  const within = (least: number, most: number, width: number): number | undefined =>
    size >= least && size <= most ? width : undefined;
  if (type in WHOLE_SECONDS_BYTES) return within(0, 6, WHOLE_SECONDS_BYTES[type]! + Math.ceil(size / 2));
  if (SHORT_STRINGS.includes(type)) return size > 255 ? -2 : -1;
  if (LONG_STRINGS.includes(type)) return within(1, 4, -size);
  if (type === Type.Decimal) return within(Math.max(scale, 1), 65, packedBytes(size - scale) + packedBytes(scale));
  if (type === Type.Bit) return within(1, 64, Math.ceil(size / 8));
  if (type === Type.Enum) return within(1, 2, size);
  return type === Type.Set ? within(1, 8, size) : FIXED_BYTES[type];
}

export const hasBit = (bytes: Uint8Array, from: number, bit: number): boolean =>
  (bytes[from + (bit >> 3)]! & (1 << (bit & 7))) !== 0;

/** Where the values of one row image lie in an event. */
export class Image extends Cells {
  private readonly nullBytes: number;

  /** `present` has an entry for each field. Without it, the image is whole. */
  constructor(
    input: Input,
    private readonly widths: Int8Array,
    private readonly present?: boolean[],
  ) {
    super(input, widths.length);
    this.nullBytes = Math.ceil((present?.filter(Boolean).length ?? widths.length) / 8);
  }

  /** Reads the image that begins at `from`, and returns where it ends. */
  read(from: number, limit: number): number {
    const { widths, present } = this;
    const { bytes } = this.input;
    let at = from + this.nullBytes;
    for (let cell = 0, bit = 0; cell < widths.length; cell++) {
      if (present?.[cell] === false) {
        this.set(cell, ABSENT_CELL, ABSENT_CELL);
      } else if (hasBit(bytes, from, bit++)) {
        this.set(cell, NULL_CELL, NULL_CELL);
      } else {
        let length = widths[cell]!;
        if (length < 0) {
          const end = at - length;
          length = 0;
          for (let byte = end - 1; byte >= at; byte--) length = length * 256 + bytes[byte]!;
          at = end;
        }
        this.set(cell, at, (at += length));
      }
    }
    if (!(at <= limit)) throw new LogDamaged('ends in the middle of a row');
    return at;
  }
}
