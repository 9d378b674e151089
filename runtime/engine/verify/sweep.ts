import type { ReadBack } from '../../model/destination.js';
import type { Problem } from '../../model/errors.js';
import { countUndelivered } from '../../store/deliveries.js';
import { finishLoad, hasFailedRows } from '../../store/loads.js';
import type { TableRow } from '../../store/rows.js';
import { isUncompared } from '../../store/snapshots.js';
import { changeTable, openGap, readTable, requestReload } from '../../store/tables.js';
import { type Capture, flush } from '../capture/capture.js';
import type { TableRetries } from '../load/loads.js';
import type { Flow } from '../flow.js';
import { policyOf } from '../policy.js';
import { awaitReadable, canOutrank } from '../ranking.js';
import { Comparison } from './comparison.js';
import { publishDeletes, publishVoidMarkers } from './mending.js';
import { byObject, readDestination, type Reading, spareFailedRows, type Subject, subjectOf } from './reading.js';

/**
 * Ends reloads by deleting left-over rows. A reload gives its variation to every row of the source, so a key that is
 * still below it no longer exists there. This is true only once the changes made during the reload are delivered and
 * readable. Rows that failed a transform are spared.
 */
export async function sweep(capture: Capture, tables: TableRow[], retries: TableRetries): Promise<void> {
  const { flow } = capture;
  const { readBack } = await flow.destination();
  const subjects: Subject[] = [];
  for (const row of tables) {
    const subject = await subjectOf(flow, row, subjects.length);
    // A gap that is newer than the reload may stand for discarded rows, which a sweep would delete.
    if (row.gapVariation >= (row.load as number)) await finish(capture, subject);
    else subjects.push(subject);
  }
  if (!readBack) return markVoid(capture, subjects, retries);
  await withSettled(capture, readBack, subjects, (reading, sharing) =>
    retries.attempt(
      sharing.map(({ row }) => row),
      () => sweepObject(capture, reading, sharing),
    ),
  ).catch((error: unknown) => retries.fail(tables, error));
}

async function sweepObject(capture: Capture, reading: Reading, subjects: Subject[]): Promise<void> {
  const left = await deleteLeftOvers(capture, reading, subjects);
  const reached = await capture.feed.reserve();
  for (const subject of subjects) {
    const highest = reading.comparison.highestVariation(subject.slot);
    if (highest > reached && canOutrank(highest) && (await reading.readBack.isOurs(subject.schema, reading.signal)))
      await reloadAbove(capture, subject, highest);
    else await finish(capture, subject, left.get(subject));
  }
}

/** Publishes void markers. A marker covers all of a table's rows, so it waits until none is in Error. */
async function markVoid(capture: Capture, subjects: Subject[], retries: TableRetries): Promise<void> {
  for (const subject of await settled(capture, subjects)) {
    if (await hasFailedRows(capture.flow.db, subject.row)) continue;
    await retries.attempt([subject.row], async () => {
      await publishVoidMarkers(capture, subject, subject.row.load as number);
      await finish(capture, subject);
    });
  }
}

/** Delivers all that is committed, and returns the tables of which nothing is held up or was discarded. */
async function settled(capture: Capture, subjects: Subject[]): Promise<Subject[]> {
  const { flow } = capture;
  const { upTo } = await capture.settle();
  const whole: Subject[] = [];
  for (const subject of subjects) {
    const { row } = subject;
    if ((await countUndelivered(flow.db, row, upTo)) > 0) continue;
    const now = await readTable(flow.db, flow.name, row.name);
    if (now?.gapVariation === row.gapVariation && !isUncompared(now)) whole.push(subject);
  }
  return whole;
}

/** Runs `work` for each object whose tables are settled and readable, with the keys of their failed rows spared. */
export async function withSettled(
  capture: Capture,
  readBack: ReadBack,
  subjects: Subject[],
  work: (reading: Reading, sharing: Subject[]) => Promise<void>,
): Promise<void> {
  const { flow, signal } = capture;
  const reading = { flow, readBack, signal, comparison: new Comparison(flow.traits.destination) };
  try {
    // Look before and after settling, to catch both the rows that are fixed and those that fail meanwhile.
    await spareFailedRows(reading, subjects);
    const whole = await settled(capture, subjects);
    await spareFailedRows(reading, whole);
    if (whole.length > 0) await awaitReadable(flow, readBack, signal);
    for (const sharing of byObject(whole)) {
      await work(reading, sharing);
      for (const { slot } of sharing) reading.comparison.forget(slot);
    }
  } finally {
    reading.comparison.close();
  }
}

/** Returns how many rows of each table were left, because others write to its object too. */
export async function deleteLeftOvers(
  capture: Capture,
  reading: Reading,
  subjects: Subject[],
): Promise<Map<Subject, number>> {
  const { readBack, comparison, signal } = reading;
  const { schema } = subjects[0]!;
  if (schema.key.length > 0) await readDestination(reading, subjects);
  const left = new Map(subjects.map((subject) => [subject, 0]));
  let ours: boolean | undefined;
  for (const subject of subjects) {
    const load = subject.row.load as number;
    for await (const page of comparison.below(subject.slot, load)) {
      ours ??= await readBack.isOurs(schema, signal);
      const deletes = page.map(({ key, variation }) => ({ key, variation: Math.max(load - 1, variation + 1) }));
      if (ours) await publishDeletes(capture, subject, deletes);
      else left.set(subject, left.get(subject)! + page.length);
    }
  }
  return left;
}

/** Reloads again, above records that could not be seen in the destination when the reload began. */
async function reloadAbove(capture: Capture, { row }: Subject, highest: number): Promise<void> {
  const message = 'The destination holds records that rank above its reload.';
  await capture.feed.rankAbove(highest);
  await capture.write((tx) =>
    requestReload(tx, row.flow, { table: row.name, reason: 'Outranked', message, gap: true }),
  );
  capture.flow.work.wake();
}

/** The gap of a destination that ignores variations, and so can make nothing of a marker. */
export function notSwept({ name }: Flow, object: string): Pick<Problem, 'reason' | 'message'> {
  const message = `${object} was read anew, and the application may still hold rows that the source no longer has. Remove them there, then run: sluice reset ${name}`;
  return { reason: 'NotSwept', message };
}

async function finish(capture: Capture, { row, schema }: Subject, leftAlone = 0): Promise<void> {
  const { flow } = capture;
  const message = `${schema.object} holds ${leftAlone} rows that ${row.name} lacks. Others write to it too, so they were left. Remove them there, then run: sluice verify ${flow.name}`;
  if (leftAlone > 0) flow.log.warn({ table: row.name, reason: 'LeftOverRows' }, message);
  await flush(flow, capture.signal, row.load as number);
  const { ignoresVariations } = await flow.destination();
  await capture.write(async (tx, { hasPast }) => {
    const now = await readTable(tx, flow.name, row.name);
    if (now?.phase !== 'Sweeping' || now.load !== row.load) return;
    await finishLoad(tx, flow.name, row.name, row.load as number);
    // A first load has no gap, though deletes went unseen while the store did not know the table.
    const mayHaveMissed = now.gap !== null || (hasPast === 1 && now.asked === 0);
    if (ignoresVariations && mayHaveMissed) await openGap(tx, flow.name, row.name, notSwept(flow, schema.object));
    if (leftAlone === 0) return;
    const gap = now.gap && JSON.stringify({ ...JSON.parse(now.gap), reason: 'LeftOverRows', message });
    const differences = now.differences > 0 && policyOf(flow) ? leftAlone : 0;
    await changeTable(tx, flow.name, row.name, { gap, differences });
  });
}
