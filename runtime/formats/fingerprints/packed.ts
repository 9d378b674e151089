import { bufferOf } from '../../model/payload.js';
import { inputOf, Output } from '../encode/output.js';
import type { Fingerprint } from './fingerprints.js';

/** Fingerprints as bytes, which cross between threads and go to disk as they are. Two such can be joined. */
export type Packed = Uint8Array;

/** As many as JavaScript keeps in a small integer. */
export const KEY_HASH_BITS = 30;

/** Where the parts of one fingerprint begin. A delete's hash is NaN. */
const [SIZE, KEY_HASH, HASH, VARIATION, KEYS] = [0, 4, 8, 16, 24];

export function pack(fingerprints: Iterable<Fingerprint>): Packed {
  const out = new Output(1024);
  for (const { key, spelledKey, sourceKey, sealedKey, hash, variation } of fingerprints) {
    const at = out.length;
    const isPlain = spelledKey === key && sourceKey === undefined && sealedKey === undefined;
    out.reserve(KEYS);
    out.length += KEYS;
    out.text(isPlain ? key : JSON.stringify({ key, spelledKey, sourceKey, sealedKey }));
    out.view.setUint32(at + SIZE, out.length - at, true);
    out.view.setUint32(at + KEY_HASH, hashOfKey(key), true);
    out.view.setFloat64(at + HASH, hash ?? NaN, true);
    out.view.setFloat64(at + VARIATION, variation, true);
  }
  return new Uint8Array(out.bytes.subarray(0, out.length));
}

export function unpack(packed: Packed): Fingerprint[] {
  const { bytes, view } = inputOf(bufferOf(packed));
  const fingerprints: Fingerprint[] = [];
  for (let at = 0, end; at < bytes.length; at = end) {
    end = at + view.getUint32(at + SIZE, true);
    const key = bytes.toString('utf8', at + KEYS, end);
    const stored = view.getFloat64(at + HASH, true);
    const hash = Number.isNaN(stored) ? null : stored;
    const variation = view.getFloat64(at + VARIATION, true);
    fingerprints.push(
      key.startsWith('[')
        ? { key, spelledKey: key, hash, variation }
        : { ...(JSON.parse(key) as Fingerprint), hash, variation },
    );
  }
  return fingerprints;
}

export function highestVariationIn(packed: Packed): number {
  const { view } = inputOf(bufferOf(packed));
  let highest = 0;
  for (let at = 0; at < packed.length; at += view.getUint32(at + SIZE, true))
    highest = Math.max(highest, view.getFloat64(at + VARIATION, true));
  return highest;
}

/** Deals fingerprints into `count` parts by the hash of their key. Each part keeps their order. */
export function dealt(packs: Packed[], count: number, partOf: (keyHash: number) => number): Packed[] {
  const input = inputOf(Buffer.concat(packs));
  const { view, bytes } = input;
  const ends = new Uint32Array(count + 1);
  for (let at = 0, size; at < bytes.length; at += size) {
    size = view.getUint32(at + SIZE, true);
    ends[partOf(view.getUint32(at + KEY_HASH, true)) + 1]! += size;
  }
  for (let part = 1; part < count; part++) ends[part]! += ends[part - 1]!;
  const out = new Output(bytes.length);
  for (let at = 0, size; at < bytes.length; at += size) {
    size = view.getUint32(at + SIZE, true);
    const part = partOf(view.getUint32(at + KEY_HASH, true));
    out.length = ends[part]!;
    out.copy(input, at, at + size);
    ends[part] = out.length;
  }
  return Array.from({ length: count }, (_, part) => out.bytes.subarray(ends[part - 1] ?? 0, ends[part]));
}

/** Leaves out most of the keys that each side has exactly once, with the same values. */
export function withoutPairs(left: Packed, right: Packed): Packed[] {
  const [EMPTY, PAIRED, DOUBTFUL] = [-Infinity, Infinity, NaN];
  // Keys that share a place are doubtful, so there are about ten places for each.
  const mask = 2 ** Math.ceil(Math.log2(left.length / 4 + 1)) - 1;
  const places = new Float64Array(mask + 1).fill(EMPTY);
  for (const [side, packed] of [left, right].entries()) {
    const { view } = inputOf(bufferOf(packed));
    for (let at = 0; at < packed.length; at += view.getUint32(at + SIZE, true)) {
      const place = view.getUint32(at + KEY_HASH, true) & mask;
      const hash = view.getFloat64(at + HASH, true);
      if (side === 0) places[place] = places[place] === EMPTY ? hash : DOUBTFUL;
      else places[place] = places[place] === hash ? PAIRED : DOUBTFUL;
    }
  }
  return [left, right].map((packed) => dealt([packed], 2, (hash) => Number(places[hash & mask] === PAIRED))[0]!);
}

function hashOfKey(key: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return (hash ^ (hash >>> 13)) >>> (32 - KEY_HASH_BITS);
}
