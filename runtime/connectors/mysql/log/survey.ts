import { OR_COMPARE, type Findings, type Selected } from '../../../kit/selection.js';
import { isDenied } from '../../../kit/triggers/dialect.js';
import { surveyOf } from '../../../kit/triggers/keyed.js';
import { Stalled, Transient } from '../../../model/errors.js';
import type { SourceTable } from '../../../model/source.js';
import { parseName, qualifiedName, type TableChoice, type TableName } from '../../../model/table-names.js';
import { MysqlRefusal, type MysqlTarget, quoteName } from '../connection/index.js';
import { ancestorsOf, cascades, type Described, type Listed, sqlName } from '../tables/catalog.js';
import { chooseTables, tableOf } from '../tables/choice.js';
import type { Server } from '../tables/server.js';
import type { LogEnd, LogServer } from './server.js';
import { loggedTypeOf, type LogMemo, type Parent } from './shape.js';

export interface Survey extends Findings {
  tables: SourceTable[];
}

export interface Scope {
  choice: TableChoice;
  target: MysqlTarget;
}

/** Other engines keep their rows elsewhere, or lose them, without a word in the log. */
const ENGINES = ['InnoDB', 'MyISAM', 'Aria'];

export const selectGrant = ({ account }: Server, schema: string): string =>
  `GRANT SELECT ON ${quoteName(schema)}.* TO ${account};`;

/** Reads the catalog, and changes nothing. `end` is undefined where the log cannot be looked at. */
export async function surveyTables(
  log: LogServer,
  { choice, target }: Scope,
  known: SourceTable[],
  end: LogEnd | undefined,
): Promise<Survey> {
  const { session, server } = log;
  const { selection, tables } = await chooseTables(session, choice, target.database, known, (schema) =>
    server.lacks(['SELECT'], { schema }).length > 0 ? selectGrant(server, schema) : undefined,
  );
  const denied = new Set<Described>();
  for (const table of tables.values()) if (!(await mayRead(log, table))) denied.add(table);

  return surveyOf(selection, (selected): SourceTable => {
    const described = tables.get(selected.name)!;
    const ancestors = [...ancestorsOf(described, tables)];
    const involved = [described, ...ancestors];
    requireLoggable(selected, described);
    const unseen = involved.find((table) => denied.has(table));
    if (unseen)
      throw refusal(
        'PermissionDenied',
        unseen,
        selected,
        `cannot be read whole. Run: ${selectGrant(server, unseen.schema)}`,
      );
    const unlogged = involved.find(({ schema }) => end?.logs(schema) === false);
    if (unlogged) {
      const fix = 'Change binlog_do_db or binlog_ignore_db in the option file, and restart the server.';
      throw refusal('NotLogged', unlogged, selected, `is in a database that the binary log leaves out. ${fix}`);
    }
    if (described.columns.length === 0) throw new Transient('SchemaChanged', `${selected.name} is being altered.`);
    return tableOf({ choice, target, server }, selected, described, {
      charsets: described.columns.map(({ charset }) => charset),
      virtual: described.columns.flatMap(({ isVirtual }, cell) => (isVirtual ? cell : [])),
      hasHidden: described.indexes.some(({ isHash, columns }) => isHash || columns.includes(null)),
      parents: ancestors.map((ancestor) => parentOf(ancestor, involved)),
    } satisfies Omit<LogMemo, 'order'>);
  });
}

/** For whoever sets the flow up. Status does not repeat it. */
export function cascadeAdvice({ variables }: Server, tables: SourceTable[]): string[] {
  const reached = tables
    .filter(({ memo }) => (memo as LogMemo).parents.length > 0)
    .map(({ name }) => parseName(name).name);
  if (reached.length === 0 || variables.get('innodb_native_foreign_keys') === 'OFF') return [];
  return [
    `This server does not log what foreign keys cascade to, so each cascade reloads the table that it reaches: ${reached.join(', ')}. ` +
      'For a large table with frequent cascades, capture: Triggers is cheaper.',
  ];
}

function refusal(reason: string, culprit: TableName, { name }: Selected, fault: string): Stalled {
  const subject =
    qualifiedName(culprit) === name ? name : `${qualifiedName(culprit)}, whose changes cascade into ${name},`;
  return new Stalled(reason, `${subject} ${fault}`);
}

/** The log shows every row to whoever may read it, so the right to the table is checked here. It may come from a role. */
async function mayRead({ session, server }: LogServer, table: TableName): Promise<boolean> {
  if (server.lacks(['SELECT'], table).length === 0) return true;
  try {
    await session.query(`SELECT * FROM ${sqlName(table)} LIMIT 0`);
  } catch (error) {
    if (isDenied(error)) return false;
    if (!(error instanceof MysqlRefusal)) throw error;
  }
  return true;
}

function requireLoggable({ listed, name }: Selected<Listed>, { columns }: Described): void {
  const unsupported = (message: string): Stalled => new Stalled('UnsupportedTable', message);
  if (listed.engine === null)
    throw new Stalled('NotATable', `${name} is a view, whose changes cannot be captured. ${OR_COMPARE}`);
  if (!ENGINES.includes(listed.engine)) {
    throw unsupported(
      `${name} is a ${listed.engine} table, whose rows can change without being logged. Run: ALTER TABLE ${sqlName(listed)} ENGINE = InnoDB;`,
    );
  }
  if (listed.isVersioned) {
    throw unsupported(
      `${name} is system-versioned, and the log mixes its rows with their history. Use capture: Triggers.`,
    );
  }
  const odd = columns.find(({ type }) => loggedTypeOf(type) === undefined);
  if (!odd) return;
  const fix = odd.type.includes('/*') ? `Run: ALTER TABLE ${sqlName(listed)} FORCE;` : 'Use capture: Triggers.';
  throw unsupported(
    `The column ${odd.name} of ${name} is stored as ${odd.type}, which cannot be read from the log. ${fix}`,
  );
}

function parentOf(ancestor: Described, involved: Described[]): Parent {
  const name = qualifiedName(ancestor);
  const links = involved.flatMap((table) => table.cascades).filter(({ parent }) => qualifiedName(parent) === name);
  const referenced = links.filter(({ onUpdate }) => cascades(onUpdate)).flatMap(({ columns }) => columns);
  const placeOf = ([, column]: [string, string]): number =>
    ancestor.columns.findIndex((each) => each.name.toLowerCase() === column.toLowerCase());
  return {
    name,
    onDelete: links.some(({ onDelete }) => cascades(onDelete)),
    onUpdate: [...new Set(referenced.map(placeOf))],
  };
}
