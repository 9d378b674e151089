import { failureOf, replyWith } from '../formats/threads.js';
import { release } from '../model/release.js';
import type { Lines } from './fingerprinting.js';
import type { Job, JobResult } from './job.js';
import { transform } from './transform.js';

/** `work` gives its result, and the bytes in it that are moved instead of copied. */
async function reply<T>(work: () => Promise<[T, Uint8Array[]]>): Promise<unknown> {
  try {
    const [result, moved] = await work();
    const buffers = moved.map(({ buffer }) => buffer);
    return replyWith(result, buffers);
  } catch (error) {
    return failureOf(error);
  }
}

export const runJobs = (jobs: Job[]): Promise<unknown> =>
  reply(async () => {
    const results: JobResult[] = [];
    for (const job of jobs) {
      results.push(await transform(job));
      if ('bytes' in job.rows) release(job.rows.bytes);
    }
    const pieces = results.flatMap(({ pieces, failed }) => [...pieces, ...(failed?.pieces ?? [])]);
    return [results, pieces.map(({ data }) => data)];
  });

export const fingerprint = (lines: Lines): Promise<unknown> =>
  reply(async () => {
    const result = (await import('./fingerprinting.js')).fingerprint(lines);
    release(lines.ndjson);
    return [result, [result.rows, result.deletes]];
  });
