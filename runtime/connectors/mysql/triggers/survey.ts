import { OR_COMPARE, type Selected } from '../../../kit/selection.js';
import { cursorColumn, unindexed } from '../../../kit/triggers/cursor.js';
import type { Bundle, Survey, Watched } from '../../../kit/triggers/dialect.js';
import type { Journal } from '../../../kit/triggers/journal.js';
import { surveyOf } from '../../../kit/triggers/keyed.js';
import { tableId } from '../../../kit/triggers/names.js';
import { Stalled, Transient } from '../../../model/errors.js';
import type { SourceTable } from '../../../model/source.js';
import { qualifiedName } from '../../../model/table-names.js';
import { type MysqlSession, type MysqlTarget, quoteName } from '../connection/index.js';
import { ancestorsOf, type Described, type Listed, sqlName } from '../tables/catalog.js';
import { chooseTables, tableOf } from '../tables/choice.js';
import { type Memo, TableRows } from '../tables/rows.js';
import { adviceFor, type Server } from '../tables/server.js';
import { parseKey } from '../tables/values.js';
import { awaitNextSecond, drift, type DriftMemo, type FilesOf } from './drift.js';
import { cursorOf, guardsOf, type Home, triggersOf } from './triggers.js';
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
  const { selection, tables } = await chooseTables(session, bundle, target.database, known, (schema) =>
    grantOn(schema, server),
  );
  await awaitNextSecond(session, [...tables.values()]);
  if (server.lacks(['PROCESS']).length > 0) {
    selection.warnings.push(
      `Without PROCESS, Sluice infers TRUNCATE from a few rows, and reloads when in doubt. Run: GRANT PROCESS ON *.* TO ${server.account};`,
    );
  }

  const survey = surveyOf(selection, (selected, warnings): Watched => {
    const described = tables.get(selected.name)!;
    const ancestors = ancestorsOf(described, tables);
    requireCapturable(selected, [described, ...ancestors], server);
    const table = tableOf({ choice: bundle, target, server }, selected, described, {
      files: filesOf(described),
      altered: [described, ...ancestors].map(({ alteredAt }) => alteredAt ?? 0),
    } satisfies Omit<DriftMemo, 'order'>);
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

/** The grant covers the whole database, since cascading parent tables cannot be seen without it. */
function grantOn(schema: string, { lacks, account }: Server): string | undefined {
  const lacking = lacks(['SELECT', 'TRIGGER'], { schema });
  return lacking.length > 0 ? `GRANT ${lacking.join(', ')} ON ${quoteName(schema)}.* TO ${account};` : undefined;
}

function requireCapturable({ listed, name }: Selected<Listed>, involved: Described[], server: Server): void {
  if (listed.engine === null)
    throw new Stalled('NotATable', `${name} is a view, whose changes cannot be captured. ${OR_COMPARE}`);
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
