import type { FileHandle } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import pLimit from 'p-limit';
import type { RowSet } from '../../../formats/parquet/columns/row-set.js';
import { fileError } from '../../../model/errors.js';
import { openNameless } from '../../../model/nameless-file.js';
import { release } from '../../../model/release.js';
import type { Losses } from '../positions/contest.js';
import { DELETE_FIELDS } from '../positions/deletes.js';
import { type Extent, rowsIn } from '../positions/extents.js';
import type { TableFile } from './folder.js';
import { ParquetFile } from './parquet-file.js';
import { inThread } from './threads.js';
import type { View } from './view.js';

/** The file is begun anew once this much of it, and more than half, is about files that the table no longer has. */
const MOST_STALE_BYTES = 16 * 2 ** 20;
const FILES_AT_ONCE = 3;

/** By the path of a data file. */
type Extents = Map<string, Extent[]>;

/**
 * Where the keys of a table's files lie, and which positions its delete files name. Files never change, so an entry is
 * never wrong. It is all kept in a temporary file, and read from the table when it is first needed.
 */
export class PositionCache {
  private file?: Promise<FileHandle>;
  private size = 0;
  private users = 0;
  private readonly entries = new Map<string, { path: string; bytes: number; extents: Promise<Extents> }>();

  /** The rows of the table and of `data` that lose to another version of their key, once these files are added. */
  losses(view: View, data: TableFile[], tombstones: TableFile[]): Promise<Map<TableFile, Losses>> {
    if (this.users === 0) this.keepOnly([...view.main.data, ...view.main.deletes, ...view.ledger, ...data]);
    return this.using(async (fd) => {
      const isNew = new Set([...data, ...tombstones]);
      const files = [...new Set([...view.main.data, ...view.ledger, ...isNew])];
      const holdsTombstones = new Set([...view.ledger, ...tombstones]);
      const deleted = await this.deletedBy(view, view.main.deletes);
      const contenders = await pLimit(FILES_AT_ONCE).map(files, async (file) => ({
        rows: file.rows,
        segments: await this.segmentsOf(view, file),
        dead: deleted(file),
        isNew: isNew.has(file),
        holdsTombstones: holdsTombstones.has(file),
      }));
      const losses = await inThread('contest', { fd, files: contenders });
      return new Map(files.flatMap((file, at) => (losses[at] ? [[file, losses[at]]] : [])));
    });
  }

  /** The deleted rows of those files that have any, according to these delete files. */
  deadRows(view: View, files: TableFile[], deletes = view.main.deletes): Promise<Map<string, RowSet>> {
    return this.using(async (fd) => {
      const deleted = await this.deletedBy(view, deletes);
      const affected = files.filter((file) => deleted(file).length > 0);
      return new Map(affected.map((file) => [file.path, rowsIn(fd, deleted(file), file.rows)]));
    });
  }

  /** How many positions a delete file names in each of these data files. */
  countsIn(view: View, deletes: TableFile, files: TableFile[]): Promise<number[]> {
    return this.using(async () => {
      const deleted = await this.deletedBy(view, [deletes]);
      return files.map((file) => deleted(file).reduce((sum, { words }) => sum + words, 0));
    });
  }

  async close(): Promise<void> {
    const { file } = this;
    this.file = undefined;
    this.size = 0;
    this.entries.clear();
    await file?.then((handle) => handle.close()).catch(() => undefined);
  }

  private async using<T>(work: (fd: number) => Promise<T>): Promise<T> {
    this.users++;
    try {
      return await work((await this.open()).fd);
    } finally {
      this.users--;
    }
  }

  private keepOnly(files: TableFile[]): void {
    const paths = new Set(files.map(({ path }) => path));
    let bytes = 0;
    for (const [id, entry] of this.entries) {
      if (paths.has(entry.path)) bytes += entry.bytes;
      else this.entries.delete(id);
    }
    if (this.size - bytes > Math.max(bytes, MOST_STALE_BYTES)) void this.close();
  }

  private open(): Promise<FileHandle> {
    return (this.file ??= openNameless().catch((error: unknown) => {
      this.file = undefined;
      throw error;
    }));
  }

  private async segmentsOf(view: View, file: TableFile): Promise<Extent[]> {
    const fields = [...view.key, view.variation];
    const extents = await this.entry(view, file, JSON.stringify(view.key), async function* (parquet) {
      for await (const part of parquet.parts(fields)) yield [file.path, await inThread('segmentOf', { part, fields })];
    });
    return extents.get(file.path) ?? [];
  }

  /** A delete file applies to the data files that entered the table with it, or before it. */
  private async deletedBy(view: View, deletes: TableFile[]): Promise<(file: TableFile) => Extent[]> {
    const all = await pLimit(FILES_AT_ONCE).map(deletes, (file) =>
      this.entry(view, file, '', async function* (parquet) {
        for await (const part of parquet.parts(DELETE_FIELDS)) yield* await inThread('decodeDeletes', part);
      }),
    );
    return ({ path, sequence = Infinity }) =>
      all.flatMap((extents, at) => (deletes[at]!.sequence! >= sequence ? (extents.get(path) ?? []) : []));
  }

  private entry(
    { folder }: View,
    file: TableFile,
    variant: string,
    read: (parquet: ParquetFile) => AsyncIterable<[path: string, words: Int32Array]>,
  ): Promise<Extents> {
    const id = file.path + variant;
    const known = this.entries.get(id);
    if (known) return known.extents;
    const handle = this.open();
    const fill = async (): Promise<Extents> => {
      const extents: Extents = new Map();
      for await (const [path, words] of read(await ParquetFile.open(folder, file))) {
        // After a failure elsewhere, the file may have been begun anew while this was still being read.
        if (this.file !== handle) break;
        const extent = { offset: this.size, words: words.length };
        this.size += words.byteLength;
        entry.bytes += words.byteLength;
        const bytes = new Uint8Array(words.buffer);
        await writeAt(await handle, bytes, extent.offset);
        release(bytes);
        extents.set(path, [...(extents.get(path) ?? []), extent]);
      }
      return extents;
    };
    const entry = { path: file.path, bytes: 0, extents: folder.decoding(file.path, fill) };
    this.entries.set(id, entry);
    entry.extents.catch(() => this.entries.get(id) === entry && this.entries.delete(id));
    return entry.extents;
  }
}

/** A disk that is nearly full may take only a part of a write. */
async function writeAt(file: FileHandle, bytes: Uint8Array, offset: number): Promise<void> {
  try {
    for (let at = 0; at < bytes.length;)
      at += (await file.write(bytes, at, bytes.length - at, offset + at)).bytesWritten;
  } catch (error) {
    throw fileError(error, tmpdir());
  }
}
