import { lstat, readdir, readlink } from 'node:fs/promises';
import { decodeUtf8 } from '../../../formats/flaws.js';

const OWNER_MAY_WRITE = 0o200;

const entriesOf = (folder: string): Promise<string[]> => readdir(folder).catch(() => []);

/**
 * The files below `folder`, a real path, that some process has open for writing. Only Linux tells, and only about
 * processes that this one may look at.
 */
export async function openForWriting(folder: string): Promise<Set<string>> {
  const keys = new Set<string>();
  const inspectProcess = async (pid: string): Promise<void> => {
    const inspect = async (descriptor: string): Promise<void> => {
      const link = `/proc/${pid}/fd/${descriptor}`;
      const path = decodeUtf8(await readlink(link, 'buffer'));
      if (path.startsWith(`${folder}/`) && (await lstat(link)).mode & OWNER_MAY_WRITE)
        keys.add(path.slice(folder.length + 1));
    };
    // A descriptor may be closed at any moment.
    await Promise.allSettled((await entriesOf(`/proc/${pid}/fd`)).map(inspect));
  };
  await Promise.all((await entriesOf('/proc')).filter((name) => /^\d+$/.test(name)).map(inspectProcess));
  return keys;
}
