import { createHash } from 'node:crypto';
import { appendFileSync, mkdirSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { digest } from '../../../runtime/model/digest.js';
import type { Json } from '../../../runtime/model/schema.js';
import { readState } from '../../support/records.js';
import { TestFeed } from '../postgres/support.js';
import { inbox } from './support.js';

const [MONDAY, TUESDAY, WEDNESDAY] = [4, 5, 6];
const KEYED = { key: ['id'] };

/** A folder that a new reader goes through at each `look`, with the ledger of those before. */
function folderOf(object: object) {
  const box = inbox(object);
  const ledger = new Map<string, Json>();
  let feed = new TestFeed();
  return {
    ...box,
    ledger,
    path: (name: string) => join(box.folder, name),
    problems: () => Object.values(feed.refused),
    gaps: () => feed.reloads,
    /** What is published: the values of a row, or a minus sign and the key. */
    look: async () => {
      feed = feed.next();
      feed.recall = async () => structuredClone(ledger);
      feed.store = async ({ remember = {} }) => {
        for (const [key, value] of Object.entries(remember)) ledger.set(key, structuredClone(value));
      };
      await (await box.start(feed)).reader.catchUp();
      return (await feed.records()).map((row) => (row.deleted ? `-${row.deleted.id}` : Object.values(row).join(' ')));
    },
  };
}

test('late files bring only the keys that no newer file has', async () => {
  const { put, look } = folderOf(KEYED);
  put('invoice-wed.csv', 'id,day\n1,wed\n', WEDNESDAY);
  expect(await look()).toEqual(['1 wed']);
  put('invoice-mon.json', '[{"id":1,"day":"mon"},{"id":2,"day":"mon"},{"id":3,"day":"mon"}]', MONDAY);
  put('invoice-tue.csv', 'id,day\n1,tue\n2,tue\n', TUESDAY);
  expect(await look()).toEqual(['2 tue', '3 mon']);
  expect(await look()).toEqual([]);
});

test('a bad file keeps its place when it is corrected, but a name that is used again does not', async () => {
  const { put, look, path } = folderOf(KEYED);
  put('invoice-a.csv', 'id,day\n1,mon,oops\n', MONDAY);
  put('invoice-b.csv', 'id,day\n1,mon,oops\n', MONDAY);
  put('invoice-c.csv', 'id,day\n1,tue\n', TUESDAY);
  expect(await look()).toEqual(['1 tue']);
  put('invoice-a.csv', 'id,day\n1,mon\n2,mon\n');
  rmSync(path('invoice-b.csv'));
  expect(await look()).toEqual(['2 mon']);
  put('invoice-b.csv', 'id,day\n1,today\n');
  expect(await look()).toEqual(['1 today']);
});

test('a late file waits for a decision if a newer one is gone', async () => {
  const { put, look, path, problems } = folderOf(KEYED);
  put('invoice-tue.csv', 'id,day\n1,tue\n', TUESDAY);
  await look();
  rmSync(path('invoice-tue.csv'));
  put('invoice-mon.csv', 'id,day\n1,mon\n', MONDAY);
  expect([await look(), await look()]).toEqual([[], []]);
  expect(problems()).toEqual([expect.stringMatching(/older than invoice-tue.csv.*touch it/)]);
  utimesSync(path('invoice-mon.csv'), new Date(), new Date());
  expect(await look()).toEqual(['1 mon']);
});

test('names can give the order, and a file from the future holds up no other', async () => {
  const byName = folderOf({ ...KEYED, orderBy: 'Name' });
  byName.put('invoice-10.csv', 'id,day\n1,tenth\n', MONDAY);
  await byName.look();
  byName.put('invoice-9.csv', 'id,day\n1,ninth\n2,ninth\n');
  expect(await byName.look()).toEqual(['2 ninth']);

  const byTime = folderOf(KEYED);
  byTime.put('invoice-a.csv', 'id,day\n1,future\n', 40_000);
  await byTime.look();
  byTime.put('invoice-b.csv', 'id,day\n1,sooner\n', 39_000);
  expect(await byTime.look()).toEqual(['1 sooner']);
});

test.each([KEYED, {}])('a file that grows goes on, and one written anew is a new delivery (%j)', async (object) => {
  const { put, look, path, gaps } = folderOf(object);
  put('invoice.csv', 'id,note\n1,a');
  expect(await look()).toEqual(['1 a']);
  appendFileSync(path('invoice.csv'), '\n2,b\n');
  expect([await look(), gaps()]).toEqual([['2 b'], []]);
  appendFileSync(path('invoice.csv'), '3,c\n');
  expect(await look()).toEqual(['3 c']);
  put('invoice.csv', 'id,note\n3,d\n');
  expect(await look()).toEqual(['3 d']);
});

test.each([
  ['is deleted', '', '', ['-12', '12345 b']],
  ['gets its row of the same file back', '', 'real,12\n', ['12 real', '12345 b']],
  ['gets its row of an earlier file back', 'real,12\n', '', ['12 real', '12345 b']],
])('a key that was cut short %s', async (_, earlier, above, published) => {
  const { put, look, path, gaps } = folderOf(KEYED);
  put('invoice-1.csv', `note,id\nother,1\n${earlier}`, MONDAY);
  put('invoice-2.csv', `note,id\n${above}b,12`, TUESDAY);
  expect((await look()).at(-1)).toBe('12 b');
  appendFileSync(path('invoice-2.csv'), '345\n');
  expect([await look(), gaps()]).toEqual([published, []]);
});

test('a value that was cut short is replaced, and a short key that a lost file may have had shows as a gap', async () => {
  const { put, look, path, gaps } = folderOf(KEYED);
  put('invoice-1.csv', 'id,note\n12,re', MONDAY);
  await look();
  appendFileSync(path('invoice-1.csv'), 'al\n');
  expect(await look()).toEqual(['12 real']);
  rmSync(path('invoice-1.csv'));
  put('invoice-2.csv', 'note,id\nb,12', 40_000);
  await look();
  appendFileSync(path('invoice-2.csv'), '345\n');
  expect([await look(), gaps()]).toEqual([['-12', '12345 b'], ['invoice RowCutShort gap']]);
});

test("earlier releases' entries hold, even where they counted a rule as a row or would now refuse the file", async () => {
  const { put, look, path, ledger } = folderOf({});
  const files = { 'invoice-1.csv': 'id,name\n--,----\n1,a\n', 'invoice-2.csv': '1,a\n2,b\n' };
  for (const [name, text] of Object.entries(files)) {
    put(name, text, MONDAY);
    const { size, mtimeMs } = statSync(path(name));
    const hash = createHash('sha256').update(text).digest('base64url');
    const rows = text.split('\n').length - 2;
    ledger.set(JSON.stringify(['invoice', name]), {
      version: `${size}@${mtimeMs}`,
      hash,
      shape: digest(),
      rows,
      done: true,
    });
  }
  expect(await look()).toEqual([]);
  appendFileSync(path('invoice-1.csv'), '2,b\n');
  utimesSync(path('invoice-2.csv'), 1, 1);
  expect(await look()).toEqual(['2 b']);

  // As the release before left it when it was stopped after the rule and the first row.
  const id = JSON.stringify(['invoice', 'invoice-1.csv']);
  ledger.set(id, { ...(ledger.get(id) as object), at: undefined, rows: 2, done: false });
  expect(await look()).toEqual(['2 b']);
});

test.runIf(process.platform === 'linux')(
  'files and folders whose names are not UTF-8 are read, each once',
  async () => {
    const { folder, look } = folderOf({ pattern: '**/*.csv' });
    const latin1 = (name: string) => Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(name, 'latin1')]);
    mkdirSync(latin1('März'));
    for (const [id, name] of ['März/ä.csv', 'März/ö.csv'].entries()) writeFileSync(latin1(name), `id\n${id}\n`);
    expect([(await look()).sort(), await look()]).toEqual([['0', '1'], []]);
  },
);

test('with mode: Replace the newest good file is the table, and only differences are published', async () => {
  const { project, put, out, ids, folder } = inbox({ ...KEYED, mode: 'Replace' });
  put('invoice-1.csv', 'id,total\n9,9\n', MONDAY);
  put('invoice-2.csv', 'id,total\n1,1\n2,2\n3,3\n', TUESDAY);
  await project.runOnce();
  expect(ids()).toEqual([1, 2, 3]);

  put('invoice-0.csv', 'id,total\n8,8\n', MONDAY);
  put('invoice-3.csv', 'total;id\n1;1\n5;2\n4;4\n', WEDNESDAY);
  put('invoice-4.csv', '', WEDNESDAY + 1);
  put('invoice-5.csv', 'id,total\n7,1\n7,2\n', WEDNESDAY + 2);
  const { code, stdout, stderr } = await project.sluice('run', '--once');
  expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(/invoice-4.csv: it is empty/)]);
  expect(stdout + stderr).toContain('invoice-5.csv: row 2 has the same id');
  expect(ids()).toEqual([1, 2, 2, 3, 3, 4]);
  expect(readState(out, 'invoice').map(({ id, total }) => `${id}:${total}`)).toEqual(['1:1', '2:5', '4:4']);

  rmSync(join(folder, 'invoice-3.csv'));
  put('invoice-6.csv', 'id,total\n');
  await project.runOnce();
  expect(readState(out, 'invoice')).toEqual([]);
});

test('with mode: Replace a file that is only touched neither comes back nor hides a new one', async () => {
  const { project, put, out } = inbox({ ...KEYED, mode: 'Replace' });
  const state = () => readState(out, 'invoice').map(({ id }) => Number(id));
  put('invoice-1.csv', 'id\n1\n', MONDAY);
  await project.runOnce();
  put('invoice-2.csv', 'id\n2\n', TUESDAY);
  put('invoice-1.csv', 'id\n1\n', WEDNESDAY);
  await project.runOnce();
  expect(state()).toEqual([2]);
  put('invoice-1.csv', 'id\n1\n');
  await project.runOnce();
  expect(state()).toEqual([2]);
});

test('a table without a key is replaced too, equal rows included', async () => {
  const { project, put, out, ids } = inbox({ mode: 'Replace' });
  put('invoice.csv', 'id\n1\n1\n2\n');
  await project.runOnce();
  put('invoice.csv', 'id\n3\n1\n2\n');
  await project.runOnce();
  const state = readState(out, 'invoice', ['_key']).map(({ id }) => Number(id));
  expect([state.sort((a, b) => a - b), ids().length]).toEqual([[1, 2, 3], 5]);
});
