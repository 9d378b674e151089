/// <reference lib="es2024.arraybuffer" />
import type { Hash } from './hash.js';

const MOST_FILLED = 0.9;
const GROWTH = 1.2;
const LEAST_SLOTS = 8;
/** Each shard grows by itself, so memory never holds two copies of the whole map. */
const SHARDS = 64;
const SMALL_BYTES = 65_536;

/**
 * From the hash of a key to a few integers, in typed arrays: a `Map` would take five times the memory. `find` and
 * `add` move a cursor, after which the key's integers begin at `words[at]`.
 */
export class KeyMap {
  words: Int32Array = new Int32Array();
  at = 0;
  size = 0;
  private readonly stride: number;
  private readonly shards: Int32Array[];
  private readonly sizes = new Int32Array(SHARDS);

  constructor(integers: number, expectedKeys = 0) {
    this.stride = 2 + integers;
    const slots = LEAST_SLOTS + Math.ceil((1.02 * expectedKeys) / SHARDS / MOST_FILLED);
    this.shards = Array.from({ length: SHARDS }, () => allocate(slots * this.stride));
  }

  find({ low, high }: Hash): boolean {
    this.words = this.shards[low & (SHARDS - 1)]!;
    return this.seek(low, high | 1);
  }

  /** Adds a key that `find` has just missed. Its integers are 0. */
  add({ low, high }: Hash): void {
    const shard = low & (SHARDS - 1);
    if (++this.sizes[shard]! * this.stride > this.words.length * MOST_FILLED) {
      this.grow(shard);
      this.seek(low, high | 1);
    }
    this.words[this.at - 2] = low;
    this.words[this.at - 1] = high | 1;
    this.size++;
  }

  /** Frees its memory now. Nothing may use it afterwards. */
  release(): void {
    for (const shard of this.shards.splice(0)) free(shard);
  }

  /** Stops at the key, or at the empty slot where it belongs. `high` is odd, so 0 marks an empty slot. */
  private seek(low: number, high: number): boolean {
    const { words, stride } = this;
    let slot = Math.floor(((high >>> 0) / 2 ** 32) * (words.length / stride)) * stride;
    while (words[slot + 1] !== 0 && (words[slot + 1] !== high || words[slot] !== low)) {
      slot += stride;
      if (slot === words.length) slot = 0;
    }
    this.at = slot + 2;
    return words[slot + 1] !== 0;
  }

  private grow(shard: number): void {
    const { words: old, stride } = this;
    const words = allocate((LEAST_SLOTS + Math.ceil((old.length / stride) * GROWTH)) * stride);
    this.words = this.shards[shard] = words;
    for (let slot = 0; slot < old.length; slot += stride) {
      if (old[slot + 1] === 0) continue;
      this.seek(old[slot]!, old[slot + 1]!);
      for (let word = 0; word < stride; word++) words[this.at - 2 + word] = old[slot + word]!;
    }
    free(old);
  }
}

/** A resizable buffer has pages of its own, which go back to the system when it shrinks. Others leave holes in the heap. */
function allocate(words: number): Int32Array {
  const bytes = words * Int32Array.BYTES_PER_ELEMENT;
  return new Int32Array(new ArrayBuffer(bytes, bytes > SMALL_BYTES ? { maxByteLength: bytes } : {}), 0, words);
}

function free({ buffer }: Int32Array): void {
  if (buffer instanceof ArrayBuffer && buffer.resizable) buffer.resize(0);
}
