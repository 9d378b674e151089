import { digest } from '../model/digest.js';
import { type Problem, Stalled } from '../model/errors.js';
import { Payload } from '../model/payload.js';
import type { ObjectSchema } from '../model/schema.js';
import type { Rows } from '../model/source.js';
import { hasEvents } from '../model/traits.js';
import type { Output } from '../store/batcher.js';
import { hasPending } from '../store/deliveries.js';
import { countInRun } from '../store/history.js';
import { append, saveSchemas, sealOpen, type SealRules } from '../store/outbox.js';
import { topicOf } from '../store/queues.js';
import { isTopicFull, type Parcel, record } from '../store/recording.js';
import type { Db, FlowRow } from '../store/rows.js';
import type { Job, TablePlan } from '../transform/job.js';
import type { Flow } from './flow.js';
import { countRecords } from './metrics.js';

export interface Transformed extends Output {
  schema: ObjectSchema;
}

export interface Stamped {
  rows: Rows;
  plan: TablePlan;
  variation: number;
  forComparison?: boolean;
}

const schemaIds = new WeakMap<ObjectSchema, string>();

export function schemaIdOf(schema: ObjectSchema): string {
  if (!schemaIds.has(schema)) schemaIds.set(schema, digest(schema));
  return schemaIds.get(schema)!;
}

/** Enough to keep every transformer busy while one group is being synced. */
export function bytesInFlight(flow: Flow, jobBytes = 2 ** 21): number {
  return (2 * flow.pod.transformers.threads + 2) * jobBytes;
}

/** Roughly the memory that rows take until they are staged. The minimum limits how many small batches can queue. */
export function weightOf(batch: Rows[]): number {
  return batch.reduce((sum, rows) => sum + weightOfRows(rows), 16_000);
}

function weightOfRows(rows: Rows): number {
  if (rows.format !== 'values') return 'bytes' in rows ? rows.bytes.length : rows.text.length + rows.lengths.byteLength;
  // A large value, such as a document, comes in a batch of its own. So measuring the first row is enough.
  return (rows.rows[0] ?? []).reduce((sum, cell) => sum + (cell?.length ?? 0), rows.count * 1000);
}

export async function transform(flow: Flow, kind: Job['kind'], batch: Stamped[]): Promise<Transformed[]> {
  if (batch.length === 0) return [];
  const readAt = Date.now();
  const pieceBytes = (await sealRules(flow))[kind].limit;
  const results = await flow.pod.transformers.run(
    batch.map(({ rows: { table: _, ...rows }, ...stamp }) => ({
      ...stamp,
      rows,
      kind,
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
      const problem: Problem = { reason: failed.reason, message: failed.message, stalled: false };
      outputs.push({
        ...common,
        kind: 'failed',
        pieces: failed.pieces,
        deletes: 0,
        committedAt: readAt,
        problem: JSON.stringify(problem),
        detail: failed.detail,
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
  /** The same outputs grouped by event, for a source that decides where events begin and end. */
  parcels?: Parcel[];
  lease?: number;
  /** Runs first in the transaction, and may narrow the outputs. */
  before?: (tx: Db) => Promise<Transformed[]>;
  /** Stores the position that the outputs reach, in the same transaction. */
  after?: (tx: Db, row: FlowRow, events: number[]) => Promise<unknown>;
}

/** Stages outputs in one synced transaction, as soon as the flow's share of the outbox has room. */
export async function stage(flow: Flow, staging: Staging, signal: AbortSignal): Promise<void> {
  await flow.progress.until(async () => {
    if (await tryStage(flow, staging)) return true;
    if (!flow.pod.once || (await hasPending(flow.db, flow.name))) return false;
    if (await tryStage(flow, staging)) return true;
    throw new Stalled('OutboxFull', 'The outbox is full of what cannot be delivered. See: sluice status');
  }, signal);
}

/** False, with nothing staged, if the outbox or the flow's topic is full. */
export async function tryStage(flow: Flow, { outputs, parcels, lease, before, after }: Staging): Promise<boolean> {
  const { pod, traits } = flow;
  const rules = await sealRules(flow);
  const topic = topicOf(traits);
  const loading = outputs.some(({ kind }) => kind === 'load');
  const touched = await flow.write(async (tx, row) => {
    if (outputs.length > 0 && !(await hasRoom(tx, flow, row, loading))) return undefined;
    const kept = (await before?.(tx)) ?? outputs;
    const appended = await append(tx, row, topic ? kept.filter(({ kind }) => kind === 'failed') : kept, rules);
    const opened = new Set(appended.opened.map(({ schemaId }) => schemaId));
    const introduced = kept.filter(({ schemaId }) => topic ?? opened.has(schemaId));
    await saveSchemas(tx, new Map(introduced.map(({ schemaId, schema }) => [schemaId, schema])));
    await countInRun(tx, row.run, kept);
    const events = hasEvents(traits) ? await record(tx, traits, parcels ?? asOneParcel(flow, kept)) : [];
    await after?.(tx, row, events);
    return appended;
  }, lease);
  if (loading || !touched || touched.messages.some(({ state }) => state === 'Pending')) pod.sealed.wake();
  if (!touched) return false;
  if (touched.opened.length > 0) pod.opened.wake();
  if (topic) pod.published.wake();
  const staged = new Payload(outputs.flatMap((output) => output.pieces));
  for (const stage of topic ? ['staged', 'delivered'] : ['staged']) countRecords(flow.name, stage, staged);
  staged.release();
  return true;
}

export async function hasRoom(tx: Db, flow: Flow, row: FlowRow, loading: boolean): Promise<boolean> {
  const { outboxBytes } = flow.settings;
  const topic = topicOf(flow.traits);
  if (!isFull(row, outboxBytes, loading)) return !topic || !(await isTopicFull(tx, topic, outboxBytes));
  // Open messages hold the space too, and could otherwise wait for a size that they cannot reach.
  if (!(await hasPending(tx, flow.name))) await sealOpen(tx, flow.name, 'OutboxFull');
  return false;
}

/** A scheduled run is one publication. Otherwise each staging is one, which keeps a subscriber's reply small. */
function asOneParcel({ manifest, traits, pod }: Flow, outputs: Transformed[]): Parcel[] {
  const isBatch = traits.destination.topic && (manifest.spec.schedule !== undefined || pod.once);
  return outputs.length > 0 ? [{ outputs, last: !isBatch }] : [];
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
