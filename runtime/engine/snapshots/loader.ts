import { ChunksVoid, type Loader, type LoadStep, type SnapshotRows, type SourceTable } from '../../model/source.js';
import { CHUNK_ATTEMPTS } from '../../store/loads.js';
import type { ChunkRow, Db, TableRow } from '../../store/rows.js';
import { readTable } from '../../store/tables.js';
import type { TablePlan } from '../../transform/job.js';
import type { Flow } from '../flow.js';
import { type Block, DOUBTED, GONE, OUTDATED, PUBLISHED } from './entries.js';
import { Pass, type Purpose, type Sighting } from './pass.js';
import { Snapshot } from './snapshot.js';

/** For this long after a first load, comparing its table would only repeat the read. */
const FRESH_MS = 5000;
/** A load that keeps failing reads its table again at the next comparison or reset, or else after this long. */
const REST_MS = 300_000;

type Outcome = { at: number; error?: unknown };
const lastLoads = new WeakMap<Flow, Map<string, Outcome>>();

function loadsOf(flow: Flow): Map<string, Outcome> {
  if (!lastLoads.has(flow)) lastLoads.set(flow, new Map());
  return lastLoads.get(flow)!;
}

/** Whether this pod has just loaded the table for the first time, in one read. It forgets how the last load went. */
export function takeFreshLoad(flow: Flow, { name, sweep }: TableRow): boolean {
  const last = loadsOf(flow).get(name);
  loadsOf(flow).delete(name);
  return last !== undefined && !last.error && !sweep && performance.now() - last.at < FRESH_MS;
}

/**
 * All records of a load have one variation, so a load publishes each key once. If it is resumed, and finds a row changed
 * or gone that it has published already, it leaves that row to the next comparison.
 */
const isUnloaded = ({ state, isDelete }: Sighting): boolean => !isDelete && (state === GONE || state === OUTDATED);
const LOAD: Purpose = { stores: (row) => (isUnloaded(row) ? PUBLISHED : undefined), passesOn: isUnloaded };

interface Load {
  row: TableRow;
  table: SourceTable;
  chunk: ChunkRow;
  planOf: (shape: SourceTable) => Promise<TablePlan>;
}

/** Reads a compared table for its load. Each step comes with what to store in the transaction that stages it. */
export async function* loadSnapshot(
  flow: Flow,
  { row, table, chunk, planOf }: Load,
  signal: AbortSignal,
): AsyncGenerator<LoadStep & { store: (tx: Db) => Promise<void> }> {
  const last = loadsOf(flow).get(row.name);
  if (last?.error && chunk.attempts >= CHUNK_ATTEMPTS && performance.now() - last.at < REST_MS) throw last.error;
  loadsOf(flow).delete(row.name);
  const snapshot = await Snapshot.open(flow, row, signal);
  const pass = new Pass(snapshot, table, LOAD, planOf);
  const isFirstRead = snapshot.unseen === 0 && table.compared !== 'Pages';
  try {
    for await (const { rows, block } of pass.steps(rowsOf((await flow.source()).loader!, table, signal)))
      yield { rows, rest: {}, store: (tx) => snapshot.append(tx, block) };
    if (isFirstRead) loadsOf(flow).set(row.name, { at: performance.now() });
  } catch (error) {
    if (!signal.aborted) loadsOf(flow).set(row.name, { at: performance.now(), error });
    throw error;
  } finally {
    pass.close();
    snapshot.close();
  }
}

/** Adds reading for verification and by key to the loader of compared tables. Both read the whole table. */
export function inspecting(flow: Flow, loader: Loader): Required<Loader> {
  return {
    split: (table, signal) => loader.split(table, signal),
    async *read(table, _chunk, signal) {
      for await (const rows of inspect(flow, table, () => true, signal)) yield { rows };
    },
    fetch(table, keys, signal) {
      const wanted = new Set(keys.map((key) => JSON.stringify(key)));
      return inspect(flow, table, ({ scan }) => wanted.has(JSON.stringify(scan.keyTexts())), signal);
    },
  };
}

/**
 * What is read here may be published or deleted by a repair, which the snapshot does not see. So each key that differs
 * from the snapshot is marked as doubted, and the next comparison publishes it even if the row has changed back.
 */
async function* inspect(
  flow: Flow,
  table: SourceTable,
  isWanted: (row: Sighting) => boolean,
  signal: AbortSignal,
): AsyncGenerator<SnapshotRows> {
  const row = await readTable(flow.db, flow.name, table.name);
  if (!row) throw new ChunksVoid();
  const purpose: Purpose = {
    stores: ({ state, isSame }) => (state === DOUBTED || (state === PUBLISHED && isSame) ? undefined : DOUBTED),
    passesOn: (sighting) => !sighting.isRepeat && !sighting.isDelete && isWanted(sighting),
  };
  const snapshot = await Snapshot.open(flow, row, signal);
  const pass = new Pass(snapshot, table, purpose, (shape) => flow.plan(shape));
  const store = async (block: Block): Promise<void> => {
    if (block.count > 0) await flow.pod.store.write({ flow: flow.name }, (tx) => snapshot.append(tx, block));
  };
  try {
    for await (const { rows, block } of pass.steps(rowsOf((await flow.source()).loader!, table, signal))) {
      await store(block);
      if (rows) yield rows;
    }
    for await (const { others } of snapshot.takeUnseen(DOUBTED, signal)) await store(others);
  } finally {
    pass.close();
    snapshot.close();
  }
}

async function* rowsOf(loader: Loader, table: SourceTable, signal: AbortSignal): AsyncGenerator<SnapshotRows> {
  for await (const { rows } of loader.read(table, {}, signal)) if (rows) yield rows as SnapshotRows;
}
