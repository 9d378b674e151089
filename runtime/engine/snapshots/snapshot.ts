import { Pseudonyms } from '../../formats/records/pseudonyms.js';
import { digest } from '../../model/digest.js';
import { keyColumnsOf } from '../../model/schema.js';
import { type Db, definitionOf, type TableRow } from '../../store/rows.js';
import { appendBlock, type NewBlock, readBlocks, replaceBlocks, snapshotSize } from '../../store/snapshots.js';
import type { TablePlan } from '../../transform/job.js';
import { hasHashedKey } from '../../transform/plan.js';
import type { Flow } from '../flow.js';
import { Block, eachEntry, type Entry, GONE, OUTDATED, STATE_BITS } from './entries.js';
import type { Hash } from './hash.js';
import { KeyMap } from './key-map.js';

/** In the map, the lowest bits of a row's hash give way to its state and to this mark. */
const SEEN = 4;
const HASH_BITS = ~(SEEN | STATE_BITS);

const BLOCK_BYTES = 256_000;
/** The log is rewritten once this share of it is superseded, or once it has this many blocks that could be merged. */
const MOST_WASTE = 0.2;
const MOST_SMALL_BLOCKS = 100;
const SMALL_BLOCK_ENTRIES = 500;

/** What a flow has published of one table: its log in the store, and while it is open a map of that log in memory. */
export class Snapshot {
  /** How many keys are in each state. */
  readonly counts = [0, 0, 0, 0];
  /** The keys that are not gone, and that the present read has yet to show. */
  unseen = 0;
  private keys = new KeyMap(2);
  private lastBlock = 0;
  /** Blocks with another keying are void. */
  private readonly keying: string;
  /** The rows of blocks with another basis are outdated. */
  private readonly basis: string;
  private readonly sealer?: Pseudonyms;

  private constructor(
    private readonly flow: Flow,
    private readonly row: TableRow,
    { table, schema, hashKey }: TablePlan,
  ) {
    this.sealer = hasHashedKey(schema) ? new Pseudonyms(hashKey!) : undefined;
    const hashed = keyColumnsOf(schema).map((column) => column.hashed);
    this.keying = digest(table.object, table.key, table.constant, hashed);
    this.basis = digest(row.loadable ? row.load : [row.address, row.shape]);
  }

  /** Call `close` when done. */
  static async open(flow: Flow, row: TableRow, signal: AbortSignal): Promise<Snapshot> {
    const snapshot = new Snapshot(flow, row, await flow.plan(definitionOf(row)));
    await snapshot.read(signal);
    return snapshot;
  }

  close(): void {
    this.keys.release();
  }

  /** Moves to a key, which the four members below then speak of. False if the snapshot has never had it. */
  find(key: Hash): boolean {
    return this.keys.find(key);
  }

  get state(): number {
    return this.keys.words[this.keys.at]! & STATE_BITS;
  }

  get isSeen(): boolean {
    return (this.keys.words[this.keys.at]! & SEEN) !== 0;
  }

  hasHash({ low, high }: Hash): boolean {
    const { words, at } = this.keys;
    return ((words[at]! ^ low) & HASH_BITS) === 0 && words[at + 1] === high;
  }

  see(): void {
    if (!this.isSeen && this.state !== GONE) this.unseen--;
    this.keys.words[this.keys.at]! |= SEEN;
  }

  /** Changes the map alone, and moves to the key. */
  set({ keyHash, rowHash }: Entry, state: number): void {
    const { keys, counts } = this;
    if (keys.find(keyHash)) counts[this.state]!--;
    else keys.add(keyHash);
    counts[state]!++;
    if (!this.isSeen) this.unseen += Number(state !== GONE) - Number(this.state !== GONE);
    keys.words[keys.at] = (rowHash.low & HASH_BITS) | (keys.words[keys.at]! & SEEN) | state;
    keys.words[keys.at + 1] = rowHash.high;
  }

  /** Gives the unseen keys this state. Each step has those that were outdated apart from the others. */
  async *takeUnseen(state: number, signal: AbortSignal): AsyncGenerator<{ outdated: Block; others: Block }> {
    if (this.unseen === 0) return;
    for await (const { bytes } of this.blocks(signal)) {
      const taken = { outdated: new Block(), others: new Block() };
      eachEntry(bytes, (entry) => {
        if (!this.find(entry.keyHash) || this.isSeen || this.state === GONE) return;
        (this.state === OUTDATED ? taken.outdated : taken.others).add(entry, state);
        this.see();
        this.set(entry, state);
      });
      yield taken;
      if (this.unseen === 0) return;
    }
  }

  /** Call it in the transaction that stages the block's rows. It uses the block up. */
  async append(tx: Db, block: Block): Promise<void> {
    if (block.count > 0) await appendBlock(tx, this.row, this.stored(block));
    block.release();
  }

  /** `unmapped` keys were added to the log and not to the map. */
  async isWasteful(unmapped: number): Promise<boolean> {
    const { blocks, entries } = await snapshotSize(this.flow.db, this.row);
    const live = this.keys.size - this.counts[GONE]! + unmapped;
    return entries - live > MOST_WASTE * entries || blocks > MOST_SMALL_BLOCKS + entries / SMALL_BLOCK_ENTRIES;
  }

  /**
   * Rewrites the log without its superseded entries and its deleted keys, oldest blocks first. It can be stopped at any
   * point, and others may append meanwhile. Call it on a snapshot that was just opened.
   */
  async compact(signal: AbortSignal, lease?: number): Promise<void> {
    let [kept, from, read] = [new Block(), 1, { blocks: 0, entries: 0 }];
    for await (const { block, entries, bytes } of this.blocks(signal)) {
      eachEntry(bytes, (entry) => {
        if (!this.find(entry.keyHash) || this.isSeen || this.state === GONE || !this.hasHash(entry.rowHash)) return;
        kept.add(entry, this.state);
        this.see();
      });
      read = { blocks: read.blocks + 1, entries: read.entries + entries };
      if (kept.bytes.length < BLOCK_BYTES && block < this.lastBlock) continue;
      const isUntouched = await this.flow.pod.store.write({ flow: this.flow.name, lease }, async (tx) => {
        const now = await snapshotSize(tx, this.row, [from, block]);
        if (now.blocks !== read.blocks || now.entries !== read.entries) return false;
        await replaceBlocks(tx, this.row, [from, block], kept.count > 0 ? this.stored(kept) : undefined);
        return true;
      });
      if (!isUntouched) return;
      [kept, from, read] = [new Block(), block + 1, { blocks: 0, entries: 0 }];
    }
  }

  private async read(signal: AbortSignal): Promise<void> {
    const { entries, last } = await snapshotSize(this.flow.db, this.row);
    this.lastBlock = last;
    // After a reload, the log has each key twice until it is compacted.
    this.keys = new KeyMap(2, Math.min(entries, (1 + MOST_WASTE) * this.row.loadRows));
    for await (const { bytes, basis } of this.blocks(signal)) {
      const isOutdated = basis !== this.basis;
      eachEntry(bytes, (entry, state) => this.set(entry, isOutdated && state !== GONE ? OUTDATED : state));
    }
  }

  private async *blocks(
    signal: AbortSignal,
  ): AsyncGenerator<{ block: number; entries: number; basis: string; bytes: Buffer }> {
    for await (const { data, keying, ...block } of readBlocks(this.flow.db, this.row, this.lastBlock)) {
      signal.throwIfAborted();
      const stored = Buffer.from(data.buffer, data.byteOffset, keying === this.keying ? data.length : 0);
      const bytes = this.sealer ? Buffer.from(this.sealer.unseal(stored.toString('base64')) ?? '', 'base64') : stored;
      yield { ...block, bytes };
    }
  }

  private stored({ bytes, count }: Block): NewBlock {
    const data = this.sealer ? Buffer.from(this.sealer.seal(bytes.toString('base64')), 'base64') : bytes;
    return { keying: this.keying, basis: this.basis, entries: count, data };
  }
}

/** Leaves nothing in the store of the keys whose deletes were published. */
export async function compactSnapshot(flow: Flow, row: TableRow, signal: AbortSignal, lease?: number): Promise<void> {
  const snapshot = await Snapshot.open(flow, row, signal);
  await snapshot.compact(signal, lease).finally(() => snapshot.close());
}
