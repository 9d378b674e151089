import { sql } from 'kysely';
import { type Db, slices } from './rows.js';

export interface Claims {
  flow: string;
  /** Stands for the destination. */
  address: string;
  /** The origin of each object that the flow writes. */
  origins: Map<string, string>;
  /** Flows that have left the plan no longer count as writers. */
  planned: string[];
}

/** Records the flow as a writer of its objects. Returns those that another flow fills from elsewhere, with that flow. */
export async function claimObjects(tx: Db, { flow, address, origins, planned }: Claims): Promise<Map<string, string>> {
  // Two flows that start together must take turns.
  await tx
    .updateTable('store')
    .set({ version: sql`version` })
    .execute();
  await releaseObjects(tx, flow);
  const taken = new Map<string, string>();
  for (const other of await tx.selectFrom('origins').selectAll().where('address', '=', address).execute()) {
    const origin = origins.get(other.object);
    if (origin !== undefined && origin !== other.origin && planned.includes(other.flow)) {
      taken.set(other.object, other.flow);
    }
  }
  const rows = [...origins].filter(([object]) => !taken.has(object));
  for (const some of slices(rows)) {
    await tx
      .insertInto('origins')
      .values(some.map(([object, origin]) => ({ address, object, flow, origin })))
      .execute();
  }
  return taken;
}

export async function releaseObjects(tx: Db, flow: string): Promise<void> {
  await tx.deleteFrom('origins').where('flow', '=', flow).execute();
}
