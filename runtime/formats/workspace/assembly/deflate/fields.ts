import { byteAt, COMMA, NEWLINE, nextStop, SPACE, TEXT } from '../base/text';

/** `,"` and `\n{`, read as numbers. */
const BEFORE_FIELD: u32 = 0x222c;
const BEFORE_RECORD: u32 = 0x7b0a;

export function startsField(at: u32): bool {
  const pair = load<u16>(at, TEXT);
  return pair === BEFORE_FIELD || pair === BEFORE_RECORD;
}

/** The next comma, space or newline. */
export function nextGap(from: u32): u32 {
  return inline.always(nextStop(from, COMMA, SPACE));
}

/** The next field of the line, or else its end. */
export function nextField(from: u32): u32 {
  let at = from - 1;
  do at = inline.always(nextStop(at + 1, COMMA, NEWLINE));
  while (byteAt(at) === COMMA && !startsField(at));
  return at;
}

/** The last newline before `end`, or the start of the text. */
export function newlineBefore(end: u32): u32 {
  let at = end - 1;
  while (at > 0 && byteAt(at) !== NEWLINE) at--;
  return at;
}
