import { Splitter } from './delimited.js';
import type { Layout } from './layout.js';
import type { FileRecord, Reading } from './records.js';
import { Table } from './table.js';

/** `sample` is the beginning of `text`, in which `layout` was found. */
export async function* readCsv(
  text: AsyncIterable<string>,
  sample: string,
  layout: Layout,
  reading: Reading,
): AsyncGenerator<FileRecord[]> {
  const splitter = new Splitter(layout, layout.linesAbove + 1);
  const table = new Table(reading, layout.hasTrailer);
  // The lines above the table need not be valid CSV.
  let skipped = new RegExp(`^(?:[^\\r\\n]*(?:\\r\\n|\\r(?!\\n)|\\n)){${layout.linesAbove}}`).exec(sample)![0].length;
  for await (const chunk of text) {
    if (chunk.length > skipped) yield table.recordsOf(splitter.split(chunk.slice(skipped)));
    skipped = Math.max(skipped - chunk.length, 0);
  }
  yield table.recordsOf(splitter.end());
}
