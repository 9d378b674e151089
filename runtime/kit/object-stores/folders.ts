import { mkdir, open, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { LRUCache } from 'lru-cache';

const FOLDERS_KEPT = 4096;

/** Makes folders below a root so that they survive a loss of power. */
export class Folders {
  /** By path, the identity of the folder whose name this process has synced. Anyone may have replaced it since. */
  readonly #named = new LRUCache<string, string>({ max: FOLDERS_KEPT });

  constructor(private readonly root: string) {}

  async make(folder: string): Promise<void> {
    const created = await mkdir(folder, { recursive: true });
    const isNew = ({ length }: string): boolean => length >= (created?.length ?? Infinity);
    const chain: string[] = [];
    for (let each = folder; isNew(each) || each.length > this.root.length; each = dirname(each)) chain.push(each);
    await Promise.all(chain.map((each) => this.#syncName(each, isNew(each))));
  }

  async #syncName(folder: string, isNew: boolean): Promise<void> {
    const { ino, birthtimeMs } = await stat(folder);
    const identity = `${ino} ${birthtimeMs}`;
    if (!isNew && this.#named.get(folder) === identity) return;
    await syncFolder(dirname(folder));
    // Inode numbers are used again, so a folder without a time of birth cannot be recognized.
    if (birthtimeMs > 0) this.#named.set(folder, identity);
  }
}

export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, 'r');
  try {
    // Network file systems commit names at once, and may refuse to sync a folder.
    await folder.sync().catch(ignore('EINVAL'));
  } finally {
    await folder.close();
  }
}

export function ignore(code: string): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (error.code !== code) throw error;
  };
}
