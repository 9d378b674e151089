import { sql } from 'kysely';
import { slices } from '../model/lists.js';
import { freeFor } from './members.js';
import type { Db } from './rows.js';

// For a destination that ignores variations: the highest that each key was offered, and who is writing to each object.

type Place = { flow: string; object: string };

/** The key of the row that says who is writing. */
const TURN = '';

/** False while another pod writes to the object. A pod that has died writes no more. */
export async function takeTurn(tx: Db, { flow, object }: Place, member: string): Promise<boolean> {
  const turn = { flow, object, key: TURN, variation: '0' };
  await tx
    .insertInto('written')
    .values(turn)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  const mine = tx
    .updateTable('written')
    .set({ claimedBy: member })
    .where((eb) => eb.and(turn));
  return (await mine.where(freeFor(member, 'claimedBy')).executeTakeFirst()).numUpdatedRows > 0n;
}

export async function endTurn(tx: Db, place: Place, member: string): Promise<void> {
  await tx
    .deleteFrom('written')
    .where((eb) => eb.and({ ...place, key: TURN, claimedBy: member }))
    .execute();
}

/** Stores these variations by key, and returns the keys that have had a higher one. */
export async function raiseWritten(tx: Db, place: Place, variations: Map<string, bigint>): Promise<Set<string>> {
  const outranked = new Set<string>();
  for (const keys of slices([...variations.keys()])) {
    const known = tx
      .selectFrom('written')
      .select(['key', 'variation'])
      .where((eb) => eb.and(place));
    for (const { key, variation } of await known.where('key', 'in', keys).execute())
      if (BigInt(variation) > variations.get(key)!) outranked.add(key);
    const raised = keys.filter((key) => !outranked.has(key));
    if (raised.length === 0) continue;
    await tx
      .insertInto('written')
      .values(raised.map((key) => ({ ...place, key, variation: String(variations.get(key)) })))
      .onConflict((conflict) =>
        conflict.columns(['flow', 'object', 'key']).doUpdateSet({ variation: sql`excluded.variation` }),
      )
      .execute();
  }
  return outranked;
}

export async function pruneWritten(tx: Db, place: Place, below: number): Promise<void> {
  const old = tx
    .deleteFrom('written')
    .where((eb) => eb.and(place))
    .where('key', '!=', TURN);
  await old.where(sql<boolean>`cast(variation as bigint) < ${Math.floor(below)}`).execute();
}
