import type { ReadBack } from '../destinations/destination.js';
import { type Capture, flush } from '../engine/capture.js';
import type { Flow } from '../engine/flow.js';
import { type Problem, Stalled } from '../errors.js';
import type { SourceTable } from '../sources/source.js';
import { countUndelivered } from '../store/deliveries.js';
import { parsed, type TableRow } from '../store/rows.js';
import { closeGap, readTable, tablesNamed, tablesOf } from '../store/tables.js';
import { Comparison, type Difference, type Newer } from './comparison.js';
import { publishDeletes, publishRows } from './mending.js';
import {
  awaitReadable,
  byObject,
  type Progress,
  readDestination,
  readSource,
  type Subject,
  subjectOf,
} from './reading.js';

const SAMPLE_KEYS = 10;

export interface VerifyOptions {
  repair?: boolean;
  /** By default, all. */
  tables?: string[];
}

export interface TableVerification extends Record<Difference['kind'], number> {
  name: string;
  rows: number;
  repaired: number;
  /** Keys as JSON arrays. They are row values, so they stay out of status. */
  samples: Record<Difference['kind'], string[]>;
  /** Why some of the differences were left, or may pass. */
  note?: string;
  /** Why the table could not be compared. */
  problem?: Problem;
}

export interface Verifying extends VerifyOptions {
  flow: Flow;
  /** Absent when no publisher is running. Changes not yet published then count as differences, and none is repaired. */
  capture?: Capture;
  signal: AbortSignal;
  onProgress(progress: Progress): void;
}

/** Compares each table of the source, after its transforms, with what the destination gives back. */
export async function verify(verifying: Verifying): Promise<TableVerification[]> {
  const { flow, capture, signal } = verifying;
  const readBack = await readBackOf(flow);
  // Catching up may bring DDL to light, so the tables are looked at only after it.
  const variation = (await capture?.reserveForReading()) ?? Infinity;
  const rows = await chosenTables(flow, verifying.tables);
  const results = rows.map(blank);
  const present = await unseenDefinitions(verifying);
  const subjects: Subject[] = [];
  for (const [slot, row] of rows.entries()) {
    // One row in Error keeps a table Delivering.
    if (['Live', 'Sweeping', 'Delivering'].includes(row.phase)) {
      await subjectOf(flow, row, slot, present.get(row.name)).then(
        (subject) => subjects.push(subject),
        (error: unknown) => (results[slot]!.problem = flow.problemOf(error)),
      );
    } else results[slot]!.problem = parsed(row.problem) ?? notLoaded(row);
    present.delete(row.name);
  }
  if (!verifying.tables?.length)
    for (const table of present.values()) results.push({ ...blank(table), problem: notLoaded(table) });
  /** One table's fault leaves the others to be compared. */
  const attempt = (some: Subject[], work: () => Promise<unknown>): Promise<unknown> =>
    work().catch((error: unknown) => {
      signal.throwIfAborted();
      for (const { slot } of some) results[slot]!.problem = flow.problemOf(error);
    });
  const sound = (): Subject[] => subjects.filter(({ slot }) => !results[slot]!.problem);

  const comparison = new Comparison();
  try {
    const reading = { flow, comparison, signal };
    for (const subject of subjects) {
      await attempt([subject], async () => {
        results[subject.slot]!.rows = await readSource(reading, subject, (progress) => verifying.onProgress(progress));
      });
    }
    // Whatever the reading saw is now delivered: it either matches, or has a variation that marks it as newer.
    const settled = await capture?.settle();
    const late = new Map<Subject, number>();
    for (const subject of sound()) late.set(subject, await countUndelivered(flow.db, subject.row, settled?.upTo));
    await awaitReadable(flow, readBack, signal);
    for (const sharing of byObject(sound())) await attempt(sharing, () => readDestination(reading, readBack, sharing));
    const newer = { above: variation, upTo: (await capture?.feed.reserve()) ?? Infinity };
    for (const { row, slot } of sound()) results[slot]!.problem = await upheavalOf(flow, row);
    for (const subject of sound()) {
      const judging = { ...verifying, readBack, comparison, newer, undelivered: late.get(subject)! };
      await attempt([subject], () => judge(judging, subject, results[subject.slot]!));
    }
    if (results.some(({ repaired }) => repaired > 0)) await flush(flow, signal, variation);
    return results;
  } finally {
    comparison.close();
  }
}

interface Judging extends Verifying {
  readBack: ReadBack;
  comparison: Comparison;
  newer: Newer;
  undelivered: number;
}

async function judge(judging: Judging, subject: Subject, result: TableVerification): Promise<void> {
  const { capture, comparison, newer, undelivered } = judging;
  if (undelivered > 0) result.note = `${undelivered} of its messages are not delivered. See: sluice errors`;
  for await (const page of comparison.differences(subject.slot, newer)) {
    for (const { kind, key } of page) if (result[kind]++ < SAMPLE_KEYS) result.samples[kind].push(key);
    if (capture && judging.repair && page.length > 0) await repair(judging, capture, subject, page, result);
  }
  if (capture && undelivered === 0 && result.missing + result.different + result.leftOver === result.repaired) {
    await capture.write((tx) => closeGap(tx, capture.flow.name, subject.row.name, newer.above));
  }
}

async function repair(
  { readBack, newer, undelivered, signal }: Judging,
  capture: Capture,
  subject: Subject,
  page: Difference[],
  result: TableVerification,
): Promise<void> {
  const outranked = page.filter(({ variation }) => (variation ?? 0) < newer.above);
  if (outranked.length < page.length)
    result.note = 'Some records have a variation from the future. Remove them in the destination.';
  const stale = outranked.filter(({ kind }) => kind !== 'leftOver').map(({ key }) => key);
  const leftOver = outranked.filter(({ kind }) => kind === 'leftOver');
  const failed = await publishRows(capture, subject, stale, newer.above);
  result.repaired += stale.length - failed;
  if (leftOver.length === 0 || undelivered > 0) return;
  if (await readBack.isOurs(subject.schema, signal)) {
    await publishDeletes(capture, subject, leftOver, newer.above);
    result.repaired += leftOver.length;
  } else {
    result.note = `Others write to ${subject.schema.object} too, so its left-over rows are not deleted.`;
  }
}

export async function readBackOf(flow: Flow): Promise<ReadBack> {
  const readBack = flow.manifest.spec.source.database && (await flow.destination()).readBack;
  if (readBack) return readBack;
  throw new Stalled(
    'NotVerifiable',
    'Only a flow from a database to the Data Lake, files or a database can be verified.',
  );
}

async function chosenTables(flow: Flow, names: string[] | undefined): Promise<TableRow[]> {
  const all = await tablesOf(flow.db, flow.name);
  if (all.length === 0) throw new Stalled('NotLoaded', `Flow ${flow.name} has published nothing yet. Run it first.`);
  return names?.length ? tablesNamed(flow.name, all, names) : all;
}

/** By name. Without a reader, the store knows nothing of the DDL since the last run. */
async function unseenDefinitions({ flow, capture, signal }: Verifying): Promise<Map<string, SourceTable>> {
  const declaration = capture ? undefined : await (await flow.source()).survey?.(signal);
  return new Map(declaration?.tables.map((table) => [table.name, table]));
}

/** What was read of a table that has been swapped, truncated or dropped since is no ground for a delete. */
async function upheavalOf(flow: Flow, { name, asked }: TableRow): Promise<Problem | undefined> {
  const now = await readTable(flow.db, flow.name, name);
  if (now?.asked === asked && now.phase !== 'Refused') return undefined;
  const message = `${name} was changed as a whole while it was compared. Verify it again.`;
  return parsed(now?.problem ?? null) ?? { reason: 'TableChanged', message, stalled: false };
}

function notLoaded({ name }: { name: string }): Problem {
  return { reason: 'NotLoaded', message: `${name} is not loaded yet.`, stalled: false };
}

function blank({ name }: { name: string }): TableVerification {
  const samples = { missing: [], different: [], leftOver: [] };
  return { name, rows: 0, missing: 0, different: 0, leftOver: 0, repaired: 0, samples };
}
