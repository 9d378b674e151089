import { basename, dirname } from 'node:path';
import Database from 'better-sqlite3';
import { directoryInstance } from '../../../kit/directory-instance.js';
import { OR_COMPARE, type Selected, selectTables, sourceTable } from '../../../kit/selection.js';
import { cursorColumn, isTime, unindexed } from '../../../kit/triggers/cursor.js';
import type { Bundle, TriggerDialect, TriggerSession, Watched } from '../../../kit/triggers/dialect.js';
import { TAMPERED } from '../../../kit/triggers/journal.js';
import { newColumns, notUnique, surveyOf } from '../../../kit/triggers/keyed.js';
import { digest, floorName, tableId } from '../../../kit/triggers/names.js';
import { Stalled, Transient } from '../../../model/errors.js';
import type { Reload, SourceTable } from '../../../model/source.js';
import { quoteName, type SqliteFile } from '../connection/index.js';
import { columnsOf, indexesOf, type Listed, listTables } from './catalog.js';
import { identityOf, inodeOf, Lender, shareFile } from './files.js';
import { flowSession } from './host.js';
import { hasNullKey, type Memo, sqliteLoader, TableRows } from './rows.js';
import { guardsOf, triggersOf } from './triggers.js';
import { columnOf, loggedKey } from './values.js';
import { SchemaWatch } from './watch.js';

export function sqliteDialect(path: string, bundle: Bundle): TriggerDialect {
  const lender = new Lender(path);
  return {
    loader: () => sqliteLoader(() => lender.lend(), bundle.uploadLimit),
    connect: (signal) => connect(path, bundle, signal),
    close: () => lender.close(),
  };
}

async function connect(path: string, bundle: Bundle, signal: AbortSignal): Promise<TriggerSession> {
  const shared = shareFile(path);
  const { file, identity, release } = shared;
  // A purge that a power cut undid would look like a restored database.
  await file
    .run((db) => db.pragma('synchronous = FULL'), signal)
    .catch((error) => {
      release();
      throw error;
    });
  const session = flowSession(shared, bundle.prefix, signal);
  const schema = new SchemaWatch(file, bundle.prefix, inodeOf(identity), signal);
  /** The ids of the tables that were captured before the last survey, and are still wanted. */
  let captured: string[] | undefined;
  return {
    ...session,
    transact: (statements) =>
      captured && statements.some((statement) => /^(CREATE|DROP) /.test(statement))
        ? schema.change(statements, captured)
        : session.transact(statements),
    async schemaVersion() {
      if (identityOf(path) !== identity) throw new Transient('DatabaseReplaced', `${path} is now another file.`);
      const reports = await session.query(`SELECT name FROM ${session.state} WHERE name = '${TAMPERED}'`);
      return [await schema.beforeSurvey(), ...reports].join();
    },
    async survey(known) {
      const survey = await file.run((db) => {
        const related = bundle.tables.some((entry) => entry.includeRelated);
        const selection = selectTables(bundle, listTables(db, related), [''], known);
        return surveyOf(selection, (selected, warnings) => watch(file, bundle, selected, warnings, signal));
      }, signal);
      const names = new Set(known.map(({ name }) => name));
      captured = survey.tables.flatMap(({ table, id }) => (names.has(table.name) ? id : []));
      const ids = survey.tables.map(({ id }) => id);
      const tables = survey.tables.map((watched) => ({ ...watched, audit: () => schema.audit(ids) }));
      return { ...survey, tables, guards: guardsOf(bundle.prefix) };
    },
  };
}

function watch(
  file: SqliteFile,
  bundle: Bundle,
  selected: Selected<Listed>,
  warnings: string[],
  signal: AbortSignal,
): Watched {
  const { db, path } = file;
  const { listed, entry } = selected;
  const { name } = listed;
  if (listed.isView)
    throw new Stalled('NotATable', `${name} is a view, whose changes cannot be captured. ${OR_COMPARE}`);
  if (listed.virtual) {
    throw new Stalled(
      'UnsupportedTable',
      `${name} is a virtual table, which can have no triggers. Remove it from tables. ${OR_COMPARE}`,
    );
  }
  const columns = columnsOf(db, name);
  const indexes = indexesOf(db, listed, columns);
  const table = sourceTable(bundle, selected, {
    database: `sqlite:${basename(path)}`,
    server: path,
    instance: directoryInstance(dirname(path)),
    columns: columns.map(columnOf),
    primaryKey: columns
      .filter(({ pk }) => pk > 0n)
      .sort((a, b) => Number(a.pk - b.pk))
      .map((column) => column.name),
  });
  const unique = indexes.find(
    ({ unique, where, terms }) => unique && !where && terms.every(({ column }) => table.key.includes(column!)),
  );
  if (!unique) throw notUnique(table);
  const order = unique.terms.map(({ column, collation }) => ({ column: column!, collation }));
  const encoding = db.pragma('encoding', { simple: true }) as string;
  table.memo = { name, encoding, order, statement: digest(listed.sql) } satisfies Memo;
  requireReadable(db, name, table.key, order);

  const cursor = entry.cursor === undefined ? undefined : cursorColumn(table, entry.cursor, ['text', 'float', 'any']);
  if (cursor && !indexes.some(({ where, terms }) => !where && terms[0]!.column === cursor.name)) {
    warnings.push(unindexed(table, cursor.name));
  }
  return {
    table,
    id: tableId(table),
    triggers: triggersOf(bundle.prefix, { listed, table, columns, indexes, cursor }),
    cursor: cursor && {
      table: quoteName(name),
      column: quoteName(cursor.name),
      key: loggedKey(table.key.map(quoteName)),
      floor: floorName(table, cursor.name),
      typed: (floor) => floor,
      horizon: isTime(cursor) ? "datetime('now', '+2 days')" : undefined,
      // There is one writer at a time.
      lock: [],
    },
    drift: async (before) => newColumns(before, table) ?? redefined(before, table),
    changes: (declared, keys) => new TableRows(file, declared, signal).changes(keys),
  };
}

/** Every value follows from the table's statement: a default fills old rows, and a generated column has no stored value. */
function redefined(before: SourceTable, { name, memo }: SourceTable): Reload | undefined {
  const { statement } = before.memo as Memo;
  if (statement === undefined || statement === (memo as Memo).statement) return undefined;
  return { table: name, reason: 'TableAltered', message: `The definition of ${name} changed.`, gap: true };
}

function requireReadable(db: Database.Database, name: string, key: string[], order: Memo['order']): void {
  try {
    const sorted = order.map(({ column, collation }) => `${quoteName(column)} COLLATE ${quoteName(collation)}`);
    db.prepare(`SELECT * FROM ${quoteName(name)} ORDER BY ${sorted.join()}`);
  } catch (error) {
    if (!(error instanceof Database.SqliteError) || !error.code.startsWith('SQLITE_ERROR')) throw error;
    throw new Stalled(
      'UnsupportedTable',
      `Only its application can read ${name} (${error.message}). Exclude the table.`,
    );
  }
  if (hasNullKey(db, name, key)) {
    throw new Stalled('NoUsableKey', `Rows of ${name} have NULL in their key (${key.join(', ')}). Give each a key.`);
  }
}
