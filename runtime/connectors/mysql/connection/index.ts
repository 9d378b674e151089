import { connect as dial, type Socket } from 'node:net';
import { type Duplex, Readable } from 'node:stream';
import { promisify } from 'node:util';
import mysql from 'mysql2';
import type { ConnectionSpec } from '../../../../crds/index.js';
import { networkError } from '../../../kit/network.js';
import type { Resolver } from '../../../model/context.js';
import { SluiceError, Stalled, Transient } from '../../../model/errors.js';
import { type MysqlTarget, mysqlTarget } from './target.js';

export { mysqlTarget, type MysqlTarget };

const QUERY_TIMEOUT_MS = 300_000;
const AS_BYTES = { rowsAsArray: true, typeCast: false };

// The driver's escaping relies on backslashes, and a trigger keeps the sql_mode it was created under.
const SESSION = `SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1,
  lock_wait_timeout = 1, innodb_lock_wait_timeout = 5, sql_safe_updates = 0, sql_select_limit = 18446744073709551615`;

/** Carries the server's code, such as `ER_DATA_TOO_LONG`, but not its message, which may quote a row. */
export class MysqlRefusal extends SluiceError {
  constructor(readonly code: string) {
    super('StatementFailed', `MySQL refused a statement (${code}).`);
  }
}

/** One session in UTC, utf8mb4 and READ COMMITTED, which waits only briefly for locks. Errors are classified. */
export class MysqlSession {
  private constructor(
    private readonly connection: mysql.Connection,
    private readonly socket: Socket,
    private readonly target: MysqlTarget,
    private readonly timeoutMs: number,
  ) {}

  /** Aborting `signal` ends the session and whatever it is doing. */
  static async open(target: MysqlTarget, signal?: AbortSignal, timeoutMs = QUERY_TIMEOUT_MS): Promise<MysqlSession> {
    signal?.throwIfAborted();
    const { host, port, user, password, database } = target;
    const ssl = target.sslMode === 'disable' ? undefined : target.tlsOptions();
    const serverPublicKey = target.serverPublicKey();
    const socket = dial({
      host: target.dialledHost,
      port,
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: 30_000,
    });
    // For an IP address the driver gives Node no name to check, and Node would then expect a certificate for localhost.
    Object.assign(socket, { _host: host });
    const abort = (): void => void socket.destroy(new Error('aborted'));
    signal?.addEventListener('abort', abort);
    socket.once('close', () => signal?.removeEventListener('abort', abort));
    try {
      const connection = mysql.createConnection({
        host,
        port,
        user,
        password,
        database,
        ssl,
        serverPublicKey,
        // MySQL's first login after a restart needs the key if there is no TLS. No mode without TLS verifies the server.
        allowPublicKeyRetrieval: true,
        stream: socket,
        charset: 'utf8mb4_general_ci',
        connectTimeout: target.connectTimeoutMs,
        flags: ['-LOCAL_FILES'],
        trace: false,
      });
      // A fault of an idle session is reported by its next query.
      connection.on('error', () => socket.destroy());
      await promisify(connection.connect.bind(connection))();
      const session = new MysqlSession(connection, socket, target, timeoutMs);
      await session.query(SESSION);
      await session.query('SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED');
      return session;
    } catch (error) {
      socket.destroy();
      signal?.throwIfAborted();
      if (target.sslMode === 'prefer' && (error as DriverError).code === 'HANDSHAKE_NO_SSL_SUPPORT') {
        return MysqlSession.open({ ...target, sslMode: 'disable' }, signal, timeoutMs);
      }
      throw mysqlError(error, target);
    }
  }

  get closed(): boolean {
    return this.socket.destroyed;
  }

  /** Every cell is the server's own text, so select binary values through HEX(). Each `?` takes one of `values`. */
  async query<Row = (string | null)[]>(sql: string, values?: unknown[], timeoutMs?: number): Promise<Row[]> {
    const rows: Row[] = [];
    const text = values ? mysql.format(sql, values as mysql.SqlValue[]) : sql;
    await this.each(text, (cells) => rows.push(textOf(cells) as Row), timeoutMs);
    return rows;
  }

  /** Hands over the bytes of each row as it arrives, and keeps none. */
  each(sql: string, onRow: (cells: (Buffer | null)[]) => void, timeout = this.timeoutMs): Promise<void> {
    return this.run(sql, timeout, (query) =>
      query.on('result', (row) => Array.isArray(row) && onRow(row as (Buffer | null)[])),
    );
  }

  /** As `each`, with a row as the server sent it. Cutting it into cells would take longer than all else in a load. */
  async eachPacked(sql: string, onRow: (bytes: Buffer, start: number, end: number) => void): Promise<void> {
    const parser = { next: ({ buffer, offset, end }: DriverPacket) => onRow(buffer, offset, end) };
    let parsed = 0;
    await this.run(sql, this.timeoutMs, (query) =>
      Object.defineProperty(query, '_rowParser', { get: () => parser, set() {} }).on(
        'result',
        (row) => row && parsed++,
      ),
    );
    // The hook is no part of the driver's interface, and without it every table would seem empty.
    if (parsed > 0)
      throw new Stalled('DriverChanged', 'This version of mysql2 cannot be used. Install that of package-lock.json.');
  }

  /** Takes the connection from the driver, for a command that it lacks. The session then runs no more queries. */
  detach(): Duplex {
    return (this.connection as unknown as { stream: Duplex }).stream.removeAllListeners('data');
  }

  private async run(sql: string, timeout: number, listen: (query: mysql.Query) => mysql.Query): Promise<void> {
    let lost!: () => void;
    try {
      await new Promise((resolve, reject) => {
        lost = () => reject(new Error('closed'));
        if (this.closed) return lost();
        this.socket.once('close', lost);
        listen(this.connection.query({ ...AS_BYTES, sql, timeout }))
          .on('error', reject)
          .on('end', () => resolve(undefined));
      });
    } catch (error) {
      const { fatal, code } = error as DriverError;
      if (fatal || code === 'PROTOCOL_SEQUENCE_TIMEOUT') this.socket.destroy(new Error('failed'));
      throw mysqlError(error, this.target);
    } finally {
      this.socket.off('close', lost);
    }
  }

  /** As `query`, in bounded memory. A session whose reader stops early cannot be used again. */
  async *stream(sql: string, silenceMs: number): AsyncGenerator<(string | null)[]> {
    const rows = this.connection.query({ ...AS_BYTES, sql }).stream();
    // The driver leaves a stream open when its connection is lost.
    const lost = (): void => void rows.destroy(new Error('lost'));
    const silent = (): void => {
      if (rows.readableLength > 0) this.socket.setTimeout(silenceMs);
      else this.socket.destroy();
    };
    this.socket.setTimeout(silenceMs).on('timeout', silent).on('close', lost);
    try {
      for await (const cells of rows) yield textOf(cells);
    } catch (error) {
      throw mysqlError(error, this.target);
    } finally {
      this.socket.setTimeout(0).off('timeout', silent).off('close', lost);
    }
  }

  /** The columns of a result. */
  async fields(sql: string): Promise<mysql.FieldPacket[]> {
    const answer = this.connection.promise().query({ ...AS_BYTES, sql, timeout: this.timeoutMs });
    return (await answer.catch((error: unknown) => Promise.reject(mysqlError(error, this.target))))[1];
  }

  /** The bytes of each row, in pages of about this size. A session whose reader stops early cannot be used again. */
  async *pages(sql: string, pageBytes: number): AsyncGenerator<(Buffer | null)[][]> {
    const pages = new Readable({ objectMode: true, highWaterMark: 1, read: () => this.connection.resume() });
    let [page, bytes]: [(Buffer | null)[][], number] = [[], 0];
    const take = (cells: (Buffer | null)[]): void => {
      page.push(cells);
      for (const cell of cells) bytes += 4 + (cell?.length ?? 0);
      if (bytes < pageBytes) return;
      if (!pages.push(page)) this.connection.pause();
      [page, bytes] = [[], 0];
    };
    this.each(sql, take, 0).then(
      () => pages.push(null),
      (error: Error) => pages.destroy(error),
    );
    yield* pages;
    if (page.length > 0) yield page;
  }

  async close(): Promise<void> {
    if (this.closed) return;
    const deadline = setTimeout(() => this.socket.destroy(new Error('no reply')), 1000);
    await new Promise((resolve) => {
      this.socket.once('close', resolve);
      this.connection.end(resolve);
    });
    clearTimeout(deadline);
  }
}

export function quoteName(name: string): string {
  return mysql.escapeId(name, true);
}

export function quoteText(text: string): string {
  return mysql.escape(text);
}

export async function check(spec: ConnectionSpec, resolver: Resolver, signal: AbortSignal): Promise<void> {
  const session = await MysqlSession.open(mysqlTarget(spec, resolver), signal);
  await session.close();
}

function textOf(cells: (Buffer | null)[]): (string | null)[] {
  return cells.map((cell) => cell && cell.toString());
}

interface DriverPacket {
  buffer: Buffer;
  offset: number;
  end: number;
}

interface DriverError extends Error {
  code?: string;
  errno?: number;
  fatal?: boolean;
  sqlState?: string;
}

function mysqlError(error: unknown, { host, port, database }: MysqlTarget): unknown {
  if (error instanceof SluiceError) return error;
  const { errno, code = `error ${errno}`, fatal, sqlState, message } = error as DriverError;
  const peer = `MySQL at ${host}:${port}`;
  if (/^HANDSHAKE_.*SSL|^ER_SECURE_TRANSPORT/.test(code)) {
    return new Stalled(
      'TlsFailed',
      `TLS with ${peer} failed (${code}). Check the TLS mode, the CA and the certificate.`,
    );
  }
  if (/^ER_(ACCESS_DENIED|HOST_NOT_PRIV|NOT_SUPPORTED_AUTH|MUST_CHANGE_PASS|ACCOUNT_HAS_BEEN_LOCKED)/.test(code)) {
    return new Stalled('AuthenticationFailed', `${peer} refused the credentials (${code}). Check user and password.`);
  }
  if (/^(AUTH_SWITCH_PLUGIN_ERROR|ER_PLUGIN_IS_NOT_LOADED|ERR_OSSL)/.test(code)) {
    return new Stalled(
      'AuthenticationFailed',
      `The login to ${peer} failed (${code}). Check the account's authentication plugin, and the key files that the URL names.`,
    );
  }
  if (code === 'ER_BAD_DB_ERROR') return new Stalled('DatabaseMissing', `${peer} has no database ${database}.`);
  // These messages name a right, a user and an object, never a row.
  if (/^ER_(DB|TABLE|COLUMN|SPECIFIC_|PROC)ACCESS_DENIED/.test(code)) {
    return new Stalled('PermissionDenied', `${message}. Grant that right.`);
  }
  if (/^ER_LOCK_(WAIT_TIMEOUT|DEADLOCK)$/.test(code)) {
    return new Transient('DatabaseBusy', `Another session holds a lock in ${peer} (${code}).`);
  }
  if (/^ER_(OPTION_PREVENTS_STATEMENT|READ_ONLY_MODE)$/.test(code)) {
    return new Transient('ReadOnly', `${peer} is read-only. Connect to the primary.`);
  }
  if (/^ER_(CON_COUNT|TOO_MANY_USER_CONN|USER_LIMIT|SERVER_SHUTDOWN|QUERY_INTERRUPTED|RECORD_FILE_FULL)/.test(code)) {
    return new Transient('Unavailable', `${peer} cannot serve the request now (${code}).`);
  }
  if (sqlState && !fatal) return new MysqlRefusal(code);
  return networkError(error, peer) ?? new Transient('ConnectionLost', `The connection to ${peer} was lost.`);
}
