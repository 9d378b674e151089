import { type Refusal, type Selected, selectTables, sourceTable } from '../../../kit/selection.js';
import { cursorColumn, unindexed } from '../../../kit/triggers/cursor.js';
import type { Bundle, Survey, Watched } from '../../../kit/triggers/dialect.js';
import type { Journal } from '../../../kit/triggers/journal.js';
import { notUnique, surveyOf } from '../../../kit/triggers/keyed.js';
import { tableId } from '../../../kit/triggers/names.js';
import { Stalled, Transient } from '../../../model/errors.js';
import type { SourceTable } from '../../../model/source.js';
import { parseName, qualifiedName } from '../../../model/table-names.js';
import { type MysqlSession, type MysqlTarget, quoteName } from '../connection/index.js';
import { ancestorsOf } from './cascades.js';
import { type Described, describeTables, type Listed, listTables, sqlName } from '../tables/catalog.js';
import { awaitNextSecond, drift, type DriftMemo, type FilesOf } from './drift.js';
import { type Memo, TableRows } from '../tables/rows.js';
import { adviceFor, instanceOf, type Server } from '../tables/server.js';
import { cursorOf, guardsOf, type Home, triggersOf } from './triggers.js';
import { columnOf, parseKey } from '../tables/values.js';
import { Witnesses } from './witnesses.js';

export interface Surveying extends Home {
  session: MysqlSession;
  target: MysqlTarget;
  journal: Journal;
  filesOf: FilesOf;
  bundle: Bundle;
}

export async function surveyTables(context: Surveying, known: SourceTable[]): Promise<Survey> {
  const { session, server, target, bundle, journal, filesOf } = context;
  const elsewhere = bundle.tables.some(({ name }) => name.includes('.') && !name.startsWith(`${target.database}.`));
  const related = bundle.tables.some((entry) => entry.includeRelated);
  const listing = await listTables(session, elsewhere ? undefined : target.database, related);
  const selection = selectTables(bundle, listing, [target.database], known);
  const chosen = selection.selected.map(({ listed }) => listed);
  const tables = await describeTables(session, chosen);
  await awaitNextSecond(session, [...tables.values()]);
  const hidden = new Map(hiddenDatabases(context, listing).map((refusal) => [refusal.table, refusal]));
  selection.refused = [...selection.refused.filter(({ table }) => !hidden.has(table)), ...hidden.values()];
  if (server.lacks(['PROCESS']).length > 0) {
    selection.warnings.push(
      `Without PROCESS, Sluice infers TRUNCATE from a few rows, and reloads when in doubt. Run: GRANT PROCESS ON *.* TO ${server.account};`,
    );
  }

  const survey = surveyOf(selection, (selected, warnings): Watched => {
    const described = tables.get(selected.name)!;
    const ancestors = ancestorsOf(described, tables);
    requireCapturable(selected, [described, ...ancestors], server);
    const table = tableOf(context, selected, described, {
      files: filesOf(described),
      altered: [described, ...ancestors].map(({ alteredAt }) => alteredAt ?? 0),
    });
    const cursor = selected.entry.cursor === undefined ? undefined : cursorColumn(table, selected.entry.cursor);
    if (cursor && !server.shareOrSkip) {
      throw new Stalled('InvalidCursor', `A cursor needs MySQL 8 or MariaDB 10.6. Remove that of ${table.name}.`);
    }
    if (cursor && !described.indexes.some(({ columns }) => columns[0] === cursor.name))
      warnings.push(unindexed(table, cursor.name));
    const shape = { table, described, ancestors, cursor };
    const witnesses = (table.memo as Memo).files
      ? undefined
      : new Witnesses(session, journal, table, cursor !== undefined);
    return {
      table,
      id: tableId(table),
      triggers: triggersOf(context, shape),
      cursor: cursor && cursorOf(context, shape, cursor),
      drift: async (before) => drift(before, table),
      audit: witnesses && ((purging) => witnesses.check(purging)),
      changes: (declared, keys) =>
        new TableRows(session, declared, bundle.uploadLimit).changes(keys.map((key) => parseKey(table, key))),
    };
  });
  return { ...survey, guards: guardsOf(context), advice: adviceFor(server) };
}

/** To an account without rights, the tables that the flow names in another database seem not to exist. */
function hiddenDatabases({ bundle, server, database }: Surveying, listing: Listed[]): Refusal[] {
  const visible = new Set(listing.map(qualifiedName));
  const schemas = new Set(listing.map(({ schema }) => schema));
  return bundle.tables.flatMap(({ name: entry }) => {
    const { schema, name } = parseName(entry);
    if (['', database].includes(schema) || schema.includes('*')) return [];
    const seen = name.includes('*') ? schemas.has(schema) : visible.has(qualifiedName({ schema, name }));
    const fix = seen ? undefined : grantOn(schema, server);
    return fix ? { table: entry, error: new Stalled('PermissionDenied', `${entry} cannot be seen. Run: ${fix}`) } : [];
  });
}

/** The grant covers the whole database, since cascading parent tables cannot be seen without it. */
function grantOn(schema: string, { lacks, account }: Server): string | undefined {
  const lacking = lacks(['SELECT', 'TRIGGER'], { schema });
  return lacking.length > 0 ? `GRANT ${lacking.join(', ')} ON ${quoteName(schema)}.* TO ${account};` : undefined;
}

function requireCapturable({ listed, name }: Selected<Listed>, involved: Described[], server: Server): void {
  if (listed.engine === null) throw new Stalled('NotATable', `${name} is a view, whose changes cannot be captured.`);
  if (listed.engine !== 'InnoDB') {
    throw new Stalled(
      'UnsupportedTable',
      `${name} is a ${listed.engine} table: a rollback would keep its change and lose the log entry. ` +
        `Run: ALTER TABLE ${sqlName(listed)} ENGINE = InnoDB;`,
    );
  }
  const denied = involved.filter((table) => server.lacks(['SELECT', 'TRIGGER'], table).length > 0);
  if (denied.length > 0) {
    const parents = denied.filter((table) => table !== involved[0]).map(qualifiedName);
    const why = parents.length > 0 ? ` and to ${parents.join(', ')}, whose changes cascade into it` : '';
    const grants = new Set(denied.map(({ schema }) => grantOn(schema, server)));
    throw new Stalled('PermissionDenied', `Triggers must be added to ${name}${why}. Run: ${[...grants].join(' ')}`);
  }
  const isUndated = involved.some(({ columns, alteredAt }) => columns.length > 0 && alteredAt === undefined);
  if (isUndated || involved[0]!.columns.length === 0) throw new Transient('SchemaChanged', `${name} is being altered.`);
}

function tableOf(
  { bundle, target, server }: Surveying,
  selected: Selected,
  described: Described,
  marks: Omit<DriftMemo, 'order'>,
): SourceTable {
  const required = new Set<string | null>(
    described.columns.filter(({ nullable }) => !nullable).map(({ name }) => name),
  );
  const unique = described.indexes.filter((index) => index.unique && index.columns.every((name) => required.has(name)));
  const table = sourceTable(bundle, selected, {
    database: `mysql:${target.database}`,
    server: `${target.host}:${target.port}`,
    instance: instanceOf(server),
    columns: described.columns.map(({ name, type }) => columnOf(name, type)),
    primaryKey: (unique[0]?.columns ?? []) as string[],
  });
  const nullable = table.key.find((name) => !required.has(name));
  if (nullable)
    throw new Stalled('NoUsableKey', `The key column ${nullable} of ${table.name} may be NULL. Make it NOT NULL.`);
  const order = unique.find(({ columns }) => columns.every((name) => table.key.includes(name!)))?.columns;
  if (!order) throw notUnique(table);
  return { ...table, memo: { order: order as string[], ...marks } satisfies DriftMemo };
}
