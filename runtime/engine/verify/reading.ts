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
import { fingerprintsIn } from './remembering.js';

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
  const { flow, readBack, comparison, signal } = reading;
  const query = flow.db.selectFrom('messages').select(['id', 'table']).where('flow', '=', flow.name);
  const failed = groupBy(await query.where('kind', '=', 'failed').execute(), ({ table }) => table);
  const affected = subjects.filter(({ row }) => failed.has(row.name));
  for (const subject of affected) {
    const expectation = await ofFailedRows(readBack, subject, signal);
    for (const { id } of failed.get(subject.row.name)!) {
      for await (const lines of (await readPayload(flow.db, id)).ndjson())
        for (const { key } of await expectation(lines)) comparison.spare(subject.slot, key);
    }
  }
  return new Set(affected);
}

/** Tables that share an object (`schemaColumn`) are read back together. */
export function byObject<T extends Subject>(subjects: T[]): T[][] {
  return [...groupBy(subjects, ({ schema }) => schema.object).values()];
}

/** Reads back the one object that these tables fill. */
export async function readDestination(reading: Reading, subjects: Subject[]): Promise<void> {
  const { readBack, comparison, signal } = reading;
  const widest = subjects.reduce((a, b) => (b.schema.columns.length > a.schema.columns.length ? b : a));
  const shapes = new Map<string, { schema: ObjectSchema; slots: Map<string | undefined, number> }>();
  for (const { schema, table, slot } of subjects) {
    const shape = JSON.stringify(schema.columns);
    if (!shapes.has(shape)) shapes.set(shape, { schema, slots: new Map() });
    shapes.get(shape)!.slots.set(table.constant?.value, slot);
  }
  // A database keeps a deleted key as it was sent, which need not be how it stored the row's.
  let asStored: Awaited<ReturnType<typeof keysAsStored>> | undefined;
  const all = [...shapes.values()];
  for await (const block of fingerprintsIn(reading, { ...widest, shapes: all.map(({ schema }) => schema) })) {
    for (const [at, { slots }] of all.entries()) {
      const records = block[at]!;
      let deletes = records.filter(({ hash }) => hash === null);
      if (deletes.length > 0)
        deletes = await (asStored ??= await keysAsStored(readBack, widest.schema, signal))(deletes);
      for (const found of [...records.filter(({ hash }) => hash !== null), ...deletes]) {
        const slot = slots.get(widest.table.constant && (JSON.parse(found.key) as string[])[0]);
        if (slot !== undefined) comparison.addDestination(slot, found);
      }
    }
  }
}
