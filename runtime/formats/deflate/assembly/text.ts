export const MOST_BYTES: u32 = 1 << 19;
/** The text is read eight bytes at a time, so it has a margin. */
export const TEXT: usize = memory.data(MOST_BYTES + 16, 16);

export const NEWLINE: u32 = 0x0a;
const SPACE: u32 = 0x20;
const COMMA: u32 = 0x2c;
/** `,"` and `\n{`, read as numbers. */
const BEFORE_FIELD: u32 = 0x222c;
const BEFORE_RECORD: u32 = 0x7b0a;
const EACH_BYTE: u64 = u64.MAX_VALUE / 0xff;

export function byteAt(at: u32): u32 {
  return load<u8>(at, TEXT);
}

export function wordAt(at: u32): u64 {
  return load<u64>(at, TEXT);
}

/** Every search stops at a newline, so none needs to know the end. */
export function endTextAt(end: u32): void {
  store<u64>(end, NEWLINE * EACH_BYTE, TEXT);
}

export function startsField(at: u32): bool {
  const pair = load<u16>(at, TEXT);
  return pair === BEFORE_FIELD || pair === BEFORE_RECORD;
}

/** Zero, or a word whose lowest bit is in the first byte that is below `limit`. */
function firstBelow(word: u64, limit: u32): u64 {
  return (word - limit * EACH_BYTE) & ~word & (0x80 * EACH_BYTE);
}

/** The next comma, or byte up to `highest`. */
function nextStop(from: u32, highest: u32): u32 {
  let at = from - 8;
  let found: u64;
  do {
    const word = wordAt((at += 8));
    found = firstBelow(word ^ (COMMA * EACH_BYTE), 1) | firstBelow(word, highest + 1);
  } while (found === 0);
  return at + (u32(ctz(found)) >> 3);
}

/** The next comma, space or newline. */
export function nextGap(from: u32): u32 {
  return nextStop(from, SPACE);
}

/** The next field of the line, or else its end. */
export function nextField(from: u32): u32 {
  let at = from - 1;
  do at = nextStop(at + 1, NEWLINE);
  while (byteAt(at) === COMMA && !startsField(at));
  return at;
}

/** The last newline before `end`, or the start of the text. */
export function newlineBefore(end: u32): u32 {
  let at = end - 1;
  while (at > 0 && byteAt(at) !== NEWLINE) at--;
  return at;
}

/** How many bytes are the same at both places, up to `most`. */
export function commonLength(one: u32, other: u32, most: u32): u32 {
  let length: u32 = 0;
  let difference: u64;
  while ((difference = wordAt(one + length) ^ wordAt(other + length)) === 0 && length < most) length += 8;
  return min(length + (u32(ctz(difference)) >> 3), most);
}
