import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Plugin } from 'esbuild';
import { expect, test } from 'vitest';
import { buildCommand } from '../../build.js';
import { scratchDirectory } from '../support/sluice.js';
import { compare } from './checker.js';
import { playRound } from './round.js';
import { ROLLED_BACK } from './workload.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

type Mutation = [file: string, found: string, put: string];

/** The command, built from its source with bugs planted in it. */
async function mutant(mutations: Mutation[]) {
  const copy = scratchDirectory();
  const planted = new Map<string, string>();
  for (const [file, found, put] of mutations) {
    const source = readFileSync(join(ROOT, file), 'utf8');
    expect(source.split(found), `${file} around ${found}`).toHaveLength(2);
    planted.set(join(ROOT, file), source.replace(found, put));
  }
  const setup: Plugin['setup'] = (bundler) =>
    bundler.onLoad({ filter: /\.ts$/ }, ({ path }) =>
      planted.has(path) ? { contents: planted.get(path), loader: 'ts' } : null,
    );
  await buildCommand(join(copy, 'dist'), [{ name: 'bugs', setup }]);
  for (const file of ['package.json', 'dist/runtime/formats/routines.wasm']) cpSync(join(ROOT, file), join(copy, file));
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  return join(copy, 'dist/cli/main.js');
}

const MUTANTS: Record<string, Mutation[]> = {
  'confirms before staging': [
    [
      'runtime/connectors/postgres/log/stream.ts',
      'this.stored = stored',
      'this.confirmed = lsn; this.sendStatus(false); $&',
    ],
    // Left in, this guard would stall the flow at the first loss, and the checker would have nothing to find.
    ['runtime/connectors/postgres/log/slot.ts', 'parseLsn(slot.confirmed) > parseLsn(lsn)', 'false'],
  ],
  'drops a message in place of retrying it': [
    ['runtime/engine/deliver/delivery.ts', 'await markFailed(tx', 'await markDelivered(tx, message.id); void (tx'],
  ],
};

/** Each mutant has this too, which spares it a round of its own. */
const LOGS_ITS_TOKEN: Mutation = [
  'runtime/kit/http/oauth2.ts',
  'return this.token.authorization;',
  'console.error(this.token.authorization); $&',
];

/** A bug does harm only if a fault meets it at the right moment, which no single round can promise. */
const ROUNDS = 5;
const LOSS = /^flow1 .*: \d+ lost/m;
const ROUTE = { source: 'PostgreSQL, log', destination: 'Data Lake, batch ingestion' } as const;

test.for(Object.keys(MUTANTS))('a publisher that %s is caught losing rows', async (name) => {
  const main = await mutant([...MUTANTS[name], LOGS_ITS_TOKEN]);
  let [seed, findings] = ['', ''];
  for (let round = 1; round <= ROUNDS && !LOSS.test(findings); round++) {
    seed = `${process.env.SLUICE_SEED}/mutant/${round}`;
    findings = await playRound({ seed, store: 'embedded', routes: [ROUTE], faults: 24, main, slowness: 1 }).then(
      () => '',
      (error) => error.message,
    );
  }
  expect(findings).toMatch(LOSS);
  expect(findings).toMatch(/^leaked: Bearer /m);
  expect(findings).toContain(`Seed ${seed}`);
});

const ROWS = [{ id: '0', note: 'a' }];
const record = (_variation: string, fields: object = {}) => ({ ...ROWS[0], _variation, _deleted: false, ...fields });

test.for([
  ['1 lost', []],
  ['1 lost', [record('1'), record('1', { _deleted: true })]],
  ['1 wrong', [record('1'), record('1', { note: 'b' })]],
  ['1 left over', [record('1'), record('9', { id: '1', _deleted: true }), record('10', { id: '1' })]],
  [
    '1 never committed',
    [record('1'), record('2', { id: '1', note: ROLLED_BACK }), record('3', { id: '1', _deleted: true })],
  ],
  ['loaded 2 times', [record('1'), record('2')]],
] as const)('the checker finds: %s', ([finding, records]) => {
  const table = { name: 'entry', key: ['id'], steady: true };
  expect(compare(table, ROWS, [...records])).toEqual([expect.stringContaining(finding)]);
});
