import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inflateSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { contentOfPlain } from '../../lake/model/content.js';
import { openDatabase } from '../../lake/store/database.js';
import { Objects } from '../../lake/store/objects.js';
import { LOGICAL_ID, startTestLake, type TestLake } from '../support/lake.js';

const V1 = '/IONSERVICES/datalakeapi/v1';
const V2 = '/DATAFABRIC/datalake/v2';
const MANY = 10_050;
const data = mkdtempSync(join(tmpdir(), 'sluice-lake-'));
let lake: TestLake;

beforeAll(async () => {
  const database = openDatabase(data);
  const objects = new Objects(database);
  const content = await contentOfPlain(Buffer.from('{"id":1}'), 100);
  database.transaction(() => {
    for (let count = 0; count < MANY; count++)
      objects.add({ name: 'many', sender: LOGICAL_ID, channel: 'batch', content, records: 1 });
  })();
  database.close();
  lake = await startTestLake({ data });
});
afterAll(async () => {
  await lake.close();
  rmSync(data, { recursive: true });
});

const call = (path: string, query: Record<string, string>, init?: RequestInit) =>
  lake.request(`${path}?${new URLSearchParams(query).toString()}`, init);
const json = async (...request: Parameters<typeof call>) => (await call(...request)).json();

test('paging stops at 10,000 objects, and splitquery reaches each of them once', async () => {
  const filter = "dl_document_name eq 'many' or dl_size lt 0";
  const first = await json(`${V2}/dataobjects`, { filter });
  expect([first.numFound, first.fields.length]).toEqual([MANY, 50]);
  expect((await json(`${V2}/dataobjects`, { filter, page: '20', records: '500' })).fields).toHaveLength(500);
  expect((await call(`${V2}/dataobjects`, { filter, page: '21', records: '500' })).status).toBe(400);

  const ids: string[] = [];
  for (const { queryFilter } of await json(`${V2}/dataobjects/splitquery`, { filter })) {
    const { fields } = await json(`${V2}/dataobjects`, { filter: queryFilter, records: '10000' });
    ids.push(...fields.map(({ dl_id }) => dl_id));
  }
  expect([ids.length, new Set(ids).size]).toEqual([MANY, MANY]);
});

test('Compass reads all of them', async () => {
  await lake.register({ name: 'many', schema: { properties: { id: { type: 'integer' } } } });
  expect(await lake.query('SELECT sum(id) AS total FROM many')).toEqual([{ total: MANY }]);
});

test('both versions list, sort and fetch the same objects', async () => {
  const ids = [await lake.upload('csv_file', 'a,b\n1,2\n'), await lake.upload('csv_other', 'a\n')];
  for (const path of [`${V1}/payloads/list`, `${V2}/dataobjects`]) {
    const { fields } = await json(path, { filter: '(dl_document_name eq "CSV_*") ', sort: 'dl_size:asc,dl_id:desc' });
    expect(fields.map(({ dl_id }) => dl_id)).toEqual(ids.toReversed());
    expect((await call(path, { sort: 'dl_id; DROP TABLE objects' })).status).toBe(400);
  }
  expect(await (await call(`${V1}/payloads/streambyid`, { datalakeId: ids[0] })).text()).toBe('a,b\n1,2\n');
  expect((await lake.request(`${V2}/dataobjects/1-unknown`)).status).toBe(404);
});

test('streaming by filter leaves out corrupt objects, and purging removes them', async () => {
  const [good, bad] = [await lake.upload('parts', 'good'), await lake.upload('parts', 'bad')];
  const filter = "dl_document_name eq 'parts'";
  await call(`${V1}/payloads/markcorrupt`, { filter: `dl_id eq '${bad}'` }, { method: 'PUT' });
  const response = await call(`${V2}/dataobjects/byfilter`, { filter });
  const boundary = response.headers.get('content-type')!.split('boundary=')[1];
  const parts = Buffer.from(await response.arrayBuffer())
    .toString('latin1')
    .split(`--${boundary}`)
    .slice(1, -1);
  expect(parts).toEqual([expect.stringContaining(`dl_id: ${good}`)]);
  expect(inflateSync(Buffer.from(parts[0].split('\r\n\r\n')[1], 'latin1')).toString()).toBe('good');

  const purge = (path: string, query: Record<string, string>) => call(path, query, { method: 'DELETE' });
  expect((await purge(`${V2}/dataobjects/filter`, {})).status).toBe(400);
  expect((await purge(`${V2}/dataobjects/filter`, { filter: "dl_document_name eq 'many'" })).status).toBe(400);
  expect(await (await purge(`${V1}/purge/ids`, { id: bad })).json()).toEqual({ purgedNumber: 1 });
  expect(await lake.objects('parts')).toMatchObject([{ dl_id: good }]);
});

test('the indexed date never goes back, even if the clock does', async () => {
  await lake.upload('clock', 'first');
  vi.setSystemTime(Date.now() - 3_600_000);
  onTestFinished(() => void vi.useRealTimers());
  await lake.upload('clock', 'second');
  const [first, second] = await lake.objects('clock');
  expect(second.dl_document_indexed_date).toBe(first.dl_document_indexed_date);
});

test('calls without a body may name any content type, and documents may have a null schema', async () => {
  const headers = { 'content-type': 'application/json' };
  const statusOf = async (method: string, path: string, body?: string) =>
    (await lake.request(`/IONSERVICES${path}`, { method, headers, body })).status;
  for (const type of ['ANY', 'BOD']) {
    const registration = JSON.stringify({ name: 'scan', type, schema: null, properties: null });
    expect(await statusOf('POST', '/datacatalog/v1/object', registration)).toBe(200);
    const filter = `filter=dl_id eq '${await lake.upload('scan', 'a\nb')}'`;
    expect(await lake.objects('scan')).toMatchObject([{ dl_instance_count: 1 }]);
    expect(await statusOf('PUT', `/datalakeapi/v1/payloads/markcorrupt?${filter}`)).toBe(200);
    expect(await statusOf('DELETE', `/datalakeapi/v1/purge/filter?${filter}`)).toBe(200);
    expect(await lake.objects('scan')).toEqual([]);
    expect(await statusOf('DELETE', '/datacatalog/v1/object/scan')).toBe(200);
  }
});
