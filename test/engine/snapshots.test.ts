import { join } from 'node:path';
import fc from 'fast-check';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { files } from '../../runtime/connectors/files/index.js';
import { hashBytes } from '../../runtime/engine/snapshots/hash.js';
import { KeyMap } from '../../runtime/engine/snapshots/key-map.js';
import { inputOf } from '../../runtime/formats/encode/output.js';
import { databases } from '../../runtime/kit/database/connector.js';
import { type Connector, Connectors } from '../../runtime/model/connector.js';
import { Stalled } from '../../runtime/model/errors.js';
import type { SnapshotRows, SourceTable } from '../../runtime/model/source.js';
import { planOfValues } from '../../runtime/plan/plan.js';
import { runPublisher } from '../../runtime/publisher.js';
import { readRecords, readState } from '../support/records.js';
import { connection, flow, Project, publisher, secret } from '../support/sluice.js';
import { filesAt, inStore } from './support.js';

type Row = { id: number; note: string | null; ssn?: string };

const table: SourceTable = {
  name: 'item',
  object: 'item',
  origin: 'test:item',
  columns: [
    { name: 'id', type: 'integer' },
    { name: 'note', type: 'text' },
  ],
  key: ['id'],
  open: true,
  compared: 'AtOnce',
};

function rowsIn(format: 'json' | 'values', rows: Row[]): SnapshotRows {
  const count = rows.length;
  if (format === 'values') return { format, table, count, rows: rows.map(({ id, note }) => [String(id), note]) };
  return {
    format,
    table,
    count,
    open: true,
    bytes: Buffer.from(rows.map((row) => `${JSON.stringify(row)}\n`).join('')),
  };
}

/** A source without a loader, in this process. Each run compares the pages that it is given. */
function scripted(format: 'json' | 'values') {
  const project = new Project();
  const out = join(project.directory, 'out');
  async function run(pages: (Row[] | 'Fail')[], transforms: object[] = []) {
    async function* whole() {
      for (const page of pages) {
        if (page === 'Fail') throw new Stalled('Scripted', 'The read failed.');
        yield rowsIn(format, page);
      }
    }
    const close = async () => {};
    const source: Connector = {
      sources: {
        files: {
          traits: () => ({ kind: 'scripted', replay: 'Itself' }),
          open: async () => ({
            check: async () => [],
            close,
            async start(feed) {
              await feed.declare({ tables: [table] });
              return { catchUp: () => feed.compare(table, { whole }).then(() => {}), close };
            },
          }),
        },
      },
    };
    const plan = planOfValues([
      publisher({ transformers: 1 }),
      connection('out', { files: { path: out } }),
      secret('pepper', { key: 'pepper' }),
      flow('erp', {
        hashKeySecretRef: { name: 'pepper', key: 'key' },
        source: { files: { connectionRef: { name: 'out' }, objects: [{ name: 'item', pattern: '*' }] } },
        transforms,
        destination: filesAt('out'),
      }),
    ]);
    const before = readRecords(out, 'item').length;
    const problems = await runPublisher({
      load: async () => ({ ...plan, connectors: new Connectors([source, files, databases({})]) }),
      stateDir: project.state,
      log: pino({ level: 'silent' }),
      once: true,
      watch: [],
      signal: new AbortController().signal,
    });
    return { problems, published: readRecords(out, 'item').length - before };
  }
  return { project, run, notes: () => readState(out, 'item').map(({ id, note }) => `${id}: ${note}`) };
}

const rows = (from: number, to: number, note: string): Row[] =>
  Array.from({ length: to - from + 1 }, (_, at) => ({ id: from + at, note }));

test.each(['json', 'values'] as const)(
  'only differences of %s rows are published, and missing keys deleted',
  async (format) => {
    const { run, notes } = scripted(format);
    expect(await run([rows(1, 2, 'a'), rows(3, 3, '')])).toEqual({ problems: [], published: 3 });
    expect((await run([rows(3, 3, ''), rows(1, 2, 'a')])).published).toBe(0);
    expect((await run([[...rows(2, 2, 'a'), { id: 3, note: null }, { id: 4, note: 'b' }]])).published).toBe(3);
    expect(notes()).toEqual(['2: a', '3: null', '4: b']);
    expect((await run([rows(2, 2, 'a'), rows(2, 2, 'b')])).problems).toEqual([
      expect.stringContaining('(id) of item is not unique'),
    ]);
    expect((await run([rows(2, 2, 'a'), 'Fail'])).published).toBe(0);
    expect((await run([])).published).toBe(3);
    expect(notes()).toEqual([]);
  },
);

test('rows that a failed read has published are put right, even if the source goes back to how it was', async () => {
  const { project, run, notes } = scripted('values');
  await run([rows(1, 10_000, 'old')]);
  const { published } = await run([rows(5001, 15_000, 'passing'), 'Fail']);
  expect(published).toBeGreaterThan(0);
  await run([rows(1, 10_000, 'old')]);
  expect(notes()).toEqual(rows(1, 10_000, 'old').map(({ id }) => `${id}: old`));
  expect(inStore(project, 'select sum(entries) from snapshots')).toBe(10_000);
  expect((await run([rows(1, 10_000, 'old')])).published).toBe(0);
});

test('new transforms publish every row again, and an excluded property makes no difference', async () => {
  const { run, notes } = scripted('json');
  const excluding = [{ object: 'item', excludeColumns: ['ssn'] }];
  const secretive = (ssn: string) => rows(1, 2, 'a').map((row) => ({ ...row, ssn }));
  await run([[...secretive('1'), { id: 3, note: 'gone' }]]);
  expect((await run([secretive('1')], excluding)).published).toBe(3);
  expect(notes()).toEqual(['1: a', '2: a']);
  expect((await run([secretive('2')], excluding)).published).toBe(0);
});

test('a key map finds what a Map finds, however far it grows', () => {
  const hashOf = (key: number) => {
    const [bytes, hash] = [Buffer.from(String(key)), { low: 0, high: 0 }];
    hashBytes(inputOf(bytes), 0, bytes.length, { low: 1, high: 2 }, hash);
    return hash;
  };
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 20_000 }), fc.nat(5000), (count, expected) => {
      const map = new KeyMap(1, expected);
      for (let key = 0; key < count; key++) {
        if (map.find(hashOf(key))) return false;
        map.add(hashOf(key));
        map.words[map.at] = key;
      }
      for (let key = 0; key < count; key++) if (!map.find(hashOf(key)) || map.words[map.at] !== key) return false;
      return map.size === count;
    }),
    { numRuns: 10 },
  );
});
