import { sql } from 'kysely';
import { z } from 'zod';
import type { Flow } from '../engine/flow.js';
import { groupBy, runsUpTo, slices } from '../model/lists.js';
import { Payload, PIECE_BYTES } from '../model/payload.js';
import { badRequest, Refusal } from '../model/refusal.js';
import { readEvent, servedAs } from '../store/events.js';
import { queueOf } from '../store/queues.js';
import type { Db, EventRow } from '../store/rows.js';
import { saveEvents, takeNumbers } from '../store/topics.js';

/** An aggregated reply takes no further publication once it is this large in the store, where it is compressed. */
const REPLY_STORED_BYTES = 4 * 2 ** 20;

/** Object names that would clash with a reply's own fields. They are served with one more leading underscore. */
const LIKE_A_REPLY_FIELD = /^_*(response(Status|ExtraMessage|Type)|aggregatedEventId|statsSuccessRows)$/;

const eventId = z
  .union(
    [
      z.int(),
      z
        .string()
        .regex(/^\d{1,15}$/)
        .transform(Number),
    ],
    'must be an event id',
  )
  .optional();

export const consumeRequest = z.strictObject({
  batchSize: z.coerce.number().int().min(1).max(5000).default(500).describe('The most publications in one reply.'),
  aggregated: z.union([z.boolean(), z.stringbool()]).default(true).describe('If false, only the oldest publication.'),
  requestType: z
    .enum(['PROCESS', 'REPROCESS', 'RECONSUME'])
    .default('PROCESS')
    .describe('The last two serve `eventId` again.'),
  eventId: eventId.describe('The `aggregatedEventId` of an earlier reply.'),
  publicationEventId: eventId.describe('Serve only this publication.'),
  ackEventId: eventId.describe('The `aggregatedEventId` of the last reply, once its rows are safe.'),
});
export type ConsumeRequest = z.output<typeof consumeRequest>;

export interface Serving {
  id: number;
  events: EventRow[];
}

/** Applies the acknowledgement, and picks what to serve. What was served and not acknowledged is served again first. */
export function takeServing(flow: Flow, request: ConsumeRequest): Promise<Serving | undefined> {
  return flow.write(async (tx) => {
    const number = await takeNumbers(tx, 1);
    if (request.ackEventId !== undefined) await acknowledge(tx, flow, request.ackEventId, number);
    if (request.requestType !== 'PROCESS') {
      if (request.eventId === undefined) throw badRequest(`${request.requestType} needs an eventId.`);
      return earlier(tx, flow, request.eventId);
    }
    const queue = tx.selectFrom('events').selectAll().where('topic', '=', queueOf(flow.name)).where('open', '=', 0);
    const unacknowledged = await queue.where('status', '=', 'Processing').limit(1).executeTakeFirst();
    if (unacknowledged) return earlier(tx, flow, unacknowledged.servedAs as number);
    const waiting = await queue
      .where('status', '=', 'Delayed')
      .$if(request.publicationEventId !== undefined, (query) =>
        query.where('consumed', '=', request.publicationEventId!),
      )
      .orderBy('place')
      .limit(request.aggregated ? request.batchSize : 1)
      .execute();
    return waiting.length > 0 ? serve(tx, waiting, request.aggregated ? number : undefined) : undefined;
  });
}

async function earlier(tx: Db, flow: Flow, id: number): Promise<Serving> {
  const event = await readEvent(tx, id);
  const events = event?.type === 'Aggregated Subscription' ? await servedAs(tx, id) : event ? [event] : [];
  const rows = events.reduce((sum, part) => sum + part.rows, 0);
  const served = events.every((part) => part.servedAs !== null && part.topic === queueOf(flow.name));
  if (served && event?.flow === flow.name && rows === event.rows) return { id, events };
  throw new Refusal(404, 'UnknownEvent', `Event ${id} was not served to this subscriber, or has expired.`);
}

async function serve(tx: Db, waiting: EventRow[], aggregatedId: number | undefined): Promise<Serving> {
  let size = 0;
  const events = waiting.filter(({ storedBytes }) => (size += storedBytes) - storedBytes < REPLY_STORED_BYTES);
  const id = aggregatedId ?? events[0]!.id;
  await mark(tx, events, { status: 'Processing', servedAs: id });
  if (aggregatedId !== undefined) {
    const total = (field: 'rows' | 'failedRows'): number => events.reduce((sum, event) => sum + event[field], 0);
    const own = {
      id,
      startedAt: Date.now(),
      rows: total('rows'),
      failedRows: total('failedRows'),
      topic: null,
      place: null,
    };
    await saveEvents(tx, [{ ...events[0]!, ...own, type: 'Aggregated Subscription', status: 'Processing' }], []);
  }
  return { id, events };
}

async function acknowledge(tx: Db, flow: Flow, id: number, nextId: number): Promise<void> {
  // A caller that missed the reply acknowledges again, and by then the event may have been removed.
  // That is no error, since an event is only removed after it was acknowledged.
  const event = await readEvent(tx, id);
  if (event ? event.flow === flow.name && event.status === 'Complete' : id < nextId) return;
  const { events } = await earlier(tx, flow, id);
  const open = events.filter(({ status }) => status === 'Processing');
  if (open.length > 0) await mark(tx, [{ id }, ...open], { status: 'Complete', endedAt: Date.now() });
}

async function mark(tx: Db, events: { id: number }[], changes: Partial<EventRow>): Promise<void> {
  for (const ids of slices(events.map(({ id }) => id)))
    await tx.updateTable('events').set(changes).where('id', 'in', ids).execute();
}

/** The reply, a piece at a time: rows under their objects' names, then the status. */
export async function* replyOf(db: Db, { id, events }: Serving): AsyncGenerator<string | Buffer> {
  const ids = events.map((event) => event.id);
  const entries = db.selectFrom('entries').orderBy('event').orderBy('position');
  const index = await entries.select(['object', 'event', 'position', 'bytes']).where('event', 'in', ids).execute();
  let rows = 0;
  yield '{';
  for (const [object, places] of groupBy(index, (entry) => entry.object)) {
    let separator = `${JSON.stringify(LIKE_A_REPLY_FIELD.test(object) ? `_${object}` : object)}:[`;
    // One query for each entry would outlast the caller's patience when the store is slow.
    for (const run of runsUpTo(places, PIECE_BYTES)) {
      const [first, last] = [run[0]!, run.at(-1)!];
      const pieces = await entries
        .selectAll()
        .where('event', 'in', [...new Set(run.map(({ event }) => event))])
        .where('object', '=', object)
        .where(sql<boolean>`(event, "position") >= (${first.event}, ${first.position})`)
        .where(sql<boolean>`(event, "position") <= (${last.event}, ${last.position})`)
        .execute();
      const piece = new Payload(pieces).joined();
      for await (const lines of new Payload([piece]).ndjson()) {
        for (let at = lines.indexOf('\n'); at >= 0; at = lines.indexOf('\n', at)) lines.write(',', at);
        yield* [separator, lines.subarray(0, -1)];
        separator = ',';
      }
      rows += piece.records;
    }
    yield '],';
  }
  // Ending early leaves the JSON unfinished, so that rows which expired meanwhile cannot go missing unnoticed.
  if (rows !== events.reduce((sum, event) => sum + event.rows, 0))
    throw new Error('The event expired while it was served');
  yield JSON.stringify({
    ...replyStatus('SUCCESS', ''),
    aggregatedEventId: String(id),
    statsSuccessRows: String(rows),
  }).slice(1);
}

export function replyStatus(
  responseStatus: 'SUCCESS' | 'FAILURE',
  responseExtraMessage: string,
): Record<string, string> {
  return { responseStatus, responseExtraMessage, responseType: 'application/json' };
}
