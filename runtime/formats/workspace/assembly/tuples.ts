import { RESULTS, setInteger } from './base/columns';
import { ABSENT_CELL, NULL_CELL } from './base/kinds';
import { LOWER_N, LOWER_T, wordAt } from './base/text';

/**
 * Finds the `count` cells of a pgoutput tuple that begin at `from`, and returns where they end, or -1 if that is past
 * `limit`. `RESULTS` gets how many are absent: neither text nor null.
 */
export function cutTuple(from: u32, limit: u32, count: u32, starts: usize, ends: usize): i32 {
  let at = from;
  let absent = 0;
  for (let cell: u32 = 0; cell < count; cell++) {
    if (at >= limit) return -1;
    const word = wordAt(at++);
    const kind = u32(word) & 0xff;
    if (kind === LOWER_T) {
      // Most lengths are one byte after three zeros, and each cell waits for the length of the one before.
      let length = u32(word >> 32) & 0xff;
      if (u32(word) !== LOWER_T) length = bswap(u32(word >> 8));
      if (u64(at) + 4 + length > limit) return -1;
      setInteger(starts, cell, at + 4);
      setInteger(ends, cell, (at += 4 + length));
    } else {
      setInteger(starts, cell, kind === LOWER_N ? NULL_CELL : ABSENT_CELL);
      setInteger(ends, cell, NULL_CELL);
      absent += i32(kind !== LOWER_N);
    }
  }
  setInteger(RESULTS, 0, absent);
  return at;
}
