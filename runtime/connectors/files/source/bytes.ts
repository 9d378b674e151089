import { createHash } from 'node:crypto';
import type { ObjectStore, StoredFile } from '../../../kit/object-stores/object-store.js';

const BLOCK_BYTES = 2 ** 16;
/** A file up to this size is fetched once, however often it is read. */
const MOST_KEPT_BYTES = 2 ** 20;

/** The file is no longer the one that was listed. */
export class FileChanged extends Error {}

/** Blocks of one size, however the bytes happen to arrive. */
async function* blocksOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    rest = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    for (; rest.length >= BLOCK_BYTES; rest = rest.subarray(BLOCK_BYTES)) yield rest.subarray(0, BLOCK_BYTES);
  }
  if (rest.length > 0) yield rest;
}

/** The bytes of one version of a file. Every reading gives the same ones, or throws `FileChanged` before it would not. */
export class FileBytes {
  /** The hash of the file up to the end of each block. */
  private readonly marks: string[] = [];
  private kept?: Buffer[];
  /** Known once the first `headSize` bytes have been read. */
  head?: { hash: string; endsLine: boolean };

  constructor(
    private readonly store: ObjectStore,
    readonly file: StoredFile,
    private readonly signal: AbortSignal,
    /** The size that the file had when it was last taken. */
    readonly headSize = 0,
  ) {}

  /** Reads the file, unless that has been done. */
  async hash(): Promise<string> {
    if (this.marks.length < Math.ceil(this.file.size / BLOCK_BYTES)) for await (const _ of this.read());
    return this.marks.at(-1) ?? createHash('sha256').digest('base64url');
  }

  async *read(): AsyncGenerator<Buffer> {
    if (this.kept) return yield* this.kept;
    const hash = createHash('sha256');
    const kept: Buffer[] | undefined = this.file.size <= MOST_KEPT_BYTES ? [] : undefined;
    let size = 0;
    for await (const block of blocksOf(this.store.read(this.file.key, this.signal))) {
      const head = block.subarray(0, Math.max(this.headSize - size, 0));
      if (head.length > 0 && size + head.length === this.headSize) {
        const endsLine = head.at(-1) === 0x0a && !/\.gz$/i.test(this.file.key);
        this.head = { hash: hash.copy().update(head).digest('base64url'), endsLine };
      }
      const mark = hash.update(block).copy().digest('base64url');
      const isSame = (this.marks[size / BLOCK_BYTES] ??= mark) === mark;
      size += block.length;
      if (!isSame || size !== Math.min(Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES, this.file.size))
        throw new FileChanged();
      kept?.push(block);
      yield block;
    }
    if (size !== this.file.size) throw new FileChanged();
    this.kept = kept;
  }

  /** The file as it was when it was last taken, if it has only grown since. */
  async *readHead(): AsyncGenerator<Buffer> {
    let left = this.headSize;
    for await (const block of this.read()) {
      yield block.subarray(0, left);
      if ((left -= block.length) <= 0) return;
    }
  }
}
