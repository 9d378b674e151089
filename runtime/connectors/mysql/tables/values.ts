import { decodeUtf8, encodeUtf8 } from '../../../formats/flaws.js';
import { shortestFloat } from '../../../formats/mysql/floats.js';
import type { Cell } from '../../../kit/triggers/dialect.js';
import { type Column, type ColumnType, keyColumnsOf } from '../../../model/schema.js';
import type { SourceTable } from '../../../model/source.js';
import type { ColumnKind } from '../../../model/table-names.js';
import { quoteName, quoteText } from '../connection/index.js';

export const GEOMETRY = /^(geometry|geomcollection|(multi)?(point|linestring|polygon))/;

/** By `COLUMN_TYPE`, first match. */
const TYPES: [RegExp, ColumnType, ColumnKind?][] = [
  [/^bit\(1\)/, 'boolean', 'Bit'],
  [/^bit/, 'integer', 'Bit'],
  [/^((tiny|small|medium|big)?int|year)/, 'integer'],
  [/^decimal/, 'decimal'],
  [/^(float|double)/, 'float'],
  [/^datetime/, 'timestamp'],
  [/^date/, 'date'],
  [/^timestamp/, 'instant'],
  [/^((var)?binary|(tiny|medium|long)?blob|vector)/, 'binary', 'Binary'],
  [/^(medium|long)?text/, 'text', 'LongText'],
  [GEOMETRY, 'text', 'Geometry'],
];

export function columnOf(name: string, native: string): Column & { kind?: ColumnKind } {
  const [, type = 'text', kind] = TYPES.find(([pattern]) => pattern.test(native)) ?? [];
  const [, precision, scale] = /^decimal\((\d+),(\d+)\)/.exec(native) ?? [];
  const digits = precision === undefined ? {} : { precision: Number(precision), scale: Number(scale) };
  return { name, type, ...digits, native: { engine: 'mysql', type: native }, kind };
}

/** Selects `value` in the form that `cellOf` reads. */
export function selected(column: Column, value = quoteName(column.name)): string {
  const native = column.native!.type;
  if (GEOMETRY.test(native)) {
    return `CONCAT(IF(ST_SRID(${value}) = 0, '', CONCAT('SRID=', ST_SRID(${value}), ';')), ST_AsText(${value}))`;
  }
  // The server prints six digits of a FLOAT, which do not tell all of them apart.
  if (/^float(?!\()|^double.*zerofill/.test(native)) return `${value} + 0e0`;
  return /^(bit|year)|zerofill/.test(native) ? `${value} + 0` : value;
}

export function cellOf(bytes: Buffer | null, { type, native }: Column): Cell {
  if (bytes === null) return null;
  const text = type === 'binary' ? bytes.toString('base64') : decodeUtf8(bytes);
  if (type === 'boolean') return String(text === '1');
  return type === 'float' && native!.type.startsWith('float') ? shortestFloat(Number(text)) : text;
}

/** `cell` may come from a destination, so it is never trusted to be what its column holds. */
export function literalOf(cell: string, { type, native, charset = 'utf8mb4' }: Column & { charset?: string }): string {
  if (!cell.isWellFormed()) return `_${charset} x'${encodeUtf8(cell).toString('hex')}'`;
  if (type === 'binary') return `x'${Buffer.from(cell, 'base64').toString('hex')}'`;
  if (type === 'boolean') return cell === 'true' ? '1' : '0';
  if (type === 'timestamp' || type === 'instant') return quoteText(cell.replace('T', ' ').replace(/Z$/, ''));
  if (type === 'text' || type === 'date') return quoteText(cell);
  if (!/^-?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(cell)) return 'NULL';
  return native!.type.startsWith('float') ? Math.fround(Number(cell)).toExponential() : cell;
}

/** A TIMESTAMP as our sessions see it, whichever time zone the application's has. */
export function inUtc(value: string): string {
  return `TIMESTAMPADD(MICROSECOND, UNIX_TIMESTAMP(${value}) * 1000000, TIMESTAMP '1970-01-01 00:00:00.000000')`;
}

/** A key in the log: the bytes of each value, as `selected` gives them, in hexadecimal. */
export function loggedKey(table: SourceTable, valueOf: (column: string) => string): string {
  const parts = keyColumnsOf(table).map((column) => {
    const value = valueOf(column.name);
    if (column.type === 'binary') return `HEX(${value})`;
    const text =
      column.type === 'instant'
        ? `IF(UNIX_TIMESTAMP(${value}) > 0, CAST(${inUtc(value)} AS CHAR), '0000-00-00 00:00:00')`
        : selected(column, value);
    return `HEX(CONVERT(${text} USING utf8mb4))`;
  });
  return `CONCAT(${parts.join(", ',', ")})`;
}

export function parseKey(table: SourceTable, logged: string): string[] {
  const columns = keyColumnsOf(table);
  return logged.split(',').map((hex, place) => cellOf(Buffer.from(hex, 'hex'), columns[place]!)!);
}
