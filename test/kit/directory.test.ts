import { mkdirSync, renameSync, rmSync, statSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Directory } from '../../runtime/kit/object-stores/directory.js';
import { scratchDirectory } from '../support/sluice.js';

const FOLDERS = ['.', 'out', 'out/invoice', 'out/invoice/monday', 'out/invoice/tuesday'];

/** Gives a function that writes a file, and tells which folders were synced for it. */
async function watchedDirectory(base: string) {
  const sample = await open(base);
  await sample.close();
  const sync = vi.spyOn(Object.getPrototypeOf(sample) as FileHandle, 'sync');
  onTestFinished(() => sync.mockRestore());
  const directory = new Directory(join(base, 'out'));
  return async (key: string) => {
    const synced = new Set<number>();
    sync.mockImplementation(async function (this: FileHandle) {
      synced.add((await this.stat()).ino);
    });
    await directory.create(key, [Buffer.from('{}\n')], new AbortController().signal);
    return FOLDERS.filter((folder) => synced.has(statSync(join(base, folder), { throwIfNoEntry: false })?.ino ?? -1));
  };
}

test('the name of each folder above a file is synced, once', async ({ skip }) => {
  const base = scratchDirectory();
  skip(statSync(base).birthtimeMs === 0, 'This file system cannot tell a folder from its replacement.');
  const write = await watchedDirectory(base);
  expect(await write('invoice/monday/1')).toEqual(['.', 'out', 'out/invoice', 'out/invoice/monday']);
  expect(await write('invoice/monday/2')).toEqual(['out/invoice/monday']);
  expect(await write('invoice/tuesday/3')).toEqual(['out/invoice', 'out/invoice/tuesday']);
});

test('folders that another process made are synced too, since it may have been killed first', async () => {
  const base = scratchDirectory();
  mkdirSync(join(base, 'out/invoice/monday'), { recursive: true });
  const write = await watchedDirectory(base);
  expect(await write('invoice/monday/1')).toEqual(['out', 'out/invoice', 'out/invoice/monday']);
});

test('folders that were removed are synced again', async () => {
  const base = scratchDirectory();
  const write = await watchedDirectory(base);
  await write('invoice/monday/1');
  rmSync(join(base, 'out/invoice'), { recursive: true });
  expect(await write('invoice/monday/2')).toEqual(['out', 'out/invoice', 'out/invoice/monday']);
});

test('so are folders that someone else has replaced', async () => {
  const base = scratchDirectory();
  const write = await watchedDirectory(base);
  await write('invoice/monday/1');
  renameSync(join(base, 'out/invoice'), join(base, 'done'));
  mkdirSync(join(base, 'out/invoice/monday'), { recursive: true });
  expect(await write('invoice/monday/2')).toEqual(['out', 'out/invoice', 'out/invoice/monday']);
});
