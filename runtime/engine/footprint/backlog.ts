import { bytes } from '../../../crds/index.js';
import { beats } from '../../model/beats.js';
import type { Footprints, UnreadLog } from '../../model/footprint.js';
import type { Json } from '../../model/schema.js';
import { sizeText } from '../../model/size.js';
import { sleep } from '../../model/waiting.js';
import { addRequest, giveUpPosition, type Observation, openRequests, readFlow } from '../../store/flows.js';
import { parsed } from '../../store/rows.js';
import { openGap, tablesOf } from '../../store/tables.js';
import type { Holding } from '../observer.js';
import { hasRoom } from '../staging.js';
import { dropSource } from './former-source.js';

const LEAST_DEFAULT_LIMIT = bytes('10Gi');
const LOOK_MS = { nearLimit: 2000, usual: 10_000, keepingUp: 60_000 };
/** In bytes. It is more than any server writes to its log. */
const FASTEST_GROWTH_PER_MS = 200_000;
const TABLE_SIZE_KEPT_MS = 600_000;
/** A flow that reads gets this long to shrink a backlog that is past its limit. */
const CATCH_UP_MS = 600_000;

type Measured = Pick<Observation, 'backlogBytes' | 'backlogLimitBytes' | 'unreadLog'> & { isOurs?: boolean };

/** The default limit is the size of the tables, since past that a reload is less work than the backlog. */
export async function backlogLimit(
  { maxBacklog }: { maxBacklog?: string },
  tables: () => Promise<{ name: string }[]>,
  footprints: Footprints,
  signal: AbortSignal,
): Promise<number> {
  if (maxBacklog) return bytes(maxBacklog);
  const names = (await tables()).map(({ name }) => name);
  return Math.max(LEAST_DEFAULT_LIMIT, await footprints.tableBytes(names, signal));
}

/** Keeps what a flow leaves unread in its source database within `maxBacklog`. */
export class Backlog {
  private bytes = 0;
  private unreadLog?: UnreadLog;
  private limit = { bytes: Infinity, until: 0 };
  /** Set while the backlog is past the limit: it must be below `bytes` at the time `by`. */
  private goal?: { bytes: number; by: number };

  constructor(private readonly holding: Holding) {}

  /** Resolves when the backlog must be given up. */
  async watch(signal: AbortSignal): Promise<void> {
    const { observer } = this.holding;
    let lookedAt = -Infinity;
    await sleep(LOOK_MS.nearLimit / 2, signal);
    for await (const _ of beats(LOOK_MS.nearLimit, signal)) {
      if (performance.now() - lookedAt < this.pauseMs) continue;
      lookedAt = performance.now();
      if (!(await this.isExceeded(signal))) this.goal = undefined;
      else if (observer.isStuck || (await this.isFallingBehind())) return;
    }
  }

  /** Measures the backlog and puts it in the status. False if the database cannot be reached. */
  async isExceeded(signal: AbortSignal): Promise<boolean> {
    const { flow, observer } = this.holding;
    const { context } = flow;
    const source = flow.traits.source.footprint!;
    const type = flow.pod.plan.connectors.footprints;
    const before = this.bytes;
    const measured = await type
      .using(context, source, async (footprints): Promise<Measured> => {
        if (footprints.unread) {
          const checkpoint = parsed<Json>((await readFlow(flow.db, flow.name)).checkpoint);
          return { unreadLog: checkpoint ? await footprints.unread(checkpoint, signal) : undefined };
        }
        const [footprint] = await footprints.list(signal, type.nameOf(context.flowId, source.capture));
        this.bytes = footprint?.backlogBytes ?? 0;
        if (performance.now() > this.limit.until || this.bytes > this.limit.bytes / 2) {
          const limit = await backlogLimit(source, () => this.tables(signal), footprints, signal);
          this.limit = { bytes: limit, until: performance.now() + TABLE_SIZE_KEPT_MS };
        }
        // If another session reads it, that is another publisher, which enforces the limit itself.
        const isOurs = !footprint?.inUse || (observer.feed !== undefined && !observer.problem);
        return { backlogBytes: this.bytes, backlogLimitBytes: this.limit.bytes, isOurs };
      })
      .catch(() => signal.throwIfAborted());
    const { backlogBytes, backlogLimitBytes, unreadLog, isOurs } = measured ?? {};
    await observer.note({ backlogBytes, backlogLimitBytes, unreadLog });
    if (unreadLog?.warning && !this.unreadLog?.warning) flow.log.warn(unreadLog.warning);
    this.unreadLog = unreadLog;
    const half = this.limit.bytes / 2;
    if (before <= half && this.bytes > half) flow.log.warn(backlogWarning(this.bytes, this.limit.bytes));
    return isOurs === true && this.bytes > this.limit.bytes;
  }

  /** Drops the footprint. The gap is stored first, so that a crash cannot hide the loss. Stop the reader first. */
  async giveUp(): Promise<boolean> {
    const { flow, lease, observer, signal } = this.holding;
    const reason = 'BacklogExceeded';
    const message =
      `What the source kept for this flow passed maxBacklog (${sizeText(this.limit.bytes)}), and was given up. ` +
      'The table is reloaded as soon as the flow can go on.';
    await flow.write(async (tx) => {
      for (const { name } of await tablesOf(tx, flow.name)) await openGap(tx, flow.name, name, { reason, message });
      await giveUpPosition(tx, flow.name);
    }, lease);
    flow.log.warn({ reason }, message);
    this.goal = undefined;
    try {
      await dropSource(flow.pod.plan, flow.context, signal);
      await observer.note({ backlogBytes: 0, problem: undefined });
      return true;
    } catch (error) {
      signal.throwIfAborted();
      await observer.note({ problem: flow.problemOf(error) });
      return false;
    }
  }

  /** Waits for room in the outbox. Starting without room would only build up a new backlog. */
  async untilRoom(): Promise<void> {
    const { flow, lease, signal } = this.holding;
    await flow.progress.until(() => flow.write((tx, row) => hasRoom(tx, flow, row, false), lease), signal);
  }

  /** A new store knows no tables yet, so the source is asked. Otherwise the limit would be too low. */
  private async tables(signal: AbortSignal): Promise<{ name: string }[]> {
    const { flow } = this.holding;
    const known = await tablesOf(flow.db, flow.name);
    if (known.length > 0 || this.bytes <= LEAST_DEFAULT_LIMIT / 2) return known;
    return (await (await flow.source()).survey!(signal)).tables;
  }

  /** Each look is a new connection to the source, so there are few while the limit is far. */
  private get pauseMs(): number {
    if (this.unreadLog) return LOOK_MS.usual;
    if (this.holding.observer.isReading && this.bytes < this.limit.bytes / 100) return LOOK_MS.keepingUp;
    return Math.min(LOOK_MS.usual, (this.limit.bytes - this.bytes) / FASTEST_GROWTH_PER_MS);
  }

  /** Whether the backlog failed to shrink in time. An idle scheduled flow first gets a run, to avoid a reload. */
  private async isFallingBehind(): Promise<boolean> {
    const { flow, lease, observer } = this.holding;
    if (!observer.feed && flow.manifest.spec.schedule) {
      await flow.write(async (tx) => {
        const asked = await openRequests(tx, flow.name, 'publish');
        if (asked.length === 0) await addRequest(tx, { flow: flow.name, action: 'publish' });
      }, lease);
    }
    if (this.goal && performance.now() < this.goal.by) return false;
    if (this.goal && this.bytes >= this.goal.bytes) return true;
    this.goal = { bytes: this.bytes, by: performance.now() + CATCH_UP_MS };
    return false;
  }
}

export function backlogWarning(backlogBytes: number, limitBytes: number): string {
  return (
    `The source keeps ${sizeText(backlogBytes)} for this flow. Past maxBacklog (${sizeText(limitBytes)}) that is given up ` +
    'and the tables are reloaded. Let the flow catch up, end any long transaction in the source, or raise maxBacklog.'
  );
}
