import {
  BACKSLASH,
  byteAt,
  bytesBefore,
  COLON,
  firstEqual,
  LOWER_A,
  LOWER_T,
  MINUS,
  POINT,
  QUOTE,
  UPPER_T,
  UPPER_Z,
  wordAt,
  ZERO,
} from './base/text';

// Reads JSON values that are spelled in the usual way. For any other, a number is `UNUSUAL` and an address is 0.

export const UNUSUAL = i64.MIN_VALUE;
/** As many as always fit into 63 bits. */
export const MOST_DIGITS: u32 = 18;
/** As many as a double always holds. */
const EXACT_DIGITS: u32 = 15;
const LOWER_F: u32 = 0x66;
/** With their quotes. */
const DATE_LENGTH: u32 = 12;
const UUID_LENGTH: u32 = 38;
/** Where the fraction of `"2026-01-02T03:04:05.678"` begins. */
const FRACTION: u32 = 21;
const MICROS_PLACES: u32 = 6;
/** Above any part of a date or time. */
const NO_DIGITS: u32 = 10_000;
const DAYS_BEFORE: StaticArray<u16> = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
const DAYS_FROM_YEAR_1_TO_1970 = 719_162;

const POWERS = new StaticArray<i64>(MOST_DIGITS + 1);
for (let power = 0; power < POWERS.length; power++) POWERS[power] = 10 ** i64(power);

export function powerOfTen(power: u32): i64 {
  return POWERS[power];
}

export function pointIn(start: u32, end: u32): u32 {
  let at = start;
  while (at < end && byteAt(at) !== POINT) at++;
  return at;
}

/** The number times ten to the `scale`, if it has no more places than that. */
export function scaledAt(start: u32, end: u32, scale: u32): i64 {
  const first = start + u32(byteAt(start) === MINUS);
  let value: i64 = 0;
  let point = end;
  for (let at = first; at < end; at++) {
    const digit = byteAt(at) - ZERO;
    if (digit <= 9) value = value * 10 + digit;
    else if (byteAt(at) === POINT) point = at;
    else return UNUSUAL;
  }
  const places = point < end ? end - point - 1 : 0;
  if (places > scale || u64(point - first) + scale > MOST_DIGITS) return UNUSUAL;
  return (first > start ? -value : value) * powerOfTen(scale - places);
}

/** NaN for an unusual one. Both sides of the division are exact, so it rounds as reading the text does. */
export function doubleAt(start: u32, end: u32): f64 {
  const first = start + u32(byteAt(start) === MINUS);
  const places = end - min(pointIn(first, end) + 1, end);
  const scaled = end - first <= EXACT_DIGITS ? scaledAt(first, end, places) : UNUSUAL;
  if (scaled === UNUSUAL) return NaN;
  const value = f64(scaled) / f64(powerOfTen(places));
  return first > start ? -value : value;
}

function pairAt(at: u32): u32 {
  const tens = byteAt(at) - ZERO;
  const ones = byteAt(at + 1) - ZERO;
  return max(tens, ones) <= 9 ? 10 * tens + ones : NO_DIGITS;
}

function daysAt(start: u32): i64 {
  if (byteAt(start) !== QUOTE || byteAt(start + 5) !== MINUS || byteAt(start + 8) !== MINUS) return UNUSUAL;
  const year: u32 = 100 * pairAt(start + 1) + pairAt(start + 3);
  const month = pairAt(start + 6);
  const day = pairAt(start + 9);
  if (year < 1 || year >= NO_DIGITS || month < 1 || month > 12 || day < 1) return UNUSUAL;
  const leapDay = u32(year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0));
  const inYear = DAYS_BEFORE[month - 1] + (month > 2 ? leapDay : 0) + day;
  if (inYear > DAYS_BEFORE[month] + (month > 1 ? leapDay : 0)) return UNUSUAL;
  const past = year - 1;
  return i64(past * 365 + past / 4 - past / 100 + past / 400 + inYear - 1) - DAYS_FROM_YEAR_1_TO_1970;
}

/** The days since 1970. */
export function dateAt(start: u32, end: u32): i64 {
  return end - start === DATE_LENGTH ? daysAt(start) : UNUSUAL;
}

/** The microseconds since 1970, if the time has no more places than `scale`. */
export function microsAt(start: u32, end: u32, hasZone: bool, scale: u32): i64 {
  const last = end - 1 - u32(hasZone);
  const fraction = start + FRACTION;
  const places: u32 = last === fraction - 1 ? 0 : last - fraction;
  if (places > min(scale, MICROS_PLACES) || last === fraction) return UNUSUAL;
  if ((places > 0 && byteAt(fraction - 1) !== POINT) || (hasZone && byteAt(last) !== UPPER_Z)) return UNUSUAL;
  if (byteAt(start + 11) !== UPPER_T || byteAt(start + 14) !== COLON || byteAt(start + 17) !== COLON) return UNUSUAL;
  const days = daysAt(start);
  const hour = pairAt(start + 12);
  const minute = pairAt(start + 15);
  const second = pairAt(start + 18);
  const micros = microsOfFraction(fraction, places);
  if (days === UNUSUAL || micros === UNUSUAL || hour > 23 || minute > 59 || second > 59) return UNUSUAL;
  return (((days * 24 + hour) * 60 + minute) * 60 + second) * 1_000_000 + micros;
}

function microsOfFraction(start: u32, places: u32): i64 {
  let value: i64 = 0;
  for (let at = start; at < start + places; at++) {
    if (byteAt(at) - ZERO > 9) return UNUSUAL;
    value = value * 10 + (byteAt(at) - ZERO);
  }
  return value * powerOfTen(MICROS_PLACES - places);
}

/** One byte. */
export function putBoolean(start: u32, to: usize): usize {
  store<bool>(to, byteAt(start) === LOWER_T);
  return byteAt(start) === LOWER_T || byteAt(start) === LOWER_F ? to + 1 : 0;
}

/** A string's UTF-8. Of the escapes it knows only those of a quote and a backslash. */
export function putText(start: u32, end: u32, from: usize): usize {
  if (byteAt(start) !== QUOTE) return 0;
  let to = from;
  for (let at = start + 1; at < end - 1;) {
    const word = wordAt(at);
    store<u64>(to, word);
    const most = min(end - 1 - at, 8);
    const plain = bytesBefore(firstEqual(word, BACKSLASH));
    if (plain >= most) {
      at += most;
      to += most;
      continue;
    }
    const escaped = byteAt(at + plain + 1);
    if (escaped !== QUOTE && escaped !== BACKSLASH) return 0;
    store<u8>(to + plain, escaped);
    at += plain + 2;
    to += plain + 1;
  }
  return to;
}

/** Above 255 for anything but a digit or a small letter up to `f`. A table spares branches that would often be guessed wrong. */
const NIBBLES = new StaticArray<u16>(256).fill(256);
for (let nibble: u16 = 0; nibble < 16; nibble++) NIBBLES[nibble < 10 ? ZERO + nibble : LOWER_A + nibble - 10] = nibble;

export function putUuid(start: u32, end: u32, to: usize): usize {
  if (end - start !== UUID_LENGTH || byteAt(start) !== QUOTE) return 0;
  for (let byte: u32 = 0, at = start + 1; byte < 16; byte++, at += 2) {
    if (byte >= 4 && byte <= 10 && byte % 2 === 0 && byteAt(at++) !== MINUS) return 0;
    const value = (u32(NIBBLES[byteAt(at)]) << 4) | NIBBLES[byteAt(at + 1)];
    if (value > 255) return 0;
    store<u8>(to + byte, value);
  }
  return to + 16;
}

/** For JavaScript: NaN unless it is a whole number that a double holds. */
export function wholeAt(start: u32, end: u32): f64 {
  const value = scaledAt(start, end, 0);
  return value !== UNUSUAL && abs(value) <= i64(f64.MAX_SAFE_INTEGER) ? f64(value) : NaN;
}
