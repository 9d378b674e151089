import { setTimeout as sleep } from 'node:timers/promises';
import { isDenied } from '../../../kit/triggers/dialect.js';
import { isBusy } from '../../../kit/triggers/installer.js';
import { Transient } from '../../../model/errors.js';
import { parseName, qualifiedName, type TableName } from '../../../model/table-names.js';
import { MysqlSession, type MysqlTarget } from '../connection/index.js';
import type { Server } from '../tables/server.js';

// While DDL waits for a table, the server fails any transaction that has read that table and now writes to it, with a
// deadlock error. It always chooses that transaction as the victim, so our DDL must not wait.

const SEEK_MS = 1000;
const LOCKING = /^\/\* locks (\S+) \*\/ /;

const HOLDERS = `SELECT 1 FROM performance_schema.metadata_locks
  WHERE object_type = 'TABLE' AND object_schema = ? AND object_name = ? LIMIT 1`;
const WAITING = `SELECT 1 FROM information_schema.processlist WHERE id = ? AND state LIKE 'Waiting for%lock'`;

export interface Connected {
  session: MysqlSession;
  server: Server;
  target: MysqlTarget;
  signal: AbortSignal;
}

/** Marks DDL that needs a table to itself. */
export function locking(table: TableName, ddl: string): string {
  return `/* locks ${encodeURIComponent(qualifiedName(table))} */ ${ddl}`;
}

export function isLocking(sql: string): boolean {
  return LOCKING.test(sql);
}

/** Runs marked DDL at a moment between the application's transactions, or throws `DatabaseBusy`. */
export async function whenFree(connected: Connected, marked: string): Promise<void> {
  const { session, server, target, signal } = connected;
  const [mark, table] = LOCKING.exec(marked)!;
  const ddl = marked.slice(mark.length);
  if (server.isMaria) return seek(() => session.query(`SET STATEMENT lock_wait_timeout = 0 FOR ${ddl}`));

  // MySQL waits a second at least. So we look for a free moment first, and cancel the statement if it still has to wait.
  const [[id]] = (await session.query('SELECT CONNECTION_ID()')) as [[string]];
  const watcher = await MysqlSession.open(target, signal);
  try {
    await seek(() => requireFree(watcher, parseName(decodeURIComponent(table!))));
    await unlessWaiting(session.query(ddl), watcher, Number(id));
  } finally {
    await watcher.close();
  }
}

async function seek(attempt: () => Promise<unknown>): Promise<void> {
  for (const deadline = performance.now() + SEEK_MS; ; await sleep(1)) {
    try {
      await attempt();
      return;
    } catch (error) {
      if (!isBusy(error) || performance.now() > deadline) throw error;
    }
  }
}

/** Passes if the account may not see locks. */
async function requireFree(session: MysqlSession, { schema, name }: TableName): Promise<void> {
  const holders = await session
    .query(HOLDERS, [schema, name])
    .catch((error) => (isDenied(error) ? [] : Promise.reject(error)));
  if (holders.length > 0) throw busy();
}

async function unlessWaiting(statement: Promise<unknown>, watcher: MysqlSession, id: number): Promise<void> {
  const progress = { ended: false, cancelled: false };
  const end = (): boolean => (progress.ended = true);
  statement.then(end, end);
  while (!progress.ended && !progress.cancelled) {
    progress.cancelled = (await watcher.query(WAITING, [id])).length > 0;
  }
  if (progress.cancelled) await watcher.query(`KILL QUERY ${id}`);
  await statement.catch((error) => Promise.reject(progress.cancelled ? busy() : error));
}

function busy(): Transient {
  return new Transient('DatabaseBusy', 'An open transaction is using the table.');
}
