// Preloaded into a publisher. On SIGUSR2 its clocks move on by the milliseconds in LEAP_FILE: whenever no HTTP call is
// under way, they leap to the end of the next sleep. So it makes the calls that it would in that time.

import { subscribe } from 'node:diagnostics_channel';
import { readFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';

/** Shorter sleeps only watch files and the store, and stay on the real clock. */
const SHORTEST_MS = 1000;

const { setTimeout: sleep, setImmediate: turn } = timers;
const sleepers = new Set();
let [ahead, calls] = [0, 0];
let onQuiet = () => {};

function wakeDue() {
  for (const sleeper of sleepers) if (sleeper.at <= performance.now()) sleeper.wake();
}

async function quiet() {
  for (let turns = 0; turns < 3; turns++) {
    await turn();
    if (calls === 0) continue;
    await new Promise((resolve) => (onQuiet = resolve));
    turns = -1;
  }
}

async function leap() {
  const end = performance.now() + Number(readFileSync(process.env.LEAP_FILE, 'utf8'));
  while (performance.now() < end) {
    await quiet();
    ahead += Math.max(0, Math.min(end, ...[...sleepers].map(({ at }) => at)) - performance.now());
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
    if (ms < SHORTEST_MS || options?.signal?.aborted) return sleep(ms, value, options);
    return new Promise((resolve, reject) => {
      const end = (settle) => () => {
        sleepers.delete(sleeper);
        options?.signal?.removeEventListener('abort', abort);
        settle();
      };
      const abort = end(() => reject(options.signal.reason));
      const sleeper = { at: performance.now() + ms, wake: end(() => resolve(value)) };
      sleepers.add(sleeper);
      options?.signal?.addEventListener('abort', abort);
    });
  };
  syncBuiltinESMExports();
  setInterval(wakeDue, 50).unref();
  subscribe('undici:request:create', () => calls++);
  for (const ending of ['trailers', 'error']) subscribe(`undici:request:${ending}`, () => --calls === 0 && onQuiet());
  process.on('SIGUSR2', () => void leap());
}
