/** Where the text lies that the routines work on. Positions count from here. */
export const TEXT: usize = 4 << 20;

export const TAB: u32 = 0x09;
export const NEWLINE: u32 = 0x0a;
export const SPACE: u32 = 0x20;
export const QUOTE: u32 = 0x22;
export const COMMA: u32 = 0x2c;
export const MINUS: u32 = 0x2d;
export const POINT: u32 = 0x2e;
export const ZERO: u32 = 0x30;
export const NINE: u32 = 0x39;
export const COLON: u32 = 0x3a;
export const UPPER_T: u32 = 0x54;
export const UPPER_Z: u32 = 0x5a;
export const BACKSLASH: u32 = 0x5c;
export const LOWER_A: u32 = 0x61;
export const LOWER_E: u32 = 0x65;
export const LOWER_N: u32 = 0x6e;
export const LOWER_T: u32 = 0x74;
export const OPEN_BRACE: u32 = 0x7b;
export const CLOSE_BRACE: u32 = 0x7d;

/** `null`, `true` and `false`, read as numbers. */
export const NULL: u32 = 0x6c6c756e;
export const TRUE: u32 = 0x65757274;
export const FALSE: u64 = 0x65736c6166;

const EACH_BYTE: u64 = u64.MAX_VALUE / 0xff;

export function byteAt(at: u32): u32 {
  return load<u8>(at, TEXT);
}

/** Eight bytes. The text has a margin, so they may reach past its end. */
export function wordAt(at: u32): u64 {
  return load<u64>(at, TEXT);
}

/** Fills the margin with a byte at which every search stops, so that none needs to know the end. */
export function endTextWith(code: u32, end: u32): void {
  store<u64>(end, code * EACH_BYTE, TEXT);
  store<u64>(end, code * EACH_BYTE, TEXT + 8);
}

/** Zero, or a word whose lowest bit is in the first byte that is below `limit`. Such words can be joined with `|`. */
export function firstBelow(word: u64, limit: u32): u64 {
  return (word - limit * EACH_BYTE) & ~word & (0x80 * EACH_BYTE);
}

export function firstEqual(word: u64, code: u32): u64 {
  return firstBelow(word ^ (code * EACH_BYTE), 1);
}

/** How many bytes come before the lowest bit. Eight if there is none. */
export function bytesBefore(found: u64): u32 {
  return u32(ctz(found)) >> 3;
}

/** The next byte that is `code`, or up to `highest`. */
export function nextStop(from: u32, code: u32, highest: u32): u32 {
  let at = from - 8;
  let found: u64;
  do {
    const word = wordAt((at += 8));
    found = firstEqual(word, code) | firstBelow(word, highest + 1);
  } while (found === 0);
  return at + bytesBefore(found);
}

/** The first bytes of a word, fewer than eight. */
export function firstBytes(word: u64, count: u32): u64 {
  return word & ((u64(1) << (8 * count)) - 1);
}

/** How many bytes are the same at both places, up to `most`. */
export function commonLength(one: u32, other: u32, most: u32): u32 {
  let length: u32 = 0;
  let difference: u64;
  while ((difference = wordAt(one + length) ^ wordAt(other + length)) === 0 && length < most) length += 8;
  return min(length + bytesBefore(difference), most);
}
