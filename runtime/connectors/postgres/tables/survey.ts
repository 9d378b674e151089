import { type Findings, OR_COMPARE, type Selected, selectTables, sourceTable } from '../../../kit/selection.js';
import { SluiceError, Stalled } from '../../../model/errors.js';
import type { SourceTable } from '../../../model/source.js';
import type { TableChoice } from '../../../model/table-names.js';
import { shareThread } from '../../../model/turns.js';
import { identifier, type Session } from '../connection/index.js';
import { Fixable, together } from './advice.js';
import { describeRelations, listTables, type Relation, SERVER_RUN, sqlName } from './catalog.js';
import { describeTypes } from './column-types.js';
import { memoOf } from './memo.js';
import { describeDependencies } from './type-dependencies.js';

export interface Surveyed {
  /** Its memo is a `Memo`. */
  table: SourceTable;
  relation: Relation;
}

export interface Survey extends Findings {
  tables: (Surveyed & Pick<Selected, 'entry'>)[];
  /** Of every table that the flow matches, refused ones and partitions too: what `fingerprint` should watch. */
  oids: number[];
  role: string;
}

/** A table that the flow matches. `table` is unset if it cannot be described or keyed. */
export interface Candidate {
  name: string;
  relation: Relation;
  table?: SourceTable;
  role: string;
}

interface Database {
  name: string;
  role: string;
  searchPath: string[];
  version: number;
  serverRun: string;
  mayIdentify: boolean;
}

const OLDEST_VERSION = 14;
const SYSTEM = 'SELECT system_identifier::text AS id FROM pg_catalog.pg_control_system()';

/** The server leaves schemas without USAGE out of the path. If that is all of them, the grant is what is missing. */
const DATABASE = `
  SELECT current_database() AS name, current_user AS role, current_setting('server_version_num')::int / 10000 AS version,
         ${SERVER_RUN} AS "serverRun",
         has_function_privilege(to_regprocedure('pg_catalog.pg_control_system()'), 'EXECUTE') AS "mayIdentify",
         coalesce(nullif(current_schemas(false)::text[], '{}'), ARRAY(
           SELECT nspname::text FROM pg_namespace
           WHERE quote_ident(nspname) = ANY (regexp_split_to_array(current_setting('search_path'), ' *, *')))) AS "searchPath"`;

/**
 * The tables that a flow matches now, and which of them can be read and keyed. Needs no replication rights.
 * A refusal names every grant that the table lacks, with whatever else the capture `demands` of it.
 */
export async function survey(
  session: Session,
  choice: TableChoice,
  known: SourceTable[],
  demands: (candidate: Candidate) => SluiceError[] = () => [],
): Promise<Survey> {
  const database = await describeDatabase(session);
  const instance = await instanceOf(session, database);
  const related = choice.tables.some((entry) => entry.includeRelated);
  const listing = await listTables(session, related);
  const { selected, refused, warnings, unlisted } = selectTables(choice, listing, database.searchPath, known);
  const selectedOids = selected.map(({ listed }) => listed.oid);
  const relations = await describeRelations(session, selectedOids);
  const types = [...relations.values()].flatMap(({ attributes }) => attributes);
  const typeOf = await describeTypes(session, types);
  const dependenciesOf = await describeDependencies(session, types);
  const before = new Map(known.map((table) => [table.name, table]));

  const describe = (selection: Selected, relation: Relation): SourceTable => {
    checkKind(selection.name, relation);
    const key = selection.entry.key ?? defaultKey(relation);
    const table = sourceTable(choice, selection, {
      database: `postgres:${database.name}`,
      server: session.server,
      instance,
      columns: relation.attributes.map((attribute) => ({ name: attribute.name, ...typeOf(attribute) })),
      primaryKey: key,
      identity: { table: relation.oid, columns: relation.attributes.map(({ number }) => number) },
      memo: memoOf(relation, { key, serverRun: database.serverRun, dependenciesOf }, before.get(selection.name)),
    });
    checkKey(table, relation);
    return table;
  };

  const tables: Survey['tables'] = [];
  for (const selection of selected) {
    await shareThread();
    const relation = relations.get(selection.listed.oid);
    if (!relation) continue;
    const candidate: Candidate = { name: selection.name, relation, role: database.role };
    const problems: SluiceError[] = [];
    try {
      candidate.table = describe(selection, relation);
    } catch (error) {
      if (!(error instanceof SluiceError)) throw error;
      problems.push(error);
    }
    if (problems[0]?.reason !== 'NotATable') problems.push(...demands(candidate), ...readingProblems(candidate));
    if (problems.length > 0) refused.push({ table: selection.name, error: together(problems) });
    else tables.push({ table: candidate.table!, relation, entry: selection.entry });
  }
  const oids = [...relations.values()].flatMap((relation) => [relation, ...relation.partitions].map(({ oid }) => oid));
  return { tables, refused, warnings, unlisted, oids, role: database.role };
}

export async function instanceOf(session: Session, { mayIdentify }: Database): Promise<string | undefined> {
  return mayIdentify ? (await session.query<{ id: string }>(SYSTEM))[0]!.id : undefined;
}

export async function describeDatabase(session: Session): Promise<Database> {
  const [database] = await session.query<Database>(DATABASE);
  if (database!.version >= OLDEST_VERSION) return database!;
  throw new Stalled(
    'UnsupportedVersion',
    `This is PostgreSQL ${database!.version}. Upgrade to ${OLDEST_VERSION} or later.`,
  );
}

function checkKind(name: string, relation: Relation): void {
  if (relation.kind !== 'r' && relation.kind !== 'p') {
    throw new Stalled(
      'NotATable',
      `${name} is a view or a foreign table, whose changes cannot be captured. ${OR_COMPARE}`,
    );
  }
  const foreign = relation.partitions.find(({ kind }) => kind === 'f');
  if (foreign) {
    throw new Stalled(
      'NotATable',
      `${name} has the foreign partition ${foreign.name}, whose changes cannot be captured. ${OR_COMPARE}`,
    );
  }
}

export function readingProblems({ name, relation, role }: Candidate): Stalled[] {
  const grantee = identifier(role);
  const grants = [
    ...(relation.schemaUsable ? [] : [`GRANT USAGE ON SCHEMA ${identifier(relation.schema)} TO ${grantee};`]),
    ...(relation.selectable ? [] : [`GRANT SELECT ON ${sqlName(relation)} TO ${grantee};`]),
  ];
  const problems = grants.length > 0 ? [new Fixable('PermissionDenied', `${name} cannot be read.`, ...grants)] : [];
  if (relation.rowSecurity) {
    const fault = `Row-level security would hide rows of ${name}.`;
    problems.push(new Fixable('RowLevelSecurity', fault, `ALTER ROLE ${grantee} BYPASSRLS;`));
  }
  return problems;
}

/** The primary key, or else the replica identity's index, or else the oldest unique index that could be one. */
export function defaultKey({ indexes, attributes }: Relation): string[] {
  const nullable = new Set(attributes.filter(({ notNull }) => !notNull).map(({ name }) => name));
  const usable = indexes.filter(({ columns }) => !columns.some((column) => nullable.has(column)));
  return (usable.find(({ primary }) => primary) ?? usable.find(({ identity }) => identity) ?? usable[0])?.columns ?? [];
}

function checkKey({ name, key }: SourceTable, relation: Relation): void {
  const nullable = relation.attributes.find((attribute) => key.includes(attribute.name) && !attribute.notNull);
  if (nullable) {
    throw new Fixable(
      'NoUsableKey',
      `The key column ${nullable.name} of ${name} may be NULL.`,
      `ALTER TABLE ${sqlName(relation)} ALTER ${identifier(nullable.name)} SET NOT NULL;`,
    );
  }
  if (!relation.indexes.some(({ columns }) => columns.every((column) => key.includes(column)))) {
    throw new Fixable(
      'NoUsableKey',
      `Nothing keeps the key of ${name} unique; a deferrable constraint or a partial index does not count.`,
      `CREATE UNIQUE INDEX ON ${sqlName(relation)} (${key.map(identifier).join(', ')});`,
    );
  }
}
