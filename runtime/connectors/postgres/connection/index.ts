import { setMaxListeners } from 'node:events';
import pg from 'pg';
import type { ConnectionSpec } from '../../../../crds/index.js';
import { IdleConnections } from '../../../kit/idle-connections.js';
import type { Resolver } from '../../../model/context.js';
import { connect, type SessionOptions } from './dial.js';
import type { Session } from './session.js';
import { type PostgresTarget, postgresTarget } from './target.js';

export { postgresError, sqlState, timedOut } from './errors.js';
export { connect, postgresTarget, type PostgresTarget, type Session };
export const { escapeIdentifier: identifier, escapeLiteral: literal } = pg;

/** Sessions opened on demand and kept for a while after use. Making one dials nothing. */
export class Sessions {
  private readonly idle: IdleConnections<Session>;
  private readonly ending = new AbortController();

  constructor(
    private readonly target: PostgresTarget,
    private readonly options: Omit<SessionOptions, 'signal'> = {},
    idleMs?: number,
  ) {
    this.idle = new IdleConnections(idleMs);
    setMaxListeners(0, this.ending.signal);
  }

  async use<T>(signal: AbortSignal, work: (session: Session) => Promise<T>): Promise<T> {
    const session = await this.take(signal);
    const detach = session.closeOn(signal);
    try {
      const result = await work(session);
      this.idle.keep(session);
      return result;
    } catch (error) {
      session.close();
      throw error;
    } finally {
      detach();
    }
  }

  /** As `use`, for work that yields. A session whose reader stops early is closed. */
  async *stream<T>(signal: AbortSignal, work: (session: Session) => AsyncIterable<T>): AsyncGenerator<T> {
    const session = await this.take(signal);
    const detach = session.closeOn(signal);
    let isDone = false;
    try {
      yield* work(session);
      isDone = true;
    } finally {
      detach();
      if (isDone) this.idle.keep(session);
      else session.close();
    }
  }

  close(): void {
    this.ending.abort();
    this.idle.close();
  }

  private async take(signal: AbortSignal): Promise<Session> {
    signal.throwIfAborted();
    return this.idle.take(({ closed }) => !closed.aborted) ?? this.dial(signal);
  }

  private async dial(signal: AbortSignal): Promise<Session> {
    const dialling = new AbortController();
    const abort = (): void => dialling.abort(signal.reason);
    signal.addEventListener('abort', abort);
    try {
      const session = await connect(this.target, { ...this.options, signal: dialling.signal });
      session.closeOn(this.ending.signal);
      return session;
    } finally {
      signal.removeEventListener('abort', abort);
    }
  }
}

export async function check(spec: ConnectionSpec, resolver: Resolver, signal: AbortSignal): Promise<void> {
  const session = await connect(postgresTarget(spec, resolver), { signal });
  // Only a query applies the settings in the URL's options, and so tests them.
  await session.query('SELECT 1').finally(() => session.close());
}
