import { expect, test } from 'vitest';
import { item, pulling } from './support.js';

const version = (id: number, variationNumber: number, note?: string) => ({ id, variationNumber, note });
const gone = (id: number, variationNumber: number) => ({ id, variationNumber, deleted: true });

test('Replace makes the target equal to the result, with a key or without one', async () => {
  const objects = [
    { name: 'keyed', key: ['id'], query: 'SELECT id, note, NULL AS never FROM item' },
    { name: 'keyless', query: 'SELECT note FROM item ORDER BY id' },
  ];
  const { lake, gateway, project, state } = await pulling({ function: 'query', objects });
  // Pages of two rows, however many were asked for.
  gateway.script = async ({ url, headers }, forward) => {
    if (!url.includes('/result/') || !headers.accept!.includes('ndjson')) return;
    const page = await forward();
    return { ...page, body: String(page.body).split('\n').slice(0, 2).join('\n') };
  };
  await lake.register(item);
  await lake.upload('item', [version(1, 1, 'same'), version(2, 1, 'same'), version(3, 1), version(4, 1, 'last')]);
  await project.runOnce();
  const notes = () => state('keyless', ['dlRowNumber']).map(({ note }) => note);
  expect(state('keyed')).toEqual(
    ['same', 'same', null, 'last'].map((note, at) => ({ id: String(at + 1), note, never: null })),
  );
  expect(notes()).toEqual(['same', 'same', null, 'last']);

  await lake.upload('item', [gone(1, 2), gone(4, 2), version(2, 2)]);
  await project.runOnce();
  expect(state('keyed')).toEqual(['2', '3'].map((id) => ({ id, note: null, never: null })));
  expect(notes()).toEqual([null, null]);

  await lake.upload('item', [gone(2, 3), gone(3, 3)]);
  await project.runOnce();
  expect([state('keyed'), notes()]).toEqual([[], []]);
});

test('Incremental keeps its own watermark, and gives each change once', async () => {
  const where = "WHERE infor.lastModified() >= '${WATERMARK}'";
  const objects = [
    { name: 'changes', mode: 'Incremental', query: `SELECT id FROM item ${where}` },
    {
      name: 'current',
      mode: 'Incremental',
      key: ['id'],
      query: `SELECT id, note, deleted AS _deleted FROM infor.includeDeleted('item') ${where}`,
    },
    { name: 'plain', mode: 'Incremental', query: 'select id from item i where id = 1 or id = 3 order by id;' },
    { name: 'total', query: 'SELECT count(*) AS n FROM item' },
  ];
  const { lake, gateway, project, state, ids } = await pulling({ function: 'query', objects });
  await lake.register(item);
  await lake.upload('item', [version(1, 1, 'old'), version(2, 1, 'old'), version(3, 1, 'old')]);
  await project.runOnce();
  await lake.upload('item', [version(1, 2, 'new'), gone(2, 2)]);
  await project.runOnce();
  expect(ids('changes')).toEqual([1, 1, 2, 3]);
  expect(ids('plain')).toEqual([1, 1, 3]);
  expect(state('current')).toEqual([
    { id: '1', note: 'new' },
    { id: '3', note: 'old' },
  ]);
  expect(state('total', ['dlRowNumber'])).toMatchObject([{ n: '2' }]);

  gateway.seen.length = 0;
  await project.runOnce();
  expect(gateway.requests(/POST .*jobs/).filter(({ body }) => body.includes('lastModified'))).toEqual([]);
});

test('a failed job is reported with its message but no value, and holds up no other query', async () => {
  const objects = [
    { name: 'typo', query: 'SELECT nope FROM item' },
    { name: 'cast', query: 'SELECT note::INTEGER AS n FROM item' },
    { name: 'unmarked', mode: 'Incremental', query: 'SELECT count(*) AS n FROM item' },
    { name: 'good', key: ['id'], query: 'SELECT id FROM item' },
  ];
  const { lake, project, state } = await pulling({ function: 'query', objects });
  await lake.register(item);
  await lake.upload('item', [version(1, 1, "hush isn't it")]);
  expect((await project.sluice('run', '--once')).code).toBe(1);
  const { tables } = (await project.status()).flows[0];
  expect(Object.fromEntries(tables.map(({ name, problem }) => [name, problem?.message]))).toEqual({
    typo: expect.stringMatching(/Compass: .*nope/),
    cast: expect.stringMatching(/convert/i),
    unmarked: expect.stringContaining('${WATERMARK}'),
  });
  expect(JSON.stringify(tables)).not.toContain('hush');
  expect(state('good')).toEqual([{ id: '1' }]);
});
