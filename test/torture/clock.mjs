// Preloaded into a process under test. Its wall clock runs behind by the milliseconds in a file, read again on SIGUSR2.
import { readFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

const read = () => Number(readFileSync(process.env.CLOCK_BEHIND_FILE, 'utf8'));
const realNow = Date.now;
let behindMs = read();

Date.now = () => realNow() - behindMs;
globalThis.Date = new Proxy(Date, {
  construct: (Real, values, target) => Reflect.construct(Real, values.length > 0 ? values : [Date.now()], target),
});

if (isMainThread) {
  process.on('SIGUSR2', () => {
    behindMs = read();
    process.stderr.write(`Clock behind by ${behindMs}\n`);
  });
}
