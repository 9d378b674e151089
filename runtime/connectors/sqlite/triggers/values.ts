import { decodeUtf8, encodeUtf8, OVERSIZED } from '../../../formats/flaws.js';
import type { Cell } from '../../../kit/triggers/dialect.js';
import type { Column, ColumnType } from '../../../model/schema.js';
import type { ColumnKind } from '../../../model/table-names.js';
import type { ColumnInfo } from './catalog.js';

export type Value = bigint | number | string | Buffer | null;

/** By declared type, first match. From `INT` on, these follow SQLite's own rules of affinity. */
const TYPES: [RegExp, ColumnType, ColumnKind?][] = [
  [/^BIT(\(1\))?$/, 'boolean', 'Bit'],
  [/^(VAR)?BIT\b/, 'integer', 'Bit'],
  [/^BOOL(EAN)?$/, 'boolean'],
  [/^(GEOMETRY|GEOGRAPHY|(MULTI)?(POINT|LINESTRING|POLYGON)|GEOMETRYCOLLECTION)\b/, 'binary', 'Geometry'],
  [/^DATE$/, 'date'],
  [/^(DATETIME|TIMESTAMP)/, 'timestamp'],
  [/CLOB|^(LONG|MEDIUM|N)TEXT|^LONG ?VARCHAR/, 'text', 'LongText'],
  [/INT/, 'integer'],
  [/CHAR|TEXT/, 'text'],
  [/BLOB|BINARY|^IMAGE$|^BYTEA$/, 'binary', 'Binary'],
  [/REAL|FLOA|DOUB/, 'float'],
  [/^(DEC|NUM|MONEY)/, 'decimal'],
  [/^(ANY)?$/, 'any'],
];

export function columnOf({ name, type: declared }: Pick<ColumnInfo, 'name' | 'type'>): Column & { kind?: ColumnKind } {
  const [, type = 'text', kind] = TYPES.find(([pattern]) => pattern.test(declared.toUpperCase())) ?? [];
  return { name, type, kind, native: { engine: 'sqlite', type: declared } };
}

/** Any column may hold any kind of value. */
export function cellOf(value: Value, type: ColumnType): Cell {
  if (value === null || value === OVERSIZED) return value;
  const text = value instanceof Buffer ? value.toString('base64') : Object.is(value, -0) ? '-0' : String(value);
  if (type === 'binary' && !(value instanceof Buffer)) return encodeUtf8(text).toString('base64');
  if (type === 'any' && !text.isWellFormed()) return text;
  if (type === 'boolean' && (value === 0n || value === 1n)) return String(value === 1n);
  if (type === 'any' && typeof value !== 'bigint' && !Number.isFinite(value)) return JSON.stringify(text);
  return text;
}

/** A key in the log: for each value, the first letter of its type and then its digits, or its bytes in hexadecimal. */
export function loggedKey(columns: string[]): string {
  const part = (value: string): string =>
    `substr(typeof(${value}), 1, 1) || CASE WHEN typeof(${value}) IN ('text', 'blob') THEN hex(${value}) ELSE quote(${value}) END`;
  return columns.map(part).join(" || ',' || ");
}

/** A value to look for. `bytes` stands in for text that is not valid in the database's encoding. */
export interface Sought {
  value: Value;
  bytes?: Buffer;
}

export function parseKey(logged: string, encoding: string): Sought[] {
  return logged.split(',').map((part) => {
    const [type, digits] = [part[0], part.slice(1)];
    if (type === 'n') return { value: null };
    if (type === 'i') return { value: BigInt(digits) };
    if (type === 'r') return { value: Number(digits.replace('Inf', 'Infinity')) };
    const bytes = Buffer.from(digits, 'hex');
    if (type === 'b') return { value: bytes };
    return soughtText(decodeText(bytes, encoding), encoding);
  });
}

/** Text as the database stores it. What is not valid in its encoding becomes a flaw, where the driver would change it. */
export function decodeText(bytes: Buffer, encoding: string): string {
  if (encoding === 'UTF-8') return decodeUtf8(bytes);
  const units = bytes.subarray(0, bytes.length & ~1);
  return (encoding === 'UTF-16be' ? Buffer.from(units).swap16() : units).toString('utf16le');
}

function soughtText(value: string, encoding: string): Sought {
  if (value.isWellFormed()) return { value };
  if (encoding === 'UTF-8') return { value, bytes: encodeUtf8(value) };
  const bytes = Buffer.from(value, 'utf16le');
  return { value, bytes: encoding === 'UTF-16be' ? bytes.swap16() : bytes };
}

/** The stored values that a record could show as `text`. */
export function storedAs(text: string, type: ColumnType, encoding: string): Sought[] {
  if (!text.isWellFormed()) return [soughtText(text, encoding)];
  const isInteger = /^-?\d+$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text);
  if (type === 'integer' && isInteger) return [{ value: BigInt(text) }];
  // A column with a declared type converts text by itself.
  const values: Value[] = [text];
  if (type === 'any' && (isInteger || String(Number(text)) === text))
    values.push(isInteger ? BigInt(text) : Number(text));
  if (type === 'boolean' && /^(true|false)$/.test(text)) values.push(BigInt(text === 'true'));
  const bytes = Buffer.from(text, 'base64');
  if (bytes.toString('base64') === text) values.push(bytes, ...(type === 'binary' ? [decodeUtf8(bytes)] : []));
  if (type === 'timestamp') {
    // Records drop trailing zeros, which SQLite's own functions and most drivers write, and always have seconds.
    const [time, fraction = ''] = text.split('.');
    const padded = [3, 6].map((digits) => `${time}.${fraction.padEnd(digits, '0')}`);
    const forms = [text, ...padded, text.replace(/:00$/, '')];
    values.push(...forms.slice(1), ...forms.map((each) => each.replace('T', ' ')));
  }
  return values.map((value) => (typeof value === 'string' ? soughtText(value, encoding) : { value }));
}
