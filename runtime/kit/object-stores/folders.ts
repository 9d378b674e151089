import { mkdir, open } from 'node:fs/promises';
import { dirname } from 'node:path';
import { LRUCache } from 'lru-cache';

const FOLDERS_KEPT = 4096;

/** Makes folders below a root so that they survive a loss of power. */
export class Folders {
  /** Those whose name this process has synced in their parent. Any other may be one that a write has only just made. */
  readonly #named = new LRUCache<string, true>({ max: FOLDERS_KEPT });

  constructor(private readonly root: string) {}

  async make(folder: string): Promise<void> {
    const created = await mkdir(folder, { recursive: true });
    const isNew = ({ length }: string): boolean => length >= (created?.length ?? Infinity);
    const unnamed: string[] = [];
    for (let each = folder; isNew(each) || each.length > this.root.length; each = dirname(each)) {
      if (isNew(each)) this.#named.delete(each);
      if (!this.#named.get(each)) unnamed.push(each);
    }
    await Promise.all(unnamed.map((each) => syncFolder(dirname(each))));
    for (const each of unnamed) this.#named.set(each, true);
  }
}

export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, 'r');
  try {
    await folder.sync();
  } catch (error) {
    // Network file systems commit names at once, and may refuse to sync a folder.
    if ((error as NodeJS.ErrnoException).code !== 'EINVAL') throw error;
  } finally {
    await folder.close();
  }
}
