import { setTimeout as delay } from 'node:timers/promises';

/** Wakes callers that wait for a change. A `wake` that comes while they are still checking is not missed. */
export class Wakeup {
  private calls = 0;
  private readonly waiting = new Set<() => void>();

  wake(): void {
    this.calls++;
    for (const wake of this.waiting) wake();
  }

  /** Looks now, after each `wake` and at least every `patienceMs`, until `look` finds something. */
  async until<T>(
    look: () => Promise<T | undefined | false>,
    signal: AbortSignal,
    patienceMs: number | (() => number) = 1000,
  ): Promise<T> {
    for (;;) {
      signal.throwIfAborted();
      const seen = this.calls;
      const found = await look();
      if (found) return found;
      if (seen === this.calls) await this.next(signal, typeof patienceMs === 'number' ? patienceMs : patienceMs());
    }
  }

  /** Runs `work` now, after each `wake` and at least every `patienceMs`, until `signal` aborts. */
  repeat(work: () => Promise<unknown>, signal: AbortSignal, patienceMs?: number | (() => number)): Promise<never> {
    return this.until<never>(() => work().then(() => false as const), signal, patienceMs);
  }

  private next(signal: AbortSignal, ms: number): Promise<void> {
    if (signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.waiting.delete(wake);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      const timer = setTimeout(wake, Math.min(Math.max(ms, 0), LONGEST_TIMER_MS));
      this.waiting.add(wake);
      signal.addEventListener('abort', wake);
    });
  }
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  await delay(Math.min(ms, LONGEST_TIMER_MS), undefined, { signal }).catch(() => signal.throwIfAborted());
}

/** Doubles from `firstMs`, with jitter so that flows that failed together do not return together. */
export function backoff(failures: number, longestMs: number, firstMs = 250): number {
  return Math.min(firstMs * 2 ** (failures - 1), longestMs) * (0.8 + Math.random() * 0.2);
}

/** Settles with `work`, or rejects once `signal` aborts, for work that may not heed it. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Runs `work` under a controller that follows `parent`, and that is aborted when the work ends. */
export async function scoped<T>(parent: AbortSignal, work: (scope: AbortController) => Promise<T>): Promise<T> {
  const scope = new AbortController();
  const follow = (): void => scope.abort(parent.reason);
  if (parent.aborted) follow();
  parent.addEventListener('abort', follow);
  try {
    return await work(scope);
  } finally {
    parent.removeEventListener('abort', follow);
    scope.abort();
  }
}

/** Runs tasks side by side. The first to end stops the others and, once they have stopped, gives the outcome. */
export function together(parent: AbortSignal, tasks: ((signal: AbortSignal) => Promise<unknown>)[]): Promise<void> {
  return scoped(parent, async (scope) => {
    const running = tasks.map((task) => task(scope.signal));
    try {
      await Promise.race(running);
    } finally {
      scope.abort();
      await Promise.allSettled(running);
    }
  });
}

/** Background work that can be stopped. A failure that stopping did not cause goes to `onError`. */
export class Task {
  private readonly stopping = new AbortController();
  readonly done: Promise<void>;
  ended = false;

  constructor(work: (signal: AbortSignal) => Promise<unknown>, onError: (error: unknown) => void) {
    const { signal } = this.stopping;
    this.done = work(signal)
      .catch((error: unknown) => signal.aborted || onError(error))
      .then(() => void (this.ended = true));
  }

  stop(): Promise<void> {
    this.stopping.abort();
    return this.done;
  }
}

/** How far pods' clocks may differ. A time further in the future than this shows that the clock was set back. */
export const CLOCK_SLACK_MS = 2000;
