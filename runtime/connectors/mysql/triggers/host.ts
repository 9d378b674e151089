import type { ConnectionSpec } from '../../../../crds/index.js';
import { type FlowSession, type Host, type Installed, SLOW_TIMEOUT_MS } from '../../../kit/triggers/dialect.js';
import { prefixesIn } from '../../../kit/triggers/names.js';
import type { Resolver } from '../../../model/context.js';
import { parseName, qualifiedName } from '../../../model/table-names.js';
import { MysqlSession, type MysqlTarget, mysqlTarget, quoteText } from '../connection/index.js';
import { sqlName } from '../tables/catalog.js';
import { type Connected, isLocking, locking, whenFree } from './locks.js';
import { isOwnTrigger } from './ownership.js';
import { QUERY_TIMEOUT_MS } from '../tables/rows.js';
import { describeServer } from '../tables/server.js';
import { CLOSE_GATE, logging, ownTable, PURGING } from './triggers.js';

const ASCII = 'CHARACTER SET ascii COLLATE ascii_bin';

export async function connectTo(target: MysqlTarget, signal: AbortSignal): Promise<Connected> {
  const session = await MysqlSession.open(target, signal, QUERY_TIMEOUT_MS);
  try {
    await session.query(`SET innodb_lock_wait_timeout = 1, ${PURGING} = 1`);
    return { session, server: await describeServer(session), target, signal };
  } catch (error) {
    await session.close();
    throw error;
  }
}

export async function mysqlHost(spec: ConnectionSpec, resolver: Resolver, signal: AbortSignal): Promise<Host> {
  const connected = await connectTo(mysqlTarget(spec, resolver), signal);
  const { session, server, target } = connected;
  return {
    async prefixes() {
      const names = await session.query(
        `SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_name LIKE 'sluice%'
         UNION ALL SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = ?`,
        [target.database, target.database],
      );
      return prefixesIn(names.flat());
    },
    of: (prefix) => flowSession(connected, prefix),
    entryBytes: 50,
    // The planner has InnoDB's running count. MySQL's catalog may show one that is a day old.
    async estimateEntries(log) {
      const [plan] = await session.query(`EXPLAIN FORMAT = TRADITIONAL SELECT id FROM ${log}`);
      return Number(plan![server.isMaria ? 8 : 9]);
    },
    async tableBytes(tables) {
      if (tables.length === 0) return 0;
      const names = tables.map(parseName);
      const [total] = await session.query(
        `SELECT SUM(data_length + index_length) FROM information_schema.tables
         WHERE table_schema IN (?) AND (table_schema, table_name) IN (?)`,
        [[...new Set(names.map(({ schema }) => schema))], names.map(({ schema, name }) => [schema, name])],
      );
      return Number(total![0]);
    },
    close: () => session.close(),
  };
}

export function flowSession(connected: Connected, prefix: string): FlowSession {
  const { session, target } = connected;
  const home = { database: target.database, prefix };
  const [log, state] = [sqlName(ownTable(home, 'log')), sqlName(ownTable(home, 'state'))];
  const query = (sql: string, timeoutMs?: number): Promise<(string | null)[][]> =>
    session.query(sql, undefined, timeoutMs);
  return {
    log,
    state,
    setUp: [
      `CREATE TABLE IF NOT EXISTS ${log} (id BIGINT UNSIGNED PRIMARY KEY, table_id CHAR(12) ${ASCII} NOT NULL,
         row_key LONGTEXT ${ASCII} NOT NULL) ENGINE = InnoDB STATS_AUTO_RECALC = 1`,
      `CREATE TABLE IF NOT EXISTS ${state} (name VARCHAR(64) ${ASCII} PRIMARY KEY,
         value MEDIUMTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin) ENGINE = InnoDB`,
    ],
    tearDown: [locking(ownTable(home, 'log'), `DROP TABLE IF EXISTS ${log}, ${state}`)],
    // Given `IN`, the server scans a short log, and waits there for the entries of open transactions.
    purging: (ids, condition) =>
      `DELETE entry FROM (${ids.map((id) => `SELECT ${id} AS id`).join(' UNION ALL ')}) AS staged
       STRAIGHT_JOIN ${log} AS entry FORCE INDEX (PRIMARY) ON entry.id = staged.id WHERE ${condition}`,
    // Quoted, a long id would be compared as a double.
    id: (id) => id,
    literal: quoteText,
    logging: (id, key, from) => logging(log, id, key, from),
    query,
    async transact(statements, { slow } = { slow: false }) {
      try {
        for (const sql of ['START TRANSACTION', ...statements, 'COMMIT']) {
          await (isLocking(sql) ? whenFree(connected, sql) : query(sql, slow ? SLOW_TIMEOUT_MS : undefined));
        }
      } catch (error) {
        await query('ROLLBACK').catch(() => session.close());
        throw error;
      } finally {
        if (statements.some((sql) => sql.startsWith(CLOSE_GATE)))
          await query('DO RELEASE_ALL_LOCKS()').catch(() => session.close());
      }
    },
    installed: () => installedIn(session, target.database, prefix),
    close: () => session.close(),
  };
}

async function installedIn(session: MysqlSession, database: string, prefix: string): Promise<Installed> {
  const tables = await session.query<[string]>(
    'SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_name IN (?)',
    [database, [`${prefix}_log`, `${prefix}_state`]],
  );
  const triggers = await session.query<[string, string, string, string]>(
    `SELECT trigger_schema, trigger_name, event_object_table, created FROM information_schema.triggers
     WHERE ${isOwnTrigger(prefix, quoteText(database))}`,
  );
  return {
    hasLog: tables.flat().includes(`${prefix}_log`),
    hasState: tables.flat().includes(`${prefix}_state`),
    triggers: triggers.map(([schema, name, table, version]) => ({
      name,
      on: qualifiedName({ schema, name: table }),
      version,
      drop: [locking({ schema, name: table }, `DROP TRIGGER IF EXISTS ${sqlName({ schema, name })}`)],
    })),
  };
}
