import { isTime } from '../../../kit/triggers/cursor.js';
import type { Cursor, Trigger } from '../../../kit/triggers/dialect.js';
import { alarm, TAMPERED } from '../../../kit/triggers/journal.js';
import { floorName, tableId, triggerName } from '../../../kit/triggers/names.js';
import type { SourceColumn, SourceTable } from '../../../model/source.js';
import { qualifiedName, type TableName } from '../../../model/table-names.js';
import { quoteName, quoteText } from '../connection/index.js';
import { type Reach, reaches } from './cascades.js';
import { type Described, sqlName } from '../tables/catalog.js';
import { locking } from './locks.js';
import { stampOf } from './ownership.js';
import type { Server } from '../tables/server.js';
import { inUtc, loggedKey } from '../tables/values.js';

/** The flow's place on a server. */
export interface Home {
  server: Server;
  prefix: string;
  /** Holds its two tables. */
  database: string;
}

export interface Shape {
  table: SourceTable;
  described: Described;
  ancestors: Set<Described>;
  cursor?: SourceColumn;
}

type Naming = (table: TableName) => string;

interface Event {
  event: string;
  on: TableName;
  /** `noLog` is run if the log is missing. */
  body: (noLog?: string) => string;
}

/** A variable that only our own sessions set. */
export const PURGING = '@sluice_purging';

/** Begins a statement whose lock outlasts its transaction. See `gateOf`. */
export const CLOSE_GATE = 'DO GET_LOCK';

/** AUTO_INCREMENT would have each of the application's bulk statements hold a lock on the whole log. */
export function logging(log: string, id: string, key: string, from?: string): string {
  const values = `UUID_SHORT(), '${id}', ${key}`;
  return `INSERT INTO ${log} (id, table_id, row_key) ${from ? `SELECT ${values} ${from}` : `VALUES (${values})`}`;
}

export function cursorOf(home: Home, { table, described }: Shape, column: SourceColumn): Cursor {
  const floor = floorName(table, column.name);
  return {
    table: sqlName(described),
    column: quoteName(column.name),
    key: loggedKey(table, quoteName),
    floor,
    typed: (value) => asCursor(value, column),
    horizon: isTime(column) ? 'UTC_TIMESTAMP() + INTERVAL 2 DAY' : undefined,
    lock: [
      ...(home.server.isMaria ? [] : [`${CLOSE_GATE}(${gateOf(home, table, column)}, 0)`]),
      `SELECT 1 FROM ${sqlName(ownTable(home, 'state'))} WHERE name = '${floor}' FOR UPDATE`,
    ],
  };
}

/**
 * A dump copies triggers as written. So ours name the tables of their own database without that database, and do
 * nothing once they are restored under another database name.
 */
export function triggersOf(home: Home, shape: Shape): Trigger[] {
  const qualified = eventsOf(home, shape, () => sqlName);
  return eventsOf(home, shape, nameIn, !home.server.isMaria).map(({ event, on, body }, place) => {
    const nameOf = nameIn(on);
    // MySQL keeps no trace of a table that was renamed and renamed back.
    const noLog = home.server.isMaria ? undefined : report(home, nameOf);
    const logs = `${event} ON ${sqlName(on)} FOR EACH ROW ${qualified[place]!.body()}`;
    return triggerOn(home, on, event, body(noLog), logs);
  });
}

export function guardsOf(home: Home): Trigger[] {
  const log = ownTable(home, 'log');
  const body = `IF ${PURGING} IS NULL THEN ${report(home, nameIn(log))}; END IF`;
  return ['AFTER DELETE', 'AFTER UPDATE'].map((event) => triggerOn(home, log, event, body, event));
}

export function ownTable({ database, prefix }: Pick<Home, 'database' | 'prefix'>, role: 'log' | 'state'): TableName {
  return { schema: database, name: `${prefix}_${role}` };
}

function triggerOn({ prefix }: Home, on: TableName, event: string, body: string, logs: string): Trigger {
  const definition = `${event} ON ${quoteName(on.name)} FOR EACH ROW IF DATABASE() = ${quoteText(on.schema)} THEN ${body}; END IF`;
  const name = `${triggerName(prefix, logs, definition)}_${stampOf(on.schema)}`;
  const create = [`USE ${quoteName(on.schema)}`, locking(on, `CREATE TRIGGER ${name} ${definition}`)];
  return { name, on: qualifiedName(on), create };
}

/** How a trigger on `on` names a table. */
function nameIn(on: TableName): Naming {
  return (table) => (table.schema === on.schema ? quoteName(table.name) : sqlName(table));
}

/** Each session has a row of its own, so that none waits for another. */
function report(home: Home, nameOf: Naming): string {
  const row = `CONCAT('${TAMPERED} ', CONNECTION_ID())`;
  return `INSERT INTO ${nameOf(ownTable(home, 'state'))} (name) VALUES (${row}) ON DUPLICATE KEY UPDATE value = NULL`;
}

function eventsOf(home: Home, shape: Shape, namingIn: (on: TableName) => Naming, gated = false): Event[] {
  const { table, described, ancestors, cursor } = shape;
  const log = (on: TableName, key: string, from?: string): string =>
    logging(namingIn(on)(ownTable(home, 'log')), tableId(table), key, from);
  const keyOf = (row: string): string => loggedKey(table, (name) => `${row}.${quoteName(name)}`);
  const [oldKey, newKey] = [keyOf('OLD'), keyOf('NEW')];
  const [logOld, logNew] = [log(described, oldKey), log(described, newKey)];
  const state = namingIn(described)(ownTable(home, 'state'));
  // The alias matters: under the name that the trigger also writes to, MySQL would lock the floor exclusively.
  const floors = gated ? { state: `${state} AS floors`, gate: cursor && gateOf(home, table, cursor) } : { state };
  const written = (isUpdate: boolean): string =>
    cursor ? unlessScanned(home.server, shape, cursor, { isUpdate, ...floors, log: logNew }) : logNew;

  const cascading = (root: TableName, { from, alias, changed, unfollowed }: Reach): string[] => {
    if (unfollowed) return [log(root, alarm('TriggerFailed'), `${from} LIMIT 1 LOCK IN SHARE MODE`)];
    const before = keyOf(alias);
    const after = loggedKey(table, (name) => changed?.get(name) ?? `${alias}.${quoteName(name)}`);
    return [...new Set([before, after])].map((key) => log(root, key, `${from} LOCK IN SHARE MODE`));
  };
  const rekeyed = `IF ${oldKey} <> ${newKey} THEN ${logOld}; ${cursor ? `${logNew}; ` : ''}END IF`;
  const events: [string, Described, string[]][] = [
    ['AFTER INSERT', described, [written(false)]],
    ['AFTER UPDATE', described, [rekeyed, written(true)]],
    ['AFTER DELETE', described, [logOld]],
  ];
  for (const root of ancestors) {
    for (const event of ['DELETE', 'UPDATE'] as const) {
      const statements = reaches(root, event, described, ancestors, namingIn(root)).flatMap((reach) =>
        cascading(root, reach),
      );
      if (statements.length > 0) events.push([`BEFORE ${event}`, root, statements]);
    }
  }
  return events.map(([event, on, statements]) => ({
    event,
    on,
    // Lock conflicts are the application's own. Any other error, as after a renamed column, becomes a gap.
    body: (noLog) => `BEGIN
  DECLARE EXIT HANDLER FOR 1020, 1205, 1213 RESIGNAL;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
    DECLARE CONTINUE HANDLER FOR 1146 BEGIN ${noLog ? `DECLARE CONTINUE HANDLER FOR 1146 BEGIN END; ${noLog}; ` : ''}END;
    ${log(on, alarm('TriggerFailed'))};
  END;
  ${statements.join(';\n  ')};
END`,
  }));
}

function unlessScanned(
  server: Server,
  { table }: Shape,
  column: SourceColumn,
  { isUpdate, state, gate, log }: { isUpdate: boolean; state: string; gate?: string; log: string },
): string {
  const name = quoteName(column.name);
  const [before, after] = ['OLD', 'NEW'].map((row) =>
    column.type === 'instant' ? inUtc(`${row}.${name}`) : `${row}.${name}`,
  );
  const forward = [
    isUpdate ? `${after} > ${before}` : `${after} IS NOT NULL`,
    ...(isTime(column) ? [`${after} <= UTC_TIMESTAMP() + INTERVAL 1 DAY`] : []),
    // With snapshot isolation, locking a floor that was raised since the transaction began would fail it.
    ...(server.variables.has('innodb_snapshot_isolation') ? ['NOT @@innodb_snapshot_isolation'] : []),
    ...(gate ? [`IS_FREE_LOCK(${gate})`] : []),
  ];
  return `BEGIN
    DECLARE swept_above VARCHAR(80);
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    IF ${forward.join(' AND ')} THEN
      SELECT value INTO swept_above FROM ${state} WHERE name = '${floorName(table, column.name)}' ${server.shareOrSkip};
    END IF;
    IF (${after} > ${asCursor('swept_above', column)}) IS NOT TRUE THEN ${log}; END IF;
  END`;
}

/**
 * In a trigger MySQL ignores SKIP LOCKED, so the application would wait for our scan. We therefore hold this named lock
 * while we want the floor, and a trigger that sees it logs its key and leaves the floor alone.
 */
function gateOf({ prefix }: Home, table: SourceTable, cursor: SourceColumn): string {
  return `'${prefix} ${floorName(table, cursor.name)}'`;
}

function asCursor(value: string, column: SourceColumn): string {
  return `CAST(${value} AS ${isTime(column) ? 'DATETIME(6)' : `DECIMAL(${column.precision ?? 20}, ${column.scale ?? 0})`})`;
}
