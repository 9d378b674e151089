import type { Column } from '../../model/schema.js';
import { isCalendarDate } from '../encode/portable.js';
import { isBase64 } from '../records/cells.js';
import { decimalShape, digitsOf, isInt64, isUnsignedBigint } from '../records/numbers.js';
import type { FieldType } from './fields.js';

export interface ParquetType {
  /** DuckDB's name for it. */
  name: string;
  /** Whether the type holds this JSON value exactly. */
  fits(json: string): boolean;
}

export const MAX_DECIMAL_DIGITS = 38;
const UUID = /^"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"$/;
const DATE = /^"(?!0000)\d{4}-\d\d-\d\d"$/;
const TIMESTAMP = /^"(?!0000)\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"$/;
const INSTANT = new RegExp(TIMESTAMP.source.replace('"$', 'Z"$'));

/** Whether a column is an untyped one from a JSON file or a REST call. Its strings are stored without quotes. */
export const isUndeclared = ({ type, array, native }: Column): boolean => type === 'any' && !array && !native;

/** The places after the point of a decimal that the source does not limit. */
const OPEN_SCALE = 18;

/** Format 1 has arrays as JSON, and decimals that may be too long as text. */
export function storedTypeOf(column: Column, isFormat1: boolean): FieldType {
  const { type, array } = column;
  if (isUndeclared(column)) return { type: 'text' };
  if (type === 'any' || (array && isFormat1)) return { type: 'any' };
  if (isUnsignedBigint(column)) return { type: 'decimal', precision: 20, scale: 0 };
  if (type !== 'decimal') return { type, array };
  // A scale chosen file by file would not do: readers round when they unite two such files.
  const shape = decimalShape(column);
  if (shape && shape.precision <= MAX_DECIMAL_DIGITS) return { type, array, ...shape };
  const scale = Math.min(shape?.scale ?? OPEN_SCALE, OPEN_SCALE);
  return isFormat1 ? { type: 'text' } : { type, array, precision: MAX_DECIMAL_DIGITS, scale };
}

export function parquetType(stored: FieldType): ParquetType {
  if (stored.form === 'uuid') return { name: 'UUID', fits: (json) => UUID.test(json) };
  if (stored.form === 'int32')
    return { name: 'INTEGER', fits: (json) => isInt64(json) && (Number(json) | 0) === Number(json) };
  switch (stored.type) {
    case 'any':
      return { name: 'JSON', fits: () => true };
    case 'boolean':
      return { name: 'BOOLEAN', fits: (json) => json === 'true' || json === 'false' };
    case 'integer':
      return { name: 'BIGINT', fits: isInt64 };
    case 'decimal':
      return decimal(Number(stored.precision), Number(stored.scale));
    case 'float':
      return { name: 'DOUBLE', fits: (json) => Number.isFinite(Number(json)) || /^"(NaN|-?Infinity)"$/.test(json) };
    case 'date':
      return dated('DATE', DATE);
    case 'timestamp':
      return dated('TIMESTAMP', TIMESTAMP);
    case 'instant':
      return dated('TIMESTAMPTZ', INSTANT);
    case 'binary':
      return { name: 'BLOB', fits: (json) => json.startsWith('"') && isBase64(json.slice(1, -1)) };
    default:
      return { name: 'VARCHAR', fits: () => true };
  }
}

function decimal(precision: number, scale: number): ParquetType {
  return {
    name: `DECIMAL(${precision}, ${scale})`,
    fits(json) {
      const digits = digitsOf(json);
      return digits !== undefined && digits.whole <= precision - scale && digits.fraction <= scale;
    },
  };
}

function dated(name: string, form: RegExp): ParquetType {
  return { name, fits: (json) => form.test(json) && isCalendarDate(json.slice(1, 11)) };
}
