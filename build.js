import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import asc from 'assemblyscript/asc';
import { build } from 'esbuild';

/** What most runs import. As the hundreds of files they come in, they would double the time to start. */
const BUNDLED = [
  '@marcbachmann/cel-js',
  'cli-progress',
  'commander',
  'croner',
  'damerau-levenshtein',
  'decimal.js',
  'fzstd',
  'hyparquet',
  'hyparquet-writer',
  'kysely',
  'lossless-json',
  'lru-cache',
  'p-limit',
  'pg',
  'picomatch',
  'pino',
  'prom-client',
  'undici',
  'uuid',
  'yaml',
  'zod',
];

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

/** Zod's messages in fifty languages are half of its code, and these parts of prom-client load much of Node's. */
const withoutUnused = {
  name: 'without-unused',
  setup: ({ onLoad }) =>
    onLoad({ filter: /(zod.v4.locales.index|prom-client.lib.(pushgateway|cluster))\.js$/ }, () => ({ contents: '' })),
};

/** Piscina looks for its threads' script beside its own code, which has moved into the bundle. */
const piscinaInPlace = {
  name: 'piscina-in-place',
  setup: ({ onLoad }) =>
    onLoad({ filter: /piscina.dist.index\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, 'utf8').replace(
        '__dirname',
        "require('node:module').createRequire(importMetaUrl).resolve('piscina'), '..'",
      ),
    })),
};

const forNode = {
  platform: 'node',
  target: 'node20.19',
  bundle: true,
  outbase: '.',
  // Less to scan at each start, and to keep in memory. Names stay, so a stack trace can still be read.
  minifyWhitespace: true,
  lineLimit: 200,
  external: [...Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)), 'pg-native'],
  // Where there is no navigator, pg loads all of Node's fetch to learn what it runs on.
  define: { navigator: JSON.stringify({ userAgent: 'Node.js' }) },
};

/** One function, which `cli/main.ts` calls. What is imported only when used is still evaluated only then. */
const program = {
  ...forNode,
  entryPoints: ['cli/program.ts'],
  format: 'cjs',
  // Only here. A thread must share Piscina's private symbols with the script that runs it.
  external: forNode.external.filter((name) => name !== 'piscina'),
  supported: { 'dynamic-import': false },
  define: { ...forNode.define, 'import.meta.url': 'importMetaUrl' },
  banner: { js: '(function (module, require, importMetaUrl) { "use strict";' },
  footer: { js: 'return module.exports; })' },
};

const launcher = { platform: 'node', entryPoints: ['cli/main.ts'], outbase: '.' };

/** Threads, child processes and the exported codec. Built apart, each comes in few files. */
const modules = [
  'runtime/transform/worker.ts',
  'runtime/formats/parquet/worker.ts',
  'runtime/connectors/iceberg/table/worker.ts',
  'runtime/connectors/kinesis/codec.ts',
  'runtime/connectors/postgres/destination/worker.ts',
  'runtime/connectors/sqlite/compare/reader.ts',
].map((entry) => ({
  ...forNode,
  entryPoints: [entry],
  format: 'esm',
  splitting: true,
  chunkNames: 'chunks/[name]-[hash]',
  // The CommonJS libraries among them require Node's own modules.
  banner: { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" },
}));

/** The local lake's page, for the browser. */
const page = {
  entryPoints: ['index.html', 'main.tsx', 'style.css'].map((file) => `lake/page/browser/${file}`),
  outdir: 'dist/page',
  loader: { '.html': 'copy' },
  target: 'es2023',
  format: 'esm',
  bundle: true,
};

export async function buildCommand(outdir, plugins = []) {
  const bundles = [program, launcher, ...modules];
  const all = [...plugins, withoutUnused, piscinaInPlace];
  await Promise.all(bundles.map((bundle) => build({ ...bundle, outdir, plugins: all })));
  const file = `${outdir}/cli/program.js`;
  // esbuild escapes all but patterns and comments. One wide character would double the memory of the whole text.
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  writeFileSync(file, readFileSync(file, 'utf8').replaceAll(/[\x80-\uffff]/g, escape));
  writeFileSync(`${file}.cache`, '');
}

/** The workspace's routines are AssemblyScript, which also checks their types. */
async function compileRoutines() {
  const flags = '-O3 --runtime stub --uncheckedBehavior always --use abort= --initialMemory 160'.split(' ');
  const files = ['runtime/formats/workspace/assembly/index.ts', '-o', 'dist/runtime/formats/routines.wasm'];
  const { error } = await asc.main([...files, ...flags], { stderr: process.stderr });
  if (error) throw error;
}

/** Stores V8's code for what a small flow runs, which takes a third off each start. A run that fails only stores less. */
function compileAhead() {
  const cwd = mkdtempSync(join(tmpdir(), 'sluice-build-'));
  mkdirSync(join(cwd, 'in'));
  writeFileSync(join(cwd, 'in/rows.ndjson'), '{"id":1}\n');
  copyFileSync('cli/first-run.yaml', join(cwd, 'flow.yaml'));
  const runAndStore = `
    // The code is only taken under the flags that it was stored with, so none may change.
    process.getBuiltinModule('v8').setFlagsFromString = () => {};
    const { script } = await import(process.argv[1]);
    (await import('node:fs')).writeFileSync(new URL('program.js.cache', process.argv[1]), script.createCachedData());
    process.exit(0);`;
  const run = [pathToFileURL('dist/cli/main.js').href, ...'run -f flow.yaml --state state --once'.split(' ')];
  execFileSync(process.execPath, ['--input-type=module', '-e', runAndStore, ...run], {
    cwd,
    stdio: 'pipe',
    timeout: 120_000,
  });
  rmSync(cwd, { recursive: true });
}

if (process.argv[1] === import.meta.filename) {
  rmSync('dist', { recursive: true, force: true });
  await Promise.all([buildCommand('dist'), build(page), compileRoutines()]);
  compileAhead();
}
