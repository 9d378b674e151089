import { setTimeout as sleep } from 'node:timers/promises';
import { Transient } from '../../../model/errors.js';
import { MysqlRefusal, type MysqlSession } from '../connection/index.js';
import type { Server } from '../tables/server.js';
import { gtidSetOf } from './gtids.js';
import { isBefore, logReplaced, type Place } from './position.js';

const VISIBLE_WITHIN_MS = 30_000;
/** How long a busy MySQL without GTIDs is watched for a moment in which no commit is under way. */
const QUIET_WITHIN_MS = 2000;

export interface LogEnd extends Place {
  /** Whether changes in this database are logged. */
  logs(schema: string): boolean;
}

/** What a server tells about its binary log. MySQL and MariaDB spell nearly all of it differently. */
export class LogServer {
  constructor(
    readonly session: MysqlSession,
    readonly server: Server,
  ) {}

  /** It stays through restarts, and differs between a primary and its replicas. */
  get id(): string {
    const { variables } = this.server;
    return variables.get('server_uuid') ?? variables.get('server_id')!;
  }

  get hasGtids(): boolean {
    return this.server.isMaria || this.server.variables.get('gtid_mode') === 'ON';
  }

  async end(): Promise<LogEnd> {
    const isRenamed = !this.server.isMaria && this.isAtLeast('8.2');
    const [status] = await this.session.query<string[]>(`SHOW ${isRenamed ? 'BINARY LOG' : 'MASTER'} STATUS`);
    if (!status) throw new Transient('Unavailable', 'The server has closed its binary log.');
    const [file, offset, only, ignored] = status as [string, string, string, string];
    const logs = (schema: string): boolean =>
      only ? only.split(',').includes(schema) : !ignored.split(',').includes(schema);
    return { file, offset: Number(offset), logs };
  }

  /** The end of each file that the server still has, oldest first. */
  async files(): Promise<Place[]> {
    const rows = await this.session.query<[string, string]>('SHOW BINARY LOGS');
    return rows.map(([file, size]) => ({ file, offset: Number(size) }));
  }

  /** In epoch milliseconds. */
  async now(): Promise<number> {
    return Number(await this.value('UNIX_TIMESTAMP(NOW(3)) * 1000'));
  }

  isAtLeast(version: string): boolean {
    return this.server.variables.get('version')!.localeCompare(version, 'en', { numeric: true }) >= 0;
  }

  async isReplica(): Promise<boolean> {
    if (this.server.isMaria) return Number((await this.status('Slaves_running'))[0]) > 0;
    const rows = await this.session.query(`SHOW ${this.isAtLeast('8.0.22') ? 'REPLICA' : 'SLAVE'} STATUS`);
    return rows.length > 0;
  }

  /** The GTIDs of all before a place that was the end of the log just now. They may include a few later ones. */
  async gtidsUpTo({ file, offset }: Place): Promise<string | undefined> {
    if (!this.hasGtids) return undefined;
    if (this.server.isMaria) return (await this.value('BINLOG_GTID_POS(?, ?)', [file, offset])) ?? undefined;
    // A transaction joins the set only some time after it is logged, and until then its GTID is owned.
    const owned = async (): Promise<string[]> =>
      (await this.value('@@global.gtid_owned'))!.match(/[^,:\s]+#\d+/g) ?? [];
    const first = await owned();
    await until(async () => first.length === 0 || !(await owned()).some((gtid) => first.includes(gtid)));
    return (await this.value('@@global.gtid_executed'))!;
  }

  /** Whether all of these lie before the oldest file, which is named. */
  async hasPurged(gtids: string, oldest: string): Promise<boolean> {
    const { isMaria } = this.server;
    const purged = await (isMaria ? this.gtidsUpTo({ file: oldest, offset: 4 }) : this.value('@@global.gtid_purged'));
    return gtidSetOf(isMaria, gtids).isWithin(purged ?? '');
  }

  async has(gtids: string): Promise<boolean> {
    const { isMaria } = this.server;
    const all = await this.value(isMaria ? '@@global.gtid_binlog_state' : '@@global.gtid_executed');
    return gtidSetOf(isMaria, gtids).isWithin(all!);
  }

  /** The server sends a transaction before queries can see it, and under semi-synchronous replication long before. */
  async awaitVisible(read: Place, gtids: string | undefined): Promise<void> {
    const patientUntil = performance.now() + QUIET_WITHIN_MS;
    await until(async () => {
      if (await this.isVisible(read, gtids, patientUntil)) return true;
      // What was read before a reset of the log never shows.
      if (isBefore(await this.end(), read)) throw logReplaced();
      return false;
    });
  }

  private async isVisible(read: Place, gtids: string | undefined, patientUntil: number): Promise<boolean> {
    if (this.server.isMaria) {
      const [file, offset] = await this.status('Binlog_snapshot_file', 'Binlog_snapshot_position');
      return !isBefore({ file: file!, offset: Number(offset) }, read);
    }
    if (gtids !== undefined) return this.has(gtids);
    if ((await this.status('Ongoing_anonymous_transaction_count'))[0] === '0') return true;
    return performance.now() > patientUntil && this.hasMovedOn(read);
  }

  /** Commits end in the order of the log. So if more have followed than are under way, ours is not among those. */
  private async hasMovedOn({ file, offset }: Place): Promise<boolean> {
    const events = await this.session
      .query<string[]>('SHOW BINLOG EVENTS IN ? FROM ? LIMIT 10000', [file, offset])
      .catch((error: unknown) => (error instanceof MysqlRefusal ? [] : Promise.reject(error)));
    const types = events.map(([, , type]) => type);
    // A file is closed only when all its transactions have ended.
    if (types.includes('Rotate')) return true;
    const [underWay] = await this.status('Ongoing_anonymous_transaction_count');
    return types.filter((type) => type?.endsWith('Gtid')).length >= Number(underWay);
  }

  private async value(expression: string, values?: unknown[]): Promise<string | null> {
    return (await this.session.query(`SELECT ${expression}`, values))[0]![0] ?? null;
  }

  private async status(...names: string[]): Promise<(string | undefined)[]> {
    const rows = await this.session.query<[string, string]>('SHOW GLOBAL STATUS WHERE variable_name IN (?)', [names]);
    return names.map((name) => rows.find(([shown]) => shown.toLowerCase() === name.toLowerCase())?.[1]);
  }
}

async function until(holds: () => Promise<boolean>): Promise<void> {
  const deadline = performance.now() + VISIBLE_WITHIN_MS;
  for (let pauseMs = 2; !(await holds()); pauseMs = Math.min(2 * pauseMs, 200)) {
    if (performance.now() > deadline) {
      throw new Transient(
        'CommitPending',
        'A logged transaction has not ended yet. The server may be waiting for a replica.',
      );
    }
    await sleep(pauseMs);
  }
}
