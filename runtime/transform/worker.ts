import { move, transferableSymbol, valueSymbol } from 'piscina';
import { type Problem, problemOf } from '../model/errors.js';
import { release } from '../model/release.js';
import type { Job, JobResult } from './job.js';
import { transform } from './transform.js';

/** An error loses its class on the way between threads, so it travels as data. */
export type Reply = { results: JobResult[] } | { problem: Problem };

/** What each transformer thread runs. */
export default async function runJobs(jobs: Job[]): Promise<unknown> {
  const results: JobResult[] = [];
  try {
    for (const job of jobs) {
      results.push(await transform(job));
      if ('bytes' in job.rows) release(job.rows.bytes);
    }
  } catch (error) {
    return { problem: problemOf(error) } satisfies Reply;
  }
  const pieces = results.flatMap(({ pieces, failed }) => [...pieces, ...(failed?.pieces ?? [])]);
  return move({
    [transferableSymbol]: pieces.map(({ data }) => data.buffer),
    [valueSymbol]: { results } satisfies Reply,
  });
}
