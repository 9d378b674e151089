import { Decimal } from 'decimal.js';
import type { Column } from '../../model/schema.js';
import { portableEncoder } from '../encode/portable.js';
import { isString, jsonBy } from '../records/cells.js';
import { canonicalNumber, decimalShape, digitsOf } from '../records/numbers.js';
import type { FieldType } from './fields.js';
import { MAX_DECIMAL_DIGITS, parquetType, storedTypeOf } from './types.js';

/** Marks a stored text that is no value of the key's type. */
const AS_TEXT = '?';

/**
 * A key column whose values DuckDB prints differently from records. When a reader combines files of different types,
 * it compares numbers by value, and other types with text as printed. So that an old key stays distinct in the same
 * way, text that is no value of the present type is read back, and deleted, as `["text"]`.
 */
export class StrictKey {
  private readonly type;
  private readonly encode;
  private readonly shape;

  private constructor(private readonly column: Column) {
    this.type = parquetType(storedTypeOf(column, true));
    this.encode = jsonBy(portableEncoder(column));
    this.shape = column.type === 'decimal' ? decimalShape(column) : undefined;
  }

  static of(column: Column, key: string[]): StrictKey | undefined {
    const isLenient =
      ['integer', 'date', 'any'].includes(column.type) || column.array || storedTypeOf(column, true).type === 'text';
    return key.includes(column.name) && !isLenient ? new StrictKey(column) : undefined;
  }

  /** The SQL that selects a column stored as text. A prefix on each value tells `read` whether it fits the type. */
  selectText(cell: string, textOfTyped: (typed: string, type: string) => string): string {
    const typed = `try_cast(${cell} AS ${this.type.name})`;
    return `CASE WHEN ${typed}::VARCHAR = ${cell} THEN ' ' || ${textOfTyped(typed, this.type.name)} ELSE '${AS_TEXT}' || ${cell} END`;
  }

  read(marked: string): string {
    const json = this.encode(marked.slice(1));
    if (marked.startsWith(AS_TEXT) || (isString(json) && !this.type.fits(json)))
      return JSON.stringify([marked.slice(1)]);
    return this.shape && this.type.fits(json) ? new Decimal(json).toFixed(this.shape.scale) : canonicalNumber(json);
  }
}

/** The type in which a file holds this value of a key column, and the value's JSON for it. Undefined if it is refused. */
export function keyTypeFor(
  column: Column,
  json: string,
  isDelete: boolean,
): { type: FieldType; json: string } | undefined {
  const type = storedTypeOf(column, true);
  if (parquetType(type).fits(json)) return { type, json };
  if (!StrictKey.of(column, [column.name])) return { type: { type: 'text' }, json };
  // What remains is the delete of a key from before the column's type changed.
  if (!isDelete) return undefined;
  if (json.startsWith('["')) return { type: { type: 'text' }, json: json.slice(1, -1) };
  const digits = digitsOf(json);
  if (type.type !== 'decimal' || !digits) return undefined;
  const scale = Math.max(type.scale!, digits.fraction);
  const precision = Math.max(type.precision! - type.scale!, digits.whole) + scale;
  return precision <= MAX_DECIMAL_DIGITS ? { type: { type: 'decimal', precision, scale }, json } : undefined;
}
