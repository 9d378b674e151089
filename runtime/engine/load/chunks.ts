import { sql } from 'kysely';
import { Stalled } from '../../model/errors.js';
import type { Json } from '../../model/schema.js';
import { ChunksVoid, type LoadStep, type SourceTable } from '../../model/source.js';
import { abortable, backoff, scoped } from '../../model/waiting.js';
import { isDue } from '../../store/deliveries.js';
import { advanceChunk, CHUNK_ATTEMPTS, type ChunkProgress, failChunk } from '../../store/loads.js';
import { freeFor } from '../../store/members.js';
import { type ChunkRow, type Db, definitionOf, type TableRow } from '../../store/rows.js';
import { isSameRecipe, readTable, requestReload } from '../../store/tables.js';
import type { TablePlan } from '../../transform/job.js';
import { checkSpelling, recipeOf } from '../capture/declaration.js';
import type { Flow } from '../flow.js';
import { Pipeline } from '../pipeline.js';
import { bytesInFlight, stage, transform, type Transformed, weightOf } from '../staging.js';
import { loaderOf } from './loader.js';
import { GROUP_MS } from './loads.js';

interface Step extends ChunkProgress {
  chunk: ChunkRow;
  outputs: Transformed[];
  store?: (tx: Db) => Promise<void>;
  /** The chunk could not be read past the steps before this one. */
  failure?: { error: unknown };
}

/** Reads chunks of a flow's loads, one at a time, until none is free. Every pod does, so a load is shared out. */
export class ChunkReader {
  private readonly pipeline: Pipeline<Step>;
  /** Claimed, and not yet staged to their end. */
  private readonly underWay = new Set<string>();
  /** Chunks that failed, or that a reload or another pod took away. None of their further rows may be staged. */
  private readonly lost = new Set<string>();

  private constructor(
    private readonly flow: Flow,
    private readonly scope: AbortController,
  ) {
    this.pipeline = new Pipeline((group) => this.commit(group), bytesInFlight(flow), scope, GROUP_MS);
  }

  static readAll(flow: Flow, signal: AbortSignal): Promise<void> {
    return scoped(signal, async (scope) => {
      const reader = new ChunkReader(flow, scope);
      for (let chunk = await reader.claim(); chunk; chunk = await reader.claim()) await reader.read(chunk);
      await reader.pipeline.drained();
    });
  }

  private async claim(): Promise<ChunkRow | undefined> {
    const { flow } = this;
    const { member, store } = flow.pod;
    const busy = [...this.underWay, ...this.lost];
    const next = (db: Db): Promise<ChunkRow | undefined> =>
      db
        .selectFrom('chunks')
        .selectAll()
        .where('flow', '=', flow.name)
        .where(sql<boolean>`exists (select 1 from flows where name = ${flow.name} and edition = ${flow.edition})`)
        .where(isDue())
        .where(freeFor(member, 'claimedBy'))
        .$if(busy.length > 0, (query) => query.where('id', 'not in', busy))
        .orderBy('id')
        .limit(1)
        .executeTakeFirst();
    const free = await next(flow.db);
    if (!free || !(await this.isDeclared(free))) return undefined;
    if (!store.shared) return free;
    return flow.write(async (tx) => {
      const chunk = await next(tx);
      if (chunk) await tx.updateTable('chunks').set({ claimedBy: member }).where('id', '=', chunk.id).execute();
      return chunk;
    });
  }

  /** False if the transforms have changed and the flow's reader has not yet checked them. */
  private async isDeclared(chunk: ChunkRow): Promise<boolean> {
    const { flow } = this;
    const table = await readTable(flow.db, flow.name, chunk.table);
    const plan = table && (await flow.plan(definitionOf(table)).catch(() => undefined));
    return !plan || isSameRecipe(recipeOf(flow, await flow.destination(), plan), table);
  }

  private async read(chunk: ChunkRow): Promise<void> {
    const { flow, pipeline, scope } = this;
    const nothing = { chunk, outputs: [], rows: 0, done: false };
    this.underWay.add(chunk.id);
    try {
      const table = await readTable(flow.db, flow.name, chunk.table);
      if (!table) return;
      for await (const { rows, rest, store } of await this.stepsOf(table, chunk)) {
        const batch = rows?.count ? [{ rows, plan: await flow.plan(rows.table), variation: chunk.load }] : [];
        const weight = weightOf(rows ? [rows] : []);
        const step = transform(flow, 'load', batch).then(
          (outputs): Step => ({ ...nothing, outputs, rest, store, rows: rows?.count ?? 0 }),
          (error: unknown): Step => ({ ...nothing, failure: { error } }),
        );
        void pipeline.push(step, weight);
        await pipeline.ready();
        if (this.lost.has(chunk.id)) return;
      }
      void pipeline.push(Promise.resolve({ ...nothing, done: true }));
    } catch (error) {
      scope.signal.throwIfAborted();
      await abortable(pipeline.push(Promise.resolve({ ...nothing, failure: { error } })), scope.signal);
    }
  }

  private async stepsOf(row: TableRow, chunk: ChunkRow): Promise<AsyncIterable<LoadStep & Pick<Step, 'store'>>> {
    const { flow, scope } = this;
    const table = definitionOf(row);
    if (!table.compared) return (await loaderOf(flow)).read(table, JSON.parse(chunk.rest) as Json, scope.signal);
    let checked = table;
    const planOf = async (shape: SourceTable): Promise<TablePlan> => {
      // A column that turns up during the load may be one that a transform has misspelt.
      if (shape !== checked) await checkSpelling(flow, { tables: [(checked = shape)] });
      return flow.plan(shape);
    };
    return (await import('../snapshots/loader.js')).loadSnapshot(flow, { row, table, chunk, planOf }, scope.signal);
  }

  private async commit(group: Step[]): Promise<void> {
    let steps: Step[] = [];
    const before = async (tx: Db): Promise<Transformed[]> => {
      steps = await this.stillOurs(tx, group);
      return steps.flatMap((step) => step.outputs);
    };
    const after = async (tx: Db): Promise<void> => {
      for (const step of steps) {
        await step.store?.(tx);
        await (step.failure ? this.fail(tx, step.chunk, step.failure.error) : advanceChunk(tx, step.chunk, step));
      }
    };
    const outputs = group.flatMap((step) => step.outputs);
    await stage(this.flow, { outputs, before, after }, this.scope.signal).catch(async (error: unknown) => {
      // A run that ends would otherwise wait for these chunks for ever.
      if (error instanceof Stalled) await this.flow.write((tx) => this.fail(tx, group[0]!.chunk, error));
      throw error;
    });
    const ended = steps.filter((step) => step.done || step.failure);
    for (const { chunk } of ended) this.underWay.delete(chunk.id);
    if (ended.length === 0) return;
    this.flow.pod.sealed.wake();
    this.flow.progress.wake();
  }

  private async stillOurs(tx: Db, group: Step[]): Promise<Step[]> {
    const ids = [...new Set(group.map(({ chunk }) => chunk.id))];
    const query = tx.selectFrom('chunks').select('id').where('id', 'in', ids);
    const ours = new Set((await query.where(freeFor(this.flow.pod.member, 'claimedBy')).execute()).map(({ id }) => id));
    return group.filter(({ chunk: { id }, failure }) => {
      const kept = ours.has(id) && !this.lost.has(id);
      if (!kept || failure) this.lost.add(id);
      return kept;
    });
  }

  private async fail(tx: Db, chunk: ChunkRow, error: unknown): Promise<void> {
    const { flow } = this;
    if (error instanceof ChunksVoid) {
      const message = 'The table was rewritten while it was being loaded.';
      return requestReload(tx, flow.name, { table: chunk.table, reason: 'Rewritten', message, gap: false });
    }
    const problem = flow.problemOf(error);
    flow.log.warn({ table: chunk.table, reason: problem.reason }, problem.message);
    await failChunk(tx, chunk, problem, backoff(problem.stalled ? Infinity : chunk.attempts + 1, 15_000));
  }
}

/** Whether some chunk of the flow is still worth waiting for. */
export async function hasChunks(flow: Flow): Promise<boolean> {
  const query = flow.db.selectFrom('chunks').select('id').where('flow', '=', flow.name);
  return (await query.where('attempts', '<', CHUNK_ATTEMPTS).limit(1).execute()).length > 0;
}
