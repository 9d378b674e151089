import { gzipSync } from 'node:zlib';
import { CompressionCodecs } from 'hyparquet/src/constants.js';
import { ByteWriter } from 'hyparquet-writer/src/bytewriter.js';
import { writePageHeader } from 'hyparquet-writer/src/datapage.js';
import { totalLength } from '../../../model/lists.js';
import { release } from '../../../model/release.js';
import { type Input, Output } from '../../encode/output.js';
import { boundsOf, joinBounds, shortened } from '../columns/bounds.js';
import {
  type Bounds,
  type Chunk,
  type Field,
  type Physical,
  physicalOf,
  type Raw,
  type RowGroup,
  type Value,
} from '../columns/fields.js';
import { putRaw } from './plain.js';

const PAGE_BYTES = 2 ** 18;
/** A smaller chunk gains too little from compression to pay for setting it up. */
const LEAST_COMPRESSED_BYTES = 1024;
const GZIP = CompressionCodecs.indexOf('GZIP');
const UNCOMPRESSED = CompressionCodecs.indexOf('UNCOMPRESSED');

/** Definition levels of a list. */
const [NO_LIST, EMPTY_LIST, NO_ELEMENT, ELEMENT] = [0, 1, 2, 3];

/** Small numbers as runs, in Parquet's RLE encoding. */
class Runs {
  private readonly out = new Output(32);
  private value = 0;
  private count = 0;

  add(value: number, count = 1): void {
    if (value !== this.value) this.endRun();
    this.value = value;
    this.count += count;
  }

  /** The runs so far, valid until the next is added. */
  take(): Buffer {
    this.endRun();
    const runs = this.out.bytes.subarray(0, this.out.length);
    this.out.length = 0;
    return runs;
  }

  private endRun(): void {
    const { out } = this;
    if (this.count === 0) return;
    out.reserve(6);
    let header = this.count * 2;
    for (; header > 0x7f; header >>>= 7) out.bytes[out.length++] = header | 0x80;
    out.bytes[out.length++] = header;
    out.bytes[out.length++] = this.value;
    this.count = 0;
  }
}

type Finished = Omit<Chunk, 'size'> & { pages: Uint8Array[] };

export function groupOf(rows: number, finished: Finished[]): RowGroup {
  const all = finished.flatMap(({ pages }) => pages);
  const chunks = finished.map(({ pages, ...facts }) => ({
    ...facts,
    size: totalLength(pages),
  }));
  const bytes = Buffer.concat(all);
  for (const page of all) if (page.length > Buffer.poolSize) release(page);
  return { rows, chunks, bytes };
}

/** Writes one field of a row group. */
export class ChunkWriter {
  /** The values of the open page. */
  private readonly values: Output;
  private readonly physical: Physical;
  private readonly definitions = new Runs();
  private readonly repetitions?: Runs;
  private readonly pages: Uint8Array[] = [];
  private inPage = 0;
  private readonly counts = { values: 0, nulls: 0, nans: 0, uncompressedBytes: 0 };
  private bounds?: Bounds;

  constructor(
    private readonly field: Field,
    private compressed: boolean,
    /** Buffers that have been outgrown pile up, in a wide table to a hundred megabytes. */
    expectedBytes = 256,
  ) {
    this.values = new Output(Math.min(expectedBytes, 2 * PAGE_BYTES));
    this.physical = physicalOf(field.type);
    if (field.type.array) this.repetitions = new Runs();
  }

  /** Adds `count` values that are encoded already, in the first `length` bytes of `plain`. */
  addPlain(plain: Input, length: number, count: number): void {
    this.values.append(plain, length);
    this.added(count);
  }

  add(value: Value): void {
    if (this.repetitions) return this.addList(value as (Raw | null)[] | null, this.repetitions);
    if (value === null) return this.addNull(0);
    putRaw(this.values, value as Raw, this.physical);
    this.added(1);
  }

  finish(): Finished {
    if (this.inPage > 0) this.endPage();
    const codec = this.compressed ? GZIP : UNCOMPRESSED;
    release(this.values.bytes);
    return { ...this.counts, codec, bounds: this.bounds && shortened(this.bounds), pages: this.pages };
  }

  private added(count: number): void {
    this.definitions.add(1, count);
    this.inPage += count;
    if (this.values.length >= PAGE_BYTES) this.endPage();
  }

  private addNull(level: number): void {
    this.definitions.add(level);
    this.inPage++;
    this.counts.nulls++;
  }

  private addList(items: (Raw | null)[] | null, repetitions: Runs): void {
    repetitions.add(0);
    if (!items?.length) return this.addNull(items ? EMPTY_LIST : NO_LIST);
    repetitions.add(1, items.length - 1);
    for (const item of items) {
      if (item === null) {
        this.addNull(NO_ELEMENT);
        continue;
      }
      putRaw(this.values, item, this.physical);
      this.definitions.add(ELEMENT);
      this.inPage++;
    }
    if (this.values.length >= PAGE_BYTES) this.endPage();
  }

  private endPage(): void {
    const { values, physical, counts } = this;
    const plain = values.bytes.subarray(0, values.length);
    const { bounds, nans } = boundsOf(plain, physical);
    const definitions = this.definitions.take();
    const levels = [this.repetitions?.take() ?? [], this.field.required ? [] : definitions].flat();
    const page = Buffer.concat([...levels.flatMap(withLength), physical.type === 'BOOLEAN' ? packed(plain) : plain]);
    if (this.pages.length === 0 && page.length < LEAST_COMPRESSED_BYTES) this.compressed = false;
    const stored = this.compressed ? gzipped(page) : page;
    const header = dataPageHeader(page.length, stored.length, this.inPage, 'PLAIN');
    this.pages.push(header, stored);
    this.bounds = joinBounds(this.bounds, bounds, physical);
    counts.values += this.inPage;
    counts.nans += nans;
    counts.uncompressedBytes += header.length + page.length;
    this.inPage = values.length = 0;
    if (this.compressed && page.length > Buffer.poolSize) release(page);
  }
}

/** A required text field with one value in every row, as a dictionary of that value. */
export function constantChunk(text: string, rows: number): Finished {
  const value = new Uint8Array(Buffer.from(text));
  const dictionary = Buffer.concat(withLength(value));
  const dictionaryHeader = pageHeader({
    type: 'DICTIONARY_PAGE',
    uncompressed_page_size: dictionary.length,
    compressed_page_size: dictionary.length,
    dictionary_page_header: { num_values: 1, encoding: 'PLAIN' },
  });
  const indexes = new Runs();
  indexes.add(0, rows);
  const bitWidth = Buffer.of(1);
  const page = Buffer.concat([bitWidth, indexes.take()]);
  const header = dataPageHeader(page.length, page.length, rows, 'RLE_DICTIONARY');
  const bytes = Buffer.concat([dictionaryHeader, dictionary, header, page]);
  return {
    pages: [bytes],
    codec: UNCOMPRESSED,
    values: rows,
    nulls: 0,
    uncompressedBytes: bytes.length,
    dictionaryBytes: dictionaryHeader.length + dictionary.length,
    bounds: { min: value, max: value, isExact: true },
  };
}

function withLength(bytes: Uint8Array): Uint8Array[] {
  const length = Buffer.allocUnsafe(4);
  length.writeUInt32LE(bytes.length);
  return [length, bytes];
}

function packed(booleans: Buffer): Buffer {
  const bits = Buffer.alloc(Math.ceil(booleans.length / 8));
  for (let at = 0; at < booleans.length; at++) bits[at >> 3]! |= booleans[at]! << (at & 7);
  return bits;
}

function gzipped(page: Buffer): Uint8Array {
  // A column's values repeat their near neighbours, so a small window is quicker and no worse.
  const roomy = gzipSync(page, { level: 1, windowBits: 12, chunkSize: page.length + Buffer.poolSize });
  const exact = new Uint8Array(roomy);
  release(roomy);
  return exact;
}

function dataPageHeader(
  size: number,
  stored: number,
  values: number,
  encoding: 'PLAIN' | 'RLE_DICTIONARY',
): Uint8Array {
  const levels = { definition_level_encoding: 'RLE', repetition_level_encoding: 'RLE' } as const;
  return pageHeader({
    type: 'DATA_PAGE',
    uncompressed_page_size: size,
    compressed_page_size: stored,
    data_page_header: { num_values: values, encoding, ...levels },
  });
}

function pageHeader(header: Parameters<typeof writePageHeader>[1]): Uint8Array {
  const writer = new ByteWriter(64);
  writePageHeader(writer, header);
  return writer.getBytes();
}
