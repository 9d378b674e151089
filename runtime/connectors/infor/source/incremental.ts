import { setTimeout as sleep } from 'node:timers/promises';
import { digest } from '../../../model/digest.js';
import { PositionLost } from '../../../model/errors.js';
import type { SourceTable } from '../../../model/source.js';
import { type Finished, ResultExpired } from '../client/compass.js';
import { RETRIEVAL } from '../client/protocol.js';
import { named } from '../client/retrieval.js';
import type { Tenant } from '../client/tenant.js';
import type { Input, Pass, Setting } from './input.js';
import { objectsOf, queryFor } from './period.js';
import { resultOf, resultTable, rowsOf } from './result.js';
import { inRevision, revisionOf } from './revision.js';

/** A period whose result is being staged. */
type Job = Finished & { until: number; offset: number; listed?: number };
/** Everything modified before `from` is staged. `listed` is how many data objects the lake then had before `from`. */
type Progress = { from: number; listed?: number; job?: Job };

interface Horizon {
  newest: number;
  /** Changes whenever the lake gains or loses a data object. */
  state: string;
  /** When every data object dated up to `newest` will have appeared, as `performance.now()`. */
  settledAt: number;
}

const horizons = new WeakMap<Pass, Horizon>();

/** The lake's newest date, so that our clock does not matter. Asked once a pass, so objects share one wait. */
async function horizonOf(pass: Pass, tenant: Tenant): Promise<Horizon> {
  if (!horizons.has(pass)) {
    const { objects, total } = await tenant.retrieval().latest([], 1, pass.signal);
    const newest = objects[0]?.date ?? 0;
    horizons.set(pass, { newest, state: digest(total, newest), settledAt: performance.now() + RETRIEVAL.indexLagMs });
  }
  return horizons.get(pass)!;
}

/** `query` with `mode: Incremental`: reads what the lake took in since the last run. */
export class Incremental implements Input {
  readonly name: string;
  private key = '';
  private progress?: Progress;
  private hasReadBefore = false;
  /** The state of the lake in which no data object was late. */
  private counted?: string;

  constructor(private readonly setting: Setting) {
    this.name = setting.object.name;
  }

  async survey(pass: Pass, last: SourceTable | undefined): Promise<SourceTable> {
    const { object, tenant } = this.setting;
    this.key ||= await this.keyOf(pass);
    this.hasReadBefore = last !== undefined;
    this.progress ??= ((await pass.feed.recall([this.key])).get(this.key) as Progress | undefined) ?? { from: 0 };
    const { newest, state, settledAt } = await horizonOf(pass, tenant);
    if (state !== this.counted) await this.lookForLateObjects(pass);
    this.counted = this.progress.job ? undefined : state;
    const { from, listed, job } = this.progress;
    let columns = last?.columns;
    if (!columns || (!job && newest >= from)) {
      const sql = queryFor(this.setting, from, newest);
      await sleep(Math.max(0, settledAt - performance.now()), undefined, { signal: pass.signal });
      const until = Math.max(newest, from - 1);
      const period = { until, offset: 0, listed: await this.count(until, pass.signal) };
      const result = await resultOf(tenant.compass(), sql, columns ?? [], pass.signal);
      columns = result.columns;
      this.progress = { from, listed, job: job ?? { ...period, ...result.job } };
    }
    const names = columns.map(({ name }) => name);
    const settings = digest(object.columns, names);
    return { ...resultTable(this.setting, columns, object.key ?? []), captureOnly: true, settings };
  }

  async read(pass: Pass, table: SourceTable): Promise<void> {
    const { from, listed, job } = this.progress!;
    if (!job) return;
    // An earlier query may have given some of the same rows.
    if (from === 0 && job.offset === 0 && this.hasReadBefore) await pass.stage(table, { repeats: [this.name] });
    const resumed = job.offset > 0;
    let { offset } = job;
    try {
      for await (const lines of this.setting.tenant.compass().rows(job, offset, pass.signal)) {
        offset += lines.length;
        await this.reach(pass, table, { from, listed, job: { ...job, offset } }, lines);
      }
      await this.reach(pass, table, { from: job.until + 1, listed: job.listed });
    } catch (error) {
      if (!(error instanceof ResultExpired) || !resumed) throw error;
      if (table.key.length === 0) throw this.lost(`The result of ${this.name} expired while it was read.`);
      await this.reach(pass, table, { from, listed });
    }
    // The resumed job came from an earlier run, so this run still has to read what is new.
    if (resumed) await this.read(pass, await this.survey(pass, table));
  }

  /** Detects a data object that appeared in a period already read. No later query would return its rows. */
  private async lookForLateObjects({ feed, signal }: Pass): Promise<void> {
    const { from, listed, job } = this.progress!;
    if (job || from === 0) return;
    const count = await this.count(from - 1, signal);
    if (count === listed) return;
    const isLate = listed !== undefined && count > listed;
    if (isLate && !this.setting.object.key?.length)
      throw this.lost(`A data object has appeared in a period that ${this.name} had read.`);
    this.progress = isLate ? { from: 0 } : { from, listed: count };
    await feed.stage({ remember: { [this.key]: this.progress } });
  }

  private count(until: number, signal: AbortSignal): Promise<number> {
    const filter = objectsOf(this.setting).map(named).join(' or ');
    return this.setting.tenant.retrieval().count(filter ? [filter] : [], 0, until, signal);
  }

  private lost(cause: string): PositionLost {
    const flow = this.setting.context.flow.metadata.name;
    return new PositionLost(
      'PeriodLost',
      `${cause} Its rows have no key. To read them all again, run: sluice reload ${flow}`,
    );
  }

  /** The ledger key of the progress. It changes with the query and, if the object has a key, with the transforms. */
  private async keyOf({ feed }: Pass): Promise<string> {
    const { object, spec } = this.setting;
    const used = Object.entries(spec.variables).filter(([name]) => object.query!.includes(`\${${name}}`));
    const revision = object.key?.length ? await revisionOf(feed, this.setting) : 0;
    const assignments = used.map(([name, value]) => `${name}=${value}`).sort();
    return inRevision(`period:${digest(this.name, object.query, ...assignments)}`, revision);
  }

  private reach(pass: Pass, table: SourceTable, progress: Progress, lines: Buffer[] = []): Promise<void> {
    this.progress = progress;
    return pass.stage(table, { rows: [rowsOf(this.setting, table, lines)], remember: { [this.key]: progress } });
  }
}
