import { decodeWtf8 } from '../../formats/flaws.js';
import { type Input, inputOf, Output } from '../../formats/encode/output.js';
import { release } from '../../model/release.js';
import type { Rows, SourceTable } from '../../model/source.js';
import { type Hash, hashBytes } from './hash.js';

// A snapshot is a log of entries, in which the last one for a key counts. An entry is a state byte, the row's hash,
// and the key with its length. A key is the text of its cells, each followed by `END_OF_CELL`.

/** The key was deleted. */
export const GONE = 0;
/** The row was published with this hash. */
export const PUBLISHED = 1;
/** A verification or a repair saw the row in another form, so the destination may hold either. */
export const DOUBTED = 2;
/** The row was published before the table's last reload, or in another shape. */
export const OUTDATED = 3;
export const STATE_BITS = 3;

/** Set in the state byte if the key's cells are JSON text. */
const IS_JSON = 4;
const HEAD_BYTES = 13;
export const END_OF_CELL = 0xff;
const KEY_SEED: Hash = { low: 0x2545f491, high: 0x5bd1e995 };

/** A key and the hash of its row. The fields change as a scan moves on. */
export class Entry {
  /** The key is `key.bytes[start, end)`. */
  start = 0;
  end = 0;
  isJson = false;
  readonly keyHash: Hash = { low: 0, high: 0 };
  readonly rowHash: Hash = { low: 0, high: 0 };

  constructor(readonly key: Input) {}

  hashKey(): void {
    hashBytes(this.key, this.start, this.end, KEY_SEED, this.keyHash);
  }

  cells(): string[] {
    const { bytes } = this.key;
    const cells: string[] = [];
    for (let at = this.start, end = at; at < this.end; at = end + 1) {
      end = bytes.indexOf(END_OF_CELL, at);
      cells.push(decodeWtf8(bytes.subarray(at, end)));
    }
    return cells;
  }
}

/** Entries that are stored together. */
export class Block {
  count = 0;
  private readonly out: Output;

  constructor(expectedBytes = 256) {
    this.out = new Output(expectedBytes);
  }

  get bytes(): Buffer {
    return this.out.bytes.subarray(0, this.out.length);
  }

  /** Frees its memory now. Nothing may use it afterwards. */
  release(): void {
    if (this.out.bytes.length > Buffer.poolSize) release(this.out.bytes);
  }

  add({ key, start, end, isJson, rowHash }: Entry, state: number): void {
    const { out } = this;
    out.reserve(HEAD_BYTES + end - start);
    out.bytes[out.length] = state | (isJson ? IS_JSON : 0);
    out.view.setInt32(out.length + 1, rowHash.low, true);
    out.view.setInt32(out.length + 5, rowHash.high, true);
    out.view.setInt32(out.length + 9, end - start, true);
    out.length += HEAD_BYTES;
    out.copy(key, start, end);
    this.count++;
  }
}

export function eachEntry(block: Buffer, visit: (entry: Entry, state: number) => void): void {
  const entry = new Entry(inputOf(block));
  const { view } = entry.key;
  for (let at = 0; at < block.length; at = entry.end) {
    entry.isJson = (block[at]! & IS_JSON) !== 0;
    entry.rowHash.low = view.getInt32(at + 1, true);
    entry.rowHash.high = view.getInt32(at + 5, true);
    entry.start = at + HEAD_BYTES;
    entry.end = entry.start + view.getInt32(at + 9, true);
    entry.hashKey();
    visit(entry, block[at]! & STATE_BITS);
  }
}

const DELETED = { property: '_sluice_deleted', value: true };

/** The deletes of a block's keys, spelled as their rows were. */
export function deletesOf(block: Block, table: SourceTable): Rows[] {
  const places = table.columns.map(({ name }) => table.key.indexOf(name));
  const rows: (string | null)[][] = [];
  const lines: string[] = [];
  eachEntry(block.bytes, (entry) => {
    const cells = entry.cells();
    if (!entry.isJson) return void rows.push(places.map((place) => cells[place] ?? null));
    const properties = table.key.map((name, place) => `${JSON.stringify(name)}:${cells[place]}`);
    lines.push(`{${properties.join()},"${DELETED.property}":true}\n`);
  });
  const both: Rows[] = [
    { format: 'values', table, count: rows.length, rows, deletes: [...rows.keys()] },
    { format: 'json', table, count: lines.length, bytes: Buffer.from(lines.join('')), incoming: { deleted: DELETED } },
  ];
  return both.filter(({ count }) => count > 0);
}
