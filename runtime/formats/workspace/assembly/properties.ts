import { Column, columnAt, integerAt, RESULTS, setInteger } from './base/columns';
import { COLUMN_BYTES, Kind, NULL_CELL } from './base/kinds';
import {
  BACKSLASH,
  byteAt,
  bytesBefore,
  FALSE,
  firstBelow,
  firstEqual,
  LOWER_T,
  MINUS,
  NINE,
  NULL,
  QUOTE,
  SPACE,
  TRUE,
  UPPER_T,
  UPPER_Z,
  wordAt,
} from './base/text';

// Each function that puts a value returns where that ends, or 0 if the value is not a usual one.

/** The first byte of U+2028 and U+2029, which are escaped. */
const SEPARATOR_LEAD: u32 = 0xe2;
const DATE_LENGTH: u32 = 10;
/** The length of `+00`. */
const OFFSET_LENGTH: u32 = 3;

/**
 * Writes the cells of the columns from `first` on as JSON properties, each after its label. Returns the column at which it
 * stopped, for want of room or for an unusual value. `RESULTS` gets where the last property ends.
 */
export function writeProperties(
  table: usize,
  first: u32,
  count: u32,
  starts: usize,
  ends: usize,
  from: usize,
  limit: usize,
): u32 {
  let index = first;
  let to = from;
  for (; index < count; index++) {
    const column = columnAt(table, index);
    const start = integerAt(starts, column.cell);
    const end = start === NULL_CELL ? start : integerAt(ends, column.cell);
    if (column.labelLength === 0 || to + COLUMN_BYTES + (end - start) > limit) break;
    const kind = column.kind;
    const value = putLabel(column, to);
    const next = start === NULL_CELL ? putWord(NULL, 4, value) : inline.always(putValue(kind, start, end, value));
    if (next === 0) break;
    to = next;
  }
  setInteger(RESULTS, 0, i32(to));
  return index;
}

function putLabel(column: Column, to: usize): usize {
  const length = column.labelLength;
  for (let at: u32 = 0; at < length; at += 16) {
    store<u64>(to + at, column.labelWord(at));
    store<u64>(to + at, column.labelWord(at + 8), 8);
  }
  return to + length;
}

function putValue(kind: Kind, start: u32, end: u32, to: usize): usize {
  if (kind === Kind.Text) return putString(start, end, to);
  // NaN and the infinities end in a letter.
  if (kind === Kind.Decimal) return byteAt(end - 1) <= NINE ? putCopy(start, end, to) : 0;
  if (kind === Kind.Boolean) return byteAt(start) === LOWER_T ? putWord(TRUE, 4, to) : putWord(FALSE, 5, to);
  if (kind === Kind.Json) return putJson(start, end, to);
  if (kind === Kind.Timestamp || kind === Kind.Instant) return putMoment(start, end, to, kind === Kind.Instant);
  return 0;
}

function putWord(word: u64, length: u32, to: usize): usize {
  store<u64>(to, word);
  return to + length;
}

function putCopy(start: u32, end: u32, to: usize): usize {
  for (let at = start; at < end; at += 8) store<u64>(to + (at - start), wordAt(at));
  return to + (end - start);
}

function mayEndLine(word: u64): u64 {
  return firstBelow(word, SPACE) | firstEqual(word, SEPARATOR_LEAD);
}

function putJson(start: u32, end: u32, to: usize): usize {
  for (let at = start; at < end; at += 8) if (bytesBefore(mayEndLine(wordAt(at))) < min(end - at, 8)) return 0;
  return putCopy(start, end, to);
}

function putString(start: u32, end: u32, to: usize): usize {
  store<u8>(to, QUOTE);
  for (let at = start; at < end; at += 8) {
    const word = wordAt(at);
    const escaped = mayEndLine(word) | firstEqual(word, QUOTE) | firstEqual(word, BACKSLASH);
    if (bytesBefore(escaped) < min(end - at, 8)) return 0;
    store<u64>(to + (at - start), word, 1);
  }
  return putWord(QUOTE, 1, to + 1 + (end - start));
}

/** The infinities, years of five digits and years BC are unusual. */
function putMoment(start: u32, end: u32, to: usize, hasZone: bool): usize {
  if (end - start <= DATE_LENGTH + OFFSET_LENGTH || byteAt(end - 1) > NINE) return 0;
  if (byteAt(start + 4) !== MINUS || byteAt(start + DATE_LENGTH) !== SPACE) return 0;
  const last = putCopy(start, hasZone ? end - OFFSET_LENGTH : end, putWord(QUOTE, 1, to));
  store<u8>(to, UPPER_T, 1 + DATE_LENGTH);
  return putWord(QUOTE, 1, hasZone ? putWord(UPPER_Z, 1, last) : last);
}
