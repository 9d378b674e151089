import { setImmediate as nextTurn } from 'node:timers/promises';

const LONGEST_TURN_MS = 5;
let turnBeganAt: number | undefined;

/**
 * Lets timers and sockets be served, if they have waited a while. Call it in long runs of work whose awaits never
 * really wait, since leases and health checks depend on the same thread.
 */
export async function shareThread(): Promise<void> {
  if (turnBeganAt === undefined) {
    turnBeganAt = performance.now();
    void nextTurn().then(() => (turnBeganAt = undefined));
  } else if (performance.now() - turnBeganAt > LONGEST_TURN_MS) await nextTurn();
}
