import { isDeepStrictEqual } from 'node:util';
import { editPayload } from '../../formats/records/properties.js';
import type { Message, Prepared, Receipt, Settled } from '../../model/destination.js';
import { digest } from '../../model/digest.js';
import { Rejected, Stalled, Throttled } from '../../model/errors.js';
import type { Payload } from '../../model/payload.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { SourceTable } from '../../model/source.js';
import { VOID_MARKER } from '../../model/void-marker.js';
import { abortable, backoff } from '../../model/waiting.js';
import {
  countErrors,
  endsLoad,
  hasPendingBefore,
  LONGEST_PAUSE_MS,
  markDelivered,
  markFailed,
  noteRefusedRows,
  postpone,
  replaceMessage,
  sweepFirstLoad,
} from '../../store/deliveries.js';
import { startAfresh } from '../../store/flows.js';
import { dropSuperseded } from '../../store/loads.js';
import { readPayload, readSchema, saveSchemas } from '../../store/outbox.js';
import { topicOf } from '../../store/queues.js';
import { record } from '../../store/recording.js';
import { addNotices, readRemains, saveRemains } from '../../store/remains.js';
import { type Db, definitionOf, type MessageRow, parsed } from '../../store/rows.js';
import { standingStall } from '../../store/stalls.js';
import { readTable, requestReload, tablesOf, updateTable } from '../../store/tables.js';
import type { Flow } from '../flow.js';
import * as metrics from '../metrics.js';
import { checkRank } from '../ranking.js';
import { claimLifetimeMs, claimObject, writerOf } from '../sharing.js';
import { schemaIdOf } from '../staging.js';
import { type Concealment, concealmentOf } from './concealing.js';
import { Isolator, type Split, type Trial, type Whole } from './isolating.js';
import { loadingWith, presentOf } from './object.js';
import { settledAfter } from './settled.js';

/** With the backoff between them, these span about 8 s. */
export const QUICK_ATTEMPTS = 6;
/** Being asked to slow down is no fault, so it takes longer to count as one. */
const THROTTLED_ATTEMPTS = 30;
/** Rejected messages are halved until a table has this many in Error, so that not every row becomes a message. */
const MOST_ISOLATED = 1000;
const LAST_MESSAGE_WAIT_MS = 200;

type Ready = Pick<Prepared, 'inherited'> & Concealment;

interface Parcel {
  message: MessageRow;
  payload: Payload;
  /** The payload as it is sent, without what the flow now holds back. */
  records: Payload;
}

/** Delivers one flow's messages, one attempt at a time. */
export class Courier {
  /** On the monotonic clock. */
  pausedUntil = 0;
  private readonly prepared = new Map<string, { id: string; until: number; ready: Promise<Ready> }>();
  /** Messages that were sent but not yet marked delivered, so that a failing store does not make them go twice. */
  private readonly unmarked = new Map<string, Receipt>();
  private readonly isolator = new Isolator();

  constructor(
    readonly flow: Flow,
    private readonly signal: AbortSignal,
  ) {}

  /** `gather` claims further messages that can go in one commit with this one, up to so many bytes. */
  async deliver(message: MessageRow, gather?: (bytes: number) => Promise<MessageRow[]>): Promise<void> {
    const { flow, signal } = this;
    // Trying a whole backlog at each reset would use up a destination's quota.
    const stall = await standingStall(flow.db, message);
    if (stall) return this.fail(message, new Stalled(stall.reason, stall.message), false);
    const parcels = await this.parcelsOf([message]);
    if (parcels.length === 0) return;
    let ready: Ready | undefined;
    try {
      if (await this.mustGoLast(message)) return;
      ready = await this.prepare(message);
      const destination = await flow.destination();
      if (destination.commit && gather && message.kind === 'changes')
        parcels.push(...(await this.parcelsOf(await gather(destination.limits.changeMessageBytes - message.bytes))));
      await this.send(parcels, ready, { areWhole: true });
    } catch (error) {
      if (signal.aborted) return;
      // A rejection does not say which message is at fault, so each is tried alone.
      const isUnclear = error instanceof Rejected && parcels.length > 1;
      for (const each of parcels) {
        if (isUnclear) await this.deliver(each.message);
        else if (ready && error instanceof Rejected) await this.isolate(each, ready, error);
        else await this.fail(each.message, error, ready !== undefined);
      }
      return;
    }
    try {
      const isMarked = await this.mark(parcels, ready, !(await flow.destination()).endLoad);
      if (isMarked || (await this.endLoad(parcels[0]!, ready))) this.release(parcels);
    } finally {
      // Those of one commit must not be marked one by one: after a kill, an older one could come again alone.
      if (parcels.length > 1) for (const { message: sent } of parcels) this.unmarked.delete(sent.id);
    }
  }

  private async parcelsOf(messages: MessageRow[]): Promise<Parcel[]> {
    const parcels: Parcel[] = [];
    for (const message of messages) {
      const payload = await readPayload(this.flow.db, message.id);
      // If they differ, another pod has delivered it since it was claimed here.
      if (payload.records === message.records) parcels.push({ message, payload, records: payload });
    }
    return parcels;
  }

  /** Only whole messages tell what is settled, since the rest of one that is tried in parts is still to come. */
  private async send(parcels: Parcel[], { schema, edit }: Ready, { areWhole = false } = {}): Promise<void> {
    const { flow, signal } = this;
    for (const parcel of edit ? parcels : []) parcel.records = (await editPayload(parcel.payload, edit!)).payload;
    const unsent = parcels.filter(({ message }) => message.records > 0 && !this.unmarked.has(message.id));
    const destination = await flow.destination();
    if (unsent.length === 0 || !destination.send) return;
    const row = destination.endLoad && (await readTable(flow.db, flow.name, unsent[0]!.message.table));
    const duringLoad = row && (await loadingWith(flow, row)).length > 0;
    const rows = unsent.map(({ message }) => message);
    const settled = areWhole ? (): Promise<Settled | undefined> => settledAfter(flow, rows) : undefined;
    const messages = unsent.map(({ message, records }) => ({
      ...messageOf(message, schema, records),
      duringLoad,
      settled,
    }));
    const sending =
      messages.length > 1 ? destination.commit!(messages, signal) : destination.send(messages[0]!, signal);
    const receipt = await abortable(sending, signal);
    this.isolator.noteDelivery(unsent[0]!.message.table);
    for (const [at, { id }] of messages.entries()) this.unmarked.set(id, (at === 0 && receipt) || {});
  }

  /** Marks the messages as delivered. False, with nothing marked, for one that ends its load, unless it may. */
  private mark(parcels: Parcel[], { schema, inherited }: Ready, mayEndLoad: boolean): Promise<boolean> {
    const { flow } = this;
    return flow.joint.write(async (tx) => {
      for (const { message, records } of parcels) {
        if (!mayEndLoad && message.kind === 'load' && (await endsLoad(tx, message))) return false;
        if (inherited && message.kind === 'load' && schema.key.length > 0)
          await sweepFirstLoad(tx, message, schema.object);
        const delivered = await this.markSent(tx, message.id, schema);
        // The message was sealed before the flow's destination became a topic, so its records go there now.
        if (delivered && message.records > 0 && topicOf(flow.traits)) {
          const schemaId = schemaIdOf(schema);
          await saveSchemas(tx, new Map([[schemaId, schema]]));
          const outputs = [{ ...message, schema, schemaId, pieces: records.pieces }];
          await record(tx, flow.traits, [{ outputs, last: true }]);
        }
      }
      return true;
    });
  }

  private async markSent(tx: Db, id: string, { object }: ObjectSchema): Promise<boolean> {
    const { rescued, notices } = this.unmarked.get(id) ?? {};
    await addNotices(tx, this.flow.name, object, notices);
    return markDelivered(tx, id, rescued);
  }

  /** A load's last message stays in the outbox until the destination has ended the load, so that a kill cannot skip that. */
  private async endLoad(parcel: Parcel, ready: Ready): Promise<boolean> {
    const { flow, signal } = this;
    const { message } = parcel;
    try {
      const loading = await loadingWith(flow, await readTable(flow.db, flow.name, message.table));
      const destination = await flow.destination();
      if (loading.every((name) => name === message.table))
        await abortable(destination.endLoad!(ready.schema, signal), signal);
    } catch (error) {
      if (!signal.aborted) await this.fail(message, error, false);
      return false;
    }
    return this.mark([parcel], ready, true);
  }

  private release(parcels: Parcel[]): void {
    for (const { message, payload } of parcels) {
      payload.release();
      this.unmarked.delete(message.id);
      if (message.records > 0) count(message);
      if (message.kind === 'load') this.flow.work.wake();
    }
  }

  private async prepare(message: MessageRow): Promise<Ready> {
    const { flow, signal } = this;
    const row = await readTable(flow.db, flow.name, message.table);
    const table = parsed<SourceTable>(row?.definition);
    const baseWriter = await writerOf(flow, row, table);
    const prepare = async (isRenewal: boolean): Promise<Ready> => {
      const sealed = await readSchema(flow.db, message.schemaId);
      // The object may have passed to another origin since the message was sealed.
      const isOwn = table?.object === sealed.object && row!.loadable === 1;
      const { schema, edit } = concealmentOf(
        isOwn ? { ...sealed, origin: table.origin } : sealed,
        flow.context.shaping(),
      );
      const isFilled = table?.object === sealed.object && row!.phase !== 'Refused';
      const writer = { ...baseWriter, mayTakeOver: isOwn, present: isFilled ? () => presentOf(flow, row!) : undefined };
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

  /** Halves a rejected message, unless the destination refuses its rows one by one as it does the whole. */
  private async isolate({ message, payload }: Parcel, ready: Ready, rejection: Rejected): Promise<void> {
    const { flow } = this;
    const rowOf = ({ id, payload: { records, bytes } }: Trial): MessageRow => ({
      ...message,
      id,
      records,
      bytes,
      batchSize: null,
    });
    const send = (trial: Trial): Promise<void> =>
      this.send([{ message: rowOf(trial), payload: trial.payload, records: trial.payload }], ready);
    if ((await countErrors(flow.db, flow.name, message.table)) >= MOST_ISOLATED)
      return this.fail(message, rejection, true);
    let split: Split | Whole;
    try {
      split = await this.isolator.split(message, payload, rejection, send);
    } catch (error) {
      return this.signal.aborted ? undefined : this.fail(message, error, true);
    }
    if ('refusedRows' in split) {
      const { refusedRows } = split;
      if (payload.records === 1) return this.fail(message, rejection, true);
      await flow.write((tx) => noteRefusedRows(tx, message.id, refusedRows));
      return this.fail(message, asWhole(rejection), true);
    }

    metrics.deliveryFailures.inc({ flow: flow.name, reason: rejection.reason });
    const { taken, halves } = split;
    await flow.write(async (tx) => {
      const rest = taken
        ? await replaceMessage(tx, message.id, [taken.payload.pieces, halves.flat()], taken.id)
        : message.id;
      if (rest && halves.length > 1) await replaceMessage(tx, rest, halves);
      if (taken) await this.markSent(tx, taken.id, ready.schema);
    });
    if (!taken) return;
    this.unmarked.delete(taken.id);
    count(rowOf(taken));
  }

  /** `wasOffered` is false if the failure came before any record was. */
  private async fail(message: MessageRow, error: unknown, wasOffered: boolean): Promise<void> {
    const { flow } = this;
    const problem = flow.problemOf(error);
    metrics.deliveryFailures.inc({ flow: flow.name, reason: problem.reason });
    const rejected = error instanceof Rejected;
    if (!wasOffered || !(rejected || error instanceof Throttled)) this.prepared.delete(message.schemaId);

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

function messageOf(message: MessageRow, schema: ObjectSchema, payload: Payload): Message {
  const { id, variation, sequence, batchSize } = message;
  const batch = sequence === null ? undefined : { id: String(variation), sequence, size: batchSize ?? undefined };
  const kind = message.kind === 'load' ? 'load' : 'changes';
  return { id, kind, schema, sealedAt: new Date(message.sealedAt as number), batch, payload };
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

function asWhole({ reason, message, detail }: Rejected): Rejected {
  const advice = "Each row that was tried alone was refused too, so check the destination's settings for the object.";
  return new Rejected(reason, `${message} ${advice}`, detail);
}

function retryDelay(error: unknown, stalled: boolean, attempts: number): number | undefined {
  if (error instanceof Throttled) {
    const pause = Math.max(error.retryAfterMs, backoff(attempts, 2000));
    return attempts < THROTTLED_ATTEMPTS ? Math.min(pause, LONGEST_PAUSE_MS) : undefined;
  }
  const hopeless = stalled || error instanceof Rejected;
  return hopeless || attempts >= QUICK_ATTEMPTS ? undefined : backoff(attempts, 4000);
}

function count({ flow, kind, records, bytes, sealedBy, committedAt }: MessageRow): void {
  metrics.countRecords(flow, 'delivered', { records, bytes });
  metrics.messageSize.observe({ flow, sealed_by: sealedBy as string }, bytes);
  if (kind === 'changes') metrics.deliveryLag.observe({ flow }, Math.max(0, Date.now() - committedAt) / 1000);
}
