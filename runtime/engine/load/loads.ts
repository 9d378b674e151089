import type { Problem } from '../../model/errors.js';
import { groupBy } from '../../model/lists.js';
import { backoff } from '../../model/waiting.js';
import { updateFlow } from '../../store/flows.js';
import { beginLoad, CHUNK_ATTEMPTS, type Load } from '../../store/loads.js';
import { definitionOf, type TableRow } from '../../store/rows.js';
import { FLOW_AFTER, TABLE_AFTER } from '../../store/states.js';
import { changeTable, readTable, tablesOf, updateTable } from '../../store/tables.js';
import type { Capture } from '../capture/capture.js';
import { highestHeld } from '../ranking.js';
import { loaderOf } from './loader.js';

/** Small tables that are split or read within this time share one synced transaction. */
export const GROUP_MS = 50;

/** Delays the next try for a table whose work failed, so that it holds up no other table. */
export class TableRetries {
  private readonly tables = new Map<string, { attempts: number; until: number }>();

  constructor(private readonly capture: Capture) {}

  isDue({ name }: TableRow): boolean {
    return (this.tables.get(name)?.until ?? 0) <= performance.now();
  }

  hasGivenUp({ name }: TableRow): boolean {
    return (this.tables.get(name)?.attempts ?? 0) >= CHUNK_ATTEMPTS;
  }

  async attempt(tables: TableRow[], work: () => Promise<void>): Promise<void> {
    try {
      await work();
      for (const { name } of tables) this.tables.delete(name);
    } catch (error) {
      await this.fail(tables, error);
    }
  }

  async fail(tables: TableRow[], error: unknown): Promise<void> {
    this.capture.signal.throwIfAborted();
    for (const table of tables) await this.putOff(table, this.capture.flow.problemOf(error));
  }

  private async putOff({ name, phase }: TableRow, problem: Problem): Promise<void> {
    const { flow } = this.capture;
    const attempts = Math.max((this.tables.get(name)?.attempts ?? 0) + 1, problem.stalled ? CHUNK_ATTEMPTS : 0);
    this.tables.set(name, { attempts, until: performance.now() + backoff(attempts, 30_000) });
    flow.log.warn({ table: name, reason: problem.reason }, problem.message);
    await this.capture.write((tx) =>
      updateTable(tx, flow.name, name)
        .set({ problem: JSON.stringify(problem) })
        .where('phase', '=', phase)
        .execute(),
    );
  }
}

/** Cuts each table that waits for a load into chunks, which any pod may then read. */
export async function beginLoads(capture: Capture, retries: TableRetries): Promise<void> {
  const { flow, signal } = capture;
  const due = (await tablesOf(flow.db, flow.name, 'Pending')).filter((table) => retries.isDue(table));
  const waiting = await rankAboveDestination(capture, retries, due);
  if (waiting.length === 0) return;
  const loader = await loaderOf(flow);
  // Two are reserved: the lower one is for the deletes of the sweep.
  const variation = (await capture.reserveForReading(2)) + 1;
  // The checkpoint works, so this reload must not count as consent to give it up later.
  await capture.write((tx) => updateFlow(tx, flow.name, FLOW_AFTER.PositionProved));
  const loads: (Load & Pick<TableRow, 'asked'>)[] = [];
  let storedAt = performance.now();
  for (const table of waiting) {
    await retries.attempt([table], async () => {
      loads.push({
        table: table.name,
        asked: table.asked,
        variation,
        ...(await loader.split(definitionOf(table), signal)),
      });
    });
    if (table !== waiting.at(-1) && performance.now() - storedAt < GROUP_MS) continue;
    await capture.write(async (tx) => {
      for (const load of loads.splice(0)) {
        const now = await readTable(tx, flow.name, load.table);
        if (now?.phase === 'Pending' && now.asked === load.asked) await beginLoad(tx, flow.name, load);
      }
    });
    storedAt = performance.now();
    flow.work.wake();
  }
  flow.pod.sealed.wake();
}

/** Whether a store that was since lost or restored may have filled the object, without the source being able to tell. */
async function mayHaveUnknownPast(flow: Capture['flow'], highest: number): Promise<boolean> {
  return (await flow.source()).traceless === true && (highest > 0 || !(await flow.destination()).readBack);
}

/** Raises the flow's variations above those in these tables' objects. Returns the tables that can be loaded. */
async function rankAboveDestination(capture: Capture, retries: TableRetries, tables: TableRow[]): Promise<TableRow[]> {
  const { flow, feed, signal } = capture;
  const loadable: TableRow[] = [];
  for (const sharing of groupBy(tables, (table) => definitionOf(table).object).values()) {
    try {
      const highest = await highestHeld(flow, (await flow.plan(definitionOf(sharing[0]!))).schema, signal);
      // The object holds, or may hold, variations from the future. It may have ignored deletes, so it needs a sweep.
      if (highest === undefined || highest > Date.now() * 1000 || (await mayHaveUnknownPast(flow, highest))) {
        await capture.write(async (tx) => {
          for (const { name } of sharing) await changeTable(tx, flow.name, name, TABLE_AFTER.MayHoldStrays);
        });
      }
      await feed.rankAbove(highest ?? 0);
      loadable.push(...sharing);
    } catch (error) {
      await retries.fail(sharing, error);
    }
  }
  return loadable;
}
