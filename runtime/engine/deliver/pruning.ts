import { sql } from 'kysely';
import { millis } from '../../../crds/units.js';
import { slices } from '../../model/lists.js';
import { readSchema } from '../../store/outbox.js';
import type { Db } from '../../store/rows.js';
import { Store } from '../../store/store.js';
import { changeTable, tablesOf } from '../../store/tables.js';
import { Flow } from '../flow.js';
import { graceMsOf, settledOf } from './settled.js';

/** Where there is a grace, pruning more often would gain nothing. */
const STEP_MS = millis('1h');

/** Lets the destination drop what it keeps only to reject older messages, once none of those can arrive. */
export async function pruneDestination(flow: Flow, lease: number, signal: AbortSignal): Promise<void> {
  await pruneTables(flow, lease, signal).catch((error: unknown) => {
    signal.throwIfAborted();
    flow.log.warn(`The destination could not be pruned. ${flow.problemOf(error).message}`);
  });
}

async function pruneTables(flow: Flow, lease: number, signal: AbortSignal): Promise<void> {
  const destination = await flow.destination();
  if (!destination.maintain) return;
  for (const row of await tablesOf(flow.db, flow.name, 'Live')) {
    if ((row.lastPublishedAt ?? 0) * 1000 <= row.prunedBelow) continue;
    const settled = await settledOf(flow, row);
    if (!settled || settled.below <= row.prunedBelow + (graceMsOf(flow) && STEP_MS) * 1000) continue;
    await destination.maintain(await readSchema(flow.db, row.schemaId!), settled, signal);
    await flow.write((tx) => changeTable(tx, flow.name, row.name, { prunedBelow: settled.below }), lease);
  }
}

/** Removes the schemas that no table, message or topic has any more. */
export async function pruneSchemas(store: Store): Promise<void> {
  const unused = (db: Db): Promise<{ id: string }[]> =>
    db
      .selectFrom('schemas')
      .select('id')
      .except(db.selectFrom('tables').select(sql<string>`"schemaId"`.as('id')))
      .except(db.selectFrom('messages').select('schemaId as id'))
      .except(db.selectFrom('entries').select('schemaId as id'))
      .execute();
  if ((await unused(store.db)).length === 0) return;
  await store.transaction(async (tx) => {
    // Lock every flow, since a schema is only taken into use under its flow's lock.
    if (store.shared) await tx.selectFrom('flows').select('name').orderBy('name').forUpdate().execute();
    for (const ids of slices((await unused(tx)).map(({ id }) => id)))
      await tx.deleteFrom('schemas').where('id', 'in', ids).execute();
  });
}
