import { asciiLowerCase, assertDistinctNames } from '../../../formats/records/cells.js';
import { assertClaim, claimOf, FORMAT_VERSION } from '../../../kit/ownership.js';
import { admit, takenOverBy } from '../../../kit/writers.js';
import type { FlowContext } from '../../../model/context.js';
import type { Prepared, Writer } from '../../../model/destination.js';
import type { ObjectSchema } from '../../../model/schema.js';
import { jsonOf, type Properties } from '../format/metadata.js';
import type { Change } from '../table/change.js';
import type { Table } from '../table/table.js';
import { flowsOf, formerFieldsOf, PROPERTY, shapeOf, type View } from '../table/view.js';
import { carryOver } from './carry-over.js';
import { evolve, schemaWith, type Wanted, wantedOf } from './evolution.js';

/** Tells other engines to write only what Sluice, and every reader, can follow. */
const FOR_OTHER_ENGINES: Properties = {
  'write.format.default': 'parquet',
  'write.target-file-size-bytes': String(128 * 2 ** 20),
};

export const checkNames = (schema: ObjectSchema): void => assertDistinctNames(schema, 'Iceberg', asciiLowerCase);

interface Preparing {
  context: FlowContext;
  schema: ObjectSchema;
  writer?: Writer;
  signal: AbortSignal;
}

/** Creates or claims the object's table, and brings its schema up to date. */
export async function prepare(table: Table, preparing: Preparing): Promise<Prepared> {
  const { context, schema, writer, signal } = preparing;
  checkNames(schema);
  const present = await writer?.present?.();
  const retired = new Set(writer?.retired);
  const wanted = wantedOf(schema, present, retired);
  const isNew = !(await table.find(signal)) && (await create(table, wanted, preparing));
  return table.update(signal, async (view, change) => {
    const claim = takenOverBy(writer, view.claim, flowsOf(view), schema);
    assertClaim(claim, schema, table.place);
    const { writers, ...prepared } = admit(claim, writer, table.place.what);
    change.setProperties({
      [PROPERTY.claim]: JSON.stringify({ ...claim, formatVersion: FORMAT_VERSION, writers }),
      [PROPERTY.flow + context.flowId]: 'true',
    });
    table.retired = retired;
    await reshape(table, view, change, wanted, preparing);
    return { ...prepared, emptied: isNew && present?.wasDelivered };
  });
}

function create(table: Table, wanted: Wanted[], { context, schema, writer, signal }: Preparing): Promise<boolean> {
  const nothing = { fields: [], identities: new Map(), lastId: 0, formerNames: new Set<string>() };
  const { fields, identities } = evolve(nothing, wanted, new Set());
  const claim = { ...claimOf(schema, true), writers: admit(undefined, writer, table.place.what).writers };
  const properties = {
    ...FOR_OTHER_ENGINES,
    [PROPERTY.claim]: JSON.stringify(claim),
    [PROPERTY.flow + context.flowId]: 'true',
    [PROPERTY.identities]: JSON.stringify([...identities].sort()),
    [PROPERTY.tidied]: JSON.stringify([Date.now(), 0]),
  };
  return table.catalog.create(table.object, schemaWith(fields, schema.key, 0), properties, signal);
}

async function reshape(
  table: Table,
  view: View,
  change: Change,
  wanted: Wanted[],
  { context, schema }: Preparing,
): Promise<void> {
  const { metadata, claim } = view;
  const inMessage = new Set(schema.columns.map(({ name }) => name));
  const ids = new Set(view.fields.flatMap(({ id, name }) => (inMessage.has(name) ? [] : id)));
  const formerNames = new Set(formerFieldsOf(view).flatMap(({ id, name }) => (ids.has(id) ? name : [])));
  const evolving = { ...view, lastId: metadata['last-column-id'], formerNames };
  const { fields, identities, successors } = evolve(evolving, wanted, table.retired);
  change.setProperties({ [PROPERTY.identities]: JSON.stringify([...identities].sort()) });

  const id = Math.max(...metadata.schemas.map((each) => each['schema-id'])) + 1;
  const next = schemaWith(fields, claim.key, id);
  if (jsonOf(next) === jsonOf(schemaWith(view.fields, claim.key, id))) return;
  change.setSchema(next);
  if ([...successors].every(([was, is]) => was.id === is.id)) return;
  const shape = shapeOf(fields, claim, identities, metadata.location);
  await carryOver(table, view, change, { schema, shape, successors, willReload: !!context.flow.spec.source.database });
}
