import { digest } from '../digest.js';
import { type Problem, Stalled } from '../errors.js';
import { recordBytes, records } from '../metrics.js';
import { release } from '../release.js';
import type { ObjectSchema } from '../schema.js';
import type { Rows } from '../sources/source.js';
import type { Output } from '../store/batcher.js';
import { backlog } from '../store/deliveries.js';
import { append, saveSchemas, type SealRules, sealOpen } from '../store/outbox.js';
import type { Db, FlowRow, MessageRow } from '../store/rows.js';
import type { Job, TablePlan } from '../transform/job.js';
import type { Flow } from './flow.js';

export interface Transformed extends Output {
  schema: ObjectSchema;
}

export interface Stamped {
  rows: Rows;
  plan: TablePlan;
  variation: number;
}

const schemaIds = new WeakMap<ObjectSchema, string>();

export function schemaIdOf(schema: ObjectSchema): string {
  if (!schemaIds.has(schema)) schemaIds.set(schema, digest(schema));
  return schemaIds.get(schema)!;
}

/** Enough to keep every transformer busy while one group is being synced. */
export function bytesInFlight(flow: Flow): number {
  return (2 * flow.pod.transformers.threads + 2) * 2 ** 20;
}

/** Roughly the memory that rows take on their way. The floor bounds how many small batches can queue. */
export function weightOf(batch: Rows[]): number {
  return batch.reduce((sum, rows) => sum + ('bytes' in rows ? rows.bytes.length : rows.count * 1000), 16_000);
}

export async function transform(flow: Flow, kind: Job['kind'], batch: Stamped[]): Promise<Transformed[]> {
  if (batch.length === 0) return [];
  const readAt = Date.now();
  const pieceBytes = (await sealRules(flow))[kind].limit;
  const results = await flow.pod.transformers.run(
    batch.map(({ rows: { table: _, ...rows }, plan, variation }) => ({
      plan,
      rows,
      kind,
      variation,
      readAt,
      pieceBytes,
    })),
  );
  return results.flatMap(({ pieces, deletes, committedAt = readAt, addedColumns, failed }, index) => {
    const { plan, variation } = batch[index]!;
    const schema = addedColumns?.length
      ? { ...plan.schema, columns: [...plan.schema.columns, ...addedColumns] }
      : plan.schema;
    const common = { table: plan.table.name, schema, schemaId: schemaIdOf(schema), variation, readAt };
    const outputs: Transformed[] = [{ ...common, kind, pieces, deletes, committedAt: Math.round(committedAt) }];
    if (failed) {
      const problem: Problem = { reason: 'ExpressionFailed', message: failed.message, stalled: false };
      outputs.push({
        ...common,
        kind: 'failed',
        pieces: failed.pieces,
        deletes: 0,
        committedAt: readAt,
        problem: JSON.stringify(problem),
      });
    }
    return outputs.filter((output) => output.pieces.length > 0);
  });
}

export function isFull(row: Pick<FlowRow, 'outboxBytes' | 'loadBytes'>, limit: number, loading: boolean): boolean {
  return row.outboxBytes >= limit || (loading && row.loadBytes >= limit / 2);
}

export interface Staging {
  outputs: Transformed[];
  lease?: number;
  /** Runs first in the transaction, and may narrow the outputs. */
  before?: (tx: Db) => Promise<Transformed[]>;
  /** Stores the position that the outputs reach, in the same transaction. */
  after?: (tx: Db, row: FlowRow) => Promise<unknown>;
}

/** Stages outputs in one synced transaction, as soon as the flow's share of the outbox has room. */
export async function stage(flow: Flow, staging: Staging, signal: AbortSignal): Promise<void> {
  await flow.progress.until(async () => {
    if (await tryStage(flow, staging)) return true;
    if (!flow.pod.once || (await backlog(flow.db, flow.name)).Pending > 0) return false;
    if (await tryStage(flow, staging)) return true;
    throw new Stalled('OutboxFull', 'The outbox is full of messages in Error. See them with: sluice errors');
  }, signal);
}

/** False, with nothing staged, if the outbox is full. */
export async function tryStage(flow: Flow, { outputs, lease, before, after }: Staging): Promise<boolean> {
  const rules = await sealRules(flow);
  const loading = outputs.some(({ kind }) => kind === 'load');
  const messages = await flow.write(async (tx, row): Promise<MessageRow[] | undefined> => {
    if (outputs.length > 0 && isFull(row, flow.settings.outboxBytes, loading)) {
      // Open messages hold the space too, and could otherwise wait for a size that they cannot reach.
      if ((await backlog(tx, flow.name)).Pending === 0) await sealOpen(tx, flow.name, 'OutboxFull');
      return undefined;
    }
    const kept = (await before?.(tx)) ?? outputs;
    const touched = await append(tx, row, kept, rules);
    const opened = new Set(touched.opened.map(({ schemaId }) => schemaId));
    await saveSchemas(
      tx,
      new Map(kept.filter(({ schemaId }) => opened.has(schemaId)).map((o) => [o.schemaId, o.schema])),
    );
    await after?.(tx, row);
    if (touched.opened.length > 0) flow.pod.opened.ring();
    return touched.messages;
  }, lease);
  if (loading || !messages || messages.some(({ state }) => state === 'Pending')) flow.pod.sealed.ring();
  if (!messages) return false;
  count(flow, outputs);
  for (const { pieces } of outputs) for (const { data } of pieces) release(data);
  return true;
}

function count(flow: Flow, outputs: Output[]): void {
  const pieces = outputs.flatMap((output) => output.pieces);
  const labels = { flow: flow.name, stage: 'staged' };
  records.inc(
    labels,
    pieces.reduce((sum, piece) => sum + piece.records, 0),
  );
  recordBytes.inc(
    labels,
    pieces.reduce((sum, piece) => sum + piece.bytes, 0),
  );
}

async function sealRules(flow: Flow): Promise<SealRules> {
  const { loadMessageBytes, changeMessageBytes, sealChanges } = (await flow.destination()).limits;
  const enough = sealChanges === 'ByParameters' ? flow.settings.minMessageBytes : Infinity;
  return {
    load: { limit: loadMessageBytes, enough: Infinity },
    changes: { limit: changeMessageBytes, enough, eachOutput: !flow.context.microBatching },
    atOnce: sealChanges === 'AtOnce',
  };
}
