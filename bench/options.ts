import { parseArgs } from 'node:util';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rows: { type: 'string', default: '1000000' }, runs: { type: 'string', default: '3' } },
});

export const CHOSEN = positionals;
/** Every data set is sized from this. */
export const ROWS = Number(values.rows);
export const RUNS = Number(values.runs);

if (!(ROWS > 0 && ROWS % 10_000 === 0 && RUNS > 0 && Number.isInteger(RUNS))) {
  console.error('--rows must be a multiple of 10000, and --runs a whole number above 0.');
  process.exit(2);
}
