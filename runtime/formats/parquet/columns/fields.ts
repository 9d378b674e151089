import type { Capacity } from '../../records/rescue.js';

/** A column's type in a file. `form` narrows an integer to 32 bits, or text to a UUID. */
export type FieldType = Capacity & { array?: boolean; form?: 'int32' | 'uuid' };

export interface Field {
  name: string;
  type: FieldType;
  required?: boolean;
  /** Iceberg's ids of the field, and of a list's element. */
  id?: number;
  elementId?: number;
}

/** How Parquet stores a type's values. `width` is in bytes, and 0 if each value has its own. */
export interface Physical {
  type: 'BOOLEAN' | 'INT32' | 'INT64' | 'DOUBLE' | 'BYTE_ARRAY' | 'FIXED_LEN_BYTE_ARRAY';
  width: number;
  /** The bytes are a big-endian two's complement. */
  isSigned?: boolean;
}

/** One value as Parquet stores it: a decimal without its point, a date in days, a time in microseconds, text in UTF-8. */
export type Raw = boolean | number | bigint | Uint8Array;

export type Value = Raw | null | (Raw | null)[];

/** What a footer says of one column of a row group. */
export interface Chunk {
  size: number;
  codec: number;
  /** The entries of its pages, nulls included. */
  values: number;
  nulls?: number;
  nans?: number;
  uncompressedBytes: number;
  /** The size of the dictionary page that it starts with, if any. */
  dictionaryBytes?: number;
  bounds?: Bounds;
}

/** Values without a length before them. Long ones are cut short, and then not exact. */
export interface Bounds {
  min: Uint8Array;
  max: Uint8Array;
  isExact: boolean;
}

export interface RowGroup {
  rows: number;
  /** One for each field. */
  chunks: Chunk[];
  /** Their pages, one chunk after another. */
  bytes: Uint8Array;
}

const INT32: Physical = { type: 'INT32', width: 4 };
const INT64: Physical = { type: 'INT64', width: 8 };

export function physicalOf({ type, form, precision }: FieldType): Physical {
  if (form) return form === 'int32' ? INT32 : { type: 'FIXED_LEN_BYTE_ARRAY', width: 16 };
  switch (type) {
    case 'boolean':
      return { type: 'BOOLEAN', width: 1 };
    case 'date':
      return INT32;
    case 'integer':
    case 'timestamp':
    case 'instant':
      return INT64;
    case 'float':
      return { type: 'DOUBLE', width: 8 };
    case 'decimal':
      if (precision! <= 18) return precision! <= 9 ? INT32 : INT64;
      return { type: 'FIXED_LEN_BYTE_ARRAY', width: Math.ceil((precision! * Math.log2(10) + 1) / 8), isSigned: true };
    default:
      return { type: 'BYTE_ARRAY', width: 0 };
  }
}

export const bufferOf = ({ buffer, byteOffset, length }: Uint8Array): Buffer => Buffer.from(buffer, byteOffset, length);

export function integerOf(raw: Raw): bigint {
  return typeof raw === 'object'
    ? BigInt.asIntN(raw.length * 8, BigInt(`0x0${bufferOf(raw).toString('hex')}`))
    : BigInt(raw);
}
