import { Decimal } from 'decimal.js';
import { parse, stringify } from 'lossless-json';
import type { Column, ColumnType } from '../../../model/schema.js';
import { microsOf } from '../../encode/instants.js';
import { holdsJson, looseTextOf, textOf } from '../../records/cells.js';
import { keyPartOf } from '../../records/erasure.js';
import { canonicalNumber } from '../../records/numbers.js';
import { nearestOf } from '../../records/rescue.js';
import type { ColumnFacts } from '../../workspace/workspace.js';
import type { FieldType, Raw, Value } from '../columns/fields.js';
import { isUndeclared, parquetType } from '../columns/types.js';
import { factsOf } from './plain.js';

/** How the cells of a record's column become the values of a field. */
export interface Converter {
  /** Set if the routine can write most cells. */
  usual?: ColumnFacts;
  /** For any other cell: its value, and whether that is the very value or only the nearest. */
  convert: (json: string) => { value: Value; isExact: boolean };
}

const NUMBERS: ColumnType[] = ['integer', 'decimal', 'float'];
const MICROS_PER_DAY = 86_400_000_000n;

export function converterOf(column: Column, stored: FieldType, isKey = false): Converter {
  if (!stored.array) return scalarConverter(column, stored, isKey);
  const element = scalarConverter({ ...column, array: false }, stored, false);
  return {
    convert(json) {
      const items = column.array && json.startsWith('[') ? (parse(json) as unknown[]) : undefined;
      if (!items || items.some(Array.isArray)) return { value: null, isExact: false };
      const converted = items.map((item) =>
        item === null ? { value: null, isExact: true } : element.convert(stringify(item)!),
      );
      return {
        value: converted.map(({ value }) => value as Raw | null),
        isExact: converted.every(({ isExact }) => isExact),
      };
    },
  };
}

function scalarConverter(column: Column, stored: FieldType, isKey: boolean): Converter {
  const type = parquetType(stored);
  const isJson = holdsJson(column) && !isUndeclared(column);
  const areNumbers = !column.array && NUMBERS.includes(column.type) && NUMBERS.includes(stored.type);
  const isAlike =
    stored.type === 'text' || (stored.type === 'any' ? isJson : !column.array && column.type === stored.type);
  const rawOf = (json: string): Raw => {
    if (stored.type === 'text' && !stored.form && holdsJson(column))
      return Buffer.from(isJson ? json : looseTextOf(json));
    return rawOfText(stored.type === 'any' ? json : textOf(json), stored);
  };
  const keyOf = (json: string): string => keyPartOf(textOf(json), { ...column, type: stored.type });
  // A key from before its column was retyped is the same key if it has the same value.
  const isSame = (a: string, b: string): boolean =>
    areNumbers ? canonicalNumber(a) === canonicalNumber(b) : isKey && !isAlike && keyOf(a) === keyOf(b);
  return {
    usual: isAlike && !holdsJson(column) ? factsOf(stored) : undefined,
    convert(json) {
      if (isAlike && type.fits(json)) return { value: rawOf(json), isExact: true };
      const nearest = stored.form === 'uuid' ? json.toLowerCase() : nearestOf(json, stored);
      if (nearest === null || !type.fits(nearest)) return { value: null, isExact: false };
      return { value: rawOf(nearest), isExact: isSame(nearest, json) };
    },
  };
}

function rawOfText(text: string, { type, form, scale }: FieldType): Raw {
  switch (type) {
    case 'boolean':
      return text === 'true';
    case 'integer':
      return BigInt(text);
    case 'decimal':
      return unscaled(text, scale!);
    case 'float':
      return Number(text);
    case 'date':
      return microsOf(text)! / MICROS_PER_DAY;
    case 'timestamp':
    case 'instant':
      return microsOf(text)!;
    case 'binary':
      return Buffer.from(text, 'base64');
    default:
      return form ? Buffer.from(text.replaceAll('-', ''), 'hex') : Buffer.from(text);
  }
}

const unscaled = (number: string, scale: number): bigint => BigInt(new Decimal(number).toFixed(scale).replace('.', ''));
