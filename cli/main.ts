#!/usr/bin/env node
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Script } from 'node:vm';
import type * as program from './program.js';

type Bundle = (module: object, require: NodeJS.Require, importMetaUrl: string) => typeof program;

const filename = `${import.meta.dirname}/program.js`;

/** Reads past malloc, which after freeing a block this large would keep all smaller ones for as long as the process lives. */
function withFile<T>(path: string, use: (bytes: Buffer) => T): T {
  const file = openSync(path, 'r');
  const { size } = fstatSync(file);
  const pages = new ArrayBuffer(size, { maxByteLength: size });
  const result = use(Buffer.from(pages, 0, readSync(file, new Uint8Array(pages, 0, size))));
  closeSync(file);
  pages.resize(0);
  return result;
}

const source = withFile(filename, (bytes) => bytes.toString('latin1'));

/** `build.js` keeps the code that a first run has compiled. Another version of Node refuses it, and compiles its own. */
export const script = withFile(`${filename}.cache`, (cachedData) => new Script(source, { filename, cachedData }));

await (script.runInThisContext() as Bundle)({}, createRequire(filename), import.meta.url).main();
