import type { MysqlSession, MysqlTarget } from '../../../connections/mysql.js';
import { Stalled, Transient } from '../../../errors.js';
import type { SourceTable } from '../../source.js';
import { qualifiedName, type Selected, selectTables, sourceTable } from '../../tables.js';
import { cursorColumn, unindexed } from '../cursor.js';
import type { Bundle, Survey, Watched } from '../dialect.js';
import type { Journal } from '../journal.js';
import { newColumns, notUnique, surveyOf } from '../keyed.js';
import { tableId } from '../names.js';
import { ancestorsOf } from './cascades.js';
import { type Described, describeTables, type Listed, listTables, sqlName } from './catalog.js';
import { type Memo, TableRows } from './rows.js';
import type { Server } from './server.js';
import { cursorOf, type Home, triggersOf } from './triggers.js';
import { filesLost, readFiles, Witnesses } from './truncation.js';
import { columnOf, parseKey } from './values.js';

export interface Surveying extends Home {
  session: MysqlSession;
  target: MysqlTarget;
  journal: Journal;
  bundle: Bundle;
}

export async function surveyTables(context: Surveying, known: SourceTable[]): Promise<Survey> {
  const { session, server, target, bundle, journal } = context;
  const elsewhere = bundle.tables.some(({ name }) => name.includes('.') && !name.startsWith(`${target.database}.`));
  const related = bundle.tables.some((entry) => entry.includeRelated);
  const listing = await listTables(session, elsewhere ? undefined : target.database, related);
  const selection = selectTables(bundle, listing, [target.database], known);
  const tables = await describeTables(
    session,
    selection.selected.map(({ listed }) => listed),
  );
  const filesOf = await readFiles(session, server);
  if (server.lacks(['PROCESS']).length > 0) {
    selection.warnings.push(
      `A TRUNCATE or a dropped partition may go unseen. Run: GRANT PROCESS ON *.* TO ${server.account};`,
    );
  }

  return surveyOf(selection, (selected, warnings): Watched => {
    const described = tables.get(selected.name)!;
    const ancestors = ancestorsOf(described, tables);
    requireCapturable(selected, [described, ...ancestors], server);
    const table = tableOf(context, selected, described, filesOf(described));
    const cursor = selected.entry.cursor === undefined ? undefined : cursorColumn(table, selected.entry.cursor);
    if (cursor && !server.shareOrSkip) {
      throw new Stalled('InvalidCursor', `A cursor needs MySQL 8 or MariaDB 10.6. Remove that of ${table.name}.`);
    }
    if (cursor && !described.indexes.some(({ columns }) => columns[0] === cursor.name))
      warnings.push(unindexed(table, cursor.name));
    const shape = { table, described, ancestors, cursor };
    const witnesses = (table.memo as Memo).files ? undefined : new Witnesses(session, journal, table);
    return {
      table,
      id: tableId(table),
      triggers: triggersOf(context, shape),
      cursor: cursor && cursorOf(context, shape, cursor),
      drift: async (before) => filesLost(before, table) ?? newColumns(before, table),
      audit: witnesses && (() => witnesses.check()),
      changes: (declared, keys) =>
        new TableRows(session, declared, bundle.uploadLimit).changes(keys.map((key) => parseKey(table, key))),
    };
  });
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
  for (const table of involved) {
    const lacking = server.lacks(['SELECT', 'TRIGGER'], table);
    if (lacking.length === 0) continue;
    const why = table === involved[0] ? '' : ` and to ${qualifiedName(table)}, whose changes cascade into it`;
    const grant = `GRANT ${lacking.join(', ')} ON ${sqlName(table)} TO ${server.account};`;
    throw new Stalled('PermissionDenied', `Triggers must be added to ${name}${why}. Run: ${grant}`);
  }
  if (involved[0]!.columns.length === 0) throw new Transient('SchemaChanged', `${name} is being altered.`);
}

function tableOf(
  { bundle, target }: Surveying,
  selected: Selected,
  described: Described,
  files?: string[],
): SourceTable {
  const required = new Set<string | null>(
    described.columns.filter(({ nullable }) => !nullable).map(({ name }) => name),
  );
  const unique = described.indexes.filter((index) => index.unique && index.columns.every((name) => required.has(name)));
  const table = sourceTable(bundle, selected, {
    database: `mysql:${target.database}`,
    server: `${target.host}:${target.port}`,
    columns: described.columns.map(({ name, type }) => columnOf(name, type)),
    primaryKey: (unique[0]?.columns ?? []) as string[],
  });
  const nullable = table.key.find((name) => !required.has(name));
  if (nullable)
    throw new Stalled('NoUsableKey', `The key column ${nullable} of ${table.name} may be NULL. Make it NOT NULL.`);
  const order = unique.find(({ columns }) => columns.every((name) => table.key.includes(name!)))?.columns;
  if (!order) throw notUnique(table);
  return { ...table, memo: { order: order as string[], files } satisfies Memo };
}
