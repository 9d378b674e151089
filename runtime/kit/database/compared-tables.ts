import { digest } from '../../model/digest.js';
import { Stalled } from '../../model/errors.js';
import type { Column } from '../../model/schema.js';
import type { Declaration, SourceColumn, SourceTable } from '../../model/source.js';
import { qualifiedName, type TableChoice } from '../../model/table-names.js';
import { type ListedTable, type Selected, selectTables, sourceTable, type TableFacts } from '../selection.js';
import { DERIVED_KEY } from '../snapshots/declarations.js';

/** What to select from: a quoted name, or a query in brackets. */
export type ComparedMemo = { from: string };

export type Described = Pick<TableFacts, 'columns' | 'primaryKey' | 'identity'> & ComparedMemo;

/** What `capture: Compare` needs to know of a database. Describing throws `Stalled` for what cannot be read. */
export interface Catalog<Listed extends ListedTable> extends Pick<TableFacts, 'database' | 'server' | 'instance'> {
  /** Tables and views. */
  listing: Listed[];
  searchPath: string[];
  /** The database's own type for a derived key. */
  keyType: Required<Column>['native'];
  describe(listed: Listed): Promise<Described>;
  /** Refuses anything but one statement that gives rows. It does not run it. */
  describeQuery(query: string): Promise<Described['columns']>;
}

/** A comment at the query's end must not swallow the bracket. */
export const bracketed = (query: string): string => `(\n${query}\n)`;

export function invalidQuery(cause: string): Stalled {
  return new Stalled('InvalidQuery', `Its query cannot be run: ${cause}. It must be one SELECT. Correct the query.`);
}

/** The columns that a read selects. */
export const selectedColumns = ({ columns, derivesKey }: SourceTable): SourceColumn[] =>
  columns.slice(derivesKey ? 1 : 0);

export async function surveyCompared<Listed extends ListedTable>(
  choice: TableChoice,
  catalog: Catalog<Listed>,
  known: SourceTable[],
): Promise<Declaration & { warnings: string[] }> {
  // A query is listed as a table without a schema, which is looked for first and hides a table of the same name.
  const queries = choice.tables.filter(({ query }) => query !== undefined);
  const asTables = queries.map(({ name }): ListedTable => ({ schema: '', name, onlyByName: true }));
  const hidden = new Set(asTables.map(qualifiedName));
  const { selected, refused, warnings, unlisted } = selectTables(
    {
      ...choice,
      tables: choice.tables.map((entry) =>
        entry.query === undefined ? entry : { ...entry, name: qualifiedName({ schema: '', name: entry.name }) },
      ),
    },
    [...asTables, ...catalog.listing.filter((listed) => !hidden.has(qualifiedName(listed)))],
    [...new Set(['', ...catalog.searchPath])],
    known,
  );
  const tables: SourceTable[] = [];
  for (const selection of selected) {
    try {
      tables.push(await tableOf(choice, catalog, selection));
    } catch (error) {
      if (!(error instanceof Stalled)) throw error;
      const message = error.message.includes(selection.name) ? error.message : `${selection.name}: ${error.message}`;
      refused.push({ table: selection.name, error: new Stalled(error.reason, message) });
    }
  }
  return { tables, refused, warnings, unlisted };
}

async function tableOf<Listed extends ListedTable>(
  choice: TableChoice,
  catalog: Catalog<Listed>,
  selection: Selected,
): Promise<SourceTable> {
  const { name, entry, listed } = selection;
  const query = entry.query?.trim().replace(/;+$/, '');
  const { from, ...facts }: Described =
    query === undefined
      ? await catalog.describe(listed as Listed)
      : { columns: await catalog.describeQuery(query), primaryKey: [], from: bracketed(query) };
  const derivesKey = (entry.key ?? facts.primaryKey).length === 0;
  if (derivesKey) {
    facts.columns.unshift({ name: DERIVED_KEY, type: 'text', native: catalog.keyType });
    facts.identity?.columns.unshift(0);
    facts.primaryKey = [DERIVED_KEY];
  }
  const names = facts.columns.map((column) => column.name);
  const repeated = names.find((each, place) => names.indexOf(each) < place);
  if (repeated !== undefined) {
    const fix = repeated === DERIVED_KEY ? 'Set its key' : 'Give each its own name with AS';
    throw new Stalled('ColumnClash', `${name} would have two columns named ${repeated}. ${fix}.`);
  }
  const { database, server, instance } = catalog;
  const table = sourceTable(choice, selection, { ...facts, database, server, instance, memo: { from } });
  // Two flows with different queries must not take each other's rows for their own.
  const origin = query === undefined ? table.origin : `${table.origin}?${digest(query.split(/\s+/))}`;
  return { ...table, origin, compared: 'AtOnce', ...(derivesKey && { derivesKey }) };
}
