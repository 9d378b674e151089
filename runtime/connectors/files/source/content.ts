import { type FileRecord, Flaw, MAX_ROW_BYTES, oversized, type Reading } from '../../../formats/reading/records.js';
import { looksLikeTotals, mayBeTotals } from '../../../formats/reading/totals.js';
import { MAX_DOCUMENT_BYTES, rowOfDocument } from '../../../model/documents.js';
import type { Column } from '../../../model/schema.js';
import type { FileBytes } from './bytes.js';
import { expectedNames, type FileObject } from './columns.js';
import { type Cells, Fitting, type Notations } from './fitting.js';
import { type Format, openRows } from './formats.js';

/** Roughly the bytes of a batch, which is small so that its cells are soon garbage. A cell counts for more than its text. */
const BATCH_WEIGHT = 50_000;
const CELL_WEIGHT = 16;
const MEASURED_AT_ONCE = 2 ** 20;

interface Batching {
  part?: AsyncGenerator<Buffer>;
  batchWeight?: number;
}

function weightOf(row: Cells): number {
  let weight = CELL_WEIGHT;
  for (const cell of row) weight += CELL_WEIGHT + (cell?.length ?? 0);
  return weight;
}

/** Measures a piece at a time, since escapes can make a value six times as long. */
function isOversized(row: Cells): boolean {
  let bytes = 0;
  for (const cell of row)
    for (let at = 0; cell && at < cell.length && bytes <= MAX_ROW_BYTES; at += MEASURED_AT_ONCE)
      bytes += Buffer.byteLength(JSON.stringify(cell.slice(at, at + MEASURED_AT_ONCE)));
  return bytes > MAX_ROW_BYTES;
}

/** Node's own `buffer()` holds three copies at once. */
async function wholeOf(blocks: AsyncIterable<Buffer>, size: number): Promise<Buffer> {
  const whole = Buffer.alloc(size);
  let at = 0;
  for await (const block of blocks) at += block.copy(whole, at);
  return whole;
}

/** The rows of a file that has been checked to its end. Only then are its columns and their notations known. */
export class Content {
  count = 0;
  /** It has not even a header. */
  isEmpty = false;
  /** For each rule of dashes, how many rows and rules stand above it. */
  readonly rules: number[] = [];
  private notations?: Notations;

  private constructor(
    readonly bytes: FileBytes,
    private readonly object: FileObject,
    public columns: Column[],
    private readonly transformed: Reading['transformed'],
  ) {}

  /** Throws a `Flaw` for the first thing that is wrong. */
  static async survey(
    bytes: FileBytes,
    object: FileObject,
    known: Column[],
    transformed?: Reading['transformed'],
  ): Promise<Content> {
    const content = new Content(bytes, object, known, transformed);
    if (object.format !== 'Document') {
      for await (const batch of content.batches()) content.count += batch.length;
    } else if (bytes.file.size <= MAX_DOCUMENT_BYTES) {
      content.count = Math.min(bytes.file.size, 1);
    } else {
      throw new Flaw(undefined, `the document is larger than ${MAX_DOCUMENT_BYTES / 2 ** 20} MiB. Remove it`);
    }
    return content;
  }

  /** The rows of the file, or of those of its bytes that `part` gives. */
  async *batches({ part, batchWeight = BATCH_WEIGHT }: Batching = {}): AsyncGenerator<Cells[]> {
    const { format } = this.object;
    const stored = part ?? this.bytes.read();
    // A part may end in half a value, which the survey has not seen.
    const notations = part ? this.notations?.map((each) => each && { name: each.name }) : this.notations;
    try {
      if (format === 'Document')
        yield [rowOfDocument(this.bytes.file.key, await wholeOf(stored, this.bytes.file.size))];
      else yield* this.fitted(stored, format, batchWeight, notations);
    } finally {
      await stored.return(undefined);
    }
  }

  private async *fitted(
    stored: AsyncGenerator<Buffer>,
    format: Exclude<FileObject['format'], 'Document'>,
    batchWeight: number,
    notations: Notations | undefined,
  ): AsyncGenerator<Cells[]> {
    const { object, transformed } = this;
    const reading = { ...object, expected: expectedNames(object), transformed };
    const file = await openRows(this.bytes.file.key, stored, reading, format);
    const fitting = new Fitting(object, this.columns, file, notations);
    this.isEmpty = file.isEmpty === true;
    let batch: Cells[] = [];
    let weight = 0;
    let rows = 0;
    let last: FileRecord | undefined;
    for await (const records of file.records) {
      last = records.at(-1) ?? last;
      for (const record of records) {
        while (this.rules.length < (record.rules ?? 0)) this.rules.push(rows + this.rules.length);
        rows++;
        const row = fitting.rowOf(record);
        const rowWeight = weightOf(row);
        if (rowWeight > BATCH_WEIGHT && isOversized(row)) throw oversized(record.line);
        batch.push(row);
        weight += rowWeight;
        if (weight < batchWeight) continue;
        yield batch;
        [batch, weight] = [[], 0];
      }
    }
    if (batch.length > 0) yield batch;
    // After the survey, the last row is known to be data.
    if (!notations && rows > 1) await this.refuseTotals(last!, reading, file.format);
    this.notations ??= fitting.settle();
    this.columns = fitting.columns;
  }

  private async refuseTotals(last: FileRecord, reading: Reading, format: Format): Promise<void> {
    if (reading.totalRow !== undefined || format === 'Json' || format === 'Xml') return;
    const { bytes } = this;
    async function* readAbove(): AsyncGenerator<FileRecord[]> {
      yield* (await openRows(bytes.file.key, bytes.read(), { ...reading, totalRow: true }, format)).records;
    }
    if (await looksLikeTotals(last, reading, readAbove)) throw mayBeTotals(last.line);
  }
}
