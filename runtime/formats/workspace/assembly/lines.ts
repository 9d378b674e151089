import { RESULTS, setInteger } from './base/columns';
import { NULL_CELL } from './base/kinds';
import { BACKSLASH, byteAt, bytesBefore, firstEqual, NEWLINE, nextStop, TAB, TEXT } from './base/text';

// The text format of PostgreSQL's COPY. The text ends in a newline.

const NULL_MARK: u32 = 0x4e;
/** `b`, `t`, `n`, `v`, `f` and `r`, which stand for the control characters from 8 on. */
const CONTROL_LETTERS: u64 = 0x7266766e7462;
const FIRST_CONTROL: u32 = 8;
const CONTROLS: u32 = 6;

/** Finds the first `count` cells of a line, and returns where the next begins. `RESULTS` gets how many it has. */
export function cutLine(from: u32, count: u32, starts: usize, ends: usize): u32 {
  let at = from;
  let cell: u32 = 0;
  do {
    let start = at;
    let end = (at = inline.always(nextStop(at, BACKSLASH, NEWLINE)));
    if (!endsCell(at)) {
      const first = at;
      while (!endsCell(at)) at = nextStop(at + 1, BACKSLASH, NEWLINE);
      if (byteAt(start) === BACKSLASH && byteAt(start + 1) === NULL_MARK) start = end = NULL_CELL;
      else end = unescape(first, at);
    }
    if (cell < count) {
      setInteger(starts, cell, start);
      setInteger(ends, cell, end);
    }
    cell++;
  } while (byteAt(at++) !== NEWLINE);
  setInteger(RESULTS, 0, cell);
  return at;
}

function endsCell(at: u32): bool {
  return byteAt(at) - TAB <= NEWLINE - TAB;
}

/** Removes the escapes in place, and returns the new end. */
function unescape(start: u32, end: u32): u32 {
  let to = start;
  for (let at = start; at < end; at++)
    store<u8>(to++, byteAt(at) === BACKSLASH ? unescaped(byteAt(++at)) : byteAt(at), TEXT);
  return to;
}

function unescaped(code: u32): u32 {
  const place = bytesBefore(firstEqual(CONTROL_LETTERS, code));
  return place < CONTROLS ? FIRST_CONTROL + place : code;
}
