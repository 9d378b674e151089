import { parse, stringify } from 'lossless-json';
import { pieceOf } from '../../formats/deflate/piece.js';
import { slices } from '../../model/lists.js';
import { Payload } from '../../model/payload.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { Loader } from '../../model/source.js';
import { VOID_MARKER, type VoidMarker } from '../../model/void-marker.js';
import type { Capture } from '../capture/capture.js';
import { keysAtOnce } from '../load/loader.js';
import { keyIn, keyText, unsealed } from '../sealed-keys.js';
import { flowIdOf } from '../sharing.js';
import { schemaIdOf, stage, transform } from '../staging.js';
import { flowsVoidBelow } from './co-publishers.js';
import type { Difference } from './comparison.js';
import type { Subject } from './reading.js';

// Everything here is published under a variation that was reserved before the source was read, so it can never
// outrank a newer change.

/**
 * Each delete has the variation given with its key. Keep that below the rows that stay: after a change of type, a
 * reader may take the left-over key `"1"` and the present `1` for one.
 */
export async function publishDeletes(
  capture: Capture,
  { table, plan: { schema } }: Subject,
  deletes: Pick<Difference, 'key' | 'variation'>[],
): Promise<void> {
  const rows = deletes.map(({ key, variation }) => ({
    fields: (parse(key) as unknown[]).map((value, index): Field => [schema.key[index]!, value]),
    variation,
  }));
  await publish(capture, table.name, schema, rows, true);
}

/** Reads the rows with these keys again, and publishes them as they are now. Returns how many fail their transforms. */
export async function publishRows(
  capture: Capture,
  { loader, signal }: { loader: Required<Loader>; signal: AbortSignal },
  { table, plan }: Subject,
  rows: Pick<Difference, 'key' | 'sealedKey'>[],
  variation: number,
): Promise<number> {
  const { flow, lease } = capture;
  const values = rows.map(({ key, sealedKey }) =>
    sealedKey
      ? keyIn(table, unsealed(plan, sealedKey)!)
      : (parse(key) as unknown[]).slice(table.constant ? 1 : 0).map(keyText),
  );
  let failed = 0;
  for (const some of slices(values, keysAtOnce(flow))) {
    for await (const rows of loader.fetch(table, some, signal)) {
      if (rows.count === 0) continue;
      const all = await transform(flow, 'load', [{ rows, plan: await flow.plan(rows.table), variation }]);
      const outputs = all
        .filter(({ kind }) => kind !== 'failed')
        .map((each) => ({ ...each, kind: 'changes' as const }));
      for (const { kind, pieces } of all) if (kind === 'failed') failed += new Payload(pieces).records;
      await stage(flow, { outputs, lease }, signal);
    }
  }
  return failed;
}

/** Tells consumers that cannot be read back to drop what a table's records said below `variation`. */
export async function publishVoidMarkers(
  capture: Capture,
  { table, schema }: Subject,
  variation: number,
): Promise<void> {
  const marker: Omit<VoidMarker, 'flow'> = {
    object: schema.object,
    table: table.name,
    schemaColumn: table.constant ? schema.key[0]! : null,
    schemaValue: table.constant?.value ?? null,
    belowVariation: variation,
  };
  const markers = (await flowsVoidBelow(capture.flow, table, variation)).map((name) => ({
    fields: Object.entries({ flow: flowIdOf(capture.flow, name), ...marker }),
    variation,
  }));
  await publish(capture, table.name, VOID_MARKER, markers, false);
}

type Field = [name: string, value: unknown];
type Row = { fields: Field[]; variation: number };

async function publish(
  { flow, lease, signal }: Capture,
  table: string,
  schema: ObjectSchema,
  rows: Row[],
  deleted: boolean,
): Promise<void> {
  if (rows.length === 0) return;
  const now = Date.now();
  const names = schema.recordFields;
  const ending: Field[] = [
    [names.timestamp, new Date(now).toISOString()],
    [names.deleted, deleted],
  ];
  const property = ([name, value]: Field): string => `${JSON.stringify(name)}:${stringify(value)}`;
  const lineOf = ({ fields, variation }: Row): string =>
    `{${[...fields, [names.variation, variation] as Field, ...ending].map(property).join()}}\n`
      .replaceAll('\u2028', '\\u2028')
      .replaceAll('\u2029', '\\u2029');
  const pieces = [...slices(rows)].map((some) => pieceOf(Buffer.from(some.map(lineOf).join('')), some.length));
  const variation = rows.reduce((lowest, row) => Math.min(lowest, row.variation), Infinity);
  const counts = { variation, deletes: deleted ? rows.length : 0, committedAt: now, readAt: now };
  const output = { table, kind: 'changes' as const, schema, schemaId: schemaIdOf(schema), pieces, ...counts };
  await stage(flow, { outputs: [output], lease }, signal);
}
