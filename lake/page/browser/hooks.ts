import { useEffect, useRef, useState } from 'preact/hooks';
import type { Overview } from '../protocol.js';
import { LoggedOut, overview } from './api.js';

const REFRESH_MS = 3000;
const COUNTING_MS = 500;
const PATIENCE_MS = 10_000;

interface Outcome<Value> {
  isRunning?: boolean;
  value?: Value;
  failure?: string;
}

export interface Task<Value> extends Outcome<Value> {
  /** Stops what is running, and forgets the last outcome, so that an old one is never taken for the new. */
  start(work: (signal: AbortSignal) => Promise<Value>): void;
  stop(): void;
}

export function useTask<Value>(): Task<Value> {
  const [outcome, setOutcome] = useState<Outcome<Value>>({});
  const running = useRef<AbortController>(undefined);
  useEffect(() => () => running.current?.abort(), []);
  return {
    ...outcome,
    start(work) {
      running.current?.abort();
      const { signal } = (running.current = new AbortController());
      setOutcome({ isRunning: true });
      work(signal).then(
        (value) => signal.aborted || setOutcome({ value }),
        (error: Error) => signal.aborted || setOutcome({ failure: error.message }),
      );
    },
    stop() {
      running.current?.abort();
      setOutcome({});
    },
  };
}

export interface Watched {
  overview?: Overview;
  /** When `overview` was true. */
  seen?: number;
  isLost?: boolean;
}

/** Follows the lake for as long as the page can be seen. */
export function useOverview(onLoggedOut: (reason: string) => void): Watched {
  const [watched, setWatched] = useState<Watched>({});
  useEffect(() => {
    let isWatching = true;
    async function look(): Promise<void> {
      if (!isWatching) return;
      let pause = document.hidden ? COUNTING_MS : REFRESH_MS;
      try {
        if (document.hidden) return;
        const fresh = await overview(AbortSignal.timeout(PATIENCE_MS));
        setWatched({ overview: fresh, seen: Date.now() });
        if (fresh.objects.some(({ queries, counted }) => queries && !counted)) pause = COUNTING_MS;
      } catch (error) {
        if (isWatching && error instanceof LoggedOut) onLoggedOut(error.message);
        else setWatched((last) => ({ ...last, isLost: true }));
      } finally {
        setTimeout(() => void look(), pause);
      }
    }
    void look();
    return () => void (isWatching = false);
  }, []);
  return watched;
}
