import { randomUUID } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import { stringify } from 'lossless-json';
import { pieceOf } from '../../runtime/formats/deflate/piece.js';
import type { Destination, Message } from '../../runtime/model/destination.js';
import { Payload } from '../../runtime/model/payload.js';
import type { Column, ObjectSchema } from '../../runtime/model/schema.js';
import { currentState, parseRecords, type Row } from './records.js';

export { LosslessNumber as Digits } from 'lossless-json';

/** For calls that nothing aborts. */
export const never = new AbortController().signal;

/** Columns by name, each a type or the rest of a `Column`. The key is `id` unless `rest` says otherwise. */
export function schemaOf(
  columns: Record<string, Column['type'] | Omit<Column, 'name'>>,
  rest: Partial<ObjectSchema> = {},
): ObjectSchema {
  return {
    object: 'invoice',
    origin: 'postgres:erp/sales.invoice',
    columns: Object.entries(columns).map(([name, type]) => ({ name, ...(typeof type === 'string' ? { type } : type) })),
    key: ['id'],
    recordFields: { variation: '_variation', timestamp: '_timestamp', deleted: '_deleted' },
    ...rest,
  };
}

/** A message of changes. Records get `_variation: 1` and `_deleted: false` unless they bring their own. */
export function messageOf(schema: ObjectSchema, records: Row[], rest: Partial<Message> = {}): Message {
  const lines = records.map(({ _variation = 1, _deleted = false, ...row }) => {
    return `${stringify({ ...row, _variation, _timestamp: '2026-01-02T03:04:05.678Z', _deleted })}\n`;
  });
  const payload = new Payload([pieceOf(Buffer.from(lines.join('')), lines.length)]);
  return { id: randomUUID(), kind: 'changes', schema, sealedAt: new Date('2026-01-02T23:59:59Z'), payload, ...rest };
}

/** Prepares the object and sends one message. */
export async function deliver(destination: Destination, schema: ObjectSchema, records: Row[]) {
  await destination.prepare(schema, never);
  await destination.send(messageOf(schema, records), never);
}

export async function readBackState(destination: Destination, schema: ObjectSchema) {
  const records = [];
  for await (const lines of destination.readBack!.records(schema, never)) records.push(parseRecords(lines));
  return currentState(records.flat(), schema.key);
}

/** The current state that these records make. */
export const stateOf = (schema: ObjectSchema, records: object[]) =>
  currentState(parseRecords(gunzipSync(Buffer.concat(messageOf(schema, records).payload.gzip()))));
