import { readFileSync, rmSync } from 'node:fs';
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
  'prom-client',
  'undici',
  'uuid',
  'yaml',
  'zod',
];

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

export const options = {
  entryPoints: [
    'cli/main.ts',
    'runtime/transform/worker.ts',
    'runtime/formats/parquet/worker.ts',
    'runtime/connectors/iceberg/table/worker.ts',
    'runtime/connectors/kinesis/codec.ts',
    'runtime/connectors/postgres/destination/worker.ts',
    'runtime/connectors/sqlite/compare/reader.ts',
  ],
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  platform: 'node',
  target: 'node20.19',
  format: 'esm',
  bundle: true,
  // What is imported only when used is still loaded only then.
  splitting: true,
  external: [...Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)), 'pg-native'],
  // The CommonJS libraries among them require Node's own modules.
  banner: { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" },
};

if (process.argv[1] === import.meta.filename) {
  rmSync(options.outdir, { recursive: true, force: true });
  await build(options);
}
