import { identifier, type Session } from '../../connections/postgres.js';
import { SluiceError, Stalled } from '../../errors.js';
import type { SourceTable } from '../source.js';
import { type Refusal, type Selected, selectTables, sourceTable, type TableChoice } from '../tables.js';
import { describeRelations, listTables, type Relation, sqlName } from './catalog.js';
import { type DescribedType, describeTypes, type TypeRef } from './column-types.js';
import { memoOf } from './drift.js';

export interface Surveyed {
  /** Its memo is a `Memo`. */
  table: SourceTable;
  relation: Relation;
}

export interface Survey {
  tables: (Surveyed & Pick<Selected, 'entry'>)[];
  refused: Refusal[];
  warnings: string[];
  /** Of every table that the flow matches, refused ones and partitions too: what `fingerprint` should watch. */
  oids: number[];
  role: string;
}

interface Database {
  name: string;
  role: string;
  searchPath: string[];
  version: number;
}

const OLDEST_VERSION = 14;

/** The tables that a flow matches now, and which of them can be read and keyed. Needs no replication rights. */
export async function survey(session: Session, choice: TableChoice, known: SourceTable[]): Promise<Survey> {
  const database = await describeDatabase(session);
  const listing = await listTables(
    session,
    choice.tables.some((entry) => entry.includeRelated),
  );
  const { selected, refused, warnings } = selectTables(choice, listing, database.searchPath, known);
  const relations = await describeRelations(
    session,
    selected.map(({ listed }) => listed.oid),
  );
  const typeOf = await describeTypes(
    session,
    [...relations.values()].flatMap(({ attributes }) => attributes),
  );
  const before = new Map(known.map((table) => [table.name, table]));

  const describe = (selection: Selected, relation: Relation): SourceTable => {
    checkKind(selection.name, relation);
    const table = sourceTable(choice, selection, {
      database: `postgres:${database.name}`,
      server: session.server,
      columns: columnsOf(relation.attributes, typeOf),
      primaryKey: defaultKey(relation),
      memo: memoOf(relation, typeOf, before.get(selection.name)),
    });
    checkKey(table, relation);
    checkReadable(selection.name, relation, database.role);
    return table;
  };

  const tables: Survey['tables'] = [];
  for (const selection of selected) {
    const relation = relations.get(selection.listed.oid);
    try {
      if (relation) tables.push({ table: describe(selection, relation), relation, entry: selection.entry });
    } catch (error) {
      if (!(error instanceof SluiceError)) throw error;
      refused.push({ table: selection.name, error });
    }
  }
  const oids = [...relations.values()].flatMap((relation) => [relation, ...relation.partitions].map(({ oid }) => oid));
  return { tables, refused, warnings, oids, role: database.role };
}

function columnsOf(
  attributes: Relation['attributes'],
  typeOf: (ref: TypeRef) => DescribedType,
): SourceTable['columns'] {
  return attributes.map((attribute) => ({ name: attribute.name, ...typeOf(attribute).column }));
}

async function describeDatabase(session: Session): Promise<Database> {
  const [database] = await session.query<Database>(`
    SELECT current_database() AS name, current_user AS role, current_schemas(false)::text[] AS "searchPath",
           current_setting('server_version_num')::int / 10000 AS version`);
  if (database!.version >= OLDEST_VERSION) return database!;
  throw new Stalled(
    'UnsupportedVersion',
    `This is PostgreSQL ${database!.version}. Upgrade to ${OLDEST_VERSION} or later.`,
  );
}

function checkKind(name: string, relation: Relation): void {
  if (relation.kind !== 'r' && relation.kind !== 'p') {
    throw new Stalled('NotATable', `${name} is a view or a foreign table, whose changes cannot be captured.`);
  }
  const foreign = relation.partitions.find(({ kind }) => kind === 'f');
  if (foreign) {
    throw new Stalled(
      'NotATable',
      `${name} has the foreign partition ${foreign.name}, whose changes cannot be captured.`,
    );
  }
}

function checkReadable(name: string, relation: Relation, role: string): void {
  if (!relation.readable) {
    throw new Stalled(
      'PermissionDenied',
      `${name} cannot be read. Run: GRANT USAGE ON SCHEMA ${identifier(relation.schema)} TO ${identifier(role)}; ` +
        `GRANT SELECT ON ${sqlName(relation)} TO ${identifier(role)};`,
    );
  }
  if (relation.rowSecurity) {
    throw new Stalled(
      'RowLevelSecurity',
      `Row-level security would hide rows of ${name}. Run: ALTER ROLE ${identifier(role)} BYPASSRLS;`,
    );
  }
}

/** The primary key, or else the replica identity's index, or else the oldest unique index that could be one. */
function defaultKey({ indexes, attributes }: Relation): string[] {
  const nullable = new Set(attributes.filter(({ notNull }) => !notNull).map(({ name }) => name));
  const usable = indexes.filter(({ columns }) => !columns.some((column) => nullable.has(column)));
  return (usable.find(({ primary }) => primary) ?? usable.find(({ identity }) => identity) ?? usable[0])?.columns ?? [];
}

function checkKey({ name, key }: SourceTable, relation: Relation): void {
  const nullable = relation.attributes.find((attribute) => key.includes(attribute.name) && !attribute.notNull);
  if (nullable) {
    throw new Stalled(
      'NoUsableKey',
      `The key column ${nullable.name} of ${name} may be NULL. ` +
        `Run: ALTER TABLE ${sqlName(relation)} ALTER ${identifier(nullable.name)} SET NOT NULL;`,
    );
  }
  if (!relation.indexes.some(({ columns }) => columns.every((column) => key.includes(column)))) {
    throw new Stalled(
      'NoUsableKey',
      `Nothing keeps the key of ${name} unique; a deferrable constraint or a partial index does not count. ` +
        `Run: CREATE UNIQUE INDEX ON ${sqlName(relation)} (${key.map(identifier).join(', ')});`,
    );
  }
}
