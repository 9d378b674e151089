import { hash as digest } from 'node:crypto';
import { Output } from '../../../formats/encode/output.js';
import { type Field, physicalOf, type Raw } from '../../../formats/parquet/fields.js';
import { type Part, valuesOf } from '../../../formats/parquet/read/part.js';
import { putRaw } from '../../../formats/parquet/write/plain.js';

// A segment tells where the keys of some rows lie. It is the hashes of the keys, then an entry for each, both in the
// order of the hashes' top bits. A lookup thus reads four bytes a row, and entries only where a hash matches.

export const KEY_WORDS = 4;
export const [VARIATION_LOW, VARIATION_HIGH, POSITION, ENTRY_WORDS] = [4, 5, 6, 7];
export const ORDERED_BITS = 12;

export const bucketOf = (hash: number): number => hash >>> (32 - ORDERED_BITS);

/** `fields` are those of the part: the key's, then the variation. */
export function segmentOf({ part, fields }: { part: Part; fields: Field[] }): Int32Array {
  const rows = part.to - part.from;
  const key = fields.slice(0, -1).map(({ type }, at) => ({ physical: physicalOf(type), values: valuesOf(part, at) }));
  const variations = valuesOf(part, key.length) as bigint[];
  const [hashes, entries] = [new Int32Array(rows), new Int32Array(rows * ENTRY_WORDS)];
  const view = new DataView(entries.buffer);
  const starts = new Int32Array(2 ** ORDERED_BITS + 1);
  const out = new Output(64);
  for (let row = 0; row < rows; row++) {
    for (let word = 0; word < KEY_WORDS; word++) out.view.setInt32(word * 4, 0);
    out.length = 0;
    for (const { physical, values } of key) putRaw(out, values[row] as Raw, physical);
    // A key that is too long to be kept as it is stands for itself by 128 bits of its SHA-256.
    if (out.length > KEY_WORDS * 4) digest('sha256', out.bytes.subarray(0, out.length), 'buffer').copy(out.bytes);
    const at = row * ENTRY_WORDS;
    let hash = 0;
    for (let word = 0; word < KEY_WORDS; word++)
      hash = mixed(hash ^ (entries[at + word] = out.view.getInt32(word * 4)));
    view.setBigInt64((at + VARIATION_LOW) * 4, variations[row]!, true);
    entries[at + POSITION] = part.position + part.from + row;
    // Zero marks a free slot in the table of a lookup.
    hashes[row] = hash || 1;
    starts[bucketOf(hash) + 1]!++;
  }

  for (let bucket = 1; bucket < starts.length; bucket++) starts[bucket]! += starts[bucket - 1]!;
  const segment = new Int32Array(rows * (1 + ENTRY_WORDS));
  for (let row = 0; row < rows; row++) {
    const place = starts[bucketOf(hashes[row]!)]!++;
    segment[place] = hashes[row]!;
    for (let word = 0; word < ENTRY_WORDS; word++)
      segment[rows + place * ENTRY_WORDS + word] = entries[row * ENTRY_WORDS + word]!;
  }
  return segment;
}

function mixed(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}
