import { stepsOf } from '../model/names.js';
import { type Definition, type Indicator, propertiesOf, type Property } from '../store/catalog.js';
import { folded, identifier, literal } from '../model/sql.js';

export const VIEWS = ['current', 'includeDeleted', 'allVariations'] as const;

/** For the page: a record's key as a list of texts, its place among its key's records from 1, and its delete indicator. */
export const [KEY, VERSION, DELETED] = ['key()', 'version()', 'deleted()'] as const;
/** Columns that a query can name, but that are no part of `*`. A property of the same name comes first. */
export const HIDDEN = [
  'lastmodified',
  'lastModified()',
  'dataObjectId()',
  'dataObjectSeqId()',
  KEY,
  VERSION,
  DELETED,
] as const;

/** One way in which a query reads an object. */
export interface Reference {
  object: string;
  view: (typeof VIEWS)[number];
  hidden: (typeof HIDDEN)[number][];
}

export function viewName({ object, view }: Reference): string {
  return `${view}('${folded(object)}')`;
}

/** The variation semantics: a SELECT of the rows that one view of an object shows, from the table of all its records. */
export function viewOf(
  { view, hidden }: Reference,
  table: string,
  definition: Definition,
  columns: Property[],
): string {
  const { IdentifierPaths = [], VariationPath, DeleteIndicator, ArchiveIndicator } = definition.properties;

  function valueAt(path: string): string {
    const [root, ...rest] = stepsOf(path);
    const column = `c${columns.findIndex(({ name }) => name === root)}`;
    return rest.reduce((parent, step) => `(${parent} -> ${literal(`$.${JSON.stringify(step)}`)})`, column);
  }
  const textAt = (path: string): string => `(to_json(${valueAt(path)}) ->> '$')`;
  const isSet = (indicator?: Indicator): string =>
    indicator ? `(${textAt(indicator.path)} IS NOT DISTINCT FROM ${literal(String(indicator.value))})` : 'false';

  const key = IdentifierPaths.map(valueAt).join() || 'rowid';
  // A variation that stayed text or JSON must not be ranked by its spelling.
  const variation = VariationPath && [
    `if(typeof(${valueAt(VariationPath)}) IN ('VARCHAR', 'JSON'), try_cast(${textAt(VariationPath)} AS DECIMAL(38, 9)), NULL)`,
    `if(typeof(${valueAt(VariationPath)}) IN ('VARCHAR', 'JSON'), try_cast(${textAt(VariationPath)} AS TIMESTAMPTZ), NULL)`,
    valueAt(VariationPath),
  ];
  const ranking = [...(variation || []), 'arrival', 'rowid'].map((term) => `${term} DESC NULLS LAST`).join();
  const window = `OVER (PARTITION BY ${key} ORDER BY ${ranking})`;
  const archived = `(archived OR ${isSet(ArchiveIndicator)})`;
  const kept = {
    current: `row_number() ${window} = 1 AND NOT ${archived} AND NOT ${isSet(DeleteIndicator)}`,
    includeDeleted: `row_number() ${window} = 1 AND NOT ${archived}`,
    allVariations: `NOT first_value(${archived}) ${window}`,
  };
  const keyTexts = IdentifierPaths.map(
    (path) => `if(typeof(${valueAt(path)}) = 'JSON', ${textAt(path)}, ${valueAt(path)}::VARCHAR)`,
  );
  const values = {
    lastmodified: 'modified',
    'lastModified()': 'modified',
    'dataObjectId()': 'object_id',
    'dataObjectSeqId()': 'arrival',
    [KEY]: `[${keyTexts.join()}]`,
    [VERSION]: `count(*) OVER (PARTITION BY ${key}) + 1 - row_number() ${window}`,
    [DELETED]: isSet(DeleteIndicator),
  };
  const shown = [
    ...propertiesOf(definition.schema).map(({ name }, index) => `c${index} AS ${identifier(name)}`),
    ...hidden.map((name, index) => `h${index} AS ${identifier(name)}`),
  ];
  const read = ['*', ...hidden.map((name, index) => `${values[name]} AS h${index}`)];
  // Ranking only the row ids keeps wide rows out of the sort.
  return `SELECT ${shown.join()} FROM (
    SELECT ${read.join()} FROM main.${table} WHERE rowid IN (SELECT rowid FROM main.${table} QUALIFY ${kept[view]}))`;
}
