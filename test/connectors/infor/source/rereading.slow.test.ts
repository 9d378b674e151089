import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { lakeForTest } from '../../../support/infor.js';
import { connection, flow, Project, publisher } from '../../../support/sluice.js';
import { item, log, pulling } from './support.js';

const version = (id: number, note: string) => ({ id, variationNumber: 1, note });

test('a record without a variation stops its own table, and status names the data object', async () => {
  const { lake, project, ids } = await pulling({ objects: [{ name: 'item' }, { name: 'log' }] });
  await lake.register(item);
  await lake.register(log);
  const id = await lake.upload('item', [version(1, 'a'), { id: 2, note: 'b' }]);
  await lake.upload('log', [{ id: 1 }]);
  expect((await project.sluice('run', '--once')).code).toBe(1);
  expect(ids('log')).toEqual([1]);
  const { tables } = (await project.status()).flows[0];
  expect(tables[0].problem?.message).toMatch(new RegExp(`${id} has no .*variationNumber.* record 2`));
});

test('other transforms have an object with a key read again, and no object without one', async () => {
  const { lake, manifests } = await lakeForTest({});
  await lake.register(item);
  await lake.register(log);
  await lake.upload('item', [version(1, 'a'), version(2, 'b')]);
  await lake.upload('log', [{ id: 1 }]);
  const project = new Project();
  const path = join(project.directory, 'out.db');
  const pulled = async (transforms: object[]) => {
    const connectionRef = { name: 'lake' };
    const destination = { database: { connectionRef: { name: 'out' } } };
    const queries = [{ name: 'queried', mode: 'Incremental', key: ['id'], query: 'SELECT id FROM item' }];
    project.write([
      ...manifests(),
      publisher({ transformers: 1 }),
      connection('out', { sqlite: { path } }),
      ...[
        { connectionRef, objects: [{ name: 'item' }, { name: 'log' }] },
        { connectionRef, function: 'query', objects: queries },
      ].map((dataLake, at) => flow(`pull-${at}`, { source: { dataLake }, transforms, destination })),
    ]);
    await project.runOnce();
    const database = new Sqlite(path);
    const ids = ['item', 'queried', 'log'].map((table) =>
      database.prepare(`SELECT id FROM ${table} ORDER BY id`).pluck().all(),
    );
    database.close();
    return ids;
  };
  expect(await pulled([{ object: '*', filter: 'row.id == 1' }])).toEqual([[1], [1], [1]]);
  expect(await pulled([{ object: '*', filter: 'row.id > 0' }])).toEqual([[1, 2], [1, 2], [1]]);
  expect(await pulled([{ object: '*', filter: 'row.id == 1' }])).toEqual([[1], [1], [1]]);
});

test('an incremental query starts again when a variable of its own changes', async () => {
  const source = (variables: object) => ({
    function: 'query',
    variables,
    objects: [{ name: 'chosen', mode: 'Incremental', query: "SELECT id FROM item WHERE note = '${NOTE}'" }],
  });
  const { lake, project, pull, ids } = await pulling(source({ NOTE: 'a' }));
  await lake.register(item);
  await lake.upload('item', [version(1, 'a'), version(2, 'b')]);
  await project.runOnce();
  pull(source({ NOTE: 'a', OTHER: 'x' }));
  await project.runOnce();
  pull(source({ NOTE: 'b' }));
  await project.runOnce();
  expect(ids('chosen')).toEqual([1, 2]);
});
