import { appendFileSync, closeSync, mkdirSync, openSync, utimesSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { PutObjectCommand } from '@aws-sdk/client-s3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Stalled } from '../../../runtime/model/errors.js';
import type { Batch } from '../../../runtime/model/source.js';
import { filesOf, readState } from '../../support/records.js';
import { startS3 } from '../../support/s3.js';
import { connection, secret } from '../../support/sluice.js';
import { inbox } from './support.js';

const range = (count: number) => Array.from({ length: count }, (_, id) => id);
const longCsv = (count: number, note = 'x') =>
  `id,note\n${range(count)
    .map((id) => `${id},${note.repeat(200)}\n`)
    .join('')}`;

test('a filter may compare the undeclared key of a JSON file with a number', async () => {
  const { project, put, ids } = inbox({ key: ['id'] }, { transforms: [{ object: '*', filter: 'row.id > 1' }] });
  await project.runOnce();
  put('invoice.ndjson', '{"id":2}\n');
  await project.runOnce();
  expect(ids()).toEqual([2]);
});

test('a transform with a misspelt object publishes nothing', async () => {
  const { project, put, ids } = inbox({}, { transforms: [{ object: 'invioce', excludeColumns: ['card'] }] });
  put('invoice.csv', 'id,card\n1,4111\n');
  expect(await project.sluice('run', '--once')).toMatchObject({ code: 1, stderr: expect.stringContaining('invioce') });
  expect(ids()).toEqual([]);
});

test('each file is taken once, and a changed one again', async () => {
  const { project, put, folder, ids, out } = inbox({ key: ['id'], columns: [{ name: 'id', type: 'integer' }] });
  put('invoice-1.csv', 'id,zip\n1,01234\n');
  put('invoice-2.ndjson.gz', gzipSync('{"id":2,"total":0.10}\n'));
  for (const name of ['invoice-3.csv.part', 'other.csv']) put(name, 'id\n9\n');
  await project.runOnce();
  expect(ids()).toEqual([1, 2]);

  utimesSync(join(folder, 'invoice-2.ndjson.gz'), 1, 1);
  put('invoice-1.csv', 'ID,ZIP\n1,00501\n');
  await project.runOnce();
  await project.runOnce();
  expect(ids()).toEqual([1, 1, 2]);
  expect(readState(out, 'invoice')).toMatchObject([
    { id: '1', zip: '00501' },
    { id: '2', total: '0.10' },
  ]);
});

test('files are taken again after a change of transforms, and after a reload', async () => {
  const { project, put, out, ids, manifests, transforms } = inbox({ key: ['id'] });
  put('invoice.csv', 'id,total\n1,5\n2,-5\n');
  await project.runOnce();
  transforms.push({ object: 'invoice', filter: 'int(row.total) > 0' });
  project.write(manifests);
  await project.runOnce();
  expect(readState(out, 'invoice')).toEqual([{ id: '1', total: '5' }]);
  await project.succeed('reload', 'inbox');
  await project.runOnce();
  expect(ids()).toEqual([1, 1, 1, 2, 2, 2]);
});

test('a bad file publishes none of its rows and holds up no other', async () => {
  const { project, put, ids } = inbox({}, { transforms: [{ object: 'invoice', filter: 'row.note != "skip"' }] });
  put('invoice-1.csv', `${longCsv(5000)}5000,secret,too many\n`);
  put('invoice-2.csv', 'id,remark\n-2,a\n');
  put('invoice-3.csv', 'id,note\n-3,a\n-4,skip\n');
  const { code, stdout, stderr } = await project.sluice('run', '--once');
  expect(code).toBe(1);
  expect(stdout + stderr).toContain('invoice-1.csv, line 5002: the row has 3 values');
  expect(stdout + stderr).toContain('invoice-2.csv: filter of invoice, at position 5: invoice has no column note');
  expect(stdout + stderr).not.toContain('secret');
  expect(ids()).toEqual([-3]);

  put('invoice-1.csv', 'id,note\n-1,a\n');
  put('invoice-2.csv', 'id,note\n-2,a\n');
  await project.runOnce();
  expect(ids()).toEqual([-3, -2, -1]);
});

test('a running flow takes new files, and a kill repeats no row of an object without a key', async () => {
  const { project, put, ids, out } = inbox({ pattern: '*.csv' });
  const running = project.start('run');
  put('a.csv', 'id\n-1\n');
  await expect.poll(ids).toEqual([-1]);
  put('b.csv', longCsv(20_000));
  await expect.poll(() => filesOf(out, 'invoice').length, { interval: 10 }).toBeGreaterThan(1);
  await running.stop('SIGKILL');
  await project.runOnce();
  expect(ids()).toEqual([-1, ...range(20_000)]);
});

test('a file is resumed after the last row that was stored', async () => {
  const { put, start } = inbox({});
  put('invoice.csv', longCsv(6000));
  const { feed: whole, reader } = await start();
  await reader.catchUp();
  const first = whole.batches.find(({ rows }) => rows)!;

  const feed = Object.assign(whole.next(), { recall: async () => new Map(Object.entries(first.remember!)) });
  await (await start(feed)).reader.catchUp();
  const stored = first.rows![0]!.count;
  expect(stored).toBeLessThan(6000);
  expect((await feed.records()).map(({ id }) => Number(id))).toEqual(range(6000).slice(stored));
});

test('a file that could not be read for a while does not overwrite a newer one', async () => {
  const { put, start } = inbox({ key: ['id'] });
  put('invoice-1.csv', 'id,note\n1,old\n');
  put('invoice-2.csv', 'id,note\n1,new\n');
  const { feed, reader } = await start();
  vi.spyOn((reader as any).inbox.store, 'read').mockImplementationOnce(() => {
    throw new Stalled('PermissionDenied', 'It may not be read.');
  });
  await reader.catchUp();
  expect(feed.declarations.at(-1)!.refused).toHaveLength(1);
  await reader.catchUp();
  expect((await feed.records()).map(({ note }) => note)).toEqual(['old', 'new']);
});

test('rows that were not checked are not published when a file is rewritten while it is read', async () => {
  const { put, start } = inbox({});
  put('invoice.csv', longCsv(20_000));
  const { feed, reader } = await start();
  feed.store = async ({ rows }: Batch) => {
    if (rows && feed.count === 0) put('invoice.csv', longCsv(20_000, 'y'));
  };
  await reader.catchUp();
  expect(feed.count).toBeLessThan(20_000);
  expect((await feed.records()).filter(({ note }) => note.includes('y'))).toEqual([]);
});

test('a file that keeps growing is left until it has settled', async () => {
  const { put, folder, start } = inbox({}, { settleTime: '1s' });
  const { feed, reader } = await start();
  put('invoice.csv', 'id,total\n1,12');
  // As from a machine whose clock is ahead, so that the whole settleTime is waited however slow this one is.
  utimesSync(join(folder, 'invoice.csv'), new Date(), new Date(Date.now() + 3_600_000));
  feed.recall = async () => {
    if (feed.facts.warnings === undefined) appendFileSync(join(folder, 'invoice.csv'), '34\n');
    return new Map();
  };
  await reader.catchUp();
  expect([feed.count, feed.facts.warnings]).toEqual([0, ['invoice.csv is still being written']]);
  await reader.catchUp();
  expect(await feed.records()).toEqual([{ id: '1', total: '1234' }]);
});

test.runIf(process.platform === 'linux')('a file is left for as long as its writer has it open', async () => {
  const { folder, start } = inbox({});
  const { feed, reader } = await start();
  const file = openSync(join(folder, 'invoice.csv'), 'w');
  writeSync(file, 'id,total\n1,12');
  await reader.catchUp();
  expect(feed.count).toBe(0);
  writeSync(file, '34\n');
  closeSync(file);
  await reader.catchUp();
  expect(await feed.records()).toEqual([{ id: '1', total: '1234' }]);
});

test('a pattern reaches into folders, but not out of the connection', async () => {
  const { folder, put, start } = inbox({ pattern: './in/**/*.csv' });
  for (const path of ['in/2026 (copy)', 'in/.hidden']) mkdirSync(join(folder, path), { recursive: true });
  for (const [id, name] of ['in/2026 (copy)/A.CSV', 'in/.hidden/b.csv', 'c.csv'].entries()) put(name, `id\n${id}\n`);
  const { feed, reader } = await start();
  await reader.catchUp();
  expect(await feed.records()).toEqual([{ id: '0' }]);
  await expect(inbox({ pattern: 'in/../../*.csv' }).start()).rejects.toThrow('must be relative to the connection');
});

test('objects in a bucket are taken once, and a replaced one again', async () => {
  const s3 = await startS3();
  onTestFinished(() => s3.stop());
  const Bucket = await s3.createBucket();
  const upload = (name: string, Body: string | Buffer) =>
    s3.client.send(new PutObjectCommand({ Bucket, Key: `in/${name}`, Body }));
  const keys = {
    accessKeyIdSecretRef: { name: 's3', key: 'id' },
    secretAccessKeySecretRef: { name: 's3', key: 'key' },
  };
  const from = [
    secret('s3', { id: s3.accessKeyId, key: s3.secretAccessKey }),
    connection('in', { s3: { bucket: Bucket, prefix: 'in', endpoint: s3.endpoint, ...keys } }),
  ];
  const { project, ids } = inbox({}, { from });
  await upload('invoice-1.csv.gz', gzipSync('id\n1\n'));
  await upload('invoice-2.json', '[{"id":2}]');
  await project.runOnce();
  await upload('invoice-2.json', '[{"id":3}]');
  await project.runOnce();
  expect(ids()).toEqual([1, 2, 3]);
});
