import pg from 'pg';
import { STATEMENT_TIMEOUT_MS } from '../../../kit/tables/dialect.js';
import { Rejected } from '../../../model/errors.js';
import { release } from '../../../model/release.js';
import { postgresError, type Session, sqlState, timedOut } from '../connection/index.js';

/** Those of about two batches. */
const MOST_UNANSWERED = 8;

/** By SQLSTATE prefix, first match. */
const REFUSALS: [RegExp, string][] = [
  [/^(22021|22P05)/, 'its text holds a character that the database cannot store, such as NUL'],
  [/^22001/, 'its text is too long for a column'],
  [/^22/, "a value does not fit its column's type"],
  [/^23503/, 'it breaks a foreign key'],
  [/^(23505|21000)/, 'it repeats a unique value'],
  [/^(23|44)/, 'it breaks a constraint'],
  [/^54000/, 'it, or its key, is too large'],
  [/^P0/, 'a trigger raised an error'],
];

/** What a COPY among the statements reads. */
export interface CopyData {
  data: Uint8Array;
  columns: string[];
}

/**
 * Sends statements within a transaction without waiting for their answers, so that the server never waits for this
 * busy thread. They go past the session's queries, so call `answered` before any of those.
 */
export class Writes {
  readonly #unanswered: Promise<void>[] = [];

  constructor(private readonly session: Session) {}

  /** Frees the data once the server has taken it. May throw the failure of an earlier call. */
  async send(statements: string, copy?: CopyData): Promise<void> {
    await this.answered(MOST_UNANSWERED - 1);
    const answer = submit(this.session.client, statements, copy?.data).then(
      () => (copy && copy.data.length > Buffer.poolSize ? release(copy.data) : undefined),
      (error: unknown) => this.#fail(error, copy?.columns),
    );
    answer.catch(() => {});
    this.#unanswered.push(answer);
  }

  /** Waits until only so many are unanswered. Throws the first failure. */
  async answered(left = 0): Promise<void> {
    while (this.#unanswered.length > left) {
      const deadline = setTimeout(() => this.session.close(timedOut()), STATEMENT_TIMEOUT_MS);
      await this.#unanswered.shift()!.finally(() => clearTimeout(deadline));
    }
  }

  #fail(error: unknown, columns: string[] = []): never {
    this.session.closed.throwIfAborted();
    // `COPY stage, line 3, column total: "value"`, or without the value
    const place = (error as { where?: string }).where?.replace(/^[^,]*,[^,]*, \S+ /, '');
    refuse(
      postgresError(error),
      columns.find((name) => place === name || place?.startsWith(`${name}:`)),
    );
  }
}

/** The data follows its statement at once. A server whose COPY has failed passes over it. */
function submit(client: pg.Client, statements: string, data?: Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    const query = new pg.Query(statements, (error) => (error ? reject(error) : resolve()));
    const submitWithData = (connection: pg.Connection & { endCopyFrom(): void }): void => {
      connection.query(statements);
      if (!data) return;
      // A CopyData message. The driver would copy the bytes into one of its own.
      const header = Buffer.alloc(5, 'd');
      header.writeUInt32BE(4 + data.length, 1);
      connection.stream.write(header);
      connection.stream.write(data);
      connection.endCopyFrom();
    };
    client.query(Object.assign(query, { submit: submitWithData, handleCopyInResponse: () => {} }));
  });
}

/** `error` is classified, so its message names the table, column and constraint but no value. */
export function refuse(error: unknown, column?: string): never {
  const cause = REFUSALS.find(([states]) => states.test(sqlState(error) ?? ''))?.[1];
  if (!cause) throw error;
  const place = column ? ` (${column})` : '';
  throw new Rejected('RowRefused', `A row was refused: ${cause}${place}. ${(error as Error).message}`);
}
