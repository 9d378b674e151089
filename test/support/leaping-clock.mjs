// Preloaded into a publisher. On SIGUSR2 its clocks move on by the milliseconds in LEAP_FILE: whenever it waits for no
// server or file, they leap to the end of the next sleep. So it makes the calls that it would in that time.

import { subscribe } from 'node:diagnostics_channel';
import { readFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';

/** To stop for each shorter sleep would take minutes, so those end with the next leap, which is never long. */
const SHORTEST_MS = 1000;
const LONGEST_LEAP_MS = 10_000;

const { setImmediate: turn } = timers;
const sleepers = new Set();
let [ahead, calls] = [0, 0];

const isBusy = () => calls > 0 || process.getActiveResourcesInfo().some((kind) => kind.includes('Req'));

function wakeDue() {
  for (const sleeper of sleepers) if (sleeper.at <= performance.now()) sleeper.wake();
}

async function quiet() {
  for (let turns = 0; turns < 3; turns++) {
    await turn();
    if (!isBusy()) continue;
    await new Promise((resolve) => setTimeout(resolve));
    turns = -1;
  }
}

async function leap() {
  const end = performance.now() + Number(readFileSync(process.env.LEAP_FILE, 'utf8'));
  while (performance.now() < end) {
    await quiet();
    const stops = [...sleepers].filter(({ ms }) => ms >= SHORTEST_MS).map(({ at }) => at);
    ahead += Math.min(Math.max(0, Math.min(end, ...stops) - performance.now()), LONGEST_LEAP_MS);
    wakeDue();
  }
  await quiet();
  console.log('leapt');
}

if (isMainThread) {
  for (const clock of [Date, performance]) {
    const now = clock.now.bind(clock);
    clock.now = () => now() + Math.ceil(ahead);
  }
  timers.setTimeout = (ms, value, options) => {
    if (options?.signal?.aborted) return Promise.reject(options.signal.reason);
    return new Promise((resolve, reject) => {
      const end = (settle) => () => {
        sleepers.delete(sleeper);
        options?.signal?.removeEventListener('abort', abort);
        settle();
      };
      const abort = end(() => reject(options.signal.reason));
      const sleeper = { ms, at: performance.now() + ms, wake: end(() => resolve(value)) };
      sleepers.add(sleeper);
      options?.signal?.addEventListener('abort', abort);
    });
  };
  syncBuiltinESMExports();
  setInterval(wakeDue, 10).unref();
  subscribe('undici:request:create', () => calls++);
  for (const ending of ['trailers', 'error']) subscribe(`undici:request:${ending}`, () => calls--);
  process.on('SIGUSR2', () => void leap());
}
