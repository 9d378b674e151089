import { isDeepStrictEqual } from 'node:util';
import { editPayload } from '../../formats/records/properties.js';
import type { Prepared, Receipt } from '../../model/destination.js';
import { digest } from '../../model/digest.js';
import { Rejected, Throttled } from '../../model/errors.js';
import { linesOf, type Payload, type Piece, pieceOf } from '../../model/payload.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { SourceTable } from '../../model/source.js';
import { VOID_MARKER } from '../../model/void-marker.js';
import { abortable, backoff } from '../../model/waiting.js';
import {
  countErrors,
  hasPendingBefore,
  LONGEST_PAUSE_MS,
  markDelivered,
  markFailed,
  postpone,
  replaceMessage,
  sweepFirstLoad,
} from '../../store/deliveries.js';
import { startAfresh } from '../../store/flows.js';
import { dropSuperseded } from '../../store/loads.js';
import { readPayload, readSchema, saveSchemas } from '../../store/outbox.js';
import { topicOf } from '../../store/queues.js';
import { record } from '../../store/recording.js';
import { readRemains, saveRemains } from '../../store/remains.js';
import { type Db, definitionOf, type MessageRow, parsed } from '../../store/rows.js';
import { readTable, requestReload, tablesOf, updateTable } from '../../store/tables.js';
import type { Flow } from '../flow.js';
import * as metrics from '../metrics.js';
import { checkRank } from '../ranking.js';
import { claimLifetimeMs, claimObject, writerOf } from '../sharing.js';
import { schemaIdOf } from '../staging.js';
import { type Concealment, concealmentOf } from './concealing.js';

/** With the backoff between them, these span about 8 s. */
const QUICK_ATTEMPTS = 6;
/** Being asked to slow down is no fault, so it takes longer to count as one. */
const THROTTLED_ATTEMPTS = 30;
/** Rejected messages are halved until a table has this many in Error, so that not every row becomes a message. */
const MOST_ISOLATED = 1000;
const LAST_MESSAGE_WAIT_MS = 200;

type Ready = Pick<Prepared, 'inherited'> & Concealment;

/** Delivers one flow's messages, one attempt at a time. */
export class Courier {
  /** On the monotonic clock. */
  pausedUntil = 0;
  private readonly prepared = new Map<string, { id: string; until: number; ready: Promise<Ready> }>();
  /** Messages that were sent but not yet marked delivered, so that a failing store does not make them go twice. */
  private readonly unmarked = new Map<string, Receipt>();

  constructor(
    readonly flow: Flow,
    private readonly signal: AbortSignal,
  ) {}

  async deliver(message: MessageRow): Promise<void> {
    const { flow, signal } = this;
    const payload = await readPayload(flow.db, message.id);
    // Another pod has delivered it since it was claimed here.
    if (payload.records !== message.records) return;
    let ready: Ready | undefined;
    let records = payload;
    try {
      if (await this.mustGoLast(message)) return;
      ready = await this.prepare(message);
      if (ready.edit) records = (await editPayload(payload, ready.edit)).payload;
      if (message.records > 0 && !this.unmarked.has(message.id))
        this.unmarked.set(message.id, (await this.send(message, ready.schema, records)) ?? {});
    } catch (error) {
      if (signal.aborted) return;
      return this.fail(message, error, ready && payload);
    }
    const { schema, inherited } = ready;
    await flow.write(async (tx) => {
      if (inherited && message.kind === 'load' && schema.key.length > 0)
        await sweepFirstLoad(tx, message, schema.object);
      const delivered = await markDelivered(tx, message.id, this.unmarked.get(message.id)?.rescued);
      // The message was sealed before the flow's destination became a topic, so its records go there now.
      if (delivered && message.records > 0 && topicOf(flow.traits)) {
        const schemaId = schemaIdOf(schema);
        await saveSchemas(tx, new Map([[schemaId, schema]]));
        const outputs = [{ ...message, schema, schemaId, pieces: records.pieces }];
        await record(tx, flow.traits, [{ outputs, last: true }]);
      }
    });
    payload.release();
    this.unmarked.delete(message.id);
    if (message.records > 0) count(message);
    if (message.kind === 'load') flow.work.wake();
  }

  private async send(message: MessageRow, schema: ObjectSchema, payload: Payload): Promise<Receipt | void> {
    const { id, variation, sequence, batchSize } = message;
    const batch = sequence === null ? undefined : { id: String(variation), sequence, size: batchSize ?? undefined };
    const kind = message.kind === 'load' ? 'load' : 'changes';
    const sealedAt = new Date(message.sealedAt as number);
    const destination = await this.flow.destination();
    if (!destination.send) return;
    return abortable(destination.send({ id, kind, schema, sealedAt, batch, payload }, this.signal), this.signal);
  }

  private async prepare(message: MessageRow): Promise<Ready> {
    const { flow, signal } = this;
    const row = await readTable(flow.db, flow.name, message.table);
    const table = parsed<SourceTable>(row?.definition);
    const baseWriter = await writerOf(flow, row);
    const prepare = async (isRenewal: boolean): Promise<Ready> => {
      const sealed = await readSchema(flow.db, message.schemaId);
      // The object may have passed to another origin since the message was sealed.
      const isOwn = table?.object === sealed.object && row!.loadable === 1;
      const { schema, edit } = concealmentOf(
        isOwn ? { ...sealed, origin: table.origin } : sealed,
        flow.context.shaping(),
      );
      const writer = { ...baseWriter, mayTakeOver: isOwn };
      const isShared = schema.origin === VOID_MARKER.origin;
      const prepared = await claimObject(flow, schema, isShared ? undefined : writer, signal);
      if (prepared.emptied) await flow.write((tx) => refill(tx, message, schema.object));
      if (row && !isRenewal) await checkRank(flow, { table: row, message, schema }, signal);
      const { revision = 0 } = prepared;
      if (writer.shape && revision > writer.revision) await flow.write((tx) => outrank(tx, message, revision));
      if (prepared.moved && message.schemaId === row?.schemaId) await this.noteMoves(schema.object, prepared.moved);
      return { schema, edit, inherited: prepared.inherited };
    };
    const id = digest(baseWriter, table?.origin);
    const last = this.prepared.get(message.schemaId);
    // Another publisher may take the object over at any time, so the claim is looked at again and again.
    if (last?.id !== id || performance.now() > last.until) {
      const ready = last?.id === id ? last.ready.then(() => prepare(true)) : prepare(false);
      this.prepared.set(message.schemaId, { id, until: performance.now() + claimLifetimeMs(flow), ready });
    }
    return this.prepared.get(message.schemaId)!.ready;
  }

  private async noteMoves(object: string, moved: Required<Prepared>['moved']): Promise<void> {
    const { flow } = this;
    if (isDeepStrictEqual((await readRemains(flow.db, flow.name, object)).moved ?? [], moved)) return;
    await flow.write(async (tx) =>
      saveRemains(tx, flow.name, { ...(await readRemains(tx, flow.name, object)), moved }),
    );
  }

  /** Postpones a load's last message until the others are sent. It carries their count, which halving can raise. */
  private async mustGoLast(message: MessageRow): Promise<boolean> {
    const { flow } = this;
    if (message.batchSize === null || !(await flow.destination()).numbersLoads) return false;
    if (!(await hasPendingBefore(flow.db, message))) return false;
    await flow.write((tx) => postpone(tx, message.id, LAST_MESSAGE_WAIT_MS));
    setTimeout(() => flow.pod.sealed.wake(), LAST_MESSAGE_WAIT_MS + 5).unref();
    return true;
  }

  /** `sent` is unset if the failure came before any record was offered. */
  private async fail(message: MessageRow, error: unknown, sent: Payload | undefined): Promise<void> {
    const { flow } = this;
    const problem = flow.problemOf(error);
    metrics.deliveryFailures.inc({ flow: flow.name, reason: problem.reason });
    const rejected = error instanceof Rejected;
    if (!sent || !(rejected || error instanceof Throttled)) this.prepared.delete(message.schemaId);
    if (
      rejected &&
      sent &&
      sent.records > 1 &&
      (await countErrors(flow.db, flow.name, message.table)) < MOST_ISOLATED
    ) {
      const parts = await halves(sent);
      return flow.write((tx) => replaceMessage(tx, message.id, parts));
    }

    const retryInMs = retryDelay(error, problem.stalled, message.attempts + 1);
    if (error instanceof Throttled) this.pausedUntil = performance.now() + error.retryAfterMs;
    await flow.write(async (tx) => {
      await markFailed(tx, message.id, { problem, retryInMs, detail: rejected ? error.detail : undefined });
      await dropSuperseded(tx, flow.name, message.table);
    });
    const facts = { table: message.table, message: message.id, reason: problem.reason };
    if (retryInMs === undefined) return flow.log.error(facts, problem.message);
    flow.log.debug(facts, problem.message);
    setTimeout(() => flow.pod.sealed.wake(), retryInMs + 5).unref();
  }
}

/** Reloads the tables of an object that was emptied. A table is skipped if this message begins its load. */
async function refill(tx: Db, { flow, table, sequence }: MessageRow, object: string): Promise<void> {
  const message = `${object} was removed from the destination. Unless a reload is under way, run: sluice reload ${flow}`;
  for (const row of await tablesOf(tx, flow)) {
    if (row.phase === 'Refused' || definitionOf(row).object !== object) continue;
    if (row.name !== table || sequence !== 1)
      await requestReload(tx, flow, { table: row.name, reason: 'ObjectRemoved', message, gap: true });
  }
}

/** Takes over the object's higher revision and starts afresh, so that the records sent again outrank its own. */
async function outrank(tx: Db, { flow, table }: MessageRow, revision: number): Promise<void> {
  await updateTable(tx, flow, table).set({ revision }).where('revision', '<', revision).execute();
  await startAfresh(tx, flow);
}

function retryDelay(error: unknown, stalled: boolean, attempts: number): number | undefined {
  if (error instanceof Throttled) {
    const pause = Math.max(error.retryAfterMs, backoff(attempts, 2000));
    return attempts < THROTTLED_ATTEMPTS ? Math.min(pause, LONGEST_PAUSE_MS) : undefined;
  }
  const hopeless = stalled || error instanceof Rejected;
  return hopeless || attempts >= QUICK_ATTEMPTS ? undefined : backoff(attempts, 4000);
}

async function halves(payload: Payload): Promise<Piece[][]> {
  const cut = <T>(items: T[]): T[][] => [items.slice(0, items.length >> 1), items.slice(items.length >> 1)];
  if (payload.pieces.length > 1) return cut(payload.pieces);
  const lines: Buffer[] = [];
  for await (const ndjson of payload.ndjson()) for (const line of linesOf(ndjson)) lines.push(line);
  return cut(lines).map((half) => [pieceOf(Buffer.concat(half), half.length)]);
}

function count({ flow, kind, records, bytes, sealedBy, committedAt }: MessageRow): void {
  metrics.countRecords(flow, 'delivered', { records, bytes });
  metrics.messageSize.observe({ flow, sealed_by: sealedBy as string }, bytes);
  if (kind === 'changes') metrics.deliveryLag.observe({ flow }, Math.max(0, Date.now() - committedAt) / 1000);
}
