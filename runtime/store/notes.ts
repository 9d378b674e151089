import { sql } from 'kysely';
import { slices } from '../model/lists.js';
import type { Db } from './rows.js';

// Notes lie in the ledger under no flow's name, so they outlast a flow that starts afresh.

const NO_FLOW = '';

/** The notes of one kind, by name. */
export class Notes<T> {
  private readonly prefix: string;

  constructor(kind: string) {
    this.prefix = `${kind}:`;
  }

  async all(db: Db): Promise<Map<string, T>> {
    const ofKind = db.selectFrom('ledger').selectAll().where('flow', '=', NO_FLOW);
    const rows = await ofKind.where('key', 'like', `${this.prefix}%`).execute();
    return new Map(rows.map(({ key, value }) => [key.slice(this.prefix.length), JSON.parse(value) as T]));
  }

  async get(db: Db, name = ''): Promise<T | undefined> {
    const notes = db.selectFrom('ledger').select('value').where('flow', '=', NO_FLOW);
    const row = await notes.where('key', '=', this.prefix + name).executeTakeFirst();
    return row && (JSON.parse(row.value) as T);
  }

  set(tx: Db, name: string, note: T): Promise<void> {
    return this.setAll(tx, new Map([[name, note]]));
  }

  async setAll(tx: Db, notes: Map<string, T>): Promise<void> {
    // Sorted, so that two pods cannot deadlock.
    const rows = [...notes.keys()]
      .sort()
      .map((name) => ({ flow: NO_FLOW, key: this.prefix + name, value: JSON.stringify(notes.get(name)) }));
    for (const some of slices(rows)) {
      await tx
        .insertInto('ledger')
        .values(some)
        .onConflict((conflict) => conflict.columns(['flow', 'key']).doUpdateSet({ value: sql`excluded.value` }))
        .execute();
    }
  }

  async delete(tx: Db, name: string): Promise<void> {
    const notes = tx.deleteFrom('ledger').where('flow', '=', NO_FLOW);
    await notes.where('key', '=', this.prefix + name).execute();
  }
}

/** By flow: a gap of all its tables, those still to come included. Only a reset dismisses it. */
export const flowGaps = new Notes<{ reason: string; message: string; since: string }>('gap');

/** The ledger key that a flow sets once it has claimed an object. A reload removes it. */
export const claimKey = (object: string): string => `claimed:${object}`;

/** Lets the flow take its objects back from another store. */
export async function forgetClaims(tx: Db, flow: string): Promise<void> {
  await tx.deleteFrom('ledger').where('flow', '=', flow).where('key', 'like', claimKey('%')).execute();
}
