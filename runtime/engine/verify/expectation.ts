import { parse, stringify } from 'lossless-json';
import pLimit from 'p-limit';
import { fingerprintsOf } from '../../formats/fingerprints/fingerprints.js';
import { type Fingerprint, pack, type Packed, unpack } from '../../formats/fingerprints/packed.js';
import { lineWriter } from '../../formats/records/cells.js';
import type { ReadBack } from '../../model/destination.js';
import { keyColumnsOf, type ObjectSchema } from '../../model/schema.js';
import { definitionOf } from '../../store/rows.js';
import { hasHashedKey } from '../../transform/plan.js';
import { UNMATCHABLE } from './comparison.js';
import type { Reading, Subject } from './reading.js';

/** Turns NDJSON lines from the source into what the destination should give back for them. It may use the lines up. */
export type Expectation = (lines: Buffer) => Promise<Packed>;

export async function ofRecords({ flow, readBack, signal }: Reading, { schema }: Subject): Promise<Expectation> {
  const convert = await readBack.conversion?.(schema, signal);
  const inTurn = pLimit(1);
  const hasSealedKeys = hasHashedKey(schema);
  return async (ndjson) => {
    const asStored = convert && (await inTurn(convert, ndjson));
    return (await flow.pod.transformers.fingerprint({ schema, ndjson, asStored, hasSealedKeys })).rows;
  };
}

/** The expectation for rows that failed a transform. They have the source's names, and only their key is used. */
export async function ofFailedRows({ readBack, signal }: Reading, { row, schema }: Subject): Promise<Expectation> {
  const { constant, key } = definitionOf(row);
  const names = constant ? [constant.name, ...key] : key;
  const columns = keyColumnsOf(schema).map((column, at) => ({ ...column, name: names[at]! }));
  const failures = { ...schema, columns, key: names };
  const asStored = await keysAsStored(readBack, schema, signal);
  return async (lines) => {
    const rows = await asStored(unpack(fingerprintsOf(lines, failures, hasHashedKey(schema))));
    return pack(rows.map((each) => ({ ...each, hash: UNMATCHABLE })));
  };
}

/** Gives fingerprints their keys as the destination would store them. */
export async function keysAsStored(
  readBack: ReadBack,
  schema: ObjectSchema,
  signal: AbortSignal,
): Promise<(rows: Fingerprint[]) => Promise<Fingerprint[]>> {
  const keyOnly = { ...schema, columns: keyColumnsOf(schema) };
  const asStored = await readBack.conversion?.(keyOnly, signal);
  if (!asStored) return (rows) => Promise.resolve(rows);
  const lineOf = lineWriter(schema.key);
  return async (rows) => {
    const lines = Buffer.from(rows.map(({ spelledKey }) => lineOf(cellsOf(spelledKey))).join(''));
    return unpack(fingerprintsOf(await asStored(lines), keyOnly)).map(({ key, spelledKey }, at) => ({
      ...rows[at]!,
      key,
      spelledKey,
      sourceKey: rows[at]!.spelledKey,
    }));
  };
}

const cellsOf = (key: string): string[] => (parse(key) as unknown[]).map((value) => stringify(value)!);
