import { BACKSLASH, codeOf, MINUS, QUOTE } from '../../ascii.js';
import type { Input, Output } from '../../encode/output.js';
import { bufferOf, type FieldType, integerOf, type Physical, physicalOf, type Raw } from '../fields.js';

// Values in Parquet's PLAIN encoding, except that a boolean takes a byte until its page is written.

/** Appends a value. It may come from a file in which the field had a narrower type. */
export function putRaw(out: Output, raw: Raw, { type, width, isSigned }: Physical): void {
  const bytes = raw as Uint8Array;
  out.reserve(width || 4 + bytes.length);
  const { view, length: at } = out;
  out.length += width || 4 + bytes.length;
  if (type === 'BOOLEAN') view.setUint8(at, Number(raw));
  else if (type === 'INT32') view.setInt32(at, Number(typeof raw === 'object' ? integerOf(raw) : raw), true);
  else if (type === 'INT64') view.setBigInt64(at, integerOf(raw), true);
  else if (type === 'DOUBLE') view.setFloat64(at, raw as number, true);
  else if (type === 'BYTE_ARRAY') out.bytes.set(bytes, out.bytes.writeUInt32LE(bytes.length, at));
  else if (!isSigned || bytes.length === width) bufferOf(bytes).copy(out.bytes, at);
  else
    out.bytes.write(
      BigInt.asUintN(width * 8, integerOf(raw))
        .toString(16)
        .padStart(width * 2, '0'),
      at,
      'hex',
    );
}

/** Appends the value of a JSON cell. Returns false, with nothing appended, unless it is spelled in the usual way and fits. */
export type Parser = (out: Output, input: Input, start: number, end: number) => boolean;

const POINT = codeOf('.');
const ZERO = codeOf('0');
const COLON = codeOf(':');
const LOWER_T = codeOf('t');
const LOWER_F = codeOf('f');
const UPPER_T = codeOf('T');
const UPPER_Z = codeOf('Z');
const POWERS = Array.from({ length: 39 }, (_, power) => Number(`1e${power}`));
/** Below this, a double holds every integer. */
const EXACT = 2 ** 53;

function putInt32(out: Output, value: number): true {
  out.reserve(4);
  out.view.setInt32(out.length, value, true);
  out.length += 4;
  return true;
}

function putInt64(out: Output, value: number): true {
  out.reserve(8);
  out.view.setInt32(out.length, value | 0, true);
  out.view.setInt32(out.length + 4, Math.floor(value / 2 ** 32), true);
  out.length += 8;
  return true;
}

function putFixed(out: Output, value: number, width: number): true {
  out.reserve(width);
  const end = (out.length += width);
  for (let at = end - width; at < end - 8; at++) out.bytes[at] = value < 0 ? 0xff : 0;
  out.view.setInt32(end - 8, Math.floor(value / 2 ** 32));
  out.view.setInt32(end - 4, value | 0);
  return true;
}

/** The number times ten to the `scale`. NaN if it has more places, or is not plain digits. */
function unscaled(bytes: Buffer, start: number, end: number, scale: number): number {
  const isNegative = bytes[start] === MINUS;
  let value = 0;
  let places = 0;
  for (let at = isNegative ? start + 1 : start; at < end; at++) {
    const digit = bytes[at]! - ZERO;
    if (digit >= 0 && digit <= 9) value = value * 10 + digit;
    else if (bytes[at] === POINT) places = end - at - 1;
    else return NaN;
  }
  return places > scale ? NaN : (isNegative ? -value : value) * POWERS[scale - places]!;
}

function numberParser(type: FieldType): Parser {
  const { width } = physicalOf(type);
  const scale = type.scale ?? 0;
  const limit = Math.min(EXACT, type.form ? 2 ** 31 : POWERS[type.precision ?? 19]!);
  return (out, { bytes }, start, end) => {
    const value = unscaled(bytes, start, end, scale);
    if (!(Math.abs(value) < limit)) return false;
    return width === 8 ? putInt64(out, value) : width === 4 ? putInt32(out, value) : putFixed(out, value, width);
  };
}

/** NaN unless these are digits. */
function digitsAt(bytes: Buffer, start: number, count: number): number {
  let value = 0;
  for (let at = start; at < start + count; at++) {
    const digit = bytes[at]! - ZERO;
    if (!(digit >= 0 && digit <= 9)) return NaN;
    value = value * 10 + digit;
  }
  return value;
}

const MONTH_DAYS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const DAYS_BEFORE = MONTH_DAYS.map((_, month) => MONTH_DAYS.slice(0, month).reduce((sum, days) => sum + days, 0));
const DAYS_FROM_YEAR_1_TO_1970 = 719_162;

/** The days since 1970 of the quoted date at `start`, or NaN. */
function daysAt(bytes: Buffer, start: number): number {
  if (bytes[start] !== QUOTE || bytes[start + 5] !== MINUS || bytes[start + 8] !== MINUS) return NaN;
  const year = digitsAt(bytes, start + 1, 4);
  const month = digitsAt(bytes, start + 6, 2);
  const day = digitsAt(bytes, start + 9, 2);
  if (!(year >= 1 && month >= 1 && month <= 12 && day >= 1)) return NaN;
  const leapDay = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 1 : 0;
  if (day > MONTH_DAYS[month - 1]! + (month === 2 ? leapDay : 0)) return NaN;
  const past = year - 1;
  const beforeYear = past * 365 + (past >> 2) - ((past / 100) | 0) + ((past / 400) | 0);
  return beforeYear + DAYS_BEFORE[month - 1]! + (month > 2 ? leapDay : 0) + day - 1 - DAYS_FROM_YEAR_1_TO_1970;
}

const parseDate: Parser = (out, { bytes }, start, end) => {
  const days = end - start === '"2026-01-02"'.length ? daysAt(bytes, start) : NaN;
  return !Number.isNaN(days) && putInt32(out, days);
};

function timeParser(hasZone: boolean): Parser {
  return (out, { bytes }, start, end) => {
    const fraction = start + '"2026-01-02T03:04:05.'.length;
    const places = end - (hasZone ? 2 : 1) - fraction;
    if (places !== -1 && !(places >= 1 && places <= 6 && bytes[fraction - 1] === POINT)) return false;
    if (bytes[start + 11] !== UPPER_T || bytes[start + 14] !== COLON || bytes[start + 17] !== COLON) return false;
    const hour = digitsAt(bytes, start + 12, 2);
    const minute = digitsAt(bytes, start + 15, 2);
    const second = digitsAt(bytes, start + 18, 2);
    if (!(hour < 24 && minute < 60 && second < 60) || (hasZone && bytes[end - 2] !== UPPER_Z)) return false;
    const whole = (((daysAt(bytes, start) * 24 + hour) * 60 + minute) * 60 + second) * 1e6;
    const micros = places < 0 ? 0 : digitsAt(bytes, fraction, places) * POWERS[6 - places]!;
    return Math.abs(whole) + micros < EXACT && putInt64(out, whole + micros);
  };
}

const parseBoolean: Parser = (out, { bytes }, start) => {
  if (bytes[start] !== LOWER_T && bytes[start] !== LOWER_F) return false;
  out.reserve(1);
  out.bytes[out.length++] = bytes[start] === LOWER_T ? 1 : 0;
  return true;
};

const parseDouble: Parser = (out, { bytes }, start, end) => {
  const value = Number(bytes.toString('latin1', start, end));
  if (!Number.isFinite(value)) return false;
  out.reserve(8);
  out.view.setFloat64(out.length, value, true);
  out.length += 8;
  return true;
};

/** Of the escapes it knows only the most common, that of a quote. */
const parseText: Parser = (out, { bytes }, start, end) => {
  if (bytes[start] !== QUOTE) return false;
  out.reserve(end - start + 2);
  const target = out.bytes;
  let length = out.length + 4;
  for (let at = start + 1; at < end - 1; at++) {
    if (bytes[at] === BACKSLASH && bytes[++at] !== QUOTE) return false;
    target[length++] = bytes[at]!;
  }
  out.view.setUint32(out.length, length - out.length - 4, true);
  out.length = length;
  return true;
};

const NIBBLES = Int16Array.from({ length: 256 }, (_, code) => '0123456789abcdef'.indexOf(String.fromCharCode(code)));

const parseUuid: Parser = (out, { bytes }, start, end) => {
  if (end - start !== 38 || bytes[start] !== QUOTE) return false;
  out.reserve(16);
  for (let byte = 0, at = start + 1; byte < 16; byte++, at += 2) {
    if (byte >= 4 && byte <= 10 && byte % 2 === 0 && bytes[at++] !== MINUS) return false;
    const value = (NIBBLES[bytes[at]!]! << 4) | NIBBLES[bytes[at + 1]!]!;
    if (value < 0) return false;
    out.bytes[out.length + byte] = value;
  }
  out.length += 16;
  return true;
};

export const parseNothing: Parser = () => false;

export function parserOf(type: FieldType): Parser {
  if (type.array) return parseNothing;
  switch (type.type) {
    case 'boolean':
      return parseBoolean;
    case 'integer':
    case 'decimal':
      return numberParser(type);
    case 'float':
      return parseDouble;
    case 'date':
      return parseDate;
    case 'timestamp':
    case 'instant':
      return timeParser(type.type === 'instant');
    case 'text':
      return type.form ? parseUuid : parseText;
    default:
      return parseNothing;
  }
}
