import { BACKSLASH, codeOf, MINUS, QUOTE } from '../ascii.js';
import type { Input, Output } from '../encode/output.js';

// Reads JSON cells that are spelled in the usual way, without making strings of them. A parser here that
// returns false has appended nothing.

/** Appends the value of a JSON cell. Returns false unless it is spelled in the usual way and fits. */
export type Parser = (out: Output, input: Input, start: number, end: number) => boolean;

export const POINT = codeOf('.');
export const ZERO = codeOf('0');
const COLON = codeOf(':');
const LOWER_T = codeOf('t');
const LOWER_F = codeOf('f');
const UPPER_T = codeOf('T');
const UPPER_Z = codeOf('Z');
export const POWERS = Array.from({ length: 39 }, (_, power) => Number(`1e${power}`));
/** Below this, a double holds every integer. */
export const EXACT = 2 ** 53;

/** The number times ten to the `scale`. NaN if it has more places, or is not plain digits. */
export function unscaled(bytes: Buffer, start: number, end: number, scale: number): number {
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

/** Above any part of a date or time. Unlike NaN, it keeps the arithmetic in integers. */
const NO_DIGITS = 10_000;

function pairAt(bytes: Buffer, at: number): number {
  const tens = bytes[at]! - ZERO;
  const ones = bytes[at + 1]! - ZERO;
  return tens >= 0 && tens <= 9 && ones >= 0 && ones <= 9 ? 10 * tens + ones : NO_DIGITS;
}

const MONTH_DAYS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const DAYS_BEFORE = MONTH_DAYS.map((_, month) => MONTH_DAYS.slice(0, month).reduce((sum, days) => sum + days, 0));
const DAYS_FROM_YEAR_1_TO_1970 = 719_162;

/** The days since 1970 of the quoted date at `start`, or NaN. */
function daysAt(bytes: Buffer, start: number): number {
  if (bytes[start] !== QUOTE || bytes[start + 5] !== MINUS || bytes[start + 8] !== MINUS) return NaN;
  const year = 100 * pairAt(bytes, start + 1) + pairAt(bytes, start + 3);
  const month = pairAt(bytes, start + 6);
  const day = pairAt(bytes, start + 9);
  if (!(year >= 1 && year < NO_DIGITS && month >= 1 && month <= 12 && day >= 1)) return NaN;
  const leapDay = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 1 : 0;
  if (day > MONTH_DAYS[month - 1]! + (month === 2 ? leapDay : 0)) return NaN;
  const past = year - 1;
  const beforeYear = past * 365 + (past >> 2) - ((past / 100) | 0) + ((past / 400) | 0);
  return beforeYear + DAYS_BEFORE[month - 1]! + (month > 2 ? leapDay : 0) + day - 1 - DAYS_FROM_YEAR_1_TO_1970;
}

/** The days since 1970, or NaN. */
export function dateAt(bytes: Buffer, start: number, end: number): number {
  return end - start === '"2026-01-02"'.length ? daysAt(bytes, start) : NaN;
}

/** The microseconds since 1970. NaN if the time has more than `scale` places, or is too far off for a double. */
export function microsAt(bytes: Buffer, start: number, end: number, hasZone: boolean, scale = 6): number {
  const fraction = start + '"2026-01-02T03:04:05.'.length;
  const places = end - (hasZone ? 2 : 1) - fraction;
  if (places !== -1 && !(places >= 1 && places <= scale && bytes[fraction - 1] === POINT)) return NaN;
  if (bytes[start + 11] !== UPPER_T || bytes[start + 14] !== COLON || bytes[start + 17] !== COLON) return NaN;
  const hour = pairAt(bytes, start + 12);
  const minute = pairAt(bytes, start + 15);
  const second = pairAt(bytes, start + 18);
  if (!(hour < 24 && minute < 60 && second < 60) || (hasZone && bytes[end - 2] !== UPPER_Z)) return NaN;
  const whole = (((daysAt(bytes, start) * 24 + hour) * 60 + minute) * 60 + second) * 1e6;
  const micros = places < 0 ? 0 : digitsAt(bytes, fraction, places) * POWERS[6 - places]!;
  return Math.abs(whole) + micros < EXACT ? whole + micros : NaN;
}

/** One byte. */
export const parseBoolean: Parser = (out, { bytes }, start) => {
  if (bytes[start] !== LOWER_T && bytes[start] !== LOWER_F) return false;
  out.reserve(1);
  out.bytes[out.length++] = bytes[start] === LOWER_T ? 1 : 0;
  return true;
};

/** A string's UTF-8. Of the escapes it knows only the most common, that of a quote. */
export const parseString: Parser = (out, { bytes, view }, start, end) => {
  if (bytes[start] !== QUOTE) return false;
  out.reserve(end - start);
  const target = out.view;
  let length = out.length;
  let at = start + 1;
  for (; at + 4 < end; at += 4, length += 4) {
    const word = view.getInt32(at, true);
    const backslashes = word ^ 0x5c5c5c5c;
    if (((backslashes - 0x01010101) & ~backslashes & 0x80808080) !== 0) break;
    target.setInt32(length, word, true);
  }
  for (; at < end - 1; at++) {
    if (bytes[at] === BACKSLASH && bytes[++at] !== QUOTE) return false;
    target.setUint8(length++, bytes[at]!);
  }
  out.length = length;
  return true;
};

const NIBBLES = Int16Array.from({ length: 256 }, (_, code) => '0123456789abcdef'.indexOf(String.fromCharCode(code)));

export const parseUuid: Parser = (out, { bytes }, start, end) => {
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
