import { createHash } from 'node:crypto';
import type { Transform } from '../../crds/index.js';
import { checkJson } from '../formats/decode/json.js';
import { Pseudonyms } from '../formats/records/pseudonyms.js';
import type { Shaping } from '../model/context.js';
import { Stalled } from '../model/errors.js';
import { bufferOf } from '../model/payload.js';
import { type Column, keyColumnsOf, type ObjectSchema } from '../model/schema.js';
import type { SourceTable } from '../model/source.js';
import { stepsOf, transformsOf } from '../model/transforms.js';
import { VOID_MARKER } from '../model/void-marker.js';
import type { Job, Shaped, TablePlan } from './job.js';
import { layoutOf } from './layout.js';

/** All that decides an object's records, the hash key too. It is for sources that cannot know their columns ahead. */
export function stepsFor(object: string, { transforms, hashKey }: Shaping): unknown[] {
  const own = transformsOf(object, transforms);
  return [...stepsOf(own), ...(own.some(({ hashColumns }) => hashColumns) ? [new Pseudonyms(hashKey!).keyId] : [])];
}

export const hasHashedKey = (schema: ObjectSchema): boolean => keyColumnsOf(schema).some(({ hashed }) => hashed);

export async function columnsReadBy(transforms: Transform[]): Promise<string[]> {
  const texts = transforms.flatMap(({ filter = [], calculatedFields = {} }) =>
    Object.values(calculatedFields).concat(filter),
  );
  return texts.length === 0 ? [] : texts.flatMap((await import('./cel/compile.js')).columnsRead);
}

/** The plan for a table that has these further columns. */
export function widen<Plan extends Shaped>(plan: Plan, names: string[]): Plan {
  const columns = [...plan.table.columns, ...names.map((name): Column => ({ name, type: 'any' }))];
  return { ...plan, id: `${plan.id} ${JSON.stringify(names)}`, table: { ...plan.table, columns } };
}

/** Checks a flow's transforms against a table, and works out its schema. Throws `Stalled`. */
export async function planTable(table: SourceTable, flow: Shaping): Promise<TablePlan> {
  const { recordFields } = table.origin === VOID_MARKER.origin ? VOID_MARKER : flow;
  const transforms = transformsOf(table.object, flow.transforms);
  if (table.documents && stepsOf(transforms).length > 0) {
    throw new Stalled(
      'DocumentsTransformed',
      `A transform matches ${table.object}, whose documents travel unchanged. Make its object match only those with rows`,
    );
  }
  const { hashKey } = flow;
  const { columns, calculated, key } = await layoutOf({ table, transforms, recordFields, hashKey });
  const identity = JSON.stringify([{ ...table, memo: undefined }, transforms, recordFields, hashKey]);
  return {
    id: createHash('sha256').update(identity).digest('base64url'),
    table,
    transforms,
    recordFields,
    hashKey,
    schema: {
      object: table.object,
      origin: table.origin,
      columns: [...columns, ...calculated].map(({ column }) => column),
      key: key.map(({ column }) => column.name),
      recordFields,
      ...(table.documents && { documents: true }),
    },
  };
}

/** Checks JSON rows, and gives the plan that covers the properties which open ones bring beyond their table's columns. */
export function planFor<Plan extends Shaped>(rows: Job['rows'], plan: Plan): Plan {
  const unknown = rows.format === 'json' ? checkJson(bufferOf(rows.bytes), rows, plan.table) : [];
  return unknown.length > 0 ? widen(plan, unknown) : plan;
}
