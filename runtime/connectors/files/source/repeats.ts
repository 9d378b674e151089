import type { FileObject } from './columns.js';
import type { Content } from './content.js';
import { keyReader } from './keys.js';

/** So many equal hashes cannot all be chance. */
const MOST_SUSPECTS = 10_000;

/** 52 bits, which a double holds. */
function hashOf(key: string): number {
  let [low, high] = [0x811c9dc5, 0x1b873593];
  for (let at = 0; at < key.length; at++) {
    low = Math.imul(low ^ key.charCodeAt(at), 0x01000193);
    high = Math.imul(high ^ (high >>> 15) ^ low, 0x85ebca6b);
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0);
}

/** The index of a row whose key an earlier row has too. It keeps eight bytes a row, and reads again only if hashes repeat. */
export async function repeatedRowIn(content: Content, object: FileObject): Promise<number | undefined> {
  const keyOf = keyReader(object, content.columns);
  const hashes = new Float64Array(content.count);
  let index = 0;
  for await (const batch of content.batches()) for (const row of batch) hashes[index++] = hashOf(keyOf(row));
  const suspects = new Set(
    hashes
      .sort()
      .filter((hash, at) => hash === hashes[at - 1])
      .subarray(0, MOST_SUSPECTS),
  );
  if (suspects.size === 0) return undefined;

  const seen = new Set<string>();
  index = 0;
  for await (const batch of content.batches()) {
    for (const key of batch.map(keyOf)) {
      if (suspects.has(hashOf(key)) && seen.size === seen.add(key).size) return index;
      index++;
    }
  }
  return undefined;
}
