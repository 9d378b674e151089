import type { OnWait } from '../model/allowance.js';
import type { Source } from '../model/source.js';
import { sleep, together, type Wakeup } from '../model/waiting.js';
import { openRequests, readFlow } from '../store/flows.js';
import type { Db } from '../store/rows.js';

/** A source is polled at its own pace for this long after its last rows. */
const BUSY_MS = 60_000;
/** For each call of a poll, an idle flow rests this long. That makes 1,152 calls a day. */
const IDLE_CALL_MS = 75_000;
const LONGEST_REST_MS = 3_600_000;
const WHEN_WOKEN = 60_000;

interface Flow {
  name: string;
  db: Db;
  work: Wakeup;
  source(): Promise<Source>;
}

/** Paces what a flow asks of its source of its own accord. It changes nothing for a source without a meter. */
export class Rationing {
  private cameAt = performance.now();
  private counted = 0;

  constructor(private readonly flow: Flow) {}

  /** Call it whenever the source has given something new. */
  stir(): void {
    this.cameAt = performance.now();
  }

  /** Counts the source's calls during `work` against the allowance. */
  async routinely<T>(work: () => Promise<T>): Promise<T> {
    const { meter } = await this.source();
    return meter ? meter.routinely(work) : work();
  }

  /** As `routinely`, once the allowance has room. */
  async inTurn<T>(work: () => Promise<T>, { signal, onWait }: { signal: AbortSignal; onWait?: OnWait }): Promise<T> {
    const waitMs = (await this.source()).meter?.waitMs;
    if (waitMs) {
      onWait?.(waitMs);
      await sleep(waitMs, signal);
    }
    return this.routinely(work);
  }

  /** How long to wait before the next poll or retry: longer the longer nothing has come, and the more the last cost. */
  async pauseMs(usualMs: number): Promise<number> {
    const { meter, pollCalls } = await this.source();
    if (!meter) return usualMs;
    const calls = pollCalls ?? Math.max(1, meter.calls - this.counted);
    this.counted = meter.calls;
    const quietMs = performance.now() - this.cameAt - BUSY_MS;
    return Math.max(usualMs, meter.waitMs, Math.min(quietMs / 2, calls * IDLE_CALL_MS, LONGEST_REST_MS));
  }

  /** The pause of a reader that has failed. A request or a reload cuts it short, since those need a reader. */
  async recover(usualMs: number, signal: AbortSignal): Promise<void> {
    const { flow } = this;
    const moreMs = (await this.pauseMs(usualMs)) - usualMs;
    if (moreMs <= 0) return sleep(usualMs, signal);
    const mayRestart = async (): Promise<boolean> => (await readFlow(flow.db, flow.name)).mayRestart === 1;
    const mightBefore = await mayRestart().catch(() => false);
    await sleep(usualMs, signal);
    const isAsked = async (): Promise<boolean> =>
      (await openRequests(flow.db, flow.name, 'publish')).length > 0 ||
      (await openRequests(flow.db, flow.name, 'verify')).length > 0 ||
      (!mightBefore && (await mayRestart()));
    await together(signal, [
      (stop) => sleep(moreMs, stop),
      (stop) => flow.work.until(() => isAsked().catch(() => false), stop, WHEN_WOKEN),
    ]);
  }

  private source(): Promise<Pick<Source, 'meter' | 'pollCalls'>> {
    return this.flow.source().catch(() => ({}));
  }
}
