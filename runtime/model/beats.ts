// Loops that poll on the same beat share one wake-up, which is most of a poll's cost.

/** The time to the next multiple of `ms`. */
export const untilBeat = (ms: number): number => Math.ceil(ms - (performance.now() % ms)) + 1;

const waiting = new Map<number, (() => void)[]>();

/** Yields at each multiple of `ms`, and throws once `signal` aborts. It does not keep the process alive. */
export async function* beats(ms: number, signal: AbortSignal): AsyncGenerator<void, never> {
  let wake: (() => void) | undefined;
  const abort = (): void => wake?.();
  signal.addEventListener('abort', abort);
  try {
    for (;;) {
      if (!signal.aborted) await new Promise<void>((resolve) => atNextBeat(ms, (wake = resolve)));
      signal.throwIfAborted();
      yield;
    }
  } finally {
    signal.removeEventListener('abort', abort);
  }
}

function atNextBeat(ms: number, wake: () => void): void {
  if (waiting.get(ms)?.push(wake)) return;
  const all = [wake];
  waiting.set(ms, all);
  setTimeout(() => {
    waiting.delete(ms);
    for (const each of all) each();
  }, untilBeat(ms)).unref();
}
