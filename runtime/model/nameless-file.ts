import { randomUUID } from 'node:crypto';
import { type FileHandle, open, unlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileError } from './errors.js';

/** An empty temporary file. It has no name, so it is gone once it is closed, or its process is killed. */
export async function openNameless(): Promise<FileHandle> {
  const path = join(tmpdir(), `sluice-${randomUUID()}`);
  try {
    const file = await open(path, 'wx+', 0o600);
    await unlink(path);
    return file;
  } catch (error) {
    throw fileError(error, tmpdir());
  }
}
