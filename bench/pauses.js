// Loaded into a publisher before its own code. At its end it prints the longest time that its main thread was held up.
import { writeSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  const delays = monitorEventLoopDelay({ resolution: 10 });
  // The first thread starts when the manifests are read, just before the publisher joins its store.
  process.once('worker', () => delays.enable());
  process.on('exit', () => writeSync(2, `Longest pause: ${delays.max / 1e6}\n`));
}
