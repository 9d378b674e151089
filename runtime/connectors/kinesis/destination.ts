import { setTimeout as sleep } from 'node:timers/promises';
import { takingDocuments } from '../../kit/documents.js';
import type { FlowContext } from '../../model/context.js';
import type { Destination, Limits } from '../../model/destination.js';
import { Stalled, Throttled, Transient } from '../../model/errors.js';
import { RECORD_BYTES, recordOfDocument, recordsOf, sizeOf } from './documents.js';
import { kmsError } from './kms.js';
import { propertiesProblem } from './properties.js';
import { type KinesisRecord, KinesisStream } from './stream.js';

const DOCUMENTS_PER_REQUEST = 20;
const BYTES_PER_SHARD = 1_000_000;
const REQUEST_BYTES = 5_000_000;
/** The waits before failed entries are sent again. They start over whenever a record gets through. */
const BACKOFF_MS = [100, 200, 400, 800, 1600, 3200];

const LIMITS: Limits = {
  // This fits one record however badly it compresses, so a load's messages are never split and keep their numbers.
  loadMessageBytes: 0.7 * RECORD_BYTES,
  changeMessageBytes: 10_000_000,
  sealChanges: 'ByParameters',
};

export function openKinesis(context: FlowContext): Destination {
  const spec = context.flow.spec.destination.kinesis!;
  const problem = propertiesProblem(spec.properties);
  if (problem) throw new Stalled('UnknownProperty', `properties ${problem}.`);
  const connection = context.connection(spec.connectionRef, 'kinesis').kinesis!;
  const stream = new KinesisStream(connection, context);
  const rows: Destination = {
    address: ['kinesis', connection.stream, connection.region ?? '', connection.endpoint ?? ''],
    beyondErasure:
      'Kinesis cannot forget: records stay in the stream until its retention ends, and with its consumers.',
    limits: LIMITS,
    // A stream has no schema.
    prepare: async () => {},
    send: async (message, signal) => putAll(stream, await recordsOf(message, spec), signal),
    close: async () => stream.close(),
  };
  return takingDocuments(rows, {
    async ready(document, message) {
      const record = await recordOfDocument(document, message, spec);
      return (signal) => putAll(stream, [record], signal);
    },
  });
}

async function putAll(stream: KinesisStream, queue: KinesisRecord[], signal: AbortSignal): Promise<void> {
  for (let fruitless = 0; queue.length > 0;) {
    // Count the shards anew for each request that could fill more than one, to follow resharding.
    const shards = fitting(queue, BYTES_PER_SHARD) < queue.length ? await stream.openShards(signal) : 1;
    const request = queue.splice(0, fitting(queue, Math.min(shards * BYTES_PER_SHARD, REQUEST_BYTES)));
    const failures = await stream.put(request, signal);
    if (failures.length < request.length) fruitless = 0;
    if (failures.length === 0) continue;
    const wait = BACKOFF_MS[fruitless++];
    if (wait === undefined) throw kmsError(failures[0]!.code, stream.peer) ?? refusal(stream, failures[0]!.code);
    queue.unshift(...failures.map(({ record }) => record));
    await sleep(wait * (0.5 + Math.random() / 2), undefined, { signal });
  }
}

/** How many records, from the first, make up a request of at most this size. */
function fitting(queue: KinesisRecord[], bytes: number): number {
  let total = 0;
  return queue.slice(0, DOCUMENTS_PER_REQUEST).filter((record) => (total += sizeOf(record)) <= bytes).length;
}

function refusal({ peer }: KinesisStream, code: string): Error {
  if (code === 'ProvisionedThroughputExceededException') {
    return new Throttled(`The shards of ${peer} are saturated. Add shards.`, 1000);
  }
  return new Transient('Unavailable', `Records keep failing in ${peer}${/^\w{1,64}$/.test(code) ? ` (${code})` : ''}.`);
}
