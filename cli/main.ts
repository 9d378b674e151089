#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Script } from 'node:vm';
import type * as program from './program.js';

type Bundle = (module: object, require: NodeJS.Require, importMetaUrl: string) => typeof program;

const filename = `${import.meta.dirname}/program.js`;

/** `build.js` keeps the code that a first run has compiled. Another version of Node refuses it, and compiles its own. */
export const script = new Script(readFileSync(filename, 'utf8'), {
  filename,
  cachedData: readFileSync(`${filename}.cache`),
});

await (script.runInThisContext() as Bundle)({}, createRequire(filename), import.meta.url).main();
