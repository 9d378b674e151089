import type { ReadBack } from '../destinations/destination.js';
import type { Flow } from '../engine/flow.js';
import { definitionOf } from '../engine/loads.js';
import { Pipeline } from '../engine/pipeline.js';
import { bytesInFlight, transform, type Transformed, weightOf } from '../engine/staging.js';
import { scoped, sleep } from '../engine/waiting.js';
import { groupBy } from '../lists.js';
import { Payload } from '../payload.js';
import type { ObjectSchema } from '../schema.js';
import { ChunksVoid, type Loader, type SourceTable } from '../sources/source.js';
import type { TableRow } from '../store/rows.js';
import { tablesOf } from '../store/tables.js';
import type { Comparison } from './comparison.js';
import { Fingerprints } from './fingerprints.js';

/** A table under comparison. */
export interface Subject {
  row: TableRow;
  table: SourceTable;
  schema: ObjectSchema;
  /** Its place in the `Comparison`. */
  slot: number;
}

export interface Progress {
  name: string;
  rows: number;
  estimatedRows?: number;
}

export async function subjectOf(flow: Flow, row: TableRow, slot: number, table = definitionOf(row)): Promise<Subject> {
  return { row, table, slot, schema: (await flow.plan(table)).schema };
}

interface Reading {
  flow: Flow;
  comparison: Comparison;
  signal: AbortSignal;
}

/** Reads a table as a load would, through its transforms. Returns the number of records. */
export async function readSource(
  reading: Reading,
  subject: Subject,
  onProgress: (progress: Progress) => void,
): Promise<number> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await scoped(reading.signal, (scope) => readChunks(reading, subject, scope, onProgress));
    } catch (error) {
      if (!(error instanceof ChunksVoid) || attempt === 3) throw error;
      reading.comparison.forget(subject.slot);
    }
  }
}

async function readChunks(
  { flow, comparison }: Reading,
  { table, schema, slot }: Subject,
  scope: AbortController,
  onProgress: (progress: Progress) => void,
): Promise<number> {
  const loader = (await flow.source()).loader as Loader;
  const { chunks, estimatedRows } = await loader.split(table, scope.signal);
  const fingerprints = new Fingerprints(schema);
  const failures = new Fingerprints(keyAtSource(table, schema));
  let records = 0;
  const take = async (group: Transformed[][]): Promise<void> => {
    for (const { kind, pieces } of group.flat()) {
      const payload = new Payload(pieces);
      for await (const lines of payload.fleetingNdjson())
        for (const found of (kind === 'failed' ? failures : fingerprints).of(lines)) comparison.addSource(slot, found);
      records += payload.records;
    }
    onProgress({ name: table.name, rows: records, estimatedRows });
  };
  const pipeline = new Pipeline(take, bytesInFlight(flow), scope);
  for (const chunk of chunks) {
    for await (const { rows } of loader.read(table, chunk, scope.signal)) {
      if (!rows?.count) continue;
      const weight = weightOf([rows]);
      void pipeline.push(transform(flow, 'load', [{ rows, plan: await flow.plan(rows.table), variation: 0 }]), weight);
      await pipeline.ready();
    }
  }
  await pipeline.drained();
  return records;
}

/** A row that fails its transforms keeps the source's names. Its key alone makes it show as missing or different. */
function keyAtSource({ constant, key }: SourceTable, schema: ObjectSchema): ObjectSchema {
  const names = constant ? [constant.name, ...key] : key;
  const columns = names.map((name, at) => ({ ...schema.columns.find((each) => each.name === schema.key[at])!, name }));
  return { ...schema, columns, key: names };
}

/** Waits until what was delivered last can be read back. */
export async function awaitReadable(flow: Flow, { visibilityDelayMs }: ReadBack, signal: AbortSignal): Promise<void> {
  const last = Math.max(0, ...(await tablesOf(flow.db, flow.name)).map((table) => table.lastPublishedAt ?? 0));
  const wait = Math.min(last + visibilityDelayMs - Date.now(), visibilityDelayMs);
  if (wait > 10_000)
    flow.log.info(`Waiting ${Math.ceil(wait / 1000)} s until what was delivered can be read (visibilityDelay)`);
  if (wait > 0) await sleep(wait, signal);
}

/** Tables that share an object (`schemaColumn`) are read back together. */
export function byObject(subjects: Subject[]): Subject[][] {
  return [...groupBy(subjects, ({ schema }) => schema.object).values()];
}

/** Reads back the one object that these tables fill. */
export async function readDestination(
  { comparison, signal }: Reading,
  readBack: ReadBack,
  subjects: Subject[],
): Promise<void> {
  const widest = subjects.reduce((a, b) => (b.schema.columns.length > a.schema.columns.length ? b : a));
  const shapes = new Map<string, { fingerprints: Fingerprints; slots: Map<string | undefined, number> }>();
  for (const { schema, table, slot } of subjects) {
    const shape = JSON.stringify(schema.columns);
    if (!shapes.has(shape)) shapes.set(shape, { fingerprints: new Fingerprints(schema), slots: new Map() });
    shapes.get(shape)!.slots.set(table.constant?.value, slot);
  }
  for await (const lines of readBack.records(widest.schema, signal)) {
    for (const { fingerprints, slots } of shapes.values()) {
      for (const found of fingerprints.of(lines)) {
        const slot = slots.get(widest.table.constant && (JSON.parse(found.key) as string[])[0]);
        if (slot !== undefined) comparison.addDestination(slot, found);
      }
    }
  }
}
