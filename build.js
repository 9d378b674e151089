import { readFileSync, rmSync } from 'node:fs';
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

/** Zod's messages in fifty languages are half of its code. */
const englishOnly = {
  name: 'english-only',
  setup: ({ onLoad }) => onLoad({ filter: /zod.v4.locales.index\.js$/ }, () => ({ contents: '' })),
};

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
  // Less to scan at each start, and to keep in memory. Names stay, so a stack trace can still be read.
  minifyWhitespace: true,
  lineLimit: 200,
  // What is imported only when used is still loaded only then.
  splitting: true,
  external: [...Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)), 'pg-native'],
  // Where there is no navigator, pg loads all of Node's fetch to learn what it runs on.
  define: { navigator: JSON.stringify({ userAgent: 'Node.js' }) },
  plugins: [englishOnly],
  // The CommonJS libraries among them require Node's own modules.
  banner: { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" },
};

/** The local lake's page, for the browser. */
const page = {
  entryPoints: ['index.html', 'main.tsx', 'style.css'].map((file) => `lake/page/browser/${file}`),
  outdir: 'dist/page',
  loader: { '.html': 'copy' },
  target: 'es2023',
  format: 'esm',
  bundle: true,
};

/** The deflater is AssemblyScript, which also checks its types. It allocates nothing once it has started. */
async function compileDeflater() {
  const flags = '-O3 --runtime stub --uncheckedBehavior always --use abort= -o dist/runtime/formats/deflate.wasm';
  const entry = 'runtime/formats/deflate/assembly/index.ts';
  const { error } = await asc.main([entry, ...flags.split(' ')], { stderr: process.stderr });
  if (error) throw error;
}

if (process.argv[1] === import.meta.filename) {
  rmSync(options.outdir, { recursive: true, force: true });
  await Promise.all([build(options), build(page), compileDeflater()]);
}
