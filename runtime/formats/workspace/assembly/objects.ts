import { Column, columnAt, RESULTS, setInteger } from './base/columns';
import { NULL_CELL } from './base/kinds';
import {
  BACKSLASH,
  byteAt,
  bytesBefore,
  CLOSE_BRACE,
  COMMA,
  endTextWith,
  firstEqual,
  LOWER_N,
  nextStop,
  OPEN_BRACE,
  QUOTE,
  SPACE,
  wordAt,
} from './base/text';

const OPEN_BRACKET: u32 = 0x5b;

/**
 * Finds the values of the JSON properties after the brace or comma at `from`, for as long as they are those of the columns
 * from `first` on and hold no others. Returns the brace or comma at which it stopped. `RESULTS` gets the next column.
 */
export function readProperties(
  table: usize,
  first: u32,
  count: u32,
  starts: usize,
  ends: usize,
  from: u32,
  size: u32,
): u32 {
  endTextWith(QUOTE, size);
  let at = from;
  let cell = first;
  for (; cell < count && byteAt(at) !== CLOSE_BRACE; cell++) {
    const column = columnAt(table, cell);
    const name = skipSpace(at + 1);
    if (!hasLabel(column, name)) break;
    const start = skipSpace(name + column.labelLength);
    const opening = byteAt(start);
    if (opening === OPEN_BRACE || opening === OPEN_BRACKET) break;
    const end = opening === QUOTE ? endOfString(start) : endOfWord(start);
    const next = skipSpace(end);
    if (byteAt(next) !== COMMA && byteAt(next) !== CLOSE_BRACE) break;
    setInteger(starts, cell, opening === LOWER_N ? NULL_CELL : start);
    setInteger(ends, cell, end);
    at = next;
  }
  setInteger(RESULTS, 0, cell);
  return at;
}

function skipSpace(from: u32): u32 {
  let at = from;
  while (byteAt(at) <= SPACE) at++;
  return at;
}

export function hasLabel(column: Column, start: u32): bool {
  const length = column.labelLength;
  for (let at: u32 = 0; at < length; at += 8)
    if (bytesBefore(wordAt(start + at) ^ column.labelWord(at)) < min(length - at, 8)) return false;
  return length > 0;
}

function endOfString(start: u32): u32 {
  let at = start + 1;
  let found: u64;
  do {
    const word = wordAt(at);
    found = firstEqual(word, QUOTE) | firstEqual(word, BACKSLASH);
    at += found === 0 ? 8 : bytesBefore(found);
    if (found !== 0 && byteAt(at) === BACKSLASH) {
      at += 2;
      found = 0;
    }
  } while (found === 0);
  return at + 1;
}

/** Of a number or a literal. It stops short at the plus of an exponent. */
function endOfWord(start: u32): u32 {
  return inline.always(nextStop(start, CLOSE_BRACE, COMMA));
}
