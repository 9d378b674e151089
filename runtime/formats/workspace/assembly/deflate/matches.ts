import { byteAt, bytesBefore, COMMA, commonLength, firstEqual, NEWLINE, TEXT, wordAt } from '../base/text';
import { newlineBefore, nextField, nextGap, startsField } from './fields';
import { addLiterals, addMatch, FARTHEST_MATCH, SHORTEST_MATCH } from './tokens';

/** Up to this length a value is searched only where its words start. A UUID, say, is not worth more. */
const SHORT_VALUE_BYTES: u32 = 48;
const THREE_WORDS: u32 = 24;
const HASH_BITS = 13;
const HASH_FACTOR: u32 = 0x9e3779b1;
/** By the hash of five bytes, where they were last looked for. */
const SEEN = memory.data(4 << HASH_BITS, 16);

/**
 * Writes the text as tokens, and returns their size. A field mostly begins like the same field of the line above, so
 * that is tried first. Each match is compared byte by byte: text of another shape only compresses less.
 */
export function findMatches(end: u32): u32 {
  memory.fill(SEEN, 0, 4 << HASH_BITS);
  let size: u32 = 0;
  let matchedTo: u32 = 0;
  let valueStart: u32 = 0;
  // The place in the line above that corresponds to `at`.
  let above: u32 = 0;

  for (let at: u32 = 1; at < end; at = at - valueStart > SHORT_VALUE_BYTES ? at : nextPlace(at, valueStart)) {
    const isField = startsField(at);
    if (isField) above = byteAt(at) === NEWLINE ? newlineBefore(at) : nextField(above);
    // Most fields repeat a little of the one above and end soon after. This loop does only those, with fewer steps.
    while (isField && above >= 8 && at + 64 < end && at - above - 1 < FARTHEST_MATCH) {
      const length = inline.always(shortLength(at, above));
      const stop = inline.always(bytesBefore(firstEqual(wordAt(at + length), COMMA)));
      const stopAbove = inline.always(bytesBefore(firstEqual(wordAt(above + length), COMMA)));
      if (length - SHORTEST_MATCH >= THREE_WORDS - SHORTEST_MATCH || (stop | stopAbove) >= 8) break;
      const start = at - inline.always(sameBefore(at, above, (at - matchedTo) & 7));
      size = inline.always(addMatch(addLiterals(size, matchedTo, start), at + length - start, at - above));
      matchedTo = at + length;
      at = matchedTo + stop;
      above += length + stopAbove;
    }
    let from = above;
    if (!(isField && repeats(at, from, end)) && !repeats(at, (from = lastSeen(at)), end)) {
      if (isField) above += u32(byteAt(above) !== NEWLINE);
      at++;
    } else {
      const length = commonLength(at, from, end - at);
      const start = at - sameBefore(at, from, min(min(at - matchedTo, from), 7));
      size = addMatch(addLiterals(size, matchedTo, start), at + length - start, at - from);
      if (isField) above = from + length;
      at += length;
      matchedTo = at;
    }
    if (isField) valueStart = at;
  }
  return addLiterals(size, matchedTo, end);
}

/** As `commonLength`, up to `THREE_WORDS`. It takes no branches. */
function shortLength(at: u32, from: u32): u32 {
  const first = bytesBefore(wordAt(at) ^ wordAt(from));
  const second = bytesBefore(wordAt(at + 8) ^ wordAt(from + 8));
  const third = bytesBefore(wordAt(at + 16) ^ wordAt(from + 16));
  return first + (first >> 3) * (second + (second >> 3) * third);
}

/** How many bytes before both places are the same, up to `most`, which is below eight. */
function sameBefore(at: u32, from: u32, most: u32): u32 {
  const difference = load<u64>(at, TEXT - 8) ^ load<u64>(from, TEXT - 8);
  return u32(clz(difference | (u64(1) << (63 - 8 * most)))) >> 3;
}

function nextPlace(at: u32, valueStart: u32): u32 {
  return min(nextGap(at), valueStart + SHORT_VALUE_BYTES + 1);
}

/** Whether the shortest match is there. `&` spares the branches of `&&`, which would often be guessed wrong. */
function repeats(at: u32, from: u32, end: u32): bool {
  const isSame = (wordAt(at) ^ wordAt(from)) << (64 - 8 * SHORTEST_MATCH) === 0;
  return (u32(isSame) & u32(at - from - 1 < FARTHEST_MATCH) & u32(at + SHORTEST_MATCH <= end)) === 1;
}

/** Also notes that these bytes are at `at` now. */
function lastSeen(at: u32): u32 {
  const slot = 4 * u32((wordAt(at) * (u64(HASH_FACTOR) << 24)) >> (64 - HASH_BITS));
  const last = load<u32>(slot, SEEN);
  store<u32>(slot, at, SEEN);
  return last;
}
