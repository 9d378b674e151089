import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { Piscina } from 'piscina';
import { USUAL_TRANSFORMERS } from '../../crds/defaults.js';
import { outputOf, POOL, type Reply } from '../formats/threads.js';
import type { Job, Transformers } from './job.js';

/** Bytes that can be moved to another thread: those that span their buffer, or else a copy. */
const movable = (bytes: Uint8Array): Uint8Array =>
  bytes.length === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);

function movableJob({ plan, rows, ...job }: Job): Job {
  // The schema and the source's memo are not needed there, and are most of what would be copied.
  const lean = { ...job, plan: { ...plan, schema: undefined, table: { ...plan.table, memo: undefined } } };
  // Those of pgoutput always have a buffer to themselves.
  if (!('bytes' in rows) || rows.format === 'pgoutput') return { ...lean, rows };
  return { ...lean, rows: { ...rows, bytes: movable(rows.bytes) } };
}

let early: Transformers | undefined;

/** Starts the usual number of threads while the rest of a command loads, for `startTransformers` to take over. */
export function startEarly(): void {
  (early = poolOf(USUAL_TRANSFORMERS)).warmUp();
}

export function startTransformers(threads: number): Transformers {
  const started = early;
  early = undefined;
  if (started?.threads === threads) return started;
  void started?.close();
  return poolOf(threads);
}

function poolOf(threads: number): Transformers {
  const pool = new Piscina<unknown, Reply>({
    ...POOL,
    filename: createRequire(import.meta.url).resolve('#transformer'),
    name: 'runJobs',
    maxThreads: threads,
    // With its next task at hand, a worker never waits for a busy main thread.
    concurrentTasksPerWorker: 2,
  });

  async function call<T>(name: string, task: unknown, moved: Uint8Array[]): Promise<T> {
    const reply = await pool.run(task, { name, transferList: moved.map(({ buffer }) => buffer as ArrayBuffer) });
    return outputOf(reply) as T;
  }

  return {
    threads,
    warmUp() {
      for (let thread = 0; thread < Math.min(threads, availableParallelism()); thread++)
        pool.run([]).catch(() => undefined);
    },
    async run(given) {
      if (given.length === 0) return [];
      const jobs = given.map(movableJob);
      const moved = jobs.flatMap(({ rows }) => ('bytes' in rows ? [rows.bytes] : []));
      return call('runJobs', jobs, moved);
    },
    fingerprint(lines) {
      const ndjson = movable(lines.ndjson);
      return call('fingerprint', { ...lines, ndjson }, [ndjson]);
    },
    close: () => pool.destroy(),
  };
}
