import type { LakeData } from '../compass/load.js';
import { DELETED } from '../compass/views.js';
import { stepsOf } from '../model/names.js';
import { folded, identifier, literal } from '../model/sql.js';
import { type Definition, isDocumentType, propertiesOf, type Registered, type Schema } from '../store/catalog.js';
import type { Totals } from '../store/objects.js';
import { arrivalsOf } from './arrivals.js';
import type { Counts } from './counts.js';
import type { ObjectSummary, Overview } from './protocol.js';

/** Every name that is in the Catalog or has data. */
export function overviewOf({ catalog, objects }: LakeData, counts: Counts): Overview {
  const totals = objects.totals();
  const totalsOf = new Map(totals.map((each) => [folded(each.name), each]));
  const registered = catalog
    .list()
    .map((definition) => ({ definition, totals: totalsOf.get(folded(definition.name)) }));
  void counts.refresh(registered.filter(({ definition }) => !isDocumentType(definition.type)));

  const summaries = new Map(totals.map((each) => [folded(each.name), stored(each.name, each)]));
  for (const each of registered)
    summaries.set(folded(each.definition.name), described(each.definition, counts, each.totals));
  return {
    objects: [...summaries.keys()].sort().map((name) => summaries.get(name)!),
    arrivals: arrivalsOf(objects, totals),
  };
}

function stored(name: string, totals?: Totals): ObjectSummary {
  const { records = 0, objects = 0, corrupt = 0, bytes = 0, storedBytes = 0, latest } = totals ?? {};
  return { name, fields: [], key: [], records, dataObjects: objects, corrupt, bytes, storedBytes, latest };
}

function described(definition: Registered, counts: Counts, totals?: Totals): ObjectSummary {
  const summary = { ...stored(definition.name, totals), type: definition.type };
  if (isDocumentType(definition.type)) return summary;
  const counted = counts.of(definition);
  return {
    ...summary,
    fields: fieldsOf(definition),
    key: (definition.properties.IdentifierPaths ?? []).map((path) => stepsOf(path).join('.')),
    queries: { current: `SELECT * FROM ${identifier(definition.name)}`, deleted: deletedQuery(definition) },
    counted,
    records: Math.max(0, summary.records - (counted && 'miscounted' in counted ? counted.miscounted : 0)),
  };
}

/** The columns, and after them whatever else has a role, such as a key inside a column. */
function fieldsOf({ schema, properties }: Definition): ObjectSummary['fields'] {
  const { IdentifierPaths = [], VariationPath, TimestampPath, DeleteIndicator, ArchiveIndicator } = properties;
  const roles = Object.entries({
    key: IdentifierPaths,
    variation: [VariationPath],
    timestamp: [TimestampPath],
    'delete indicator': [DeleteIndicator?.path],
    'archive indicator': [ArchiveIndicator?.path],
  }).flatMap(([role, paths]) => paths.flatMap((path) => (path ? { role, steps: stepsOf(path) } : [])));
  const paths = [...propertiesOf(schema).map(({ name }) => [name]), ...roles.map(({ steps }) => steps)];
  return [...new Map(paths.map((steps) => [steps.join('.'), steps]))].map(([name, steps]) => {
    const own = roles.filter((each) => each.steps.join('.') === name).map(({ role }) => role);
    return { name, type: typeAt(schema, steps), role: own.join(', ') };
  });
}

function typeAt(schema: Schema, steps: string[]): string {
  const parent = steps.slice(0, -1).reduce((outer, step) => outer.properties?.[step] ?? {}, schema);
  const property = propertiesOf(parent).find(({ name }) => name === steps.at(-1));
  return property?.format ?? (property?.types.join(' or ') || 'any');
}

/** Where the indicator is a plain boolean, the query is one that Infor's Compass takes too. */
function deletedQuery({ name, schema, properties: { DeleteIndicator } }: Definition): string | undefined {
  if (!DeleteIndicator) return undefined;
  const { path, value } = DeleteIndicator;
  const steps = stepsOf(path);
  const isPlain = steps.length === 1 && typeof value === 'boolean' && typeAt(schema, steps) === 'boolean';
  const condition = isPlain ? `${identifier(steps[0]!)} = ${value}` : identifier(DELETED);
  return `SELECT * FROM infor.includeDeleted(${literal(name)}) WHERE ${condition}`;
}
