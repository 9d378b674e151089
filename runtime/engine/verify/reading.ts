import { type Packed, pack, unpack } from '../../formats/fingerprints/packed.js';
import type { ReadBack } from '../../model/destination.js';
import { groupBy } from '../../model/lists.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { SourceTable } from '../../model/source.js';
import { readPayload } from '../../store/outbox.js';
import { readRemains } from '../../store/remains.js';
import { definitionOf, type TableRow } from '../../store/rows.js';
import type { TablePlan } from '../../transform/job.js';
import type { Flow } from '../flow.js';
import type { Comparison } from './comparison.js';
import { keysAsStored, ofFailedRows } from './expectation.js';
import { fingerprintObject } from './remembering.js';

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
  /** Called whenever progress has been stored. */
  onSaved?: () => void;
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
  const { readBack, comparison, signal } = reading;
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
  const wanted = { row: widest.row, schema: widest.schema, shapes: shapes.map(({ schema }) => schema) };
  await fingerprintObject(reading, wanted, async (block) => {
    for (const [at, { rows, deletes }] of block.entries()) {
      add(shapes[at]!, rows);
      if (deletes.length === 0) continue;
      asStored ??= await keysAsStored(readBack, widest.schema, signal);
      add(shapes[at]!, pack(await asStored(unpack(deletes))));
    }
  });
}
