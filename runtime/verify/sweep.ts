import type { ReadBack } from '../destinations/destination.js';
import { type Capture, flush } from '../engine/capture.js';
import type { Setbacks } from '../engine/loads.js';
import { countUndelivered } from '../store/deliveries.js';
import { finishLoad } from '../store/loads.js';
import type { TableRow } from '../store/rows.js';
import { readTable, updateTable } from '../store/tables.js';
import { Comparison } from './comparison.js';
import { publishDeletes, publishVoidMarker } from './mending.js';
import { awaitReadable, byObject, readDestination, type Subject, subjectOf } from './reading.js';

/**
 * Ends reloads. A reload gives every row of the source its variation, so a key whose highest is still lower was
 * deleted unseen. That holds only once all that was committed during the reload has been delivered and is readable.
 */
export async function sweep(capture: Capture, tables: TableRow[], setbacks: Setbacks): Promise<void> {
  const { flow, signal } = capture;
  const { readBack } = await flow.destination();
  const settled = await capture.settle();
  const subjects: Subject[] = [];
  for (const row of tables) {
    if ((await countUndelivered(flow.db, row, settled.upTo)) > 0) continue;
    subjects.push(await subjectOf(flow, row, subjects.length));
  }
  if (readBack && subjects.length > 0) await awaitReadable(flow, readBack, signal);
  for (const sharing of byObject(subjects)) {
    await setbacks.attempt(
      sharing.map(({ row }) => row),
      () => (readBack ? deleteLeftOvers(capture, readBack, sharing) : markVoid(capture, sharing)),
    );
  }
}

async function markVoid(capture: Capture, subjects: Subject[]): Promise<void> {
  for (const subject of subjects) {
    await publishVoidMarker(capture, subject, subject.row.load as number);
    await finish(capture, subject, 0);
  }
}

export async function deleteLeftOvers(capture: Capture, readBack: ReadBack, subjects: Subject[]): Promise<void> {
  const { flow, signal } = capture;
  const { schema } = subjects[0]!;
  const comparison = new Comparison();
  try {
    if (schema.key.length > 0) await readDestination({ flow, comparison, signal }, readBack, subjects);
    let ours: boolean | undefined;
    for (const subject of subjects) {
      const variation = subject.row.load as number;
      let left = 0;
      for await (const page of comparison.differences(subject.slot, { above: variation - 1, upTo: Infinity })) {
        if (page.length === 0) continue;
        ours ??= await readBack.isOurs(schema, signal);
        if (ours) await publishDeletes(capture, subject, page, variation);
        else left += page.length;
      }
      await finish(capture, subject, left);
    }
  } finally {
    comparison.close();
  }
}

async function finish(capture: Capture, { row, schema }: Subject, leftAlone: number): Promise<void> {
  const { flow } = capture;
  const message = `${schema.object} holds ${leftAlone} rows that ${row.name} lacks. Others write to it too, so they were left. Remove them there, then run: sluice verify ${flow.name}`;
  if (leftAlone > 0) flow.log.warn({ table: row.name, reason: 'LeftOverRows' }, message);
  await flush(flow, capture.signal, row.load as number);
  await capture.write(async (tx) => {
    const now = await readTable(tx, flow.name, row.name);
    if (now?.phase !== 'Sweeping' || now.load !== row.load) return;
    await finishLoad(tx, flow.name, row.name, row.load as number);
    if (leftAlone === 0 || now.gap === null) return;
    const gap = JSON.stringify({ ...JSON.parse(now.gap), reason: 'LeftOverRows', message });
    await updateTable(tx, flow.name, row.name).set({ gap }).execute();
  });
}
