import { statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import Sqlite from 'better-sqlite3';
import { dealt, KEY_HASH_BITS, type Packed } from '../../formats/fingerprints/packed.js';
import { Stalled } from '../../model/errors.js';
import { groupBy } from '../../model/lists.js';

export type Side = 'source' | 'destination' | 'spared';

/** All fingerprints of some of a table's keys, each side in the order it was added. */
export type Pile = Record<Side, Packed>;

/** The high bits of a key's hash choose its part of the file. */
const PART_BITS = 8;
const WAITING_BYTES = 2 << 20;
const PILE_BYTES = 1 << 20;

/**
 * Brings together the fingerprints of each key, without sorting them. They are dealt into parts of a temporary file by
 * the hash of their key, so that memory holds only one part.
 */
export class Piles {
  private readonly db = new Sqlite('');
  private readonly insert: Sqlite.Statement;
  private readonly waiting: { slot: number; side: Side; packed: Packed }[] = [];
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
    this.waiting.push({ slot, side, packed });
    this.waitingBytes += packed.length;
    if (this.waitingBytes > WAITING_BYTES) this.store();
  }

  forget(slot: number, side: Side): void {
    this.store();
    this.db.prepare('delete from blocks where slot = ? and side = ?').run(slot, side);
  }

  *of(slot: number): Generator<Pile> {
    this.store();
    const parts = this.db.prepare('select distinct part from blocks where slot = ?').pluck().all(slot);
    const blocks = this.db.prepare('select packed from blocks where slot = ? and part = ? and side = ? order by rowid');
    for (const part of parts) {
      const read = (side: Side): Packed[] => blocks.pluck().all(slot, part, side) as Packed[];
      const sides = [read('source'), read('destination'), read('spared')];
      const count = Math.ceil(sides.flat().reduce((sum, { length }) => sum + length, 0) / PILE_BYTES);
      const [source, destination, spared] = sides.map((packs) => dealt(packs, count, (hash) => hash % count));
      for (let at = 0; at < count; at++)
        yield { source: source![at]!, destination: destination![at]!, spared: spared![at]! };
    }
  }

  close(): void {
    this.db.close();
  }

  private store(): void {
    if (this.waitingBytes > WAITING_BYTES) this.checkRoom();
    for (const alike of groupBy(this.waiting.splice(0), ({ slot, side }) => `${slot} ${side}`).values()) {
      const { slot, side } = alike[0]!;
      const packs = alike.map(({ packed }) => packed);
      for (const [part, packed] of dealt(
        packs,
        2 ** PART_BITS,
        (hash) => hash >>> (KEY_HASH_BITS - PART_BITS),
      ).entries())
        if (packed.length > 0) this.insert.run(slot, part, side, packed);
    }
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
