import { randomUUID } from 'node:crypto';
import { symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Directory } from './directory.js';
import type { ObjectStore } from './object-store.js';

/** Puts a file into a local folder under a plain name, since DuckDB takes some signs in a path for wildcards. */
export async function localCopyOf(
  store: ObjectStore,
  key: string,
  folder: string,
  signal: AbortSignal,
): Promise<string> {
  const path = join(folder, randomUUID());
  await (store instanceof Directory
    ? symlink(join(store.location, key), path)
    : writeFile(path, store.read(key, signal)));
  return path;
}
