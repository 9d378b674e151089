import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import pLimit from 'p-limit';
import pg from 'pg';
import type { ConnectionSpec } from '../../crds/index.js';
import type { Resolver } from '../context.js';
import { type SluiceError, Transient } from '../errors.js';
import { NO_TLS, postgresError, sqlState } from './postgres-errors.js';
import { attemptsOf } from './postgres-url.js';

export { postgresError, sqlState };
export const { escapeIdentifier: identifier, escapeLiteral: literal } = pg;

const CONNECT_TIMEOUT_MS = 15_000;
const QUERY_TIMEOUT_MS = 60_000;
const IDLE_SESSION_MS = 10_000;
const AS_TEXT = { getTypeParser: () => (text: string) => text } as pg.CustomTypesConfig;

/** Whatever the server, database or role sets, values have one text form and only our own deadlines apply. */
const PINNED = {
  DateStyle: 'ISO, YMD',
  IntervalStyle: 'iso_8601',
  TimeZone: 'UTC',
  extra_float_digits: '3',
  bytea_output: 'hex',
  lc_monetary: 'C',
  standard_conforming_strings: 'on',
  default_transaction_isolation: 'read committed',
  row_security: 'off',
  jit: 'off',
  lock_timeout: '10s',
  statement_timeout: '0',
  transaction_timeout: '0',
  idle_session_timeout: '0',
};

export interface SessionOptions {
  /** Aborting it closes the session. */
  signal?: AbortSignal;
  /** Added to the pinned settings, or replacing them. Those that the server does not know are skipped. */
  settings?: Record<string, string>;
  replication?: boolean;
  /** A query that takes longer closes the session. */
  queryTimeoutMs?: number;
}

/** One connection. Queries run one after the other, each under a deadline, and throw classified errors. */
export class Session {
  private readonly inTurn = pLimit(1);
  private readonly ended = new AbortController();
  /** Aborted, with the cause as its reason, once the session cannot be used any more. */
  readonly closed: AbortSignal = this.ended.signal;

  constructor(
    readonly client: pg.Client,
    private readonly queryTimeoutMs = QUERY_TIMEOUT_MS,
  ) {
    client.on('error', (error) => this.close(postgresError(error)));
  }

  /** `host:port`. */
  get server(): string {
    return `${this.client.host}:${this.client.port}`;
  }

  get socket(): Socket {
    return this.client.connection.stream as Socket;
  }

  /** Without `values` the text may hold several statements, which run as one transaction and give the last one's rows. */
  query<Row>(text: string, values?: unknown[]): Promise<Row[]> {
    return this.run({ text, values });
  }

  /** Rows as arrays of cells in PostgreSQL's text form. */
  textRows(text: string, values?: unknown[]): Promise<(string | null)[][]> {
    return this.run({ text, values, rowMode: 'array', types: AS_TEXT });
  }

  /** Nothing else may use the session meanwhile. */
  async transaction<T>(work: () => Promise<T>, mode = ''): Promise<T> {
    await this.query(`BEGIN ${mode}`);
    try {
      const result = await work();
      await this.query('COMMIT');
      return result;
    } catch (error) {
      await this.query('ROLLBACK').catch(() => this.close());
      throw error;
    }
  }

  /** Closes the session if `signal` aborts before the returned function is called. */
  closeOn(signal: AbortSignal): () => void {
    const close = (): void => this.close(signal.reason);
    const detach = (): void => {
      signal.removeEventListener('abort', close);
      this.closed.removeEventListener('abort', detach);
    };
    signal.addEventListener('abort', close);
    this.closed.addEventListener('abort', detach);
    if (signal.aborted) close();
    return detach;
  }

  /** Never waits for the server, which may be gone. Pending and later queries reject with `cause`. */
  close(cause: unknown = new Transient('ConnectionLost', 'The connection to PostgreSQL was closed.')): void {
    if (this.closed.aborted) return;
    this.ended.abort(cause);
    void this.client.end();
    this.socket.destroy();
  }

  private run<Row>(config: pg.QueryConfig | pg.QueryArrayConfig): Promise<Row[]> {
    return this.inTurn(async () => {
      this.closed.throwIfAborted();
      const deadline = setTimeout(() => this.close(timedOut()), this.queryTimeoutMs);
      try {
        const results = [await this.client.query(config)].flat();
        return results.at(-1)!.rows as Row[];
      } catch (error) {
        throw this.closed.aborted ? this.closed.reason : postgresError(error);
      } finally {
        clearTimeout(deadline);
      }
    });
  }
}

export function timedOut(): Transient {
  return new Transient('Timeout', 'PostgreSQL did not answer in time.');
}

export async function connect(url: string, options: SessionOptions = {}): Promise<Session> {
  return (await negotiate(url, options)).session;
}

/** A pool of `pg` clients with the same TLS and settings, for a query builder. Classify its errors with `postgresError`. */
export async function openPool(url: string, options: SessionOptions & { max?: number } = {}): Promise<pg.Pool> {
  const { session, config } = await negotiate(url, options);
  session.close();
  // `pg`'s own query timeout leaves the connection open, so a dead one would go back into the pool for ever.
  const allowSilence = (client: pg.ClientBase, ms = options.queryTimeoutMs ?? QUERY_TIMEOUT_MS): Socket =>
    ((client as pg.Client).connection.stream as Socket).setTimeout(ms);
  const pool = new pg.Pool({
    ...config,
    max: options.max,
    // oxlint-disable-next-line typescript/no-misused-promises -- the pool awaits it, whatever its typings say
    onConnect: (client) => {
      const socket = allowSilence(client).on('timeout', () => socket.destroy(timedOut()));
      return client.on('error', () => {}).query(pinning(options));
    },
  });
  pool.on('acquire', (client) => allowSilence(client)).on('release', (_, client) => allowSilence(client, 0));
  // A broken client fails its queries and leaves the pool, so the events need no further handling.
  return pool.on('error', () => {});
}

/** Sessions opened on demand and kept for a few seconds after use. Making one dials nothing. */
export class Sessions {
  private readonly idle = new Map<Session, NodeJS.Timeout>();
  private readonly ending = new AbortController();

  constructor(
    private readonly url: string,
    private readonly options: Omit<SessionOptions, 'signal'> = {},
  ) {
    setMaxListeners(0, this.ending.signal);
  }

  async use<T>(signal: AbortSignal, work: (session: Session) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const session = this.takeIdle() ?? (await this.dial(signal));
    const detach = session.closeOn(signal);
    try {
      const result = await work(session);
      this.idle.set(session, setTimeout(() => this.discard(session), IDLE_SESSION_MS).unref());
      return result;
    } catch (error) {
      session.close();
      throw error;
    } finally {
      detach();
    }
  }

  close(): void {
    this.ending.abort();
    for (const session of this.idle.keys()) this.discard(session);
  }

  private async dial(signal: AbortSignal): Promise<Session> {
    const dialling = new AbortController();
    const abort = (): void => dialling.abort(signal.reason);
    signal.addEventListener('abort', abort);
    try {
      const session = await connect(this.url, { ...this.options, signal: dialling.signal });
      session.closeOn(this.ending.signal);
      return session;
    } finally {
      signal.removeEventListener('abort', abort);
    }
  }

  private takeIdle(): Session | undefined {
    for (const [session, timer] of this.idle) {
      clearTimeout(timer);
      this.idle.delete(session);
      if (!session.closed.aborted) return session;
    }
    return undefined;
  }

  private discard(session: Session): void {
    clearTimeout(this.idle.get(session));
    this.idle.delete(session);
    session.close();
  }
}

export function urlOf(spec: ConnectionSpec, resolver: Resolver): string {
  return resolver.secret(spec.postgres!.urlSecretRef);
}

export async function check(spec: ConnectionSpec, resolver: Resolver, signal: AbortSignal): Promise<void> {
  (await connect(urlOf(spec, resolver), { signal })).close();
}

async function negotiate(url: string, options: SessionOptions): Promise<{ session: Session; config: pg.ClientConfig }> {
  let failure: unknown;
  for (const attempt of attemptsOf(url)) {
    const config = {
      application_name: 'sluice',
      ...attempt,
      replication: options.replication ? 'database' : undefined,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: 30_000,
    };
    try {
      return { session: await dial(config, options), config };
    } catch (error) {
      options.signal?.throwIfAborted();
      const classified = postgresError(error);
      if (!failure || (error as Error).message !== NO_TLS) failure = classified;
      // Only a refusal of this kind of transport makes the other kind worth trying.
      if ((classified as SluiceError).reason !== 'TlsFailed' && sqlState(error) !== '28000') break;
    }
  }
  throw failure;
}

async function dial(config: pg.ClientConfig, options: SessionOptions): Promise<Session> {
  options.signal?.throwIfAborted();
  const session = new Session(new pg.Client(config), options.queryTimeoutMs);
  if (options.signal) session.closeOn(options.signal);
  try {
    // `pg` leaves `connect` pending for ever when the client is ended meanwhile.
    await new Promise((resolve, reject) => {
      session.closed.addEventListener('abort', () => reject(session.closed.reason));
      session.client.connect().then(resolve, reject);
    });
    await session.query(pinning(options));
    return session;
  } catch (error) {
    session.close();
    throw error;
  }
}

function pinning({ settings }: SessionOptions): string {
  const rows = Object.entries({ ...PINNED, ...settings }).map((setting) => `(${setting.map(literal).join(', ')})`);
  return `SELECT pg_catalog.set_config(name, value, false) FROM (VALUES ${rows.join(', ')}) AS pinned (name, value)
          WHERE pg_catalog.current_setting(name, true) IS NOT NULL`;
}
