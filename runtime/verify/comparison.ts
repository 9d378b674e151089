import { setImmediate as yieldTurn } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import type { Fingerprint } from './fingerprints.js';

export interface Difference {
  kind: 'missing' | 'different' | 'leftOver';
  /** A JSON array. */
  key: string;
  /** The destination's highest variation of this key, if it has any. */
  variation: number | null;
}

/** Variations in between belong to changes made since the source was read, which say nothing about a difference. */
export interface Newer {
  above: number;
  upTo: number;
}

const PAGE_ROWS = 20_000;

/**
 * The source's and the destination's fingerprints side by side, by table and key. They are kept in a temporary file,
 * so that memory does not grow with the table.
 */
export class Comparison {
  private readonly db = new Sqlite('');
  private readonly want: Sqlite.Statement;
  private readonly have: Sqlite.Statement;

  constructor() {
    this.db.exec(`
      pragma journal_mode = off; pragma synchronous = off; pragma cache_size = -32768;
      create table rows (
        slot integer, key text, wanted integer, found integer, variation integer, spelled text, primary key (slot, key)
      ) without rowid;
      begin`);
    this.want = this.db.prepare('insert or replace into rows (slot, key, wanted) values (?, ?, ?)');
    // Of two records with one variation a reader may get either, so the one that differs counts.
    this.have = this.db.prepare(`
      insert into rows (slot, key, found, variation, spelled) values (?, ?, ?, ?, ?)
      on conflict do update set found = excluded.found, variation = excluded.variation, spelled = excluded.spelled
      where variation is null or excluded.variation > variation
         or (excluded.variation = variation and excluded.found is not wanted)`);
  }

  addSource(slot: number, { key, hash }: Fingerprint): void {
    this.want.run(slot, key, hash);
  }

  /** Only after the table's source rows. */
  addDestination(slot: number, { key, spelledKey, hash, variation }: Fingerprint): void {
    this.have.run(slot, key, hash, variation, spelledKey === key ? null : spelledKey);
  }

  forget(slot: number): void {
    this.db.prepare('delete from rows where slot = ?').run(slot);
  }

  /** A page at a time, letting the publisher's other work run in between. */
  async *differences(slot: number, { above, upTo }: Newer): AsyncGenerator<Difference[]> {
    const pageEnd = this.db
      .prepare('select max(key) from (select key from rows where slot = ? and key > ? order by key limit ?)')
      .pluck();
    const differing = this.db.prepare(`
      select iif(found is null, 'missing', iif(wanted is null, 'leftOver', 'different')) as kind,
             coalesce(spelled, key) as key, variation
      from rows
      where slot = ? and rows.key > ? and rows.key <= ? and wanted is not found
        and not coalesce(variation > ? and variation <= ?, false)`);
    for (let after = ''; ; await yieldTurn()) {
      const last = pageEnd.get(slot, after, PAGE_ROWS) as string | null;
      if (last === null) return;
      yield differing.all(slot, after, last, above, upTo) as Difference[];
      after = last;
    }
  }

  close(): void {
    this.db.close();
  }
}
