import type { OnWait } from '../../model/allowance.js';
import type { ReadBack } from '../../model/destination.js';
import { type Problem, problemOf, Stalled } from '../../model/errors.js';
import type { Loader, SourceTable } from '../../model/source.js';
import { dropBookmarks } from '../../store/bookmarks.js';
import { countUndelivered } from '../../store/deliveries.js';
import { parsed, type TableRow } from '../../store/rows.js';
import { isUncompared } from '../../store/snapshots.js';
import { closeGap, readTable, tablesNamed, tablesOf } from '../../store/tables.js';
import { recordVerdict } from '../../store/verdicts.js';
import { type Capture, flush } from '../capture/capture.js';
import { vet } from '../capture/vetting.js';
import type { Flow } from '../flow.js';
import { keysAtOnce, loaderOf } from '../load/loader.js';
import { awaitReadable, canOutrank } from '../ranking.js';
import { Bookmarker, tableChanged } from './bookmarker.js';
import { Comparison, type Difference, type Newer } from './comparison.js';
import { publishDeletes, publishRows } from './mending.js';
import type { Pace } from './pace.js';
import type { Progress, Reading, Subject } from './reading.js';
import { byObject, readDestination, spareFailedRows, subjectOf } from './reading.js';
import { blank, type TableVerification } from './result.js';
import { readSource } from './source-reading.js';

const SAMPLE_KEYS = 10;

export interface VerifyOptions {
  repair?: boolean;
  /** By default, all. */
  tables?: string[];
}

export interface Verifying extends VerifyOptions {
  flow: Flow;
  /** Absent if no publisher is running. Unpublished changes then count as differences, and nothing is repaired. */
  capture?: Capture;
  /** For a verification that nobody waits for. It spares the source, and can be stopped and resumed. */
  scheduled?: { tables: Set<string>; pace: Pace; onSaved: () => void; onWait?: OnWait };
  signal: AbortSignal;
  onProgress: (progress: Progress) => void;
}

/** One table's state during a verification. */
interface Trial extends Subject {
  result: TableVerification;
  startedAt: number;
  newer: Newer;
  undelivered: number;
  /** Some of its rows wait in Error because they could not become records. */
  hasFailedRows: boolean;
}

/** Compares each table of the source, after its transforms, with what the destination gives back. */
export async function verify(verifying: Verifying): Promise<TableVerification[]> {
  const { flow, scheduled, signal } = verifying;
  const asked = await readBackOf(flow);
  const readBack = (scheduled && asked.routine?.(scheduled.onWait)) ?? asked;
  const loader = (await loaderOf(flow)) as Required<Loader>;
  const reading = {
    flow,
    readBack,
    signal,
    onSaved: scheduled?.onSaved,
    comparison: new Comparison(flow.traits.destination),
  };
  // A compared table is read in one statement, which resting would keep open.
  const pace = flow.traits.source.compares ? undefined : scheduled?.pace;
  try {
    return await new Verifier(verifying, reading, pace?.slow(loader) ?? loader).run();
  } finally {
    reading.comparison.close();
  }
}

class Verifier {
  constructor(
    private readonly verifying: Verifying,
    private readonly reading: Reading,
    private readonly loader: Required<Loader>,
  ) {}

  async run(): Promise<TableVerification[]> {
    const { flow, capture, signal } = this.verifying;
    // Catching up may bring DDL to light, so the tables are looked at only after it.
    const variation = await this.reserve();
    const { trials, results } = await this.begin();
    await this.readSources(trials, variation);
    await this.readDestinations(trials);
    await this.outrankTheFuture(trials);
    for (const trial of withoutProblem(trials)) await this.attempt([trial], () => this.judge(trial));

    // A repair is proven like anything else, by reading the destination.
    const repaired = trials.filter(({ result }) => result.repaired > 0);
    if (repaired.length > 0) {
      await flush(flow, signal, await capture!.feed.reserve());
      await this.readDestinations(repaired);
      for (const trial of withoutProblem(repaired)) await this.countRemaining(trial);
    }
    await this.record(trials);
    return results;
  }

  private async reserve(): Promise<number> {
    return (await this.verifying.capture?.reserveForReading()) ?? Infinity;
  }

  private async begin(): Promise<{ trials: Trial[]; results: TableVerification[] }> {
    const { flow, tables } = this.verifying;
    const rows = await chosenTables(this.verifying);
    const results = rows.map(blank);
    const present = await unseenDefinitions(this.verifying);
    const trials: Trial[] = [];
    for (const [slot, row] of rows.entries()) {
      const result = results[slot]!;
      const start = { result, startedAt: 0, newer: { above: 0, upTo: 0 }, undelivered: 0, hasFailedRows: false };
      // One row in Error keeps a table Delivering.
      if (['Live', 'Sweeping', 'Delivering'].includes(row.phase)) {
        await subjectOf(flow, row, slot, present.get(row.name)).then(
          (subject) => trials.push({ ...subject, ...start }),
          (error: unknown) => (result.problem = flow.problemOf(error)),
        );
      } else result.problem = parsed(row.problem) ?? notLoaded(row);
      present.delete(row.name);
    }
    if (!tables?.length)
      for (const table of present.values()) results.push({ ...blank(table), problem: notLoaded(table) });
    return { trials, results };
  }

  /** Records a failure as the problem of these tables, so that the others are still compared. */
  private async attempt(trials: Trial[], work: () => Promise<unknown>): Promise<void> {
    const { flow, signal } = this.verifying;
    await work().catch((error: unknown) => {
      signal.throwIfAborted();
      for (const { result } of trials) result.problem = flow.problemOf(error);
    });
  }

  private async readSources(trials: Trial[], variation: number): Promise<void> {
    const { loader } = this;
    const { capture, scheduled, onProgress } = this.verifying;
    for (const trial of trials) {
      await this.attempt([trial], async () => {
        const bookmarker =
          scheduled && !trial.table.compared ? new Bookmarker(capture!, trial.row, scheduled.onSaved) : undefined;
        const read = await readSource({ ...this.reading, loader, variation, bookmarker, onProgress }, trial);
        trial.result.rows = read.records;
        trial.startedAt = read.startedAt;
        trial.newer.above = read.variation;
      });
    }
  }

  private async readDestinations(trials: Trial[]): Promise<void> {
    const { flow, readBack, comparison, signal } = this.reading;
    const { capture } = this.verifying;
    // Whatever the reading saw is now delivered: it either matches, or has a variation that marks it as newer.
    await spareFailedRows(this.reading, withoutProblem(trials));
    const settled = await capture?.settle();
    const failing = await spareFailedRows(this.reading, withoutProblem(trials));
    for (const trial of withoutProblem(trials)) {
      trial.undelivered = await countUndelivered(flow.db, trial.row, settled?.upTo);
      trial.hasFailedRows = failing.has(trial);
      comparison.forgetDestination(trial.slot);
    }
    await awaitReadable(flow, readBack, signal);
    for (const sharing of byObject(withoutProblem(trials)))
      await this.attempt(sharing, () => readDestination(this.reading, sharing));
    const upTo = (await capture?.feed.reserve()) ?? Infinity;
    for (const trial of withoutProblem(trials)) {
      trial.newer.upTo = upTo;
      trial.result.problem = await changeDuring(flow, trial);
    }
  }

  /** Raises the flow's variations above records from the future. For a repair, it then reads those tables again. */
  private async outrankTheFuture(trials: Trial[]): Promise<void> {
    const { capture, repair } = this.verifying;
    const { comparison } = this.reading;
    const highestOf = ({ slot }: Trial): number => comparison.highestVariation(slot);
    const outranked = withoutProblem(trials).filter(
      (trial) => highestOf(trial) > trial.newer.upTo && canOutrank(highestOf(trial)),
    );
    if (!capture || outranked.length === 0) return;
    await capture.feed.rankAbove(Math.max(...outranked.map(highestOf)));
    if (!repair) return;
    for (const { slot, row } of outranked) {
      comparison.forget(slot);
      if (this.verifying.scheduled) await capture.write((tx) => dropBookmarks(tx, row.flow, row.name));
    }
    await this.readSources(outranked, await this.reserve());
    await this.readDestinations(outranked);
  }

  private async judge(trial: Trial): Promise<void> {
    const { flow, capture, repair } = this.verifying;
    const { result, undelivered } = trial;
    if (trial.hasFailedRows)
      result.note = 'Some of its rows wait in Error, and no repair mends those. See: sluice errors';
    if (undelivered > 0) result.note = `${undelivered} of its messages are not delivered. See: sluice errors`;
    let toRepair: Difference[] = [];
    for await (const page of this.reading.comparison.differences(trial.slot, trial.newer)) {
      for (const { kind, key } of page) if (result[kind]++ < SAMPLE_KEYS) result.samples[kind].push(key);
      result.remaining += page.length;
      if (capture && repair) toRepair = toRepair.concat(page);
      if (toRepair.length >= keysAtOnce(flow)) await this.repair(capture!, trial, toRepair.splice(0));
    }
    for (const keys of Object.values(result.samples)) keys.sort();
    if (toRepair.length > 0) await this.repair(capture!, trial, toRepair);
  }

  private async repair(capture: Capture, trial: Trial, page: Difference[]): Promise<void> {
    const { readBack, signal } = this.reading;
    const { result, schema, newer } = trial;
    const outranked = page.filter(({ variation }) => variation < newer.above);
    if (outranked.length < page.length)
      result.note = 'Some records have a variation that Sluice cannot outrank. Remove them in the destination.';
    const stale = outranked.filter(({ kind }) => kind !== 'leftOver');
    const leftOver = outranked.filter(({ kind }) => kind === 'leftOver');
    result.repaired +=
      stale.length - (await publishRows(capture, { loader: this.loader, signal }, trial, stale, newer.above));
    if (leftOver.length === 0 || trial.undelivered > 0) return;
    if (await readBack.isOurs(schema, signal)) {
      const deletes = leftOver.map(({ key, variation }) => ({ key, variation: variation + 1 }));
      await publishDeletes(capture, trial, deletes);
      result.repaired += deletes.length;
    } else {
      result.note = `Others write to ${schema.object} too, so its left-over rows are not deleted.`;
    }
  }

  private async countRemaining({ slot, newer, result }: Trial): Promise<void> {
    result.remaining = 0;
    for await (const page of this.reading.comparison.differences(slot, newer)) result.remaining += page.length;
  }

  private record(trials: Trial[]): Promise<void> {
    const { flow, capture } = this.verifying;
    return flow.pod.store.write({ flow: flow.name, lease: capture?.lease }, async (tx) => {
      for (const { row, result, startedAt, newer, undelivered, hasFailedRows } of withoutProblem(trials)) {
        // Changes that are on their way, or in Error, may yet end a difference.
        const isSettled = capture !== undefined && undelivered === 0 && !hasFailedRows;
        if (result.remaining > 0 && !isSettled) continue;
        await recordVerdict(tx, row, { differences: result.remaining, at: startedAt });
        if (result.remaining === 0 && isSettled) await closeGap(tx, flow.name, row.name, newer.above);
      }
    });
  }
}

const withoutProblem = (trials: Trial[]): Trial[] => trials.filter(({ result }) => !result.problem);

export async function readBackOf(flow: Flow): Promise<ReadBack> {
  const readBack = flow.traits.source.replay === 'Loader' && (await flow.destination()).readBack;
  if (readBack) return readBack;
  throw new Stalled(
    'NotVerifiable',
    'Only a flow from a database or an HTTP application to the Data Lake, files or a database can be verified.',
  );
}

async function chosenTables({ flow, tables, scheduled }: Verifying): Promise<TableRow[]> {
  const all = await tablesOf(flow.db, flow.name);
  if (all.length === 0) throw new Stalled('NotLoaded', `Flow ${flow.name} has published nothing yet. Run it first.`);
  if (scheduled) return all.filter(({ name }) => scheduled.tables.has(name));
  return tables?.length ? tablesNamed(flow.name, all, tables) : all;
}

/** The source's present tables by name, if no reader runs. The store then lacks the DDL since the last run. */
async function unseenDefinitions({ flow, capture, signal }: Verifying): Promise<Map<string, SourceTable>> {
  const declaration = capture ? undefined : await (await flow.source()).survey?.(signal);
  const verdicts = declaration ? (await vet(flow, declaration, false)).verdicts : [];
  return new Map([...verdicts].map(([table, verdict]) => [table.name, verdict instanceof Stalled ? table : verdict]));
}

/** A problem if the table was swapped, truncated or dropped, or lost a message. Its comparison is then unsafe. */
async function changeDuring(flow: Flow, { row }: Trial): Promise<Problem | undefined> {
  const now = await readTable(flow.db, flow.name, row.name);
  const isSame = now?.asked === row.asked && now.gapVariation === row.gapVariation && now.phase !== 'Refused';
  if (isSame && !isUncompared(now)) return undefined;
  return parsed(now?.problem) ?? problemOf(tableChanged(row));
}

function notLoaded({ name }: { name: string }): Problem {
  return { reason: 'NotLoaded', message: `${name} is not loaded yet.`, stalled: false };
}
