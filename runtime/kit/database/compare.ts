import { millis } from '../../../crds/index.js';
import type { FlowContext } from '../../model/context.js';
import { SluiceError, Stalled, Transient } from '../../model/errors.js';
import type { Declaration, SnapshotRows, Source, SourceTable } from '../../model/source.js';
import type { TableChoice } from '../../model/table-names.js';
import { Declarations } from '../snapshots/declarations.js';

const DEFAULT_INTERVAL = '5m';
const DEFAULT_TIMEOUT = '15m';

/** `capture: Compare` for one kind of database. It only ever reads. */
export interface CompareDialect {
  survey(choice: TableChoice, known: SourceTable[], signal: AbortSignal): Promise<Declaration & { warnings: string[] }>;
  /** All rows, in one read-only statement. It ends as soon as `signal` aborts, and the server gives up after `limitMs`. */
  read(table: SourceTable, limitMs: number, signal: AbortSignal): AsyncIterable<SnapshotRows>;
  close(): void;
}

/** The server's limit is only for a reader that has gone. Ours comes first, and explains itself. */
const SERVER_GRACE_MS = 1000;

export function openCompareSource({ flow }: FlowContext, dialect: CompareDialect): Source {
  const choice = flow.spec.source.database!;
  const { interval = DEFAULT_INTERVAL, timeout = DEFAULT_TIMEOUT } = choice;
  const read = (table: SourceTable, signal: AbortSignal): AsyncIterable<SnapshotRows> =>
    readWithin(dialect, table, timeout, signal);
  return {
    async start(feed) {
      const declarations = await Declarations.begin(feed);
      return {
        pollIntervalMs: millis(interval),
        async catchUp() {
          const { warnings, ...declaration } = await dialect.survey(choice, declarations.tables, feed.signal);
          await declarations.declare(declaration);
          feed.report({ warnings });
          for (const table of declarations.tables) await feed.compare(table, { whole: () => read(table, feed.signal) });
        },
        close: async () => {},
      };
    },
    loader: {
      split: async () => ({ chunks: [{}] }),
      async *read(table, _chunk, signal) {
        for await (const rows of read(table, signal)) yield { rows };
      },
    },
    survey: (signal) => dialect.survey(choice, [], signal),
    check: (signal) =>
      dialect.survey(choice, [], signal).then(
        ({ refused = [] }) => refused.map(({ error }) => error),
        (error: unknown) => (error instanceof SluiceError ? [error] : Promise.reject(error)),
      ),
    close: async () => dialect.close(),
  };
}

/** The limit also holds while nobody takes the rows, so that a full outbox cannot keep a statement open. */
async function* readWithin(
  dialect: CompareDialect,
  table: SourceTable,
  timeout: string,
  signal: AbortSignal,
): AsyncGenerator<SnapshotRows> {
  const limitMs = Math.min(millis(timeout), 2 ** 31 - 1 - SERVER_GRACE_MS);
  const deadline = new AbortController();
  const stop = (): void => deadline.abort(signal.reason);
  const timer = setTimeout(stop, limitMs);
  let waitedMs = 0;
  signal.throwIfAborted();
  signal.addEventListener('abort', stop);
  try {
    for await (const rows of dialect.read(table, limitMs + SERVER_GRACE_MS, deadline.signal)) {
      const since = performance.now();
      yield rows;
      waitedMs += performance.now() - since;
    }
  } catch (error) {
    signal.throwIfAborted();
    if (!deadline.signal.aborted) throw error;
    const cause = `${table.name} was not read within ${timeout}`;
    if (waitedMs > limitMs / 2) throw new Transient('Timeout', `${cause}, since its rows were delivered too slowly.`);
    throw new Stalled('QueryTimeout', `${cause}. Make it quicker to read, or raise timeout.`);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', stop);
  }
}

export function queryFailed({ name }: SourceTable, code: string): Stalled {
  return new Stalled('QueryFailed', `Reading ${name} failed (${code}). Select it by hand to see why, and correct it.`);
}
