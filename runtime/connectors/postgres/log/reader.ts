import { setTimeout as sleep } from 'node:timers/promises';
import { beats } from '../../../model/beats.js';
import type { FlowContext } from '../../../model/context.js';
import { PositionGivenUp, PositionLost, Stalled } from '../../../model/errors.js';
import type { Feed, Reader } from '../../../model/source.js';
import { connect, type PostgresTarget, type Session, type Sessions } from '../connection/index.js';
import { charsetOf } from '../tables/charset.js';
import { Decoder } from './decoder.js';
import type { Guard } from './guard.js';
import { healthOf } from './health.js';
import { History } from './history.js';
import { type Names, namesOf } from './names.js';
import type { Poll } from './polling.js';
import { openPublication, serverProblems } from './preflight.js';
import { parseLsn, Progress } from './progress.js';
import { type Checkpoint, identify, type ServerIdentity, Slot } from './slot.js';
import { ChangeStream } from './stream.js';
import { Visibility } from './transactions.js';
import { CatalogWatch } from './watch.js';

/** The catalog is looked at this often while the server writes anything, and seldom otherwise. */
const LOOK_MS = 1000;
const IDLE_LOOK_MS = 15_000;
/** Settings can change without a write, but the catalog cannot. So most idle looks leave it out. */
const IDLE_LOOKS_PER_CATALOG = 4;
/** Looking takes at most this share of the time, however many tables there are. */
const LOOKING_SHARE = 0.1;
const REPORT_MS = 5000;
/** How long `catchUp` waits for a table that is busy before it leaves that table behind. */
const BUSY_TABLE_MS = 30_000;

/** Our own commits must not wait for a standby. */
export const CONTROL = { settings: { synchronous_commit: 'local' }, queryTimeoutMs: 30_000 };

const FLUSHED =
  'SELECT pg_current_wal_flush_lsn() AS lsn, pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn() AS behind';
/** A transaction of our own, which changes nothing and comes back in the stream. */
const MARK = `SELECT pg_logical_emit_message(true, 'sluice', '')`;

interface Parts {
  context: FlowContext;
  target: PostgresTarget;
  sessions: Sessions;
  guard: Guard;
  poll: Poll;
}

export async function startReader({ context, target, sessions, guard, poll }: Parts, feed: Feed): Promise<Reader> {
  const session = await connect(target, { signal: feed.signal, ...CONTROL });
  guard.patrol(session.closed).catch(() => {});
  try {
    const dialling = connect(target, {
      signal: session.closed,
      replication: true,
      // To SQL_ASCII the server converts nothing, so no text can end the stream.
      settings: { lock_timeout: '0', client_encoding: 'SQL_ASCII' },
    });
    // A problem of the server explains more than the refusal that it causes.
    dialling.catch(() => {});
    const names = await namesOf(session, context);
    const [problem] = await serverProblems(session, names);
    if (problem) throw problem;
    const replication = await dialling;
    const { watch, checkpoint, confirmed, server } = await establish(context, feed, names, session, replication);

    const visibility = new Visibility(session);
    if (feed.known.length > 0) await visibility.inherit();
    const { system, timeline, publication, slot } = checkpoint;
    const progress = new Progress(checkpoint);
    const history = new History(names, checkpoint, confirmed);
    const charset = await charsetOf(session);

    const stream = new ChangeStream({
      feed,
      sessions,
      visibility,
      replication,
      names,
      progress,
      history,
      lineage: { system, timeline, publication, slot },
      decoder: new Decoder({ session, context, watch, visibility, progress, history, charset }),
      senderTimeoutMs: server.senderTimeoutMs,
      senderIsBusy: () => isBusy(session, server.pid),
      perTransaction: !context.microBatching,
    });
    const reader = new LogReader(feed, session, poll, names, watch, visibility, stream, progress);
    await reader.begin();
    return reader;
  } catch (error) {
    session.close();
    throw error;
  }
}

/** The publication comes before the slot, and tables are declared only after both. */
async function establish(
  context: FlowContext,
  feed: Feed,
  names: Names,
  session: Session,
  replication: Session,
): Promise<{ watch: CatalogWatch; checkpoint: Checkpoint; confirmed: bigint; server: ServerIdentity }> {
  const server = await identify(replication);
  const slot = new Slot(session, names);
  const publication = openPublication(session, names);
  const watch = new CatalogWatch(session, context.flow.spec.source.database!, names, publication, feed);
  let resumed = await slot.claim(feed, replication, server);
  if (resumed && !(await watch.resume(resumed.publication))) {
    // The log may lack any change of any table, and may not even be readable.
    await slot.abandon(feed);
    resumed = undefined;
  }
  const alignment = await watch.align();
  const { system, timeline } = server;
  const lineage = { system, timeline, publication: watch.publicationVersion!, slot: names.slot };
  const checkpoint = resumed ? { ...resumed, ...lineage } : await slot.create(feed, lineage);
  await watch.declare(alignment, { writersEnded: !resumed });
  return { watch, checkpoint, confirmed: await slot.confirmed(), server };
}

async function isBusy(session: Session, pid: number): Promise<boolean> {
  const sql = `SELECT FROM pg_stat_activity WHERE pid = $1 AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')`;
  return (await session.query(sql, [pid])).length > 0;
}

/** Lives as long as its session. A server that shuts down ends that first, so it never waits for a stalled stream. */
class LogReader implements Reader {
  private closing = false;
  private reportedAt = -Infinity;
  /** The last declaration that a mark in the log follows. */
  private marked: Promise<void> | undefined;

  constructor(
    private readonly feed: Feed,
    private readonly session: Session,
    private readonly poll: Poll,
    private readonly names: Names,
    private readonly watch: CatalogWatch,
    private readonly visibility: Visibility,
    private readonly stream: ChangeStream,
    private readonly progress: Progress,
  ) {}

  async begin(): Promise<void> {
    await this.checkHealth();
    const { closed } = this.session;
    closed.addEventListener('abort', () => this.closing || this.feed.signal.aborted || this.feed.fail(closed.reason));
    const streaming = this.stream.run().catch((error) => this.explain(error));
    for (const task of [streaming, this.patrol()]) task.catch((error) => this.session.close(error));
  }

  async catchUp(): Promise<void> {
    const { watch } = this;
    await watch.look();
    while (performance.now() - (watch.waitingSince ?? -Infinity) < BUSY_TABLE_MS) {
      await sleep(LOOK_MS / 4);
      await watch.look();
    }
    await this.stream.reach(await this.endOfLog()).catch((error) => this.explain(error));
    await watch.stored;
  }

  async follow(): Promise<void> {
    const lsn = await this.poll('pg_catalog.pg_current_wal_flush_lsn()', (expression) =>
      this.session.plainValue(expression),
    );
    await this.stream.watchFor(parseLsn(lsn));
  }

  awaitVisible(): Promise<void> {
    return this.visibility.settleAll();
  }

  async close(): Promise<void> {
    this.closing = true;
    this.session.close();
  }

  /**
   * The position to read up to. The stream sends only flushed WAL, so a mark is written to flush the rest. A mark also
   * follows each declaration, so that `History` notices a restore to before the loads that it caused.
   */
  private async endOfLog(): Promise<bigint> {
    let end = await this.flushed();
    if (end.behind || this.marked !== this.watch.stored) {
      this.marked = this.watch.stored;
      await this.session.query(MARK);
      end = await this.flushed();
    }
    return parseLsn(end.lsn);
  }

  private async flushed(): Promise<{ lsn: string; behind: boolean }> {
    return (await this.session.query<never>(FLUSHED))[0]!;
  }

  /** Correcting a row does not correct the log, so only a fresh start gets past a row that the server cannot send. */
  private explain(error: unknown): never {
    if (!(error instanceof Stalled) || error.reason !== 'RowTooLarge' || error instanceof PositionLost) throw error;
    throw new PositionGivenUp(
      error.reason,
      `${error.message} The log cannot be read past it, so the tables are reloaded.`,
    );
  }

  private async patrol(): Promise<void> {
    let [lookedAt, lookedTo, restsUntil] = [performance.now(), this.progress.lsn, performance.now() + LOOK_MS / 2];
    let idleLooks = 0;
    for await (const _ of beats(LOOK_MS, this.session.closed)) {
      if (performance.now() < restsUntil) continue;
      const { lsn, inTransaction } = this.progress;
      const active = lsn !== lookedTo || inTransaction || this.stream.paused || this.watch.waitingSince !== undefined;
      if (!active && performance.now() - lookedAt < IDLE_LOOK_MS) continue;
      [lookedAt, lookedTo] = [performance.now(), lsn];
      await this.checkHealth();
      idleLooks = active ? 0 : idleLooks + 1;
      if (idleLooks % IDLE_LOOKS_PER_CATALOG === 0) await this.watch.look();
      await this.visibility.settle(0);
      restsUntil = performance.now() + Math.min((performance.now() - lookedAt) / LOOKING_SHARE, IDLE_LOOK_MS / 3);
    }
  }

  private async checkHealth(): Promise<void> {
    const { problem, retainedWalBytes, warnings } = await healthOf(this.session, this.names);
    if (problem) throw problem;
    // Each report is a write to the store, which moves the log on if the store is on this server.
    if (performance.now() - this.reportedAt < REPORT_MS) return;
    this.reportedAt = performance.now();
    this.feed.report({ backlogBytes: retainedWalBytes, warnings: [...this.watch.warnings, ...warnings] });
  }
}
