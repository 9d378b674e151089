import { setTimeout as sleep } from 'node:timers/promises';
import { digest } from '../../digest.js';
import { ResultExpired } from '../../infor/compass.js';
import { RETRIEVAL } from '../../infor/protocol.js';
import type { Tenant } from '../../infor/tenant.js';
import type { SourceTable } from '../source.js';
import { revisionOf, inRevision } from './revision.js';
import type { Input, Pass, Setting } from './input.js';
import { queryFor } from './period.js';
import { resultOf, resultTable, rowsOf } from './result.js';

/** A period whose result is being staged. */
type Job = { until: number; queryId: string; offset: number };
/** Everything modified before `from` is staged. */
type Progress = { from: number; job?: Job };

interface Horizon {
  newest: number;
  /** By then, nothing at or before `newest` is still to appear. */
  settledAt: number;
}

const horizons = new WeakMap<Pass, Horizon>();

/** Taken from the lake's clock, so that ours does not matter, and once a pass, so that all objects share the wait. */
async function horizonOf(pass: Pass, tenant: Tenant): Promise<Horizon> {
  if (!horizons.has(pass)) {
    const newest = (await tenant.retrieval().newest([], pass.signal)) ?? 0;
    horizons.set(pass, { newest, settledAt: performance.now() + RETRIEVAL.indexLagMs });
  }
  return horizons.get(pass)!;
}

/** `query` with `mode: Incremental`: reads what the lake took in since the last run. */
export class Incremental implements Input {
  readonly name: string;
  private key = '';
  private progress?: Progress;

  constructor(private readonly setting: Setting) {
    this.name = setting.object.name;
  }

  async survey(pass: Pass, last: SourceTable | undefined): Promise<SourceTable> {
    const { object, tenant } = this.setting;
    this.key ||= await this.keyOf(pass);
    this.progress ??= ((await pass.feed.recall([this.key])).get(this.key) as Progress | undefined) ?? { from: 0 };
    const { from, job } = this.progress;
    let columns = last?.columns;
    const { newest, settledAt } = await horizonOf(pass, tenant);
    if (!columns || (!job && newest >= from)) {
      const sql = queryFor(this.setting, from, newest);
      await sleep(Math.max(0, settledAt - performance.now()), undefined, { signal: pass.signal });
      const result = await resultOf(tenant.compass(), sql, columns ?? [], pass.signal);
      columns = result.columns;
      this.progress = { from, job: job ?? { until: Math.max(newest, from - 1), queryId: result.queryId, offset: 0 } };
    }
    return { ...resultTable(this.setting, columns, object.key ?? []), captureOnly: true };
  }

  async read(pass: Pass, table: SourceTable): Promise<void> {
    const { from, job } = this.progress!;
    if (!job) return;
    const resumed = job.offset > 0;
    let { offset } = job;
    try {
      for await (const lines of this.setting.tenant.compass().rows(job.queryId, offset, pass.signal)) {
        offset += lines.length;
        await this.reach(pass, table, { from, job: { ...job, offset } }, lines);
      }
      await this.reach(pass, table, { from: job.until + 1 });
    } catch (error) {
      if (!(error instanceof ResultExpired) || !resumed) throw error;
      await this.reach(pass, table, { from });
    }
    // That job was an earlier run's, and this run has yet to catch up.
    if (resumed) await this.read(pass, await this.survey(pass, table));
  }

  /** Another query starts from the beginning. So do other transforms, unless that would double rows without a key. */
  private async keyOf({ feed }: Pass): Promise<string> {
    const { object, spec } = this.setting;
    const used = Object.entries(spec.variables).filter(([name]) => object.query!.includes(`\${${name}}`));
    const revision = object.key?.length ? await revisionOf(feed, this.setting) : 0;
    return inRevision(
      `period:${digest(this.name, object.query, ...used.map(([name, value]) => `${name}=${value}`).sort())}`,
      revision,
    );
  }

  private reach(pass: Pass, table: SourceTable, progress: Progress, lines: Buffer[] = []): Promise<void> {
    this.progress = progress;
    return pass.stage(table, { rows: [rowsOf(this.setting, table, lines)], remember: { [this.key]: progress } });
  }
}
