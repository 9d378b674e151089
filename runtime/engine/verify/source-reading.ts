import type { Packed } from '../../formats/fingerprints/packed.js';
import { bufferOf } from '../../model/payload.js';
import type { Json } from '../../model/schema.js';
import { ChunksVoid, type Loader } from '../../model/source.js';
import { scoped } from '../../model/waiting.js';
import { Pipeline } from '../pipeline.js';
import { bytesInFlight, transform, type Transformed, weightOf } from '../staging.js';
import type { Bookmarker, Place } from './bookmarker.js';
import { type Expectation, ofFailedRows, ofRecords } from './expectation.js';
import type { Progress, Reading, Subject } from './reading.js';

export interface SourceReading extends Reading {
  loader: Loader;
  /** Reserved for this reading. A resumed reading keeps the variation in its bookmark. */
  variation: number;
  bookmarker?: Bookmarker;
  onProgress(progress: Progress): void;
}

interface Step {
  expected: Packed[];
  records: number;
  /** What is left to read, where the reading can be resumed after this step. */
  chunks?: Json[];
}

/** Reads a table as a load would, through its transforms. */
export async function readSource(reading: SourceReading, subject: Subject): Promise<Place> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await scoped(reading.signal, (scope) => readChunks(reading, subject, scope));
    } catch (error) {
      if (!(error instanceof ChunksVoid) || attempt === 3) throw error;
      reading.comparison.forget(subject.slot);
      await reading.bookmarker?.discard();
    }
  }
}

async function readChunks(reading: SourceReading, subject: Subject, scope: AbortController): Promise<Place> {
  const { flow, loader, comparison, bookmarker, variation } = reading;
  const { table, slot } = subject;
  const { signal } = scope;
  const resumed = await bookmarker?.restore((expected) => comparison.addSource(slot, expected));
  const { estimatedRows, ...place }: Place & { estimatedRows?: number } = resumed ?? {
    variation,
    startedAt: Date.now(),
    records: 0,
    ...(await loader.split(table, signal)),
  };
  const ofPublished = await ofRecords({ ...reading, signal }, subject);
  let ofFailed: Promise<Expectation> | undefined;

  const expect = async (outputs: Transformed[]): Promise<Step> => {
    const step: Step = { expected: [], records: 0 };
    for (const { kind, pieces } of outputs) {
      const expectation = kind === 'failed' ? await (ofFailed ??= ofFailedRows(reading, subject)) : ofPublished;
      step.expected.push(...(await Promise.all(pieces.map(({ data }) => expectation(bufferOf(data))))));
      for (const { records } of pieces) step.records += records;
    }
    return step;
  };
  const commit = async (steps: Step[]): Promise<void> => {
    for (const { expected, records, chunks } of steps) {
      for (const packed of expected) {
        comparison.addSource(slot, packed);
        bookmarker?.add(packed);
      }
      place.records += records;
      if (chunks) await bookmarker?.reach({ ...place, chunks });
    }
    reading.onProgress({ name: table.name, rows: place.records, estimatedRows });
  };

  const pipeline = new Pipeline(commit, bytesInFlight(flow), scope);
  for (const [index, chunk] of place.chunks.entries()) {
    const later = place.chunks.slice(index + 1);
    for await (const { rows, rest } of loader.read(table, chunk, signal)) {
      const batch = rows?.count ? [{ rows, plan: await flow.plan(rows.table), variation: 0, forComparison: true }] : [];
      const chunks = rest === undefined ? undefined : [rest, ...later];
      const weight = weightOf(rows ? [rows] : []);
      void pipeline.push(
        transform(flow, 'load', batch).then(async (outputs) => ({ ...(await expect(outputs)), chunks })),
        weight,
      );
      await pipeline.ready();
    }
    void pipeline.push(Promise.resolve({ expected: [], records: 0, chunks: later }));
  }
  await pipeline.drained();
  return place;
}
