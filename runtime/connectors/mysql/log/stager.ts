import { isDenied } from '../../../kit/triggers/dialect.js';
import { type Batch, type Feed, type Owed, OWED_KEY, type Reload } from '../../../model/source.js';
import { MysqlRefusal } from '../connection/index.js';
import type { Gathered } from './changes.js';
import type { DecoderParts } from './decoder.js';
import { refetch } from './keys.js';
import type { LogServer } from './server.js';

const LEDGER_KEY = 'binlog';

/** What a reader has yet to act on at its checkpoint. It can be large, so it lies in the ledger. */
type Pending = { unsettled: string[]; prepared: [string, string[]][] };

export async function recallPending(feed: Feed): Promise<Pending & { owed: Owed }> {
  const stored = feed.checkpoint ? await feed.recall([LEDGER_KEY, OWED_KEY]) : undefined;
  const pending = (stored?.get(LEDGER_KEY) as Pending | undefined) ?? { unsettled: [], prepared: [] };
  return { ...pending, owed: (stored?.get(OWED_KEY) as Owed | undefined) ?? [] };
}

/** Hands the gathered changes to the feed, with the position that they reach. */
export class Stager {
  /** Resolves once all that was handed over is stored. */
  stored: Promise<void> = Promise.resolve();
  private remembered?: string;

  constructor(
    private readonly feed: Feed,
    private readonly log: LogServer,
    private readonly parts: DecoderParts,
  ) {}

  /**
   * Waits for room. Rows that are read again by key come last: they are at least as new as anything else in the batch,
   * and whatever changes them later is further on in the log.
   */
  async stage(reloads: Reload[] = []): Promise<void> {
    const { progress, changes, watch, arrears, prepared } = this.parts;
    if (!changes.isEmpty) await this.feed.ready();
    const gathered = changes.take();
    const rows = gathered.fetches.length > 0 ? await this.fetch(gathered) : gathered.rows;
    const pending: Pending = { unsettled: watch.unsettled, prepared: prepared.stored };
    const owed = arrears.stored;
    const entries = { [LEDGER_KEY]: pending, [OWED_KEY]: owed.length > 0 ? owed : null };
    const text = JSON.stringify(entries);
    const remember = text === this.remembered ? undefined : entries;
    this.remembered = text;
    this.queue({ rows, reloads, remember, checkpoint: progress.checkpoint });
  }

  /** Stages all but the last rows, which can go with the checkpoint. */
  private async fetch({ rows: logged, fetches }: Gathered): Promise<Batch['rows']> {
    const { progress, watch } = this.parts;
    let rows = logged;
    await this.log.awaitVisible(...progress.read);
    for (const { table, keys } of fetches) {
      try {
        for await (const fetched of refetch(this.log.session, table, keys)) {
          if (rows.length > 0) this.queue({ rows });
          rows = [fetched];
          await this.feed.ready();
        }
      } catch (error) {
        if (!(error instanceof MysqlRefusal) && !isDenied(error)) throw error;
        watch.doubt(table, {
          reason: 'TableAltered',
          message: `Rows of ${table.name} could not be read again by their keys.`,
        });
      }
    }
    return rows;
  }

  private queue(batch: Batch): void {
    this.stored = this.feed.stage(batch);
    this.stored.catch((error: unknown) => this.feed.fail(error));
  }
}
