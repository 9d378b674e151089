import type { Input } from '../../formats/encode/output.js';

/** 64 bits, as two signed halves. */
export interface Hash {
  low: number;
  high: number;
}

/**
 * Hashes `input[start, end)` into `result`. It guards against accidents, not against someone who seeks a collision.
 * Snapshots store what it gives, so any change to it publishes every row again.
 */
export function hashBytes({ bytes, view }: Input, start: number, end: number, seed: Hash, result: Hash): void {
  let { low, high } = seed;
  for (let at = start; at <= end; at += 4) {
    // The last word is filled up with a byte that UTF-8 never holds, so that it also marks the end.
    let word = -1;
    if (at + 4 <= end) word = view.getInt32(at, true);
    else for (let last = end - 1; last >= at; last--) word = (word << 8) | bytes[last]!;
    low = Math.imul(low ^ word, 0x9e3779b1);
    low ^= low >>> 15;
    high = Math.imul((high ^ low) + word, 0x85ebca6b);
    high ^= high >>> 13;
  }
  low = Math.imul(low ^ high, 0xc2b2ae35);
  low ^= low >>> 16;
  high = Math.imul(high + low, 0x27d4eb2f);
  result.low = low;
  result.high = high ^ (high >>> 15);
}
