import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import type { PublicationFlow } from '../../../crds/index.js';
import { bodHeadersOf } from '../../formats/reading/bod.js';
import { confirmBod } from '../../formats/writing/confirm-bod.js';
import type { Message } from '../../model/destination.js';
import type { Document } from '../../model/documents.js';
import { Rejected } from '../../model/errors.js';
import { slices } from '../../model/lists.js';
import { linesOf } from '../../model/payload.js';
import { encodeRecord, type Headers } from './codec.js';
import type { KinesisRecord } from './stream.js';

export type KinesisDestinationSpec = NonNullable<PublicationFlow['spec']['destination']['kinesis']>;

/** The size limit of a record. Kinesis counts the partition key too. */
export const RECORD_BYTES = 1_000_000;
export const sizeOf = ({ Data, PartitionKey }: KinesisRecord): number => Data.length + PartitionKey.length;

/** One record for the message, or several if that would be too large. The same message always splits the same way. */
export async function recordsOf(message: Message, spec: KinesisDestinationSpec): Promise<KinesisRecord[]> {
  const pieces: Buffer[] = [];
  for await (const piece of message.payload.ndjson()) pieces.push(piece);
  const records: KinesisRecord[] = [];
  // A stack of the documents still to encode. The parts of a split message form a batch, and the last gives its size.
  const documents = [pieces.flatMap((piece) => [...linesOf(piece)])];
  for (let lines = documents.pop(), whole = true; lines; lines = documents.pop(), whole = false) {
    const sequence = records.length + 1;
    const batch = whole
      ? message.batch
      : { id: message.id, sequence, size: documents.length > 0 ? undefined : sequence };
    const headers = headersOf({ ...message, id: whole ? message.id : `${message.id}-${sequence}`, batch }, lines, spec);
    const record = { Data: encodeRecord(headers, Buffer.concat(lines)), PartitionKey: randomUUID() };
    const size = sizeOf(record);
    if (size <= RECORD_BYTES) records.push(record);
    else if (lines.length === 1) throw tooLarge({ ...headers, messageId: message.id }, size, 'row');
    else documents.push(...divide(lines, Math.ceil((1.1 * size) / RECORD_BYTES)).reverse());
    // Deflating blocks the thread that also reads the source, so let other work run.
    await setImmediate();
  }
  return records;
}

/** A document is never split. What its BODID says takes the place of the flow's own properties. */
export async function recordOfDocument(
  { content }: Document,
  { id, schema }: Message,
  spec: KinesisDestinationSpec,
): Promise<KinesisRecord> {
  const headers: Headers = {
    ...addressOf(id, schema.object, spec),
    additionalProperties: {
      documentId: id,
      source: schema.origin,
      ...spec.properties,
      ...(await bodHeadersOf(content)),
    },
  };
  const record = { Data: encodeRecord(headers, content), PartitionKey: randomUUID() };
  if (sizeOf(record) > RECORD_BYTES) throw tooLarge(headers, sizeOf(record), 'document');
  return record;
}

function addressOf(
  messageId: string,
  documentName: string,
  spec: KinesisDestinationSpec,
): Omit<Headers, 'additionalProperties'> {
  return { documentName, messageId, fromLogicalId: spec.logicalId, toLogicalId: spec.localLogicalId };
}

function divide(lines: Buffer[], parts: number): Buffer[][] {
  return [...slices(lines, Math.ceil(lines.length / parts))];
}

function headersOf({ id, schema, batch }: Message, lines: Buffer[], spec: KinesisDestinationSpec): Headers {
  return {
    ...addressOf(id, schema.object, spec),
    additionalProperties: {
      documentId: id,
      variationId: highestVariation(lines, schema.recordFields.variation),
      instances: lines.length,
      source: schema.origin,
      ...(batch && {
        batchId: batch.id,
        batchSequence: batch.sequence,
        batchSize: batch.size,
        batchRevision: 1,
        batchAbortIndicator: false,
      }),
      ...spec.properties,
    },
  };
}

/** The record fields end each line, so the last mention of the name is the field. */
function highestVariation(lines: Buffer[], field: string): bigint | undefined {
  const name = Buffer.from(`${JSON.stringify(field)}:`);
  let highest: bigint | undefined;
  for (const line of lines) {
    const start = line.lastIndexOf(name) + name.length;
    const digits = /^-?\d+/.exec(line.toString('latin1', start, start + 20))?.[0];
    if (digits && (highest === undefined || BigInt(digits) > highest)) highest = BigInt(digits);
  }
  return highest;
}

function tooLarge(headers: Headers, bytes: number, what: 'row' | 'document'): Rejected {
  const reason = 'RecordTooLarge';
  const description =
    `A ${what} of ${headers.documentName} takes ${bytes} bytes compressed, and a Kinesis record holds 1 MB. ` +
    (what === 'row'
      ? 'Leave its large column out with excludeColumns.'
      : 'Send it another way, and discard this message.');
  return new Rejected(reason, description, confirmBod(headers, reason, description));
}
