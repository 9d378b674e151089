import { columnAt, integerAt, RESULTS, setInteger } from './base/columns';
import { Kind, NULL_CELL } from './base/kinds';
import {
  BACKSLASH,
  byteAt,
  bytesBefore,
  firstBytes,
  firstEqual,
  LOWER_E,
  MINUS,
  NINE,
  POINT,
  QUOTE,
  wordAt,
  ZERO,
} from './base/text';

// These hashes guard against accidents, not against someone who seeks a collision.

const HASH_MASK: u64 = (1 << 52) - 1;
const GOLDEN: u64 = (u64(0x9e3779b9) << 32) | 0x7f4a7c15;
const SCRAMBLING: u64 = (u64(0xbf58476d) << 32) | 0x1ce4e5b9;

/**
 * Adds up the hashes of the cells from `first` on, for as long as their canonical forms are evident. A null counts for
 * nothing. `RESULTS` gets the cell at which it stopped.
 */
export function hashCells(table: usize, first: u32, count: u32, starts: usize, ends: usize): f64 {
  let sum: u64 = 0;
  let cell = first;
  for (; cell < count; cell++) {
    const start = integerAt(starts, cell);
    if (start === NULL_CELL) continue;
    const end = endOfCanonical(start, integerAt(ends, cell), columnAt(table, cell).kind);
    if (end === 0) break;
    sum += hashOf(cell, start, end);
  }
  setInteger(RESULTS, 0, cell);
  return f64(sum & HASH_MASK);
}

/** The hash of a cell whose canonical form is the whole text. */
export function hashText(cell: u32, size: u32): f64 {
  return f64(hashOf(cell, 0, size) & HASH_MASK);
}

function hashOf(cell: u32, start: u32, end: u32): u64 {
  let hash = ((u64(cell) << 32) | (end - start)) * GOLDEN;
  let at = start;
  for (; at + 8 <= end; at += 8) hash = mixed(hash ^ wordAt(at));
  return mixed(hash ^ firstBytes(wordAt(at), end - at));
}

function mixed(word: u64): u64 {
  const once = (word ^ (word >> 32)) * GOLDEN;
  const twice = (once ^ (once >> 29)) * SCRAMBLING;
  return twice ^ (twice >> 32);
}

/** Where the canonical form of a value ends if it is a prefix of its spelling, as most are. Otherwise 0. */
function endOfCanonical(start: u32, end: u32, kind: Kind): u32 {
  const first = byteAt(start);
  if (first === QUOTE) return escapesOnlyQuotes(start, end) ? end : 0;
  // `true` and `false`.
  if (first > NINE) return byteAt(end - 1) === LOWER_E ? end : 0;
  if (kind === Kind.Float || (first === MINUS && byteAt(start + 1) === ZERO)) return 0;
  let point = end;
  for (let at = start; at < end; at++) {
    if (byteAt(at) === POINT) point = at;
    else if (byteAt(at) > NINE) return 0;
  }
  let last = end;
  while (last > point && (byteAt(last - 1) === ZERO || byteAt(last - 1) === POINT)) last--;
  return last;
}

function escapesOnlyQuotes(start: u32, end: u32): bool {
  for (let at = start; at < end; at += 8) {
    const found = firstEqual(wordAt(at), BACKSLASH);
    if (found === 0) continue;
    const escape = at + bytesBefore(found);
    if (escape < end && byteAt(escape + 1) !== QUOTE) return false;
    at = escape + 2 - 8;
  }
  return true;
}
