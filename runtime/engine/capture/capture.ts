import pLimit from 'p-limit';
import type { Reader } from '../../model/source.js';
import { abortable, sleep } from '../../model/waiting.js';
import { backlog, hasPending } from '../../store/deliveries.js';
import { sealOpen } from '../../store/outbox.js';
import type { Db, FlowRow } from '../../store/rows.js';
import type { Flow } from '../flow.js';
import type { FlowFeed } from './feed.js';

/** A running reader, with the steps that order loads and repairs against the changes it captures. */
export class Capture {
  readonly signal: AbortSignal;
  private readonly inTurn = pLimit(1);
  private nextPollAt = 0;
  /** How long a pass is expected to take. It stays 0 for a reader that only has to keep up. */
  private readingMs = 0;

  constructor(
    readonly flow: Flow,
    readonly lease: number,
    readonly feed: FlowFeed,
    private readonly reader: Reader,
  ) {
    this.signal = feed.signal;
  }

  write<T>(work: (tx: Db, row: FlowRow) => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    return this.flow.write(work, this.lease);
  }

  catchUp(thorough?: boolean): Promise<void> {
    return this.inTurn(async () => {
      this.signal.throwIfAborted();
      await this.pass(() => this.reader.catchUp(thorough));
      await this.feed.appending.caughtUp();
    });
  }

  /** Finds out how far a reader that needs no polling has got. */
  follow(): Promise<void> {
    return this.reader.follow ? this.pass(() => this.reader.follow!()) : this.catchUp();
  }

  /** Waits for the next poll. The flow is not overdue meanwhile, even if that is longer than the reader's interval. */
  async pause(ms: number, signal: AbortSignal): Promise<void> {
    const { flow, reader } = this;
    if (reader.pollIntervalMs !== undefined && ms > reader.pollIntervalMs) {
      this.nextPollAt = Date.now() + Math.round(ms);
      if (flow.lastPass) this.notePass(flow.lastPass.readUpTo);
    }
    await sleep(ms, signal);
  }

  private async pass(read: () => Promise<void>): Promise<void> {
    const { flow } = this;
    const [readUpTo, start] = [Date.now(), performance.now()];
    await abortable(read(), this.signal);
    const tookMs = Math.round(performance.now() - start);
    if (flow.manifest.spec.schedule) this.readingMs = Math.max(this.readingMs, tookMs);
    else if (flow.traits.source.compares) this.readingMs = tookMs;
    this.notePass(readUpTo);
  }

  private notePass(readUpTo: number): void {
    const { flow, reader } = this;
    const pauseMs = flow.manifest.spec.schedule ? 0 : Math.max(reader.pollIntervalMs ?? 0, this.nextPollAt - readUpTo);
    // The pause lies between two passes.
    flow.lastPass = { readUpTo, cycleMs: pauseMs + 2 * this.readingMs };
  }

  /**
   * Reserves variations for rows that are about to be read. The read sees every change with a lower variation, and
   * any change that it misses arrives with a higher one.
   */
  async reserveForReading(count = 1): Promise<number> {
    await this.catchUp();
    const variation = await this.feed.reserve(count);
    await abortable(this.reader.awaitVisible?.() ?? Promise.resolve(), this.signal);
    return variation;
  }

  /** Stages all that the source has committed, and waits until it is delivered or in Error. */
  async settle(): Promise<{ upTo: number; delivered: boolean }> {
    await this.catchUp();
    const upTo = await this.feed.reserve();
    return { upTo, delivered: await flush(this.flow, this.signal, upTo) };
  }
}

/** Seals the open batches of changes, and waits until every message up to a variation is delivered or in Error. */
export async function flush(flow: Flow, signal: AbortSignal, upTo?: number): Promise<boolean> {
  await flow.write((tx) => sealOpen(tx, flow.name, 'Flush', { kind: 'changes' }));
  flow.pod.sealed.wake();
  const left = await flow.progress.until(async () => {
    if (await hasPending(flow.db, flow.name, upTo)) return false;
    const counts = await backlog(flow.db, flow.name, upTo);
    return counts.Pending === 0 && counts;
  }, signal);
  return left.Error === 0;
}
