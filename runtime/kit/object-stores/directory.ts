import { randomUUID } from 'node:crypto';
import { constants, createReadStream } from 'node:fs';
import {
  access,
  type FileHandle,
  link,
  mkdir,
  open,
  opendir,
  readdir,
  rename,
  rm,
  stat,
  unlink,
  writeFile,
} from 'node:fs/promises';
import { dirname, join, posix } from 'node:path';
import { decodeUtf8, encodeUtf8 } from '../../formats/flaws.js';
import { fileError } from '../../model/errors.js';
import { slices, totalLength } from '../../model/lists.js';
import { Folders, ignore, syncFolder } from './folders.js';
import {
  cannotWin,
  type Content,
  FileMissing,
  type ObjectStore,
  OWN_FOLDER,
  type Range,
  type StoredFile,
} from './object-store.js';

const PARTIAL_FOLDER = `${OWN_FOLDER}/partial`;
/** No write takes this long, so an older partial file was left by a crash. */
const ABANDONED_AFTER_MS = 10 * 60_000;
const MOST_READ_BYTES = 2 ** 19;
const NO_HARD_LINKS = ['EPERM', 'ENOTSUP', 'ENOSYS'];

export class Directory implements ObjectStore {
  #cleanedAt = 0;
  readonly #folders: Folders;

  constructor(readonly location: string) {
    this.#folders = new Folders(location);
  }

  async *list(folder: string, signal: AbortSignal, enters?: (folder: string) => boolean): AsyncGenerator<StoredFile> {
    try {
      const entries = await readdir(this.#pathOf(folder), { withFileTypes: true, encoding: 'latin1' }).catch(
        ignore('ENOENT'),
      );
      // One file at a time, a busy process would take minutes to list a few thousand.
      for (const some of slices(entries ?? [])) {
        signal.throwIfAborted();
        const keys = some.map(({ name }) => posix.join(folder, decodeUtf8(Buffer.from(name, 'latin1'))));
        const files = await Promise.all(keys.map((key) => stat(this.#pathOf(key)).catch(ignore('ENOENT'))));
        for (const [at, key] of keys.entries()) {
          const file = files[at];
          if (file?.isFile())
            yield { key, size: file.size, modifiedAt: file.mtime, version: `${file.size}@${file.mtimeMs}` };
          else if (some[at]!.isDirectory() && (enters?.(key) ?? true)) yield* this.list(key, signal, enters);
        }
      }
    } catch (error) {
      throw fileError(error, this.location);
    }
  }

  async *read(key: string, signal: AbortSignal): AsyncGenerator<Buffer> {
    try {
      const { size } = await stat(this.#pathOf(key));
      // Node copies a chunk that leaves its buffer partly empty.
      yield* createReadStream(this.#pathOf(key), {
        signal,
        highWaterMark: Math.min(size || Infinity, MOST_READ_BYTES),
      });
    } catch (error) {
      throw fileError(error, this.location);
    }
  }

  async names(folder: string): Promise<string[]> {
    const entries = await readdir(join(this.location, folder), { withFileTypes: true })
      .catch(ignore('ENOENT'))
      .catch(this.#fail);
    return entries?.filter((entry) => entry.isFile()).map(({ name }) => name) ?? [];
  }

  async bytes(key: string, signal: AbortSignal, range?: Range): Promise<Buffer> {
    signal.throwIfAborted();
    const file = await open(join(this.location, key)).catch(ignore('ENOENT')).catch(this.#fail);
    if (!file) throw new FileMissing(this.location, key);
    try {
      if (!range) return await file.readFile();
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafeSlow(range[1] - range[0]), {
        position: range[0],
      });
      return buffer.subarray(0, bytesRead);
    } catch (error) {
      return this.#fail(error);
    } finally {
      await file.close();
    }
  }

  write(key: string, content: Content, signal: AbortSignal): Promise<void> {
    return this.#publish(key, content, signal, rename);
  }

  create(key: string, parts: Uint8Array[], signal: AbortSignal): Promise<void> {
    // Only a hard link settles a race between two writers, but SMB and FUSE volumes have none.
    return this.#publish(key, parts, signal, (partial, path) =>
      link(partial, path)
        .catch(ignore('EEXIST'))
        .catch(async () => {
          if (!(await stat(path).catch(ignore('ENOENT')))) await rename(partial, path);
        }),
    );
  }

  async win(key: string, parts: Uint8Array[], signal: AbortSignal): Promise<boolean> {
    let hasWon = true;
    await this.#publish(key, parts, signal, (partial, path) =>
      link(partial, path).catch((error: NodeJS.ErrnoException) => {
        if (NO_HARD_LINKS.includes(error.code!)) throw cannotWin(this.location, 'hard links');
        if (error.code !== 'EEXIST') throw error;
        hasWon = false;
      }),
    );
    return hasWon;
  }

  async remove(key: string): Promise<void> {
    await rm(join(this.location, key), { force: true }).catch(this.#fail);
  }

  close(): void {}

  /** A name need not be UTF-8. Its key then has stand-ins, which keep its bytes. */
  #pathOf(key: string): Buffer {
    return encodeUtf8(join(this.location, key));
  }

  readonly #fail = (error: unknown): never => {
    throw fileError(error, this.location);
  };

  async #publish(key: string, parts: Content, signal: AbortSignal, move: typeof rename): Promise<void> {
    const path = join(this.location, key);
    const partial = join(this.location, PARTIAL_FOLDER, randomUUID());
    try {
      await this.#removeStale(signal);
      await this.#folders.make(dirname(path));
      await writeSynced(partial, parts, signal);
      await move(partial, path);
      await syncFolder(dirname(path));
    } catch (error) {
      throw fileError(error, this.location);
    } finally {
      await unlink(partial).catch(() => {});
    }
  }

  async #removeStale(signal: AbortSignal): Promise<void> {
    const limit = Date.now() - ABANDONED_AFTER_MS;
    if (this.#cleanedAt > limit && this.#cleanedAt <= Date.now()) return;
    this.#cleanedAt = Date.now();
    for await (const { key, modifiedAt } of this.list(PARTIAL_FOLDER, signal)) {
      if (modifiedAt.getTime() < limit) await rm(join(this.location, key), { force: true });
    }
  }
}

/** Passes for a directory that can be read, and for a missing one that can be created. */
export async function checkFolder(path: string): Promise<void> {
  try {
    let nearest = path;
    while (!(await stat(nearest).catch(ignore('ENOENT')))) nearest = dirname(nearest);
    await (await opendir(nearest)).close();
    if (nearest !== path) await access(nearest, constants.W_OK);
  } catch (error) {
    throw fileError(error, path);
  }
}

async function writeSynced(path: string, parts: Content, signal: AbortSignal): Promise<void> {
  const file = await open(path, 'wx').catch(async (error: NodeJS.ErrnoException) => {
    ignore('ENOENT')(error);
    await mkdir(dirname(path), { recursive: true });
    return open(path, 'wx');
  });
  try {
    if (Array.isArray(parts)) await writeAtOnce(file, parts, signal);
    else await writeFile(file, parts, { signal });
    await file.sync();
  } finally {
    await file.close();
  }
}

/** One call for all parts, since each call waits for a turn of a busy thread. */
async function writeAtOnce(file: FileHandle, parts: Uint8Array[], signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  const { bytesWritten } = await file.writev(parts);
  // On a full disk it writes less without an error. Writing the rest then gives that error.
  if (bytesWritten < totalLength(parts)) await writeFile(file, Buffer.concat(parts).subarray(bytesWritten), { signal });
}
