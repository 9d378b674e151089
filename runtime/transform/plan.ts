import { createHash } from 'node:crypto';
import picomatch from 'picomatch';
import type { Transform } from '../../crds/index.js';
import { VOID_MARKER } from '../hub/void-marker.js';
import type { Column, RecordFields } from '../schema.js';
import type { SourceTable } from '../sources/source.js';
import type { TablePlan } from './job.js';
import { layoutOf } from './layout.js';

/** No pattern matches the void marker, which is not a row. */
export function appliesTo({ object: pattern }: Transform, object: string): boolean {
  if (pattern === object) return true;
  return object !== VOID_MARKER.object && picomatch.isMatch(unlikeAPath(object), unlikeAPath(pattern), { dot: true });
}

/** The transforms that apply to an object, in order. */
export function transformsOf(object: string, transforms: Transform[]): Transform[] {
  return transforms.filter((transform) => appliesTo(transform, object));
}

/** What transforms do, whichever way they name their objects. */
export function stepsOf(transforms: Transform[]): Omit<Transform, 'object'>[] {
  return transforms.map(({ object: _, ...steps }) => steps);
}

/** A star would stop at a slash, which in a table's name is a character like any other. */
const unlikeAPath = (name: string): string => name.replaceAll('/', '\uE000');

export async function columnsReadBy(transforms: Transform[]): Promise<string[]> {
  const texts = transforms.flatMap(({ filter = [], calculatedFields = {} }) =>
    Object.values(calculatedFields).concat(filter),
  );
  return texts.length === 0 ? [] : texts.flatMap((await import('./cel/compile.js')).columnsRead);
}

/** The plan for a table that has these further columns. */
export function widen(plan: TablePlan, names: string[]): TablePlan {
  const columns = [...plan.table.columns, ...names.map((name): Column => ({ name, type: 'any' }))];
  return { ...plan, id: `${plan.id} ${JSON.stringify(names)}`, table: { ...plan.table, columns } };
}

/** Checks a flow's transforms against a table, and works out its schema. Throws `Stalled`. */
export async function planTable(
  table: SourceTable,
  flow: { transforms: Transform[]; recordFields: RecordFields },
): Promise<TablePlan> {
  const { recordFields } = table.origin === VOID_MARKER.origin ? VOID_MARKER : flow;
  const transforms = transformsOf(table.object, flow.transforms);
  const { columns, calculated, key } = await layoutOf({ table, transforms, recordFields });
  const identity = JSON.stringify([{ ...table, memo: undefined }, transforms, recordFields]);
  return {
    id: createHash('sha256').update(identity).digest('base64url'),
    table,
    transforms,
    recordFields,
    schema: {
      object: table.object,
      origin: table.origin,
      columns: [...columns, ...calculated].map(({ column }) => column),
      key: key.map(({ column }) => column.name),
      recordFields,
    },
  };
}
