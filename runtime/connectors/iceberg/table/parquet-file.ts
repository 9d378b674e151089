import { type Field, physicalOf, type RowGroup } from '../../../formats/parquet/columns/fields.js';
import { type Footer, footerBytesOf, parseFooter } from '../../../formats/parquet/read/footer.js';
import type { Part } from '../../../formats/parquet/read/part.js';
import type { PlacedChunk, PlacedGroup } from '../../../formats/parquet/write/file.js';
import type { Folder, TableFile } from './folder.js';

/** This much of a file's end is read at once. It holds most footers, and all of a small file. */
const END_BYTES = 2 ** 17;
/** Chunks with less than this between them are read in one request. */
const GAP_BYTES = 2 ** 16;
/** A larger row group goes into shared memory, since each of its parts would copy all of it to a worker. */
const MOST_COPIED_BYTES = 8 * 2 ** 20;

/** What a worker decodes at a time. */
export const PART = { rows: 2 ** 17, bytes: 32 * 2 ** 20 };

export interface Group extends PlacedGroup {
  /** That of its first row in the file. */
  position: number;
}

export type SizedPart = Part & { bytes: number };

/** Reads a Parquet file by field ids, a few byte ranges at a time. */
export class ParquetFile {
  readonly groups: Group[];
  private readonly leafOf: Map<number | undefined, number>;

  private constructor(
    private readonly folder: Folder,
    private readonly file: TableFile,
    private readonly end: Buffer,
    private readonly footer: Footer,
  ) {
    let rows = 0;
    this.groups = footer.groups.map((group) => ({ ...group, position: (rows += group.rows) - group.rows }));
    this.leafOf = new Map(footer.leaves.map(({ fieldId }, at) => [fieldId, at]));
  }

  static open(folder: Folder, file: TableFile): Promise<ParquetFile> {
    const last = (bytes: number): Promise<Buffer> =>
      folder.bytes(file.path, [Math.max(file.size - bytes, 0), file.size]);
    return folder.decoding(file.path, async () => {
      let end = await last(END_BYTES);
      if (footerBytesOf(end) > end.length) end = await last(footerBytesOf(end));
      const footer = parseFooter(end);
      if (footer.leaves.some(({ fieldId }) => fieldId === undefined)) throw new SyntaxError('It has no field ids.');
      return new ParquetFile(folder, file, end, footer);
    });
  }

  has({ id }: Field): boolean {
    return this.leafOf.has(id);
  }

  /** Whether its row groups can go into a file of these fields as they are. */
  isLaidOutAs(fields: Field[]): boolean {
    const { leaves, isOurs } = this.footer;
    const isAlike = ({ id, type, required = false }: Field, at: number): boolean =>
      leaves[at]!.fieldId === id &&
      leaves[at]!.type === physicalOf(type).type &&
      leaves[at]!.precision === type.precision &&
      (leaves[at]!.repetitions[0] === 'REQUIRED') === required;
    return isOurs && leaves.length === fields.length && fields.every(isAlike);
  }

  async copyOf({ rows, chunks }: Group): Promise<RowGroup> {
    const last = chunks.at(-1)!;
    return {
      rows,
      chunks,
      bytes: await this.folder.bytes(this.file.path, [chunks[0]!.offset, last.offset + last.size]),
    };
  }

  async *parts(fields: Field[], groups = this.groups, mostRows = PART.rows): AsyncGenerator<SizedPart> {
    const leaves = fields.map(({ id }) => this.leafOf.get(id));
    for (const { rows, chunks, position } of groups) {
      const wanted = leaves.flatMap((leaf) => (leaf === undefined ? [] : chunks[leaf]!));
      const bytes = await this.read(wanted, wanted.reduce((sum, { size }) => sum + size, 0) > MOST_COPIED_BYTES);
      const columns = leaves.map((at) =>
        at === undefined
          ? undefined
          : { leaf: this.footer.leaves[at]!, codec: chunks[at]!.codec, bytes: bytes.get(chunks[at]!)! },
      );
      const rowBytes = wanted.reduce((sum, chunk) => sum + chunk.uncompressedBytes, 0) / rows;
      const step = Math.min(Math.ceil(PART.bytes / rowBytes), mostRows);
      for (let from = 0; from < rows; from += step) {
        const to = Math.min(from + step, rows);
        yield { columns, position, from, to, bytes: rowBytes * (to - from) };
      }
    }
  }

  private async read(chunks: PlacedChunk[], isShared: boolean): Promise<Map<PlacedChunk, Buffer>> {
    const runs: PlacedChunk[][] = [];
    const endOf = (run: PlacedChunk[]): number => run.at(-1)!.offset + run.at(-1)!.size;
    for (const chunk of chunks.toSorted((a, b) => a.offset - b.offset)) {
      if (runs.length > 0 && chunk.offset - endOf(runs.at(-1)!) < GAP_BYTES) runs.at(-1)!.push(chunk);
      else runs.push([chunk]);
    }
    const found = new Map<PlacedChunk, Buffer>();
    const endStart = this.file.size - this.end.length;
    for (const run of runs) {
      const start = run[0]!.offset;
      const own =
        start >= endStart
          ? this.end.subarray(start - endStart)
          : await this.folder.bytes(this.file.path, [start, endOf(run)]);
      const bytes = isShared ? Buffer.from(new SharedArrayBuffer(own.length)) : own;
      if (isShared) own.copy(bytes);
      for (const chunk of run)
        found.set(chunk, bytes.subarray(chunk.offset - start, chunk.offset - start + chunk.size));
    }
    return found;
  }
}
