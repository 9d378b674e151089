import { sql } from 'kysely';
import { slices } from '../model/lists.js';
import { Payload } from '../model/payload.js';
import type { Output } from './batcher.js';
import { nextId } from './ids.js';
import { type Db, ROWS_PER_INSERT, type Tables } from './rows.js';

const RUNS_KEPT = 100;

/** The trigger of an erasure. History keeps every one. */
export const ERASE = 'Erase';

export type Trigger = 'Continuous' | 'Schedule' | 'Request' | 'Once' | 'Reload' | 'Verify' | 'Resume';
export type Outcome = 'Complete' | 'Error' | 'Interrupted';

type Counts = Pick<Tables['runTables'], 'records' | 'deletes' | 'bytes'>;

export interface Run extends Counts {
  id: string;
  trigger: string;
  startedAt: string;
  endedAt?: string;
  outcome: string;
  tables: (Counts & { table: string; startedAt: string; endedAt: string })[];
}

export async function beginRun(tx: Db, flow: string, trigger: Trigger): Promise<void> {
  await endRun(tx, flow, 'Interrupted');
  const id = await nextId(tx, 'runs', flow);
  await tx.insertInto('runs').values({ id, flow, trigger, startedAt: Date.now(), outcome: 'Running' }).execute();
  await tx.updateTable('flows').set({ run: id }).where('name', '=', flow).execute();
  const others = tx
    .selectFrom('runs')
    .select('id')
    .where('flow', '=', flow)
    .where('id', '!=', id)
    .where('trigger', '!=', ERASE);
  const expired = others
    .orderBy('id', 'desc')
    .limit(RUNS_KEPT)
    .offset(RUNS_KEPT - 1);
  await tx.deleteFrom('runTables').where('run', 'in', expired).execute();
  await tx.deleteFrom('runs').where('id', 'in', expired).execute();
}

export async function endRun(tx: Db, flow: string, outcome: Outcome): Promise<void> {
  await tx
    .updateTable('runs')
    .set({ outcome, endedAt: Date.now() })
    .where('flow', '=', flow)
    .where('outcome', '=', 'Running')
    .execute();
}

/** Returns the erasure's id, which is the old one if it was interrupted. `subject` is stored as the table's name. */
export async function beginErasure(tx: Db, flow: string, subject: string): Promise<string> {
  const stopped = (await unfinishedErasures(tx)).find(
    (erasure) => erasure.flow === flow && erasure.subject === subject,
  );
  if (stopped) return stopped.id;
  const [id, now] = [await nextId(tx, 'runs', flow), Date.now()];
  await tx.insertInto('runs').values({ id, flow, trigger: ERASE, startedAt: now, outcome: 'Unfinished' }).execute();
  await tx
    .insertInto('runTables')
    .values({ run: id, table: subject, startedAt: now, endedAt: now, ...NOTHING })
    .execute();
  return id;
}

export async function endErasure(tx: Db, id: string, records: number): Promise<void> {
  await tx.updateTable('runs').set({ outcome: 'Complete', endedAt: Date.now() }).where('id', '=', id).execute();
  await tx.updateTable('runTables').set({ records, endedAt: Date.now() }).where('run', '=', id).execute();
}

export function unfinishedErasures(db: Db): Promise<{ id: string; flow: string; subject: string }[]> {
  const erasures = db.selectFrom('runs').innerJoin('runTables', 'run', 'id').select(['id', 'flow', 'table as subject']);
  return erasures.where('outcome', '=', 'Unfinished').execute();
}

export async function countInRun(tx: Db, run: string | null, outputs: Output[]): Promise<void> {
  if (run === null) return;
  const tables = new Map<string, Tables['runTables']>();
  for (const { table, kind, pieces, deletes, readAt } of outputs) {
    if (kind === 'failed') continue;
    const row = tables.get(table) ?? { run, table, startedAt: readAt, endedAt: Date.now(), ...NOTHING };
    const { records, bytes } = new Payload(pieces);
    tables.set(table, { ...row, ...total([row, { records, deletes, bytes }]) });
  }
  const added = Object.keys(NOTHING).map((column) => [
    column,
    sql`${sql.ref(`runTables.${column}`)} + ${sql.ref(`excluded.${column}`)}`,
  ]);
  const update = { endedAt: Date.now(), ...Object.fromEntries(added) };
  for (const rows of slices([...tables.values()], ROWS_PER_INSERT)) {
    await tx
      .insertInto('runTables')
      .values(rows)
      .onConflict((conflict) => conflict.columns(['run', 'table']).doUpdateSet(update))
      .execute();
  }
}

/** Newest first, with every erasure. */
export async function readHistory(db: Db, flow: string, limit = RUNS_KEPT): Promise<Run[]> {
  const all = await db.selectFrom('runs').selectAll().where('flow', '=', flow).orderBy('id', 'desc').execute();
  const runs = all.filter(({ trigger }, at) => at < limit || trigger === ERASE);
  const history: Run[] = [];
  for (const { id, trigger, outcome, startedAt, endedAt } of runs) {
    const rows = await db.selectFrom('runTables').selectAll().where('run', '=', id).orderBy('table').execute();
    const tables = rows.map(({ run: _, ...row }) => ({
      ...row,
      startedAt: iso(row.startedAt),
      endedAt: iso(row.endedAt),
    }));
    history.push({ id, trigger, outcome, startedAt: iso(startedAt), endedAt: iso(endedAt), ...total(rows), tables });
  }
  return history;
}

const NOTHING: Counts = { records: 0, deletes: 0, bytes: 0 };

function total(counts: Counts[]): Counts {
  const sum = (field: keyof Counts): number => counts.reduce((sofar, count) => sofar + count[field], 0);
  return { records: sum('records'), deletes: sum('deletes'), bytes: sum('bytes') };
}

export function iso(time: number): string;
export function iso(time: number | null | undefined): string | undefined;
export function iso(time: number | null | undefined): string | undefined {
  return typeof time === 'number' ? new Date(time).toISOString() : undefined;
}
