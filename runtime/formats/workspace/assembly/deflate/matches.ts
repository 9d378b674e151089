import { byteAt, commonLength, NEWLINE, wordAt } from '../text';
import { addMatch, SHORTEST_MATCH, WINDOW } from './block';
import { newlineBefore, nextField, nextGap, startsField } from './fields';

/** Up to this length a value is searched only where its words start. A UUID, say, is not worth more. */
const SHORT_VALUE_BYTES: u32 = 48;
const HASH_BITS = 13;
const HASH_FACTOR: u32 = 0x9e3779b1;
/** By the hash of five bytes, where they were last looked for. */
const SEEN = memory.data(4 << HASH_BITS, 16);

/**
 * Finds what repeats in the text. A field mostly begins like the same field of the line above, so that is tried first.
 * Each match is compared byte by byte: text of another shape only compresses less.
 */
export function findMatches(end: u32): void {
  memory.fill(SEEN, 0, 4 << HASH_BITS);
  let matchedTo: u32 = 0;
  let valueStart: u32 = 0;
  // The place in the line above that corresponds to `at`.
  let above: u32 = 0;

  for (let at: u32 = 1; at < end; at = at - valueStart > SHORT_VALUE_BYTES ? at : nextPlace(at, valueStart)) {
    const isField = startsField(at);
    if (isField) above = byteAt(at) === NEWLINE ? newlineBefore(at) : nextField(above);
    let from = above;
    if (!(isField && repeats(at, from, end)) && !repeats(at, (from = lastSeen(at)), end)) {
      if (isField) above += u32(byteAt(above) !== NEWLINE);
      at++;
    } else {
      const length = commonLength(at, from, end - at);
      if (isField) above = from + length;
      let start = at;
      for (; start > matchedTo && from > 0 && byteAt(start - 1) === byteAt(from - 1); from--) start--;
      at += length;
      addMatch(start, at - start, start - from);
      matchedTo = at;
    }
    if (isField) valueStart = at;
  }
}

function nextPlace(at: u32, valueStart: u32): u32 {
  return min(nextGap(at), valueStart + SHORT_VALUE_BYTES + 1);
}

/** Whether the shortest match is there. `&` spares the branches of `&&`, which would often be guessed wrong. */
function repeats(at: u32, from: u32, end: u32): bool {
  const isSame = (wordAt(at) ^ wordAt(from)) << (64 - 8 * SHORTEST_MATCH) === 0;
  return (u32(isSame) & u32(at - from - 1 < WINDOW) & u32(at + SHORTEST_MATCH <= end)) === 1;
}

/** Also notes that these bytes are at `at` now. */
function lastSeen(at: u32): u32 {
  const slot = 4 * u32((wordAt(at) * (u64(HASH_FACTOR) << 24)) >> (64 - HASH_BITS));
  const last = load<u32>(slot, SEEN);
  store<u32>(slot, at, SEEN);
  return last;
}
