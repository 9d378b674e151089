import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Refusal } from '../model/errors.js';
import type { LakeData } from './load.js';
import type { Result } from './result.js';
import type { Query } from './run.js';

const MAX_RUN_MS = 60 * 60_000;
const KEEP_MS = 20 * 3_600_000;
const MAX_JOBS = 1000;
const MAX_KEPT_BYTES = 10_000_000_000;
/** Each running query holds one of Node's four pool threads, which ingestion needs too. */
const CONCURRENCY = 2;

export class Job {
  status: 'RUNNING' | 'FINISHED' | 'FAILED' | 'CANCELED' = 'RUNNING';
  result?: Result;
  failure?: string;
  readonly submitted = Date.now();
  /** Settles once the query has let go of its files. */
  readonly ended: Promise<void>;
  private readonly stop = new AbortController();

  constructor(
    readonly id: string,
    readonly sql: string,
    run: (signal: AbortSignal) => Promise<Result>,
  ) {
    const deadline = setTimeout(() => this.end('FAILED', { failure: 'The query ran for over 60 minutes' }), MAX_RUN_MS);
    this.stop.signal.addEventListener('abort', () => clearTimeout(deadline));
    this.ended = run(this.stop.signal).then(
      (result) => this.end('FINISHED', { result }),
      (error: Error) => this.end('FAILED', { failure: error.message }),
    );
  }

  /** Returns when the job ends, or after `timeoutMs`. */
  async wait(timeoutMs: number): Promise<void> {
    await sleep(timeoutMs, undefined, { signal: this.stop.signal }).catch(() => {});
  }

  cancel(): void {
    this.end('CANCELED', {});
  }

  private end(status: Job['status'], outcome: Pick<Job, 'result' | 'failure'>): void {
    if (this.status !== 'RUNNING') return;
    Object.assign(this, { status, ...outcome });
    this.stop.abort();
  }
}

/** Compass jobs, each with a folder for its result. They do not outlive the process. */
export class Jobs {
  private readonly jobs = new Map<string, Job>();
  private readonly inTurn = pLimit(CONCURRENCY);

  constructor(
    private readonly directory: string,
    private readonly lake: LakeData,
  ) {
    rmSync(directory, { recursive: true, force: true });
  }

  submit(sql: string, options: Pick<Query, 'maxRows' | 'tracing'> = {}): Job {
    this.forgetOld();
    if (this.jobs.size >= MAX_JOBS) throw new Refusal(429, `${MAX_JOBS} queries are waiting; cancel some or try later`);
    const id = randomUUID();
    const job = new Job(id, sql, (signal) =>
      this.inTurn(async () => {
        const { runQuery } = await import('./run.js');
        return runQuery({ sql, ...options, directory: join(this.directory, id), signal }, this.lake);
      }),
    );
    this.jobs.set(id, job);
    return job;
  }

  find(id: string): Job | undefined {
    const job = this.jobs.get(id);
    return job && Date.now() - job.submitted <= KEEP_MS ? job : undefined;
  }

  get(id: string): Job {
    const job = this.find(id);
    if (!job) throw new Refusal(404, `There is no query ${id}, or it has expired`);
    return job;
  }

  /** The result of a query that names one of these objects may hold what was purged from it. */
  async forgetThoseOf(objects: Set<string>): Promise<void> {
    const names = [...objects].map((name) => name.toLowerCase());
    for (const job of this.jobs.values()) {
      if (names.some((name) => job.sql.toLowerCase().includes(name))) await this.forget(job);
    }
  }

  async forget(job: Job): Promise<void> {
    this.jobs.delete(job.id);
    job.cancel();
    await job.ended;
    await rm(join(this.directory, job.id), { recursive: true, force: true });
  }

  async close(): Promise<void> {
    this.jobs.forEach((job) => job.cancel());
    await Promise.all([...this.jobs.values()].map((job) => job.ended));
    await rm(this.directory, { recursive: true, force: true });
  }

  private forgetOld(): void {
    const ended = [...this.jobs.values()].filter((job) => job.status !== 'RUNNING');
    let bytes = ended.reduce((sum, job) => sum + (job.result?.bytes ?? 0), 0);
    for (const job of ended) {
      if (this.jobs.size < MAX_JOBS && bytes <= MAX_KEPT_BYTES && Date.now() - job.submitted <= KEEP_MS) break;
      bytes -= job.result?.bytes ?? 0;
      this.jobs.delete(job.id);
      rmSync(join(this.directory, job.id), { recursive: true, force: true });
    }
  }
}
