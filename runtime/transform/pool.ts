import { createRequire } from 'node:module';
import { Piscina } from 'piscina';
import { SluiceError, Stalled } from '../model/errors.js';
import type { Job, JobResult, Transformers } from './job.js';
import type { Reply } from './worker.js';

const IDLE_MS = 10_000;

/** Bytes that can be moved to another thread: those that span their buffer, or else a copy. */
function movable(job: Job): Job {
  if (!('bytes' in job.rows)) return job;
  const { bytes } = job.rows;
  const isOwn = job.rows.format !== 'json' && bytes.length === bytes.buffer.byteLength;
  return isOwn ? job : { ...job, rows: { ...job.rows, bytes: new Uint8Array(bytes) } };
}

/** Up to `threads` worker threads, which start when there is work and end when there has been none for a while. */
export function startTransformers(threads: number): Transformers {
  const pool = new Piscina<Job[], Reply>({
    filename: createRequire(import.meta.url).resolve('#transformer'),
    minThreads: 0,
    maxThreads: threads,
    idleTimeout: IDLE_MS,
    // With its next task at hand, a worker never waits for a busy main thread.
    concurrentTasksPerWorker: 2,
    atomics: 'disabled',
    recordTiming: false,
    resourceLimits: { maxYoungGenerationSizeMb: 6, maxOldGenerationSizeMb: 512 },
  });

  async function run(given: Job[]): Promise<JobResult[]> {
    if (given.length === 0) return [];
    const jobs = given.map(movable);
    const transferList = jobs.flatMap(({ rows }) => ('bytes' in rows ? [rows.bytes.buffer as ArrayBuffer] : []));
    const reply = await pool.run(jobs, { transferList });
    if ('results' in reply) return reply.results;
    const { reason, message, stalled } = reply.problem;
    throw stalled ? new Stalled(reason, message) : new SluiceError(reason, message);
  }

  return { threads, run, close: () => pool.destroy() };
}
