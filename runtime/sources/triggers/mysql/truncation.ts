import { type MysqlSession, quoteName } from '../../../connections/mysql.js';
import type { Reload, SourceTable } from '../../source.js';
import { parseName, type TableName } from '../../tables.js';
import { alarm, type Journal } from '../journal.js';
import { tableId } from '../names.js';
import { sqlName } from './catalog.js';
import { type Memo, TableRows } from './rows.js';
import type { Server } from './server.js';
import { loggedKey, parseKey } from './values.js';

// TRUNCATE, and dropping or exchanging a partition, fire no trigger.

/** InnoDB's ids of a table or of its partitions, which those statements replace. Reading them takes PROCESS. */
export async function readFiles(
  session: MysqlSession,
  server: Server,
): Promise<(table: TableName) => string[] | undefined> {
  if (server.lacks(['PROCESS']).length > 0) return () => undefined;
  const view = server.isMaria || !server.shareOrSkip ? 'innodb_sys_tables' : 'innodb_tables';
  // InnoDB escapes all but plain letters. Two names that differ only there share their ids, which costs a reload at worst.
  const outline = (name: string): string => name.replace(/[^\w/]/gu, '?').toLowerCase();
  const files = new Map<string, string[]>();
  for (const [name, id] of await session.query<[string, string]>(
    `SELECT name, table_id FROM information_schema.${view}`,
  )) {
    const key = outline(name.replace(/#p#.*|@@@/gi, '').replace(/@([\da-f]{4}|..)/g, '?'));
    if (!files.has(key)) files.set(key, []);
    files.get(key)!.push(id);
  }
  return ({ schema, name }) => files.get(outline(`${schema.replaceAll('/', '?')}/${name.replaceAll('/', '?')}`));
}

export function filesLost(before: SourceTable, table: SourceTable): Reload | undefined {
  const [old, now] = [(before.memo as Memo).files, (table.memo as Memo).files];
  if (!old || !now || old.every((id) => now.includes(id))) return undefined;
  const message = `${table.name}, or a partition of it, was truncated, dropped, exchanged or rebuilt.`;
  return { table: table.name, reason: 'Truncated', message, gap: true };
}

/**
 * Without PROCESS: remembers the table's first and last key. If one of them goes without a word in the log, the table
 * was truncated. That misses a TRUNCATE after which both keys were inserted again.
 */
export class Witnesses {
  private readonly name: string;

  constructor(
    private readonly session: MysqlSession,
    private readonly journal: Journal,
    private readonly table: SourceTable,
  ) {
    this.name = `witnesses ${tableId(table)}`;
  }

  /** Call it before entries of the table are purged, and from time to time. */
  async check(): Promise<void> {
    const { journal, table } = this;
    const { session } = journal;
    const stored = (await session.query(`SELECT ${journal.value(this.name)}`))[0]![0];
    const keys = new Map((stored ? (JSON.parse(stored) as string[]) : []).map((key) => [parseKey(table, key), key]));
    const gone = (await new TableRows(this.session, table, 2).missing([...keys.keys()])).map((key) => keys.get(key)!);
    const statements: string[] = [];
    for (const key of gone) {
      const entry = `SELECT 1 FROM ${session.log} WHERE table_id = '${tableId(table)}' AND row_key = '${key}' LIMIT 1`;
      if ((await session.query(entry)).length === 0)
        statements.push(session.logging(tableId(table), alarm('Truncated')));
    }
    const end = (direction: string): string =>
      `(SELECT ${loggedKey(table, quoteName)} FROM ${sqlName(parseName(table.name))}
        ORDER BY ${(table.memo as Memo).order.map((name) => `${quoteName(name)} ${direction}`).join(', ')} LIMIT 1)`;
    const ends = JSON.stringify((await session.query(`${end('ASC')} UNION ${end('DESC')}`)).flat());
    if (ends !== stored || statements.length > 0)
      await session.transact([...statements, ...journal.setting(this.name, ends)]);
  }
}
