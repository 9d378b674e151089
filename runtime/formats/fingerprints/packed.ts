import { bufferOf } from '../../model/payload.js';
import { inputOf, Output } from '../encode/output.js';
import type { Fingerprint } from './fingerprints.js';

/** Fingerprints as bytes, which cross between threads and go to disk as they are. Two such can be joined. */
export type Packed = Uint8Array;

/** Where the parts of one fingerprint begin. A delete's hash is NaN. */
const [SIZE, KEY_HASH, HASH, VARIATION, KEYS] = [0, 4, 8, 16, 24];

export function pack(fingerprints: Fingerprint[]): Packed {
  const out = new Output(48 * fingerprints.length);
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

/** Deals fingerprints out by the 32-bit hash of their key. Each part keeps their order. */
export function dealt(packs: Packed[], partOf: (keyHash: number) => number): Map<number, Packed> {
  const parts: Output[] = [];
  for (const packed of packs) {
    const input = inputOf(bufferOf(packed));
    for (let at = 0, size; at < packed.length; at += size) {
      size = input.view.getUint32(at + SIZE, true);
      const part = (parts[partOf(input.view.getUint32(at + KEY_HASH, true))] ??= new Output(0));
      part.reserve(size);
      part.copy(input, at, at + size);
    }
  }
  return new Map(parts.flatMap(({ bytes, length }, part) => [[part, bytes.subarray(0, length)]]));
}

function hashOfKey(key: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  return Math.imul(hash ^ (hash >>> 16), 0x85ebca6b) >>> 0;
}
