import { columnAt, RESULTS, setInteger } from './base/columns';
import {
  BACKSLASH,
  byteAt,
  bytesBefore,
  CLOSE_BRACE,
  COLON,
  COMMA,
  endTextWith,
  FALSE,
  firstBelow,
  firstBytes,
  firstEqual,
  LOWER_A,
  LOWER_E,
  MINUS,
  NEWLINE,
  NULL,
  OPEN_BRACE,
  POINT,
  QUOTE,
  SPACE,
  TRUE,
  wordAt,
  ZERO,
} from './base/text';
import { hasLabel } from './objects';

// Each function returns where something ends, or 0 if that is not valid JSON in its usual spelling.

const PLUS: u32 = 0x2b;
const SLASH: u32 = 0x2f;
const LOWER_U: u32 = 0x75;
const LOWER_CASE: u32 = 0x20;
/** A bit for each of the letters b, f, n, r and t. */
const ESCAPE_LETTERS: u32 = (1 << 1) | (1 << 5) | (1 << 13) | (1 << 17) | (1 << 19);

/**
 * Of an object without spaces that holds no others. `RESULTS` gets the start and end of the value whose name is the
 * label of the table's one column, or an empty span.
 */
export function endOfFlatObject(table: usize, from: u32, size: u32): u32 {
  endTextWith(NEWLINE, size);
  store<u64>(RESULTS, 0);
  if (byteAt(from) !== OPEN_BRACE) return 0;
  let at = from;
  do {
    const name = at + 1;
    // With an escape, a name could be the label in another spelling.
    const nameEnd = inline.always(endOfPlainText(name + 1));
    if (byteAt(name) !== QUOTE || byteAt(nameEnd) !== QUOTE || byteAt(nameEnd + 1) !== COLON) return 0;
    const start = nameEnd + 2;
    at = byteAt(start) === QUOTE ? endOfString(start) : endOfWord(start);
    if (at === 0) return 0;
    const column = columnAt(table, 0);
    if (start - name === column.labelLength && hasLabel(column, name)) {
      setInteger(RESULTS, 0, start);
      setInteger(RESULTS, 1, at);
    }
  } while (byteAt(at) === COMMA);
  return byteAt(at) === CLOSE_BRACE ? at + 1 : 0;
}

function endOfPlainText(from: u32): u32 {
  let at = from - 8;
  let found: u64;
  do {
    const word = wordAt((at += 8));
    found = firstEqual(word, QUOTE) | firstEqual(word, BACKSLASH) | firstBelow(word, SPACE);
  } while (found === 0);
  return at + bytesBefore(found);
}

function endOfString(start: u32): u32 {
  let at = inline.always(endOfPlainText(start + 1));
  while (byteAt(at) === BACKSLASH) {
    if ((at = endOfEscape(at)) === 0) return 0;
    at = endOfPlainText(at);
  }
  return byteAt(at) === QUOTE ? at + 1 : 0;
}

function endOfEscape(start: u32): u32 {
  const code = byteAt(start + 1);
  if (code === QUOTE || code === BACKSLASH || code === SLASH) return start + 2;
  if (code !== LOWER_U) return code - LOWER_A < 26 && (ESCAPE_LETTERS >> (code - LOWER_A)) & 1 ? start + 2 : 0;
  for (let at = start + 2; at < start + 6; at++) if (!isDigit(at) && (byteAt(at) | LOWER_CASE) - LOWER_A >= 6) return 0;
  return start + 6;
}

/** Of a number or a literal. */
function endOfWord(start: u32): u32 {
  const word = wordAt(start);
  if (u32(word) === NULL || u32(word) === TRUE) return start + 4;
  if (firstBytes(word, 5) === FALSE) return start + 5;
  let at = start + u32(byteAt(start) === MINUS);
  at = byteAt(at) === ZERO ? at + 1 : inline.always(endOfDigits(at));
  if (at !== 0 && byteAt(at) === POINT) at = inline.always(endOfDigits(at + 1));
  if (at === 0 || (byteAt(at) | LOWER_CASE) !== LOWER_E) return at;
  return endOfDigits(at + 1 + u32(byteAt(at + 1) === PLUS || byteAt(at + 1) === MINUS));
}

function endOfDigits(start: u32): u32 {
  let at = start;
  while (inline.always(isDigit(at))) at++;
  return at > start ? at : 0;
}

function isDigit(at: u32): bool {
  return byteAt(at) - ZERO < 10;
}
