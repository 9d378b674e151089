import { type RawBuilder, type SelectQueryBuilder, sql, type UpdateObject } from 'kysely';
import { v7 as uuid } from 'uuid';
import type { Problem } from '../model/errors.js';
import type { Piece } from '../model/payload.js';
import { finishDelivery } from './loads.js';
import { freeFor, isMember } from './members.js';
import { insertMessage, nextInLoad, remove } from './outbox.js';
import { type Db, type MessageRow, parsed, type TableRow, type Tables } from './rows.js';
import { TABLE_AFTER } from './states.js';
import type { Store } from './store.js';
import { countPublished, gapText, openGap, readTable, takenOver, updateTable } from './tables.js';

/** No retry is put off for longer, so a later time means that the clock was set back. */
export const LONGEST_PAUSE_MS = 60_000;

export function isDue(): RawBuilder<boolean> {
  const now = Date.now();
  return sql`("notBefore" <= ${now} or "notBefore" > ${now + LONGEST_PAUSE_MS})`;
}

export type Due = { flow: string; edition: string | null; id: string };

/** The oldest message of each flow that this member could deliver now, oldest first. */
export async function dueMessages(db: Db, member: string, busy: string[]): Promise<Due[]> {
  // One step into the index for each flow, however long its backlog.
  const oldest = db
    .selectFrom('messages')
    .select('id')
    .where('state', '=', 'Pending')
    .where('flow', '=', sql.ref<string>('flows.name'))
    .where('kind', '!=', 'failed')
    .where(isDue())
    .where(freeFor(member, 'claimedBy'))
    .$if(busy.length > 0, (query) => query.where('id', 'not in', busy))
    .orderBy('id')
    .limit(1);
  const flows = db
    .selectFrom('flows')
    .select(['name as flow', 'edition', oldest.as('id')])
    .where(isMember(member));
  return (await flows.orderBy('id').execute()).flatMap(({ id, ...flow }) => (id ? { ...flow, id } : []));
}

/** The later changes of a message's table and schema that this member could deliver now, oldest first. */
export function dueAfter(
  db: Db,
  message: MessageRow,
  member: string,
  most: number,
): Promise<Pick<MessageRow, 'id' | 'bytes'>[]> {
  return db
    .selectFrom('messages')
    .select(['id', 'bytes'])
    .where('state', '=', 'Pending')
    .where('flow', '=', message.flow)
    .where('table', '=', message.table)
    .where('schemaId', '=', message.schemaId)
    .where('kind', '=', 'changes')
    .where('id', '>', message.id)
    .where(isDue())
    .where(freeFor(member, 'claimedBy'))
    .orderBy('id')
    .limit(most)
    .execute();
}

export function claimMessage(store: Store, id: string, member: string): Promise<MessageRow | undefined> {
  // With one member there is nobody to keep off, and a write would cost a sync.
  if (!store.shared) return store.db.selectFrom('messages').selectAll().where('id', '=', id).executeTakeFirst();
  return store.db
    .updateTable('messages')
    .set({ claimedBy: member })
    .where('id', '=', id)
    .where('state', '=', 'Pending')
    .where(freeFor(member, 'claimedBy'))
    .where(isMember(member))
    .returningAll()
    .executeTakeFirst();
}

/** False if another pod was quicker. */
export async function markDelivered(tx: Db, id: string, rescued = 0): Promise<boolean> {
  const message = await remove(tx, id);
  if (!message) return false;
  if (message.records > 0) await countPublished(tx, message.flow, message.table, message.records, rescued);
  if (message.kind === 'load') await finishDelivery(tx, message.flow, message.table);
  return true;
}

/** Makes a first load end with a sweep, for an object that others have filled. A reload is swept anyway. */
export async function sweepFirstLoad(tx: Db, { flow, table, variation }: MessageRow, object: string): Promise<void> {
  // This very load closes the gap, so `gapVariation` stays as it is.
  const gap = gapText(takenOver(object));
  await updateTable(tx, flow, table)
    .set({ ...TABLE_AFTER.MayHoldStrays, gap: sql`coalesce(gap, ${gap})` })
    .where('load', '=', variation)
    .where('phase', 'in', ['Loading', 'Delivering'])
    .where((eb) => eb('sweep', '=', 0).or('asked', '=', 0))
    .execute();
}

/** Whether an earlier message of the same load waits for delivery. */
export async function hasPendingBefore(db: Db, message: MessageRow): Promise<boolean> {
  const earlier = ofLoad(db, message).where('state', '=', 'Pending').where('sequence', '<', message.sequence);
  return (await earlier.limit(1).execute()).length > 0;
}

/** Whether all else of the message's load has been read and delivered. */
export async function endsLoad(db: Db, message: MessageRow): Promise<boolean> {
  const table = await readTable(db, message.flow, message.table);
  if (message.kind !== 'load' || table?.phase !== 'Delivering' || table.load !== message.variation) return false;
  return (await ofLoad(db, message).limit(2).execute()).length === 1;
}

/** Whether the destination should hold rows of the table, from its last load on. */
export async function wasDelivered(
  db: Db,
  { flow, name, phase, load, loadMessages, lastPublishedAt }: TableRow,
): Promise<boolean> {
  if (phase === 'Live' || phase === 'Sweeping') return lastPublishedAt !== null;
  if (phase !== 'Loading' && phase !== 'Delivering') return false;
  const waiting = db.selectFrom('messages').select('id').where('flow', '=', flow).where('table', '=', name);
  return (await waiting.where('kind', '=', 'load').where('variation', '=', load).execute()).length < loadMessages;
}

function ofLoad(db: Db, { flow, table, variation }: MessageRow): SelectQueryBuilder<Tables, 'messages', MessageRow> {
  const ofTable = db.selectFrom('messages').selectAll().where('flow', '=', flow).where('table', '=', table);
  return ofTable.where('kind', '=', 'load').where('variation', '=', variation);
}

async function updateMessage(tx: Db, id: string, changes: UpdateObject<Tables, 'messages'>): Promise<void> {
  await tx.updateTable('messages').set(changes).where('id', '=', id).execute();
}

export async function postpone(tx: Db, id: string, ms: number): Promise<void> {
  await updateMessage(tx, id, { notBefore: Date.now() + ms, claimedBy: null });
}

export interface Failure {
  problem: Problem;
  detail?: string;
  /** Unset once the quick retries are used up, which puts the message in Error. */
  retryInMs?: number;
}

export async function markFailed(tx: Db, id: string, { problem, detail, retryInMs }: Failure): Promise<void> {
  await updateMessage(tx, id, {
    state: retryInMs === undefined ? 'Error' : 'Pending',
    attempts: sql`attempts + 1`,
    notBefore: Date.now() + Math.round(retryInMs ?? 0),
    problem: JSON.stringify(problem),
    detail: detail ?? null,
    claimedBy: null,
  });
}

export async function noteRefusedRows(tx: Db, id: string, refusedRows: number): Promise<void> {
  await updateMessage(tx, id, { refusedRows });
}

/**
 * Puts two new messages with the same records in the place of one that the destination rejects, and returns the second's
 * id. `takenId` is given if the destination has taken the first under that id.
 */
export async function replaceMessage(
  tx: Db,
  id: string,
  parts: Piece[][],
  takenId?: string,
): Promise<string | undefined> {
  const whole = await remove(tx, id);
  if (!whole) return undefined;
  const ids = [takenId ?? uuid(), uuid()];
  const places = await placesOfHalves(tx, whole);
  const fresh = { attempts: 0, claimedBy: null, problem: null, refusedRows: 0 };
  const partlyTaken = takenId ? 1 : whole.partlyTaken;
  for (const [half, pieces] of parts.entries())
    await insertMessage(tx, { ...whole, ...places[half], ...fresh, partlyTaken, id: ids[half]! }, pieces);
  return ids[1];
}

type Place = Pick<MessageRow, 'sequence' | 'batchSize'>;

/** Numbers the halves of a message. A load's numbers must run from 1 without repeats, and the last has the total. */
async function placesOfHalves(tx: Db, whole: MessageRow): Promise<[Place, Place]> {
  const first = { sequence: whole.sequence, batchSize: null };
  const unnumbered = { sequence: null, batchSize: null };
  const table = whole.sequence === null ? undefined : await readTable(tx, whole.flow, whole.table);
  if (table?.load !== whole.variation) return [first, unnumbered];
  if (whole.batchSize !== null) {
    const size = await nextInLoad(tx, whole);
    return [first, { sequence: size, batchSize: size }];
  }
  const last = await ofLoad(tx, whole)
    .where((eb) => eb('state', '=', 'Open').or('batchSize', 'is not', null))
    .executeTakeFirst();
  // The total was sent already, so the second half goes without a number.
  if (!last && table.phase !== 'Loading') return [first, unnumbered];
  const next = await nextInLoad(tx, whole);
  if (!last) return [first, { sequence: next, batchSize: null }];
  await updateMessage(tx, last.id, { sequence: next, batchSize: last.batchSize && next });
  return [first, { sequence: last.sequence, batchSize: null }];
}

export async function countErrors(db: Db, flow: string, table: string): Promise<number> {
  const { count } = await db
    .selectFrom('messages')
    .select(({ fn }) => fn.countAll<number>().as('count'))
    .where('flow', '=', flow)
    .where('table', '=', table)
    .where('state', '=', 'Error')
    .executeTakeFirstOrThrow();
  return count;
}

/** Returns messages in Error, and chunks that have given up, to the queue. Tells how many messages there were. */
export async function resetErrors(tx: Db, flow: string): Promise<number> {
  const fresh = { attempts: 0, notBefore: 0 };
  await tx.updateTable('chunks').set(fresh).where('flow', '=', flow).where('attempts', '>', 0).execute();
  const { numUpdatedRows } = await tx
    .updateTable('messages')
    .set({ state: 'Pending', ...fresh })
    .where('state', '=', 'Error')
    .where('flow', '=', flow)
    .executeTakeFirst();
  return Number(numUpdatedRows);
}

/** The messages of a flow that have failed in the same way, and the most attempts that one of them has had. */
export type FailedDelivery = Pick<MessageRow, 'flow' | 'state' | 'problem' | 'attempts'>;

/** Includes those that are being tried again. */
export function failedDeliveries(db: Db): Promise<FailedDelivery[]> {
  return db
    .selectFrom('messages')
    .select(({ fn }) => ['flow', 'state', 'problem', fn.max<number>('attempts').as('attempts')])
    .where('state', 'in', ['Pending', 'Error'])
    .where('kind', '!=', 'failed')
    .where('problem', 'is not', null)
    .groupBy(['flow', 'state', 'problem'])
    .execute();
}

/**
 * They are back in Error at once if they still fail, since they keep their attempts. Stalled ones need none for that,
 * and without them `standingStall` lets one message try for all.
 */
export async function retryNow(tx: Db, failed: FailedDelivery[]): Promise<void> {
  for (const { flow, problem } of failed) {
    await tx
      .updateTable('messages')
      .set({ state: 'Pending', notBefore: 0, ...(parsed<Problem>(problem)!.stalled && { attempts: 0 }) })
      .where('state', '=', 'Error')
      .where('flow', '=', flow)
      .where('kind', '!=', 'failed')
      .where('problem', '=', problem)
      .execute();
  }
}

/** A reset for a flow that has no reader. Rows that failed a transform need one, so they stay in Error. */
export async function retryDeliveries(tx: Db, flow: string): Promise<void> {
  await resetErrors(tx, flow);
  await tx
    .updateTable('messages')
    .set({ state: 'Error' })
    .where('flow', '=', flow)
    .where('kind', '=', 'failed')
    .execute();
}

export async function hasMessages(db: Db, flow: string): Promise<boolean> {
  return (await db.selectFrom('messages').select('id').where('flow', '=', flow).limit(1).execute()).length > 0;
}

export async function discardMessage(tx: Db, id: string): Promise<void> {
  const message = await remove(tx, id);
  if (!message) return;
  const { flow } = message;
  await openGap(tx, flow, message.table, {
    reason: 'Discarded',
    message: `Message ${id} was discarded undelivered. Close the gap with: sluice reload ${flow}`,
  });
  await finishDelivery(tx, flow, message.table);
}

/** How many messages of a flow, or of one table, are in each state, of those that hold a variation up to `upTo`. */
export async function backlog(db: Db, flow: string, upTo = Number.MAX_SAFE_INTEGER, table?: string): Promise<Backlog> {
  const rows = await db
    .selectFrom('messages')
    .select(({ fn }) => ['state', fn.countAll<number>().as('count')])
    .where('flow', '=', flow)
    .where('variation', '<=', upTo)
    .$if(table !== undefined, (query) => query.where('table', '=', table!))
    .where('kind', '!=', 'failed')
    .groupBy('state')
    .execute();
  return { Open: 0, Pending: 0, Error: 0, ...Object.fromEntries(rows.map(({ state, count }) => [state, count])) };
}

/** Call it before reading a destination back, since a reset can deliver messages in Error at any later moment. */
export async function countUndelivered(db: Db, { flow, name }: TableRow, upTo?: number): Promise<number> {
  const { Open, Pending, Error } = await backlog(db, flow, upTo, name);
  return Open + Pending + Error;
}

/** Whether a message that holds a variation up to `upTo` waits for delivery. Unlike a count, it stops at the first. */
export async function hasPending(db: Db, flow: string, upTo = Number.MAX_SAFE_INTEGER): Promise<boolean> {
  const pending = db.selectFrom('messages').select('id').where('state', '=', 'Pending').where('flow', '=', flow);
  const found = await pending.where('variation', '<=', upTo).where('kind', '!=', 'failed').limit(1).execute();
  return found.length > 0;
}

export type Backlog = Record<MessageRow['state'], number>;
