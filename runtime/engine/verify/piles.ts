import { statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import Sqlite from 'better-sqlite3';
import { dealt, KEY_HASH_BITS, type Packed } from '../../formats/fingerprints/packed.js';
import { Stalled } from '../../model/errors.js';
import { totalLength } from '../../model/lists.js';

export type Side = 'source' | 'destination' | 'spared';

/** All fingerprints of some of a table's keys, each side in the order it was added. */
export type Pile = Record<Side, Packed>;

/** The high bits of a key's hash choose its part of the file. */
const PART_BITS = 8;
const WAITING_BYTES = 2 << 20;
const PILE_BYTES = 1 << 19;

/**
 * Brings together the fingerprints of each key, without sorting them. They are dealt into parts of a temporary file by
 * the hash of their key, so that memory holds only one part.
 */
export class Piles {
  private readonly db = new Sqlite('');
  private readonly insert: Sqlite.Statement;
  private readonly waiting = new Map<number, Record<Side, Packed[]>>();
  private waitingBytes = 0;

  constructor() {
    this.db.exec(`
      pragma journal_mode = off; pragma synchronous = off; pragma cache_size = -8192;
      create table blocks (slot integer, part integer, side text, packed blob);
      create index by_part on blocks (slot, part, side);
      begin`);
    this.insert = this.db.prepare('insert into blocks values (?, ?, ?, ?)');
  }

  add(slot: number, side: Side, packed: Packed): void {
    if (!this.waiting.has(slot)) this.waiting.set(slot, { source: [], destination: [], spared: [] });
    this.waiting.get(slot)![side].push(packed);
    this.waitingBytes += packed.length;
    if (this.waitingBytes <= WAITING_BYTES) return;
    this.checkRoom();
    this.store();
  }

  forget(slot: number, side: Side): void {
    this.waitingBytes -= totalLength(this.waiting.get(slot)?.[side].splice(0) ?? []);
    this.db.prepare('delete from blocks where slot = ? and side = ?').run(slot, side);
  }

  *of(slot: number): Generator<Pile> {
    const parts = this.db.prepare('select distinct part from blocks where slot = ?').pluck();
    // A table that has not reached the file need not go there.
    if (parts.get(slot) === undefined) return yield* pilesOf((side) => this.waiting.get(slot)?.[side] ?? []);
    this.store();
    const blocks = this.db.prepare('select packed from blocks where slot = ? and part = ? and side = ? order by rowid');
    for (const part of parts.all(slot)) yield* pilesOf((side) => blocks.pluck().all(slot, part, side) as Packed[]);
  }

  close(): void {
    this.db.close();
  }

  private store(): void {
    for (const [slot, sides] of this.waiting) {
      for (const [side, packs] of Object.entries(sides).filter(([, packs]) => packs.length > 0)) {
        const parts = dealt(packs, 2 ** PART_BITS, (hash) => hash >>> (KEY_HASH_BITS - PART_BITS));
        for (const [part, packed] of parts.entries()) if (packed.length > 0) this.insert.run(slot, part, side, packed);
      }
    }
    this.waiting.clear();
    this.waitingBytes = 0;
  }

  /** Limits the file to half of the free space, since a verification may run unattended. */
  private checkRoom(): void {
    const size = this.db.prepare('select page_count * page_size from pragma_page_count, pragma_page_size').pluck();
    const { bavail, bsize } = statfsSync(tmpdir());
    if ((size.get() as number) < bavail * bsize) return;
    throw new Stalled(
      'NoRoomToCompare',
      `A comparison needs more than half of the free space in ${tmpdir()}. Give it more.`,
    );
  }
}

function* pilesOf(read: (side: Side) => Packed[]): Generator<Pile> {
  const sides = [read('source'), read('destination'), read('spared')];
  const count = Math.ceil(totalLength(sides.flat()) / PILE_BYTES);
  const [source, destination, spared] = sides.map((packs) => dealt(packs, count, (hash) => hash % count));
  for (let at = 0; at < count; at++)
    yield { source: source![at]!, destination: destination![at]!, spared: spared![at]! };
}
