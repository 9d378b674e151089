import { Stalled } from '../../model/errors.js';
import { release } from '../../model/release.js';
import type { SnapshotRows, SourceTable } from '../../model/source.js';
import type { TablePlan } from '../../transform/job.js';
import { planFor } from '../../transform/plan.js';
import { weightOf } from '../staging.js';
import { Block, type Entry, GONE } from './entries.js';
import type { Hash } from './hash.js';
import { KeyMap } from './key-map.js';
import { type Judge, Scan } from './scan.js';
import type { Snapshot } from './snapshot.js';

/** So much is gathered before any of it is passed on. Most reads that fail therefore publish nothing. */
const HELD_BYTES = 8 << 20;

/** A row beside what the snapshot has for its key. The fields change as the pass moves on. */
export interface Sighting {
  entry: Entry;
  scan: Scan;
  isDelete: boolean;
  /** `GONE` for a key that the snapshot lacks. */
  state: number;
  /** The snapshot has this very hash. */
  isSame: boolean;
  /** The read has shown this key before. */
  isRepeat: boolean;
}

/** What a pass does with each row. */
export interface Purpose {
  /** The state to store for its key, if any. */
  stores(row: Sighting): number | undefined;
  passesOn(row: Sighting): boolean;
}

export interface Step {
  rows?: SnapshotRows;
  /** To be stored together with the rows. */
  block: Block;
}

/** One read of a table, held against its snapshot. */
export class Pass implements Judge {
  /** New keys need no hash until the next read, and take half the memory without it. */
  readonly added = new KeyMap(0);
  /** Where a read may repeat keys: those of the present page, which may not. */
  private page?: KeyMap;
  private block = new Block();
  private scan?: { id: string; scan: Scan };
  private readonly sighting = {} as Sighting;

  constructor(
    private readonly snapshot: Snapshot,
    private readonly table: SourceTable,
    private readonly purpose: Purpose,
    private readonly planOf: (table: SourceTable) => Promise<TablePlan>,
  ) {}

  /** A read that is not `whole` lists changes, and may have a key any number of times. */
  async *steps(read: AsyncIterable<SnapshotRows>, whole = true): AsyncGenerator<Step> {
    const held: Step[] = [];
    let weight = 0;
    for await (const all of read) {
      this.page = whole && this.table.compared === 'Pages' ? new KeyMap(0, all.count) : undefined;
      const rows = (await this.scanOf(all)).pick(all);
      if (all.format === 'copy' && rows !== all && all.bytes.length === all.bytes.buffer.byteLength) release(all.bytes);
      if (!rows && this.block.count === 0) continue;
      held.push({ rows, block: this.block });
      this.block = new Block(Math.ceil(1.1 * this.block.bytes.length));
      weight += weightOf(rows ? [rows] : []);
      if (weight >= HELD_BYTES) yield* held.splice(0);
    }
    yield* held;
  }

  close(): void {
    this.added.release();
  }

  hasSeen(key: Hash): boolean {
    return this.snapshot.find(key) ? this.snapshot.isSeen : this.added.find(key);
  }

  picks(entry: Entry, isDelete: boolean, scan: Scan): boolean {
    const { snapshot, sighting, purpose, added, page } = this;
    const { keyHash } = entry;
    const mayRepeat = this.table.compared === 'Pages';
    const isKnown = snapshot.find(keyHash);
    sighting.entry = entry;
    sighting.scan = scan;
    sighting.isDelete = isDelete;
    sighting.state = isKnown ? snapshot.state : GONE;
    sighting.isSame = isKnown && snapshot.hasHash(entry.rowHash);
    sighting.isRepeat = isKnown ? snapshot.isSeen : added.find(keyHash);
    if (mayRepeat ? page?.find(keyHash) : sighting.isRepeat) throw notUnique(this.table);
    page?.add(keyHash);

    const state = purpose.stores(sighting);
    if (state !== undefined) this.block.add(entry, state);
    if (isKnown || mayRepeat) {
      if (state !== undefined || !isKnown) snapshot.set(entry, state ?? GONE);
      snapshot.see();
    } else added.add(keyHash);
    return purpose.passesOn(sighting);
  }

  private async scanOf(rows: SnapshotRows): Promise<Scan> {
    const plan = planFor(rows, await this.planOf(rows.table));
    const id = `${rows.format} ${plan.id}`;
    if (this.scan?.id !== id) this.scan = { id, scan: await Scan.of(plan, rows.format, this) };
    return this.scan.scan;
  }
}

export function notUnique({ name, key }: SourceTable): Stalled {
  return new Stalled(
    'KeyNotUnique',
    `The key (${key.join(', ')}) of ${name} is not unique: two rows have the same. Correct them, or choose another key.`,
  );
}
