import { Stalled } from '../../model/errors.js';
import type { Rows, SnapshotRead, SnapshotRows, SourceTable } from '../../model/source.js';
import { backoff, sleep } from '../../model/waiting.js';
import type { Db, TableRow } from '../../store/rows.js';
import { readTable, updateTable } from '../../store/tables.js';
import type { TablePlan } from '../../transform/job.js';
import type { Flow } from '../flow.js';
import { type Block, deletesOf, DOUBTED, GONE, OUTDATED, PUBLISHED } from './entries.js';
import { takeFreshLoad } from './loader.js';
import { notUnique, Pass, type Purpose, type Sighting } from './pass.js';
import { compactSnapshot, Snapshot } from './snapshot.js';

const ATTEMPTS = 3;
const MOST_SUSPECTS = 1000;

/** The reader's feed, as a comparison needs it. */
export interface Outlet {
  flow: Flow;
  lease: number;
  signal: AbortSignal;
  planOf: (table: SourceTable) => Promise<TablePlan>;
  reserve(): Promise<number>;
  /** Queues rows, and resolves when there is room for more. With `variation`, they all get that one. */
  queue(rows: Rows[], store: (tx: Db) => Promise<void>, variation?: number): Promise<void>;
  /** Resolves once all that was queued is stored. */
  drained(): Promise<void>;
}

const differs = ({ isDelete, state, isSame }: Sighting): boolean =>
  isDelete ? state !== GONE : state !== PUBLISHED || !isSame;

const DIFFERENCES: Purpose = {
  stores: (row) => (differs(row) ? (row.isDelete ? GONE : PUBLISHED) : undefined),
  passesOn: differs,
};

/**
 * A key that comes again with another row is of a record that changed between two pages, or of two records. Only with two
 * does it change to that very row once more, when the list is read again.
 */
function refusingTwins(table: SourceTable, suspects: Set<string>): Purpose {
  const stores = (row: Sighting): number | undefined => {
    if (row.isRepeat && !row.isSame) {
      const suspect = JSON.stringify([row.entry.keyHash, row.entry.rowHash]);
      if (suspects.has(suspect)) throw notUnique(table);
      if (suspects.size < MOST_SUSPECTS) suspects.add(suspect);
    }
    return DIFFERENCES.stores(row);
  };
  return { ...DIFFERENCES, stores };
}

/** See `Feed.compare`. */
export async function compare(outlet: Outlet, table: SourceTable, read: SnapshotRead): Promise<boolean> {
  const { flow, signal } = outlet;
  for (let attempt = 1; ; attempt++) {
    await outlet.drained();
    const row = await readTable(flow.db, flow.name, table.name);
    if (!row || takeFreshLoad(flow, row) || !['Live', 'Delivering', 'Sweeping'].includes(row.phase)) return false;
    try {
      await publishDifferences(outlet, row, table, read);
      await showProblem(outlet, row, null);
      return true;
    } catch (error) {
      signal.throwIfAborted();
      if (!row.loadable) throw error;
      if (error instanceof Stalled || attempt === ATTEMPTS) {
        const problem = flow.problemOf(error);
        flow.log.warn({ table: row.name, reason: problem.reason }, problem.message);
        await showProblem(outlet, row, JSON.stringify(problem));
        return false;
      }
    }
    await sleep(backoff(attempt, Infinity, 500), signal);
  }
}

async function publishDifferences(
  outlet: Outlet,
  row: TableRow,
  table: SourceTable,
  read: SnapshotRead,
): Promise<void> {
  const { flow, signal } = outlet;
  // Deletes rank below the rows of the same read: a destination may take the keys `1` and `1.0`, or `a` and `A`, for one.
  const belowRows = await outlet.reserve();
  const snapshot = await Snapshot.open(flow, row, signal);
  const isSound = snapshot.counts[DOUBTED]! + snapshot.counts[OUTDATED]! === 0;
  const changes = isSound ? read.changes?.() : undefined;
  const suspects = new Set<string>();
  const pass = new Pass(snapshot, table, changes ? DIFFERENCES : refusingTwins(table, suspects), outlet.planOf);
  const publish = async (rows: AsyncIterable<SnapshotRows>, whole: boolean): Promise<void> => {
    for await (const { rows: changed, block } of pass.steps(rows, whole))
      await outlet.queue([changed!], (tx) => snapshot.append(tx, block));
  };
  const remove = async (keys: Block, variation: number): Promise<void> => {
    if (keys.count > 0) await outlet.queue(deletesOf(keys, table), (tx) => snapshot.append(tx, keys), variation);
  };
  try {
    if (changes) {
      await publish(changes, false);
    } else {
      await publish(read.whole(), true);
      if (table.compared === 'Pages' && snapshot.unseen + suspects.size > 0) await publish(read.whole(), true);
      const belowLoad = row.loadable ? row.load! - 1 : belowRows;
      for await (const { outdated, others } of snapshot.takeUnseen(GONE, signal)) {
        await remove(outdated, belowLoad);
        await remove(others, belowRows);
      }
    }
    await outlet.drained();
    if (!(await snapshot.isWasteful(pass.added.size))) return;
  } finally {
    pass.close();
    snapshot.close();
  }
  await compactSnapshot(flow, row, signal, outlet.lease);
}

async function showProblem({ flow, lease }: Outlet, row: TableRow, problem: string | null): Promise<void> {
  if (row.problem === problem) return;
  await flow.write(
    (tx) => updateTable(tx, flow.name, row.name).set({ problem }).where('asked', '=', row.asked).execute(),
    lease,
  );
  flow.work.wake();
}
