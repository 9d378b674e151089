import type { Jobs } from '../compass/jobs.js';
import { DELETED } from '../compass/views.js';
import { identifier, literal } from '../model/sql.js';
import type { Registered } from '../store/catalog.js';
import type { Totals } from '../store/objects.js';

/** Counting rests this many times as long as it worked, so that an open page leaves the lake to its clients. */
const REST = 4;

export interface Subject {
  definition: Registered;
  totals?: Totals;
}

/** `miscounted` is by how many records the counts that came with the data objects are too high. */
type Count = { rows: number; deleted: number; miscounted: number } | { failure: string };

/** What Compass finds in each object. It is counted in the background, and again only after a change. */
export class Counts {
  private readonly known = new Map<string, { stamp: string; count: Count }>();
  private notBefore = 0;
  private isClosed = false;

  constructor(private readonly jobs: Jobs) {}

  of({ name }: Registered): Count | undefined {
    return this.known.get(name)?.count;
  }

  /** Never rejects. */
  async refresh(subjects: Subject[]): Promise<void> {
    const start = performance.now();
    if (start < this.notBefore) return;
    this.notBefore = Infinity;
    for (const { definition, totals } of subjects) {
      const stamp = [definition.lastUpdatedOn, totals?.lastSequence, totals?.objects, totals?.corrupt].join();
      if (this.isClosed || this.known.get(definition.name)?.stamp === stamp) continue;
      // A lake with no room for another job is asked again later.
      const count = await this.count(definition.name, totals?.records ?? 0).catch(() => undefined);
      if (count) this.known.set(definition.name, { stamp, count });
    }
    this.notBefore = performance.now() + REST * (performance.now() - start);
  }

  close(): void {
    this.isClosed = true;
  }

  private async count(name: string, claimed: number): Promise<Count | undefined> {
    const job = this.jobs.submit(`
      SELECT count(*), count(*) FILTER (${identifier(DELETED)}), (SELECT count(*) FROM infor.allVariations(${literal(name)}))
      FROM infor.includeDeleted(${literal(name)})`);
    try {
      await job.ended;
      if (!job.result) return job.failure === undefined ? undefined : { failure: job.failure };
      const [row = ''] = (await job.result.page(0, 1)).rows;
      const [keys = 0, deleted = 0, records = 0] = job.result.cellsOf(row).map(Number);
      return { rows: keys - deleted, deleted, miscounted: claimed - records };
    } finally {
      await this.jobs.forget(job);
    }
  }
}
