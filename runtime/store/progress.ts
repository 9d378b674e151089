import { flowGaps, Notes } from './notes.js';
import { owedBy } from './owed.js';
import type { Db } from './rows.js';

/** A reader's last pass over its source. */
export interface Pass {
  /** All that the source had committed before this time is staged. */
  readUpTo: number;
  /** How much later the next pass is expected to have ended. With a schedule, it counts from the next run's time. */
  cycleMs: number;
}

export interface Progress extends Partial<Pass> {
  /** The last `readUpTo` at which every table was loaded and had nothing wrong, or else when the flow began. */
  wholeAt: number;
}

/** By flow. They are notes, so that one write serves all flows of a pod and needs none of their locks. */
export const progressNotes = new Notes<Progress>('progress');

/** Stores how far these flows have got. One without a pass keeps its last. */
export async function keepProgress(tx: Db, passes: Map<string, Pass | undefined>): Promise<void> {
  const names = [...passes.keys()];
  const notes = await progressNotes.all(tx);
  const lacking = await lackingAmong(tx, names);
  const changed = new Map<string, Progress>();
  for (const [name, pass] of passes) {
    const before = notes.get(name);
    const { readUpTo, cycleMs } = pass ?? before ?? {};
    const wholeAt = (lacking.has(name) ? undefined : readUpTo) ?? before?.wholeAt ?? (await beginningOf(tx, name));
    if (readUpTo !== before?.readUpTo || cycleMs !== before?.cycleMs || wholeAt !== before?.wholeAt)
      changed.set(name, { readUpTo, cycleMs, wholeAt });
  }
  await progressNotes.setAll(tx, changed);
}

async function beginningOf(db: Db, flow: string): Promise<number> {
  const query = db.selectFrom('flows').select('scheduledUntil').where('name', '=', flow);
  return (await query.executeTakeFirstOrThrow()).scheduledUntil;
}

/** The flows whose destination would lack something even if all their changes were delivered. */
async function lackingAmong(db: Db, flows: string[]): Promise<Set<string>> {
  const owed = await owedBy(db, flows);
  const tables = await db
    .selectFrom('tables')
    .select('flow')
    .distinct()
    .where((eb) =>
      eb.or([
        eb('phase', '!=', 'Live'),
        eb('problem', 'is not', null),
        eb('gap', 'is not', null),
        eb('differences', '>', 0),
      ]),
    )
    .execute();
  return new Set([...owed.keys(), ...tables.map(({ flow }) => flow), ...(await flowGaps.all(db)).keys()]);
}
