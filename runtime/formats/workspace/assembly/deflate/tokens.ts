import { MOST_DEFLATED_BYTES } from '../base/kinds';
import { TEXT } from '../base/text';

// A block is first written as tokens of two bytes, each of which stands for some bits. Counting and encoding them then
// takes no branches, which would often be guessed wrong. A literal's token is its byte.

export const FARTHEST_MATCH: u32 = 32_768;
export const SHORTEST_MATCH: u32 = 5;
export const LEAST_LENGTH: u32 = 3;
/** One less than the format allows, whose longest has a symbol out of the pattern. */
export const LONGEST_MATCH: u32 = 257;

export const END_OF_BLOCK: u32 = 256;
/** Plus a length above the least. */
export const FIRST_LENGTH: u32 = 257;
/** Plus the symbol of a distance. */
export const FIRST_DISTANCE: u32 = 512;
/** Plus the further bits of a distance, with a set bit above them. */
export const FIRST_EXTRA: u32 = 543;
export const NO_BITS: u32 = FIRST_EXTRA + 1;
export const TOKEN_KINDS: u32 = FIRST_EXTRA + FARTHEST_MATCH / 2;

export const TOKENS = memory.data(2 * MOST_DEFLATED_BYTES + 64, 16);

/** A symbol tells the size of a length or distance, and `kept` bits after its highest. The others follow as they are. */
export function symbolOf(value: u32, kept: u32): u32 {
  const extra = extraBitsOf(value, kept);
  return (extra << kept) + (value >> extra);
}

export function extraBitsOf(value: u32, kept: u32): u32 {
  return 31 - kept - clz(value | (1 << kept));
}

// Each of these takes the size of the tokens so far, and returns the new one.

export function addToken(size: u32, token: u32): u32 {
  store<u16>(size, token, TOKENS);
  return size + 2;
}

export function addLiterals(size: u32, start: u32, end: u32): u32 {
  let to = size;
  let at = start;
  do {
    const word = load<u64>(at, TEXT);
    store<u64>(to, widened(u32(word)), TOKENS);
    store<u64>(to + 8, widened(u32(word >> 32)), TOKENS);
    to += 16;
  } while ((at += 8) < end);
  return size + 2 * (end - start);
}

function widened(bytes: u64): u64 {
  const pairs = (bytes | (bytes << 16)) & 0x0000ffff0000ffff;
  return (pairs | (pairs << 8)) & (u64.MAX_VALUE / 0x101);
}

export function addMatch(size: u32, length: u32, distance: u32): u32 {
  const extra = extraBitsOf(distance - 1, 1);
  const above = u32(1) << extra;
  const tokens =
    (u64(FIRST_DISTANCE + symbolOf(distance - 1, 1)) << 16) |
    (u64(FIRST_EXTRA + above + ((distance - 1) & (above - 1))) << 32);
  let to = size;
  let left = length;
  for (; left > LONGEST_MATCH; to += 6) {
    const part = min(LONGEST_MATCH, left - SHORTEST_MATCH);
    store<u64>(to, tokens | (FIRST_LENGTH + part - LEAST_LENGTH), TOKENS);
    left -= part;
  }
  store<u64>(to, tokens | (FIRST_LENGTH + left - LEAST_LENGTH), TOKENS);
  return to + 6;
}
