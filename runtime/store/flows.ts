import { sql, type UpdateObject } from 'kysely';
import { GROUP, type PublicationFlow } from '../../crds/index.js';
import { Stalled } from '../model/errors.js';
import { slices } from '../model/lists.js';
import type { UnreadLog } from '../model/footprint.js';
import type { Json } from '../model/schema.js';
import type { Action, FlowReport } from '../model/status.js';
import { nextId } from './ids.js';
import { flowGaps, forgetClaims } from './notes.js';
import { acknowledgeDepartures, noteRemains } from './remains.js';
import type { Db, FlowRow, RequestRow, Tables } from './rows.js';
import { outdateSnapshots } from './snapshots.js';
import { FLOW_AFTER } from './states.js';
import { forgetTable, requestReload, tablesNamed, tablesOf } from './tables.js';

/** The status that only the pod with the lease knows. It is stored so that every pod and command can report it. */
export type Observation = Pick<
  FlowReport,
  'uid' | 'generation' | 'phase' | 'problem' | 'backlogBytes' | 'backlogLimitBytes' | 'nextRunAt' | 'sourceCleaned'
> & { warnings?: string[]; notifyFailure?: string; unreadLog?: UnreadLog };

export function tokenOf({ metadata }: Pick<PublicationFlow, 'metadata'>, action: Action | 'check'): string | undefined {
  return metadata.annotations?.[`${GROUP}/${action}`];
}

export async function registerFlows(tx: Db, flows: PublicationFlow[]): Promise<void> {
  // An existing reload token counts as handled, so that after a lost store it is not taken as consent to reload.
  const rows = flows.map((flow) => ({
    name: flow.metadata.name,
    scheduledUntil: Date.now(),
    handled: JSON.stringify({ reload: tokenOf(flow, 'reload') }),
  }));
  for (const some of slices(rows.sort((a, b) => (a.name < b.name ? -1 : 1)))) {
    await tx
      .insertInto('flows')
      .values(some)
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }
}

export function readFlow(db: Db, flow: string): Promise<FlowRow> {
  return db.selectFrom('flows').selectAll().where('name', '=', flow).executeTakeFirstOrThrow();
}

export async function updateFlow(tx: Db, flow: string, changes: UpdateObject<Tables, 'flows'>): Promise<void> {
  await tx.updateTable('flows').set(changes).where('name', '=', flow).execute();
}

export async function markHandled(tx: Db, flow: string, action: Action, token: string): Promise<void> {
  const { handled } = await readFlow(tx, flow);
  await updateFlow(tx, flow, { handled: JSON.stringify({ ...JSON.parse(handled), [action]: token }) });
}

/** Asks for some tables, or without names all, to be read again. */
export async function reloadFlow(tx: Db, flow: string, names: string[] = []): Promise<void> {
  const all = await tablesOf(tx, flow);
  const tables = names.length > 0 ? tablesNamed(flow, all, names) : all;
  const unloadable = tables.find((table) => !table.loadable && table.phase !== 'Refused');
  if (unloadable && names.length > 0) {
    throw new Stalled('NotReloadable', `${unloadable.name} cannot be read again by itself. Reload the whole flow.`);
  }
  if (unloadable) return startAfresh(tx, flow);
  for (const { name } of tables) {
    await requestReload(tx, flow, { table: name, reason: 'Requested', message: 'A reload was asked for.', gap: false });
  }
  if (names.length > 0) return;
  await updateFlow(tx, flow, FLOW_AFTER.ReloadAsked);
  await forgetClaims(tx, flow);
}

/** Gives up the flow's position. Its reader loses the lease, and the next one reads everything again. */
export async function startAfresh(tx: Db, flow: string): Promise<void> {
  await giveUpPosition(tx, flow);
  await updateFlow(tx, flow, { holder: null, lease: sql`lease + 1` });
}

/** As `startAfresh`, for a holder that has stopped its reader and keeps the lease. */
export async function giveUpPosition(tx: Db, flow: string): Promise<void> {
  await forgetPosition(tx, flow, FLOW_AFTER.PositionGivenUp);
  await outdateSnapshots(tx, flow);
  await tx.updateTable('tables').set({ gap: null }).where('flow', '=', flow).where('loadable', '=', 0).execute();
  for (const { name } of await tablesOf(tx, flow)) {
    await requestReload(tx, flow, { table: name, reason: 'Afresh', message: 'The flow starts afresh.', gap: false });
  }
}

/** Forgets the position and tables of a flow that was dropped. Its history and undelivered messages stay. */
export async function forgetFlow(tx: Db, flow: string): Promise<void> {
  await forgetPosition(tx, flow, { ...FLOW_AFTER.Dropped, verification: null });
  const tables = await tablesOf(tx, flow);
  for (const table of tables) await forgetTable(tx, table);
  await noteRemains(tx, flow, tables, []);
  await acknowledgeDepartures(tx, flow);
  await flowGaps.delete(tx, flow);
  await tx.deleteFrom('requests').where('flow', '=', flow).execute();
}

async function forgetPosition(tx: Db, flow: string, state: Partial<FlowRow>): Promise<void> {
  await updateFlow(tx, flow, state);
  await tx.deleteFrom('ledger').where('flow', '=', flow).execute();
}

export async function remember(tx: Db, flow: string, entries: Map<string, Json>): Promise<void> {
  for (const some of slices([...entries])) {
    const keys = some.map(([key]) => key);
    await tx.deleteFrom('ledger').where('flow', '=', flow).where('key', 'in', keys).execute();
    const kept = some.filter(([, value]) => value !== null);
    if (kept.length === 0) continue;
    await tx
      .insertInto('ledger')
      .values(kept.map(([key, value]) => ({ flow, key, value: JSON.stringify(value) })))
      .execute();
  }
}

export async function recall(db: Db, flow: string, keys: string[]): Promise<Map<string, Json>> {
  const found = new Map<string, Json>();
  for (const some of slices(keys)) {
    const rows = await db.selectFrom('ledger').selectAll().where('flow', '=', flow).where('key', 'in', some).execute();
    for (const { key, value } of rows) found.set(key, JSON.parse(value) as Json);
  }
  return found;
}

export type NewRequest = Pick<RequestRow, 'flow' | 'action'> & { token?: string; options?: Json };

export async function addRequest(tx: Db, { flow, action, token, options = {} }: NewRequest): Promise<string> {
  const id = await nextId(tx, 'requests', flow);
  await tx
    .insertInto('requests')
    .values({ id, flow, action, token, options: JSON.stringify(options) })
    .execute();
  return id;
}

export function openRequests(db: Db, flow: string, action: RequestRow['action']): Promise<RequestRow[]> {
  return db
    .selectFrom('requests')
    .selectAll()
    .where('flow', '=', flow)
    .where('action', '=', action)
    .where('result', 'is', null)
    .orderBy('id')
    .execute();
}

export async function updateRequest(db: Db, id: string, changes: Partial<RequestRow>): Promise<void> {
  await db.updateTable('requests').set(changes).where('id', '=', id).execute();
}

const ANSWERS_KEPT = 20;

/** The answer is kept for a while, for the command that waits for it. */
export async function answerRequest(tx: Db, { id, flow, action, token }: RequestRow, result: unknown): Promise<void> {
  await updateRequest(tx, id, { result: JSON.stringify(result) });
  if (token !== null && action !== 'void') await markHandled(tx, flow, action, token);
  const answered = tx.selectFrom('requests').select('id').where('flow', '=', flow).where('result', 'is not', null);
  const expired = answered.orderBy('id', 'desc').limit(ANSWERS_KEPT).offset(ANSWERS_KEPT);
  await tx.deleteFrom('requests').where('id', 'in', expired).execute();
}
