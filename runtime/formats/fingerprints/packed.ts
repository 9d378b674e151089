import { bufferOf } from '../../model/payload.js';
import { CLOSE_BRACKET, COMMA, OPEN_BRACKET } from '../ascii.js';
import type { Cells } from '../decode/cells.js';
import { inputOf, Output } from '../encode/output.js';

/** All that a comparison keeps of a record. */
export interface Fingerprint {
  /** A JSON array, equal for keys of equal value. */
  key: string;
  /** The same with the record's own digits. Some readers tell `1` from `1.00`, so a delete must keep them. */
  spelledKey: string;
  /** The key as the source's record spells it, where the destination stores it otherwise. */
  sourceKey?: string;
  /** The clear key, sealed, where the records' is hashed. */
  sealedKey?: string;
  /** 52 bits over the columns, or null for a delete. */
  hash: number | null;
  variation: number;
}

/** Fingerprints as bytes, which cross between threads and go to disk as they are. Two such can be joined. */
export type Packed = Uint8Array;

/** As many as JavaScript keeps in a small integer. */
export const KEY_HASH_BITS = 30;

/** Where the parts of one fingerprint begin. A delete's hash is NaN. */
const [SIZE, KEY_HASH, HASH, VARIATION, KEYS] = [0, 4, 8, 16, 24];

export class FingerprintPacker {
  private readonly out = new Output(1024);

  add({ key, spelledKey, sourceKey, sealedKey, hash, variation }: Fingerprint): void {
    const { out } = this;
    const at = this.begin(hash, variation);
    out.text(key);
    this.hashKey(at);
    if (spelledKey !== key || sourceKey !== undefined || sealedKey !== undefined) {
      out.length = at + KEYS;
      out.text(JSON.stringify({ key, spelledKey, sourceKey, sealedKey }));
    }
    out.view.setUint32(at + SIZE, out.length - at, true);
  }

  /** As `add`, for a key whose cells are in their canonical forms. It makes no strings. */
  addCells({ input, starts, ends }: Cells, keyCells: number[], hash: number | null, variation: number): void {
    const { out } = this;
    const at = this.begin(hash, variation);
    out.bytes[out.length++] = OPEN_BRACKET;
    for (const cell of keyCells) {
      out.reserve(ends[cell]! - starts[cell]! + 2);
      if (out.length > at + KEYS + 1) out.bytes[out.length++] = COMMA;
      out.copy(input, starts[cell]!, ends[cell]!);
    }
    out.bytes[out.length++] = CLOSE_BRACKET;
    this.hashKey(at);
    out.view.setUint32(at + SIZE, out.length - at, true);
  }

  take(): Packed {
    return new Uint8Array(this.out.bytes.subarray(0, this.out.length));
  }

  private begin(hash: number | null, variation: number): number {
    const { out } = this;
    const at = out.length;
    out.reserve(KEYS + '[]'.length);
    out.view.setFloat64(at + HASH, hash ?? NaN, true);
    out.view.setFloat64(at + VARIATION, variation, true);
    out.length += KEYS;
    return at;
  }

  /** The key is what was written last. */
  private hashKey(entry: number): void {
    const { bytes, view, length } = this.out;
    let hash = 0x811c9dc5;
    for (let at = entry + KEYS; at < length; at++) hash = Math.imul(hash ^ bytes[at]!, 0x01000193);
    hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
    view.setUint32(entry + KEY_HASH, (hash ^ (hash >>> 13)) >>> (32 - KEY_HASH_BITS), true);
  }
}

export function pack(fingerprints: Iterable<Fingerprint>): Packed {
  const packer = new FingerprintPacker();
  for (const fingerprint of fingerprints) packer.add(fingerprint);
  return packer.take();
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
  if (count === 1) return [bytes];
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
  return [left, right].map((packed) => only(packed, (keyHash) => places[keyHash & mask] !== PAIRED));
}

export function rowsAndDeletesIn(packed: Packed): { rows: Packed; deletes: Packed } {
  const deletes = only(packed, (_, hash) => Number.isNaN(hash));
  return { rows: deletes.length === 0 ? packed : only(packed, (_, hash) => !Number.isNaN(hash)), deletes };
}

function only(packed: Packed, isKept: (keyHash: number, hash: number) => boolean): Packed {
  const input = inputOf(bufferOf(packed));
  const { view } = input;
  const out = new Output(64);
  for (let at = 0, size; at < packed.length; at += size) {
    size = view.getUint32(at + SIZE, true);
    if (!isKept(view.getUint32(at + KEY_HASH, true), view.getFloat64(at + HASH, true))) continue;
    out.reserve(size);
    out.copy(input, at, at + size);
  }
  return new Uint8Array(out.bytes.subarray(0, out.length));
}
