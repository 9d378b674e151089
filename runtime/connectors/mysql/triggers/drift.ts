import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { newColumns } from '../../../kit/triggers/keyed.js';
import { groupBy } from '../../../model/lists.js';
import type { Reload, SourceTable } from '../../../model/source.js';
import type { TableName } from '../../../model/table-names.js';
import type { MysqlSession } from '../connection/index.js';
import { type Described, sqlName } from '../tables/catalog.js';
import type { Memo } from '../tables/rows.js';
import type { Server } from '../tables/server.js';

// The catalog shows when a table was last altered, but not how. A column that was dropped and added again looks as it did
// before, and may hide behind any other change. So no ALTER TABLE is known to be harmless.

/** The file system's clock, which dates a table in MariaDB, may lag behind the server's by a tick. */
const TICK_MS = 20;

export type FilesOf = (table: TableName) => string[] | undefined;

/** `altered` holds `alteredAt` of the table and of those that cascade into it. Format 1 had none. */
export type DriftMemo = Memo & { altered?: number[] };

export function drift(before: SourceTable, table: SourceTable): Reload | undefined {
  const [old, now] = [before.memo as DriftMemo, table.memo as DriftMemo];
  const gap = (reason: string, message: string): Reload => ({ table: table.name, reason, message, gap: true });
  if (old.altered && old.altered.join() !== now.altered!.join()) {
    return gap('TableAltered', `${table.name}, or a table that cascades into it, was altered.`);
  }
  if (!old.files !== !now.files) {
    return gap('RightsChanged', `PROCESS was granted or revoked, so a TRUNCATE of ${table.name} may have gone unseen.`);
  }
  if (old.files?.toSorted().join() !== now.files?.join()) {
    return gap('Truncated', `${table.name}, or a partition of it, was truncated, exchanged or rebuilt.`);
  }
  return newColumns(before, table);
}

/** `alteredAt` has whole seconds. This waits until that second is over, so that any later ALTER TABLE changes it. */
export async function awaitNextSecond(session: MysqlSession, tables: Described[]): Promise<void> {
  const [now] = await session.query('SELECT UNIX_TIMESTAMP(NOW(3)) * 1000');
  const nowMs = Number(now![0]) - TICK_MS;
  const ends = new Set(tables.map(({ alteredAt = 0 }) => (alteredAt + 1) * 1000));
  const end = Math.max(...[...ends].filter((at) => at <= nowMs + 1000 + TICK_MS), 0);
  if (end > nowMs) await sleep(end - nowMs);
}

/** InnoDB's ids of a table or of its partitions, which TRUNCATE and EXCHANGE PARTITION replace. Reading them takes PROCESS. */
export async function readFiles(session: MysqlSession, server: Server): Promise<FilesOf> {
  if (server.lacks(['PROCESS']).length > 0) return () => undefined;
  const view = server.isMaria || !server.shareOrSkip ? 'innodb_sys_tables' : 'innodb_tables';
  // InnoDB escapes all but plain letters. Two names that differ only there share their ids, which costs a reload at worst.
  const outline = (name: string): string => name.replace(/[^\w/]/gu, '?').toLowerCase();
  const rows = await session.query<[string, string]>(`SELECT name, table_id FROM information_schema.${view}`);
  const files = groupBy(rows, ([name]) => outline(name.replace(/#p#.*|@@@/gi, '').replace(/@([\da-f]{4}|..)/g, '?')));
  return ({ schema, name }) => {
    const found = files.get(outline(`${schema.replaceAll('/', '?')}/${name.replaceAll('/', '?')}`));
    return found?.map(([, id]) => id).sort();
  };
}

/** Changes when the log is truncated or replaced. Without PROCESS, a row with id 0 shows that: TRUNCATE removes it. */
export async function logVersion(session: MysqlSession, log: TableName, filesOf: FilesOf): Promise<string> {
  const [created] = await session.query(
    'SELECT UNIX_TIMESTAMP(create_time) FROM information_schema.tables WHERE table_schema = ? AND table_name = ?',
    [log.schema, log.name],
  );
  let file = filesOf(log) ?? (await session.query(`SELECT row_key FROM ${sqlName(log)} WHERE id = 0`))[0];
  if (!file) {
    file = [randomUUID()];
    await session.query(`INSERT INTO ${sqlName(log)} (id, table_id, row_key) VALUES (0, '', ?)`, file);
  }
  return [created, file].join(' ');
}
