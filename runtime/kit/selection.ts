import { MAX_TABLES } from '../../crds/fields.js';
import { type SluiceError, Stalled } from '../model/errors.js';
import { groupBy } from '../model/lists.js';
import type { Column } from '../model/schema.js';
import type { SourceColumn, SourceTable } from '../model/source.js';
import type { ColumnKind, TableChoice, TableEntry, TableName } from '../model/table-names.js';
import { NAME_PART, objectOf, qualifiedName, unquoted } from '../model/table-names.js';

/** Ends the refusal of a view, or of a table without a key. */
export const OR_COMPARE = 'A flow with capture: Compare can publish it as it is.';

export interface ListedTable extends TableName {
  /** The tables that its foreign keys refer to. Needed only when some entry has `includeRelated`. */
  references?: TableName[];
  /** Chosen only by its exact name, never by a wildcard or a relation: a partition, or a table of an extension. */
  onlyByName?: boolean;
}

export interface Selected<Listed extends ListedTable = ListedTable> {
  listed: Listed;
  /** As `SourceTable.name`. */
  name: string;
  object: string;
  entry: TableEntry;
  /** As `SourceTable.matched`. */
  matched?: boolean;
}

export interface Refusal {
  table: string;
  error: SluiceError;
}

/** What a look at a database reports besides its usable tables. */
export interface Findings {
  refused: Refusal[];
  warnings: string[];
  /** As `Declaration.unlisted`. */
  unlisted: string[];
}

export interface Selection<Listed extends ListedTable> extends Findings {
  selected: Selected<Listed>[];
}

export interface TableFacts extends Pick<SourceTable, 'server' | 'instance' | 'identity' | 'memo'> {
  /** Such as `postgres:erp`. */
  database: string;
  columns: (Column & { kind?: ColumnKind })[];
  /** The key to use when the entry names none. Whether a key is unique is for the caller to check. */
  primaryKey: string[];
}

/**
 * Applies `tables`, `includeRelated` and `excludeTables` to a database's tables. A name without a schema is looked up
 * in `searchPath`, but excludes in every schema. Where two tables give one object name, one that is already `published` keeps it.
 */
export function selectTables<Listed extends ListedTable>(
  choice: TableChoice,
  listing: Listed[],
  searchPath: string[],
  published: SourceTable[] = [],
): Selection<Listed> {
  const incumbents = new Map(published.map((table) => [table.name, table.object]));
  const find = finder(listing, searchPath);
  const selection: Selection<Listed> = { selected: [], refused: [], warnings: [], unlisted: [] };
  const entries = new Map<Listed, TableEntry>();
  const claim = (table: Listed, entry: TableEntry): unknown => entries.has(table) || entries.set(table, entry);

  // An entry that names a table outranks a wildcard, which outranks a relation.
  for (const entry of choice.tables.toSorted((a, b) => Number(isWildcard(a.name)) - Number(isWildcard(b.name)))) {
    // Published tables match in any case, so a new table with the wildcard's exact case cannot push them out.
    const matches = find(entry.name, (table) => incumbents.has(qualifiedName(table)));
    for (const table of matches) claim(table, entry);
    if (matches.length > 0) continue;
    if (isWildcard(entry.name)) selection.warnings.push(`No table matches ${entry.name} yet.`);
    else selection.refused.push({ table: entry.name, error: notFound(entry.name) });
  }
  const isNamed = (table: Listed): boolean => entries.has(table) && !isWildcard(entries.get(table)!.name);
  const excluded = new Set(
    choice.excludeTables?.flatMap((pattern) => [
      ...find(pattern, () => true),
      ...find(`*.${pattern}`, () => isWildcard(pattern)).filter((table) => !isNamed(table)),
    ]),
  );
  for (const table of excluded) entries.delete(table);
  const named = new Set([...entries.keys()].filter(isNamed));
  for (const [table, { objectName, schemaColumn }] of relatives(entries, listing)) {
    // A fixed object name belongs to the named table alone.
    const inherited = objectName?.includes('{table}') ? objectName : undefined;
    if (!excluded.has(table)) claim(table, { name: qualifiedName(table), objectName: inherited, schemaColumn });
  }

  const schemas = new Set([...entries.keys()].map(({ schema }) => schema));
  selection.unlisted = listing
    .filter((table) => schemas.has(table.schema) && !table.onlyByName && !entries.has(table) && !excluded.has(table))
    .map(qualifiedName);

  const candidates = [...entries].map(([listed, entry]): Selected<Listed> => {
    const object = objectOf(entry, listed);
    return { listed, name: qualifiedName(listed), object, entry, matched: !named.has(listed) };
  });
  for (const rivals of groupBy(candidates, ({ object }) => object.toLowerCase()).values()) {
    const owner = rivals.find(({ name, object }) => incumbents.get(name) === object);
    for (const table of rivals) {
      const rival = (owner ? [owner] : rivals).find((other) => !canShareObject(table, other));
      if (rival) selection.refused.push({ table: table.name, error: collision(table, rival) });
      else selection.selected.push(table);
    }
  }
  return withinLimit(selection, incumbents);
}

/** Tables that are already published keep their places. */
function withinLimit<Listed extends ListedTable>(
  selection: Selection<Listed>,
  published: Map<string, string>,
): Selection<Listed> {
  const { selected, refused } = selection;
  if (selected.length <= MAX_TABLES) return selection;
  const ranked = selected.toSorted((a, b) => Number(published.has(b.name)) - Number(published.has(a.name)));
  const error = new Stalled(
    'TooManyTables',
    `The flow matches more than ${MAX_TABLES} tables. Share them among several flows.`,
  );
  const surplus = ranked.splice(MAX_TABLES).map(({ name }) => ({ table: name, error }));
  return { ...selection, selected: ranked, refused: [...refused, ...surplus] };
}

/** Throws `Stalled` for a key or `schemaColumn` that does not fit the columns. */
export function sourceTable(choice: TableChoice, selected: Selected, facts: TableFacts): SourceTable {
  const { listed, name, object, entry } = selected;
  const key = entry.key ?? facts.primaryKey;
  const has = (column: string): boolean => facts.columns.some((candidate) => candidate.name === column);
  const missing = key.find((column) => !has(column));
  if (missing !== undefined) throw new Stalled('NoUsableKey', `${name} has no column ${missing}. Correct its key.`);
  if (key.length === 0) {
    throw new Stalled(
      'NoUsableKey',
      `${name} has no usable key. Add a primary key that is not deferrable, or list the table in excludeTables. ${OR_COMPARE}`,
    );
  }
  if (entry.schemaColumn !== undefined && has(entry.schemaColumn)) {
    throw new Stalled('ColumnClash', `${name} already has a column ${entry.schemaColumn}. Change schemaColumn.`);
  }
  return {
    name,
    object,
    origin: `${facts.database}/${entry.schemaColumn ? `*.${listed.name}` : name}`,
    ...(facts.server !== undefined && { server: facts.server }),
    ...(facts.instance !== undefined && { instance: facts.instance }),
    columns: withExclusions(choice, facts.columns, key),
    key,
    ...(entry.schemaColumn !== undefined && { constant: { name: entry.schemaColumn, value: listed.schema } }),
    ...(selected.matched && { matched: true }),
    ...(facts.identity && { identity: facts.identity }),
    ...(facts.memo !== undefined && { memo: facts.memo }),
  };
}

/** Applies `excludeColumnTypes`. Records cannot do without their key, whatever its type. */
export function withExclusions(choice: TableChoice, columns: TableFacts['columns'], key: string[]): SourceColumn[] {
  return columns.map(({ kind, ...column }) => {
    const excluded = kind && choice.excludeColumnTypes?.includes(kind) && !key.includes(column.name);
    return excluded ? { ...column, excluded } : column;
  });
}

function isWildcard(pattern: string): boolean {
  return (pattern.match(NAME_PART) ?? []).some((part) => !part.startsWith('"') && part.includes('*'));
}

/** A pattern ignores case if nothing matches it exactly. A wildcard always does for the tables that `anyCase` picks. */
function finder<Listed extends ListedTable>(
  listing: Listed[],
  searchPath: string[],
): (pattern: string, anyCase: (table: Listed) => boolean) => Listed[] {
  const byName = groupBy(listing, ({ name }) => name.toLowerCase());

  const match = (pattern: string, flags: string): Listed[] => {
    const [name = '', schema, ...excess] = (pattern.match(NAME_PART) ?? []).toReversed();
    if (excess.length > 0) return [];
    const wildcard = isWildcard(pattern);
    const candidates = isWildcard(name) ? listing : (byName.get(unquoted(name).toLowerCase()) ?? []);
    const names = partMatcher(name, flags);
    const named = candidates.filter((table) => names.test(table.name) && !(wildcard && table.onlyByName));
    if (schema !== undefined) {
      const schemas = partMatcher(schema, flags);
      return named.filter((table) => schemas.test(table.schema));
    }
    const reachable = searchPath.flatMap((path) => named.filter((table) => table.schema === path));
    return wildcard ? reachable : reachable.slice(0, 1);
  };
  return (pattern, anyCase) => {
    const exact = new Set(match(pattern, 's'));
    if (exact.size > 0 && !isWildcard(pattern)) return [...exact];
    return match(pattern, 'si').filter((table) => exact.size === 0 || exact.has(table) || anyCase(table));
  };
}

function partMatcher(part: string, flags: string): RegExp {
  const pieces = part.startsWith('"') ? [unquoted(part)] : part.split(/\*+/);
  return new RegExp(`^${pieces.map((piece) => piece.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')).join('.*')}$`, flags);
}

/** The tables one foreign key away, in either direction, from those whose entry has `includeRelated`. */
function relatives<Listed extends ListedTable>(
  entries: Map<Listed, TableEntry>,
  listing: Listed[],
): [Listed, TableEntry][] {
  if (![...entries.values()].some((entry) => entry.includeRelated)) return [];
  const byName = new Map(listing.map((table) => [qualifiedName(table), table]));
  const related: [Listed, TableEntry][] = [];
  const relate = (named: Listed | undefined, other: Listed | undefined): void => {
    const entry = named && entries.get(named);
    if (entry?.includeRelated && other && !other.onlyByName) related.push([other, entry]);
  };
  for (const child of listing) {
    for (const parent of (child.references ?? []).map((name) => byName.get(qualifiedName(name)))) {
      relate(child, parent);
      relate(parent, child);
    }
  }
  return related;
}

function canShareObject(a: Selected, b: Selected): boolean {
  const { schemaColumn } = a.entry;
  const twins = a.listed.name === b.listed.name && a.object === b.object;
  return a === b || (twins && schemaColumn !== undefined && schemaColumn === b.entry.schemaColumn);
}

function collision(table: Selected, rival: Selected): Stalled {
  return new Stalled(
    'ObjectNameCollision',
    `${table.name} and ${rival.name} would both be the object ${table.object}. ` +
      'Set objectName, such as "{schema}_{table}", or set schemaColumn to merge one table of several schemas.',
  );
}

function notFound(name: string): Stalled {
  return new Stalled(
    'TableNotFound',
    `There is no table ${name}. Check its name and schema, or remove it from tables.`,
  );
}
