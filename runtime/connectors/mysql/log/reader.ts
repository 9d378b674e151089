import { LogDamaged } from '../../../formats/mysql/images.js';
import { PositionLost, Transient } from '../../../model/errors.js';
import type { Feed, Reader, Reload } from '../../../model/source.js';
import { abortable, sleep } from '../../../model/waiting.js';
import { describeServer } from '../tables/server.js';
import { Arrears } from './arrears.js';
import { Changes } from './changes.js';
import { Decoder, type DecoderParts } from './decoder.js';
import { dump, eventIn } from './dump.js';
import { Event, typeOf } from './events.js';
import { type Checkpoint, isBefore, type Place } from './position.js';
import { serverProblems, serverWarnings } from './preflight.js';
import { Prepared } from './prepared.js';
import { Progress } from './progress.js';
import { startOf } from './resume.js';
import { LogServer } from './server.js';
import { openLog } from './session.js';
import { recallPending, Stager } from './stager.js';
import { type Scope, type Survey, surveyTables } from './survey.js';
import { Watch } from './watch.js';
import type { Wire } from './wire.js';

/** While the log keeps coming, the reader attends to everything else this often. */
const TEND_MS = 100;
/** The catalog is read this often for what the log does not tell, such as DDL under `sql_log_bin = 0`. */
const LOOK_MS = 15_000;
/** Looking takes at most this share of the time, however many tables and statements there are. */
const LOOKING_SHARE = 0.1;
/** A checkpoint without rows is stored this often: while the log moves, and while it does not. */
const CHECKPOINT_MS = { moving: 2000, idle: 60_000 };
const ARREARS_MS = 250;

export interface Settings extends Scope {
  flow: string;
  /** Each transaction is a batch of its own. */
  perTransaction: boolean;
  /** Transforms hold some columns back, so a renamed column must be noticed before a row is read by name. */
  holdsBack: boolean;
}

interface Goal {
  end: Place;
  /** The server's time when the log ended there, in epoch seconds. */
  time: number;
  thorough: boolean;
  reached(): void;
}

export async function startReader(settings: Settings, feed: Feed): Promise<Reader> {
  const closing = new AbortController();
  const signal = AbortSignal.any([feed.signal, closing.signal]);
  try {
    const log = await openLog(settings.target, signal);
    await requireReady(log);
    const start = await startOf(log, feed.checkpoint as Checkpoint | undefined);
    const replica = await openLog(settings.target, signal);
    if (replica.id !== log.id)
      throw new Transient('ServerChanged', 'The address leads to more than one server. It must name one.');

    const { unsettled, owed, prepared } = await recallPending(feed);
    const { isMaria, variables } = log.server;
    const reader = new LogReader(settings, feed, log, await dump(replica.session, log.server, start.from), closing, {
      progress: new Progress({ id: log.id, isMaria }, start),
      watch: new Watch(
        feed.known,
        unsettled,
        feed.checkpoint !== undefined,
        variables.get('lower_case_table_names') !== '0',
      ),
      arrears: new Arrears(owed),
      prepared: new Prepared(prepared),
      changes: new Changes(),
    });
    await reader.begin();
    return reader;
  } catch (error) {
    closing.abort();
    throw withRemedy(error, settings.flow);
  }
}

async function requireReady(log: LogServer): Promise<void> {
  const [problem] = await serverProblems(log);
  if (problem) throw problem;
}

function withRemedy(error: unknown, flow: string, place?: Place): unknown {
  if (!(error instanceof PositionLost)) return error;
  const where = error instanceof LogDamaged && place ? ` It comes after offset ${place.offset} of ${place.file}.` : '';
  return new PositionLost(
    error.reason,
    `${error.message}${where} Run "sluice reload ${flow}" to read everything again.`,
  );
}

/** One loop reads the log, and between its transactions does all else, so that nothing changes under the decoder. */
class LogReader implements Reader {
  private readonly decoder: Decoder;
  private readonly stager: Stager;
  private goal?: Goal;
  private isFirstGoal = true;
  /** All changes before it have been handed to the feed. */
  private stagedTo?: Place;
  /** On the monotonic clock: when each kind of work is next allowed or due. */
  private readonly next = { tend: 0, look: 0, routineLook: 0, arrears: 0 };
  private checkpointed: { at: number; place?: Place } = { at: 0 };
  /** The server's clock less the monotonic one, in milliseconds. */
  private clockOffset = 0;

  constructor(
    private readonly settings: Settings,
    private readonly feed: Feed,
    private readonly log: LogServer,
    private readonly wire: Wire,
    private readonly closing: AbortController,
    private readonly parts: DecoderParts,
  ) {
    this.decoder = new Decoder(parts);
    this.stager = new Stager(feed, log, parts);
  }

  /** The tables are declared once the server has confirmed the position, and before any row is read. */
  async begin(): Promise<void> {
    while (!this.parts.progress.place) {
      const packet = this.wire.next();
      if (packet) Array.from(this.decoder.read(eventIn(packet, this.log.server)));
      else await this.wire.wait();
    }
    await this.look();
    this.run().catch((error: unknown) => {
      if (this.closing.signal.aborted) return;
      const fault = withRemedy(error, this.settings.flow, this.parts.progress.place);
      this.feed.fail(fault);
      this.closing.abort(fault);
    });
  }

  async catchUp(thorough = false): Promise<void> {
    const time = this.serverSeconds;
    const end = await abortable(this.log.end(), this.closing.signal);
    const reached = new Promise<void>((resolve) => (this.goal = { end, time, thorough, reached: resolve }));
    this.wire.wake();
    await abortable(reached, this.closing.signal);
    await this.stager.stored;
  }

  async follow(): Promise<void> {
    const end = await this.log.end();
    while (!this.stagedTo || isBefore(this.stagedTo, end)) await sleep(TEND_MS, this.closing.signal);
    await this.stager.stored;
  }

  awaitVisible(): Promise<void> {
    return this.log.awaitVisible(...this.parts.progress.read);
  }

  async close(): Promise<void> {
    this.closing.abort();
  }

  private get serverSeconds(): number {
    return (performance.now() + this.clockOffset) / 1000;
  }

  private async run(): Promise<never> {
    const { wire, decoder, settings, log } = this;
    for (;;) {
      const packet = wire.next();
      if (packet) {
        const event = eventIn(packet, log.server);
        for (const _ of decoder.read(event, packet.isCut)) await this.stage();
        if (typeOf(event) === Event.Heartbeat) this.parts.progress.time = this.serverSeconds;
      }
      if (!decoder.inTransaction && (wire.isDrained || settings.perTransaction || performance.now() > this.next.tend))
        await this.tend();
      if (!packet) await wire.wait();
    }
  }

  private async tend(): Promise<void> {
    const { progress, watch, changes } = this.parts;
    const { next } = this;
    const goal = this.goal && !isBefore(progress.place!, this.goal.end) ? this.goal : undefined;
    if (goal) progress.time = Math.max(progress.time, goal.time);
    if (!changes.isEmpty) await this.stage();
    this.stagedTo = progress.place;
    const now = performance.now();
    if (goal?.thorough || now > next.routineLook || (watch.isDue && (goal || now > next.look))) await this.look();
    // A run that ends has no later chance, and `sluice publish` promises all that was committed.
    await this.payArrears(goal !== undefined && (goal.thorough || this.isFirstGoal));
    if (goal || this.isCheckpointDue) await this.stage();
    next.tend = performance.now() + TEND_MS;
    if (!goal) return;
    [this.goal, this.isFirstGoal] = [undefined, false];
    goal.reached();
  }

  private get isCheckpointDue(): boolean {
    const { at, place } = this.checkpointed;
    const now = this.parts.progress.place!;
    if (place?.file !== now.file) return true;
    return performance.now() - at > (place.offset === now.offset ? CHECKPOINT_MS.idle : CHECKPOINT_MS.moving);
  }

  private async stage(reloads?: Reload[]): Promise<void> {
    const { watch, changes, progress } = this.parts;
    if (changes.hasKeys && this.settings.holdsBack) {
      watch.compare(await this.survey());
      for (const table of watch.known) if (!watch.table(table.name)) changes.drop(table);
    }
    await this.stager.stage(reloads);
    this.checkpointed = { at: performance.now(), place: progress.place };
  }

  private async payArrears(atOnce: boolean): Promise<void> {
    const { arrears } = this.parts;
    if (arrears.isIdle || (!atOnce && performance.now() < this.next.arrears)) return;
    const reloads = arrears.take((await this.feed.loading?.()) ?? [], atOnce);
    if (reloads.length > 0) {
      await this.stage(reloads);
      await this.stager.stored;
    }
    this.next.arrears = performance.now() + ARREARS_MS;
  }

  /** Reads the settings and the catalog, and declares what has changed. All rows so far must have been staged. */
  private async look(): Promise<void> {
    const { progress, watch, arrears } = this.parts;
    await this.awaitVisible();
    const startedAt = performance.now();
    const log = new LogServer(this.log.session, await describeServer(this.log.session));
    await requireReady(log);
    this.clockOffset = (await log.now()) - performance.now();
    const survey = await this.survey(log);
    const end = await log.end();
    progress.requireUpTo(end);
    const declaration = watch.adopt(survey, end);
    const pauseMs = (performance.now() - startedAt) / LOOKING_SHARE;
    if (declaration) {
      // The store must know which definitions are ahead of the checkpoint before it has them.
      await this.stage();
      await this.feed.declare(declaration);
      arrears.settle(declaration.reloads!);
      watch.pass(progress.place!);
      this.checkpointed.place = undefined;
    }
    this.feed.report({ warnings: [...survey.warnings, ...serverWarnings(log)] });
    this.next.look = performance.now() + pauseMs;
    this.next.routineLook = performance.now() + Math.max(pauseMs, LOOK_MS);
  }

  private async survey(log = this.log): Promise<Survey> {
    return surveyTables(log, this.settings, this.parts.watch.known, await log.end());
  }
}
