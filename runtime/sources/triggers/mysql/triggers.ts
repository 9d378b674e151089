import { quoteName } from '../../../connections/mysql.js';
import type { SourceColumn, SourceTable } from '../../source.js';
import { qualifiedName } from '../../tables.js';
import { isTime } from '../cursor.js';
import type { Cursor, Trigger } from '../dialect.js';
import { alarm } from '../journal.js';
import { digest, floorName, tableId } from '../names.js';
import { type Reach, reaches } from './cascades.js';
import { type Described, sqlName } from './catalog.js';
import type { Server } from './server.js';
import { inUtc, loggedKey } from './values.js';

/** The flow's place on a server. */
export interface Home {
  server: Server;
  prefix: string;
  log: string;
  state: string;
}

export interface Shape {
  table: SourceTable;
  described: Described;
  ancestors: Set<Described>;
  cursor?: SourceColumn;
}

/** AUTO_INCREMENT would have each of the application's bulk statements hold a lock on the whole log. */
export function logging(log: string, id: string, key: string, from?: string): string {
  const values = `UUID_SHORT(), '${id}', ${key}`;
  return `INSERT INTO ${log} (id, table_id, row_key) ${from ? `SELECT ${values} ${from}` : `VALUES (${values})`}`;
}

export function cursorOf({ state }: Home, { table, described }: Shape, column: SourceColumn): Cursor {
  const floor = floorName(table, column.name);
  const type = isTime(column) ? 'DATETIME(6)' : `DECIMAL(${column.precision ?? 20}, ${column.scale ?? 0})`;
  return {
    table: sqlName(described),
    column: quoteName(column.name),
    key: loggedKey(table, quoteName),
    floor,
    typed: (value) => `CAST(${value} AS ${type})`,
    horizon: isTime(column) ? 'UTC_TIMESTAMP() + INTERVAL 2 DAY' : undefined,
    lock: [`SELECT 1 FROM ${state} WHERE name = '${floor}' FOR UPDATE`],
  };
}

export function triggersOf(home: Home, shape: Shape): Trigger[] {
  const { table, described, ancestors, cursor } = shape;
  const log = (key: string, from?: string): string => logging(home.log, tableId(table), key, from);
  const [oldKey, newKey] = ['OLD', 'NEW'].map((row) => loggedKey(table, (name) => `${row}.${quoteName(name)}`)) as [
    string,
    string,
  ];
  const written = (isUpdate: boolean): string[] =>
    cursor ? unlessSwept(home, shape, cursor, isUpdate, log(newKey)) : [log(newKey)];

  const cascading = ({ from, alias, changed, unfollowed }: Reach): string[] => {
    if (unfollowed) return [log(alarm('TriggerFailed'), `${from} LIMIT 1 LOCK IN SHARE MODE`)];
    const before = loggedKey(table, (name) => `${alias}.${quoteName(name)}`);
    const after = loggedKey(table, (name) => changed?.get(name) ?? `${alias}.${quoteName(name)}`);
    return [...new Set([before, after])].map((key) => log(key, `${from} LOCK IN SHARE MODE`));
  };
  const rekeyed = `IF ${oldKey} <> ${newKey} THEN ${log(oldKey)}; ${cursor ? `${log(newKey)}; ` : ''}END IF`;
  const events: [string, Described, string[]][] = [
    ['AFTER INSERT', described, written(false)],
    ['AFTER UPDATE', described, [rekeyed, ...written(true)]],
    ['AFTER DELETE', described, [log(oldKey)]],
  ];
  for (const root of ancestors) {
    for (const event of ['DELETE', 'UPDATE'] as const) {
      const statements = reaches(root, event, described, ancestors).flatMap(cascading);
      if (statements.length > 0) events.push([`BEFORE ${event}`, root, statements]);
    }
  }
  return events.map(([event, on, statements]) => {
    // Lock conflicts are the application's own. Any other error, as after a renamed column, becomes a gap.
    const definition = `${event} ON ${sqlName(on)} FOR EACH ROW BEGIN
  DECLARE EXIT HANDLER FOR 1020, 1205, 1213 RESIGNAL;
  DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
    DECLARE CONTINUE HANDLER FOR 1146 BEGIN END;
    ${log(alarm('TriggerFailed'))};
  END;
  ${statements.join(';\n  ')};
END`;
    const name = `${home.prefix}_${digest(definition)}`;
    const create = `CREATE TRIGGER ${sqlName({ ...on, name })} ${definition}`;
    return { name, on: qualifiedName(on), create: [briefly(home.server, create)] };
  });
}

export const NO_WAIT = 'SET STATEMENT lock_wait_timeout = 0 FOR ';

/**
 * While DDL waits for a table, the server fails any transaction that has read that table and now writes to it. So it must
 * not wait at all. MySQL cannot wait less than the session's one second.
 */
export function briefly({ isMaria }: Server, ddl: string): string {
  return isMaria ? NO_WAIT + ddl : ddl;
}

function unlessSwept(home: Home, shape: Shape, column: SourceColumn, isUpdate: boolean, log: string): string[] {
  const { column: name, floor, typed } = cursorOf(home, shape, column);
  const [before, after] = ['OLD', 'NEW'].map((row) =>
    column.type === 'instant' ? inUtc(`${row}.${name}`) : `${row}.${name}`,
  );
  const forward = [
    isUpdate ? `${after} > ${before}` : `${after} IS NOT NULL`,
    ...(isTime(column) ? [`${after} <= UTC_TIMESTAMP() + INTERVAL 1 DAY`] : []),
    // There, locking a floor that was raised since the transaction began would fail it.
    ...(home.server.variables.has('innodb_snapshot_isolation') ? ['NOT @@innodb_snapshot_isolation'] : []),
  ];
  return [
    `BEGIN
    DECLARE swept_above VARCHAR(80);
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    IF ${forward.join(' AND ')} THEN
      SELECT value INTO swept_above FROM ${home.state} WHERE name = '${floor}' ${home.server.shareOrSkip};
    END IF;
    IF (${after} > ${typed('swept_above')}) IS NOT TRUE THEN ${log}; END IF;
  END`,
  ];
}
