import type { Socket } from 'node:net';
import pLimit from 'p-limit';
import type pg from 'pg';
import { Transient } from '../../../model/errors.js';
import { postgresError, timedOut } from './errors.js';

const QUERY_TIMEOUT_MS = 60_000;
const AS_TEXT = { getTypeParser: () => (text: string) => text } as pg.CustomTypesConfig;
const BEGINS_TRANSACTION = /^\s*(?:BEGIN|START TRANSACTION)\b([^;]*)/i;
const ENDS_TRANSACTION = /^\s*(?:COMMIT|ROLLBACK)\s*$/i;

/**
 * One connection. Queries run one after the other, each under a deadline, and throw classified errors.
 *
 * A pooler may run each transaction on another of the server's sessions, which other clients use too. So the settings
 * are made at the start of every transaction and end with it. Callers must leave no state on the session either: no
 * plain SET, no session lock, no temporary table that outlives its transaction, and no COMMIT in the middle of a text.
 */
export class Session {
  private readonly inTurn = pLimit(1);
  private readonly ended = new AbortController();
  /** Aborted, with the cause as its reason, once the session cannot be used any more. */
  readonly closed: AbortSignal = this.ended.signal;
  /** The statements with which each transaction starts. Without them, texts are sent as they are. */
  pinning?: string;

  constructor(
    readonly client: pg.Client,
    /** `host:port`, as the connection gives it. */
    readonly server: string,
    private readonly queryTimeoutMs = QUERY_TIMEOUT_MS,
  ) {
    client.on('error', (error) => this.close(postgresError(error)));
  }

  get socket(): Socket {
    return this.client.connection.stream as Socket;
  }

  /** Without `values` the text may hold several statements, which run as one transaction and give the last one's rows. */
  async query<Row>(text: string, values?: unknown[]): Promise<Row[]> {
    return (await this.run({ text, values })).rows as Row[];
  }

  /** Rows as arrays of cells in PostgreSQL's text form. */
  async textRows(text: string, values?: unknown[]): Promise<(string | null)[][]> {
    return (await this.run({ text, values, rowMode: 'array', types: AS_TEXT })).rows as (string | null)[][];
  }

  /** For a frequent expression that no setting affects. It goes without them. */
  async plainValue(expression: string): Promise<string> {
    const config = { text: `SELECT ${expression}`, rowMode: 'array', types: AS_TEXT };
    const { rows } = await this.attempt(() => this.client.query<[string]>(config), this.queryTimeoutMs);
    return rows[0]![0];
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

  /** The texts to send together so that `text` runs under the settings. Outside a transaction, they wrap it in one. */
  framed(text: string): [string, string, string] | [string] {
    if (!this.pinning || this.client.getTransactionStatus() !== 'I' || ENDS_TRANSACTION.test(text)) return [text];
    // An isolation level in `mode` overrides the one before it.
    const begin = (mode = ''): string => `BEGIN ISOLATION LEVEL READ COMMITTED${mode}; ${this.pinning}`;
    if (!BEGINS_TRANSACTION.test(text)) return [begin(), text, 'COMMIT'];
    return [text.replace(BEGINS_TRANSACTION, (_, mode: string) => begin(mode))];
  }

  /** The result of the last statement in the text. */
  run(config: pg.QueryConfig | pg.QueryArrayConfig, timeoutMs = this.queryTimeoutMs): Promise<pg.QueryResult> {
    return this.attempt(() => this.send(config), timeoutMs);
  }

  private attempt<T>(send: () => Promise<T>, timeoutMs: number): Promise<T> {
    return this.inTurn(async () => {
      this.closed.throwIfAborted();
      const deadline = setTimeout(() => this.close(timedOut()), timeoutMs);
      try {
        return await send();
      } catch (error) {
        if (this.closed.aborted) throw this.closed.reason;
        // `pg` reports an error before it learns whether the transaction is still open.
        await this.client.query('').catch(() => {});
        throw postgresError(error);
      } finally {
        clearTimeout(deadline);
      }
    });
  }

  /** The whole frame leaves in one write, so it costs no round trip, and no lock is held while this process pauses. */
  private async send(config: pg.QueryConfig | pg.QueryArrayConfig): Promise<pg.QueryResult> {
    const texts = this.framed(config.text);
    const own = texts.length > 1 ? 1 : 0;
    this.socket.cork();
    const answers = texts.map((text, index) => this.client.query(index === own ? { ...config, text } : { text }));
    this.socket.uncork();
    return [(await Promise.all(answers))[own]!].flat().at(-1)!;
  }
}
