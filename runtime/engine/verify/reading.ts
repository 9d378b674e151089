import { type Packed, pack, unpack } from '../../formats/fingerprints/packed.js';
import type { ReadBack } from '../../model/destination.js';
import { groupBy } from '../../model/lists.js';
import { PIECE_BYTES } from '../../model/payload.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { SourceTable } from '../../model/source.js';
import { scoped } from '../../model/waiting.js';
import { readPayload } from '../../store/outbox.js';
import { readRemains } from '../../store/remains.js';
import { definitionOf, type TableRow } from '../../store/rows.js';
import type { Fingerprinted } from '../../transform/fingerprinting.js';
import type { TablePlan } from '../../transform/job.js';
import type { Flow } from '../flow.js';
import { Pipeline } from '../pipeline.js';
import { bytesInFlight } from '../staging.js';
import type { Comparison } from './comparison.js';
import { keysAsStored, ofFailedRows } from './expectation.js';

/** A table under comparison. */
export interface Subject {
  row: TableRow;
  table: SourceTable;
  /** Includes the columns that are no longer published. No current row should have a value in them. */
  schema: ObjectSchema;
  plan: TablePlan;
  /** Its place in the `Comparison`. */
  slot: number;
}

export interface Progress {
  name: string;
  rows: number;
  estimatedRows?: number;
}

export async function subjectOf(flow: Flow, row: TableRow, slot: number, table = definitionOf(row)): Promise<Subject> {
  const plan = await flow.plan(table);
  const { columns } = plan.schema;
  const retired = (await readRemains(flow.db, flow.name, table.object)).columns
    .filter(({ name }) => !columns.some((column) => column.name.toLowerCase() === name.toLowerCase()))
    .map((column) => ({ ...column, retired: true }));
  return { row, table, plan, slot, schema: { ...plan.schema, columns: [...columns, ...retired] } };
}

export interface Reading {
  flow: Flow;
  readBack: ReadBack;
  comparison: Comparison;
  signal: AbortSignal;
}

/**
 * The source still has the rows that wait in the outbox because they could not become records, though no load or
 * change has brought them. Returns the tables that have any.
 */
export async function spareFailedRows(reading: Reading, subjects: Subject[]): Promise<Set<Subject>> {
  const { flow, comparison } = reading;
  const query = flow.db.selectFrom('messages').select(['id', 'table']).where('flow', '=', flow.name);
  const failed = groupBy(await query.where('kind', '=', 'failed').execute(), ({ table }) => table);
  const affected = subjects.filter(({ row }) => failed.has(row.name));
  for (const subject of affected) {
    const expectation = await ofFailedRows(reading, subject);
    for (const { id } of failed.get(subject.row.name)!) {
      for await (const lines of (await readPayload(flow.db, id)).ndjson())
        comparison.spare(subject.slot, await expectation(lines));
    }
  }
  return new Set(affected);
}

/** Tables that share an object (`schemaColumn`) are read back together. */
export function byObject<T extends Subject>(subjects: T[]): T[][] {
  return [...groupBy(subjects, ({ schema }) => schema.object).values()];
}

/** The tables of one shape, each under the value of its `schemaColumn`. */
type Alike = { schema: ObjectSchema; slots: Map<string | undefined, number> };

/** Reads back the one object that these tables fill. */
export async function readDestination(reading: Reading, subjects: Subject[]): Promise<void> {
  const { flow, readBack, comparison, signal } = reading;
  const widest = subjects.reduce((a, b) => (b.schema.columns.length > a.schema.columns.length ? b : a));
  const shapes = [...groupBy(subjects, ({ schema }) => JSON.stringify(schema.columns)).values()].map(
    (alike): Alike => ({
      schema: alike[0]!.schema,
      slots: new Map(alike.map(({ table, slot }) => [table.constant?.value, slot])),
    }),
  );
  const add = ({ slots }: Alike, found: Packed): void => {
    if (!widest.table.constant) return comparison.addDestination(slots.get(undefined)!, found);
    for (const [value, records] of groupBy(unpack(found), ({ key }) => (JSON.parse(key) as string[])[0]))
      if (slots.has(value)) comparison.addDestination(slots.get(value)!, pack(records));
  };
  // A database keeps a deleted key as it was sent, which need not be how it stored the row's.
  let asStored: Awaited<ReturnType<typeof keysAsStored>> | undefined;
  const take = async (results: (Fingerprinted & { shape: Alike })[]): Promise<void> => {
    for (const { shape, rows, deletes } of results) {
      add(shape, rows);
      if (deletes.length === 0) continue;
      asStored ??= await keysAsStored(readBack, widest.schema, signal);
      add(shape, pack(await asStored(unpack(deletes))));
    }
  };
  await scoped(signal, async (scope) => {
    const pipeline = new Pipeline(take, bytesInFlight(flow), scope);
    for await (const lines of inBatches(readBack.records(widest.schema, scope.signal))) {
      const weight = lines.length;
      for (const shape of shapes) {
        const ndjson = shape === shapes.at(-1) ? lines : Buffer.copyBytesFrom(lines);
        const work = flow.pod.transformers.fingerprint({ schema: shape.schema, ndjson });
        void pipeline.push(
          work.then((result) => ({ ...result, shape })),
          weight,
        );
        await pipeline.ready();
      }
    }
    await pipeline.drained();
  });
}

/** Copies of the lines, gathered until they are worth sending to a thread. */
async function* inBatches(records: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const gathered: Buffer[] = [];
  let bytes = 0;
  for await (const lines of records) {
    gathered.push(lines);
    bytes += lines.length;
    if (bytes < PIECE_BYTES) continue;
    yield Buffer.concat(gathered.splice(0));
    bytes = 0;
  }
  if (bytes > 0) yield Buffer.concat(gathered);
}
