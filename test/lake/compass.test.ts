import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startTestLake, type TestLake } from '../support/lake.js';

const JOBS = '/DATAFABRIC/compass/v2/jobs';
const integer = { type: 'integer' };
const keyed = {
  IdentifierPaths: ["$['id']"],
  VariationPath: '$.v',
  DeleteIndicator: { path: "$['deleted']", value: true },
  ArchiveIndicator: { path: "$['state']", value: 'archived' },
};
const schema = { properties: { id: integer, v: integer, deleted: { type: 'boolean' }, state: { type: 'string' } } };

let lake: TestLake;
let made = 0;

beforeAll(async () => {
  lake = await startTestLake();
  await lake.register({ name: 'Orders', schema, properties: keyed });
  await lake.upload('Orders', [
    { id: 1, v: 14, deleted: true },
    { id: 2, v: 15, deleted: false },
    { id: 3, v: 9 },
  ]);
  await lake.upload('orders', [
    { id: 1, v: 10 },
    { id: 2, v: 11, deleted: true },
    { id: 3, v: 12, state: 'archived' },
    { id: 4, v: 1 },
  ]);
});
afterAll(() => lake.close());

async function submit(sql: string, wait = 25) {
  const { queryId } = await (await lake.request(`${JOBS}/`, { method: 'POST', body: sql })).json();
  const response = await lake.request(`${JOBS}/${queryId}/status/?timeout=${wait}`);
  return { path: `${JOBS}/${queryId}`, code: response.status, ...(await response.json()) };
}

async function resultText(sql: string, accept = 'application/x-ndjson') {
  const job = await submit(sql);
  expect(job.messages).toBeUndefined();
  return (await lake.request(`${job.path}/result`, { headers: { accept } })).text();
}

async function objectOf(properties: object, lines: string) {
  const name = `made${made++}`;
  await lake.register({ name, schema: { properties } });
  await lake.upload(name, lines);
  return name;
}

describe('variations', () => {
  const pairs = async (from: string) =>
    (await lake.query(`SELECT id, v FROM ${from} ORDER BY id, v`)).map(({ id, v }) => `${id}:${v}`).join(' ');

  test('the highest variation wins, whatever the order of arrival', async () => {
    expect(await pairs('ORDERS')).toBe('2:15 4:1');
    expect(await pairs("INFOR.includedeleted('orders')")).toBe('1:14 2:15 4:1');
    expect(await pairs("infor.allVariations('orders')")).toBe('1:10 1:14 2:11 2:15 4:1');
  });

  test.each([
    ['64-bit integers', integer, '9007199254740993', '9007199254740992'],
    ['datetimes', { type: 'string' }, '"2026-01-01T00:00:00.000001Z"', '"2026-01-01T01:00:00+01:00"'],
    ['numbers in strings', { type: 'string' }, '"10"', '"9"'],
  ])('%s are ranked by value', async (_, v, higher, lower) => {
    const name = `made${made++}`;
    await lake.register({ name, schema: { properties: { ...schema.properties, v } }, properties: keyed });
    await lake.upload(name, `{"id":1,"v":${higher},"state":"new"}\n{"id":1,"v":${lower},"state":"old"}`);
    expect(await lake.query(`SELECT state FROM ${name}`)).toEqual([{ state: 'new' }]);
  });

  test('infor.lastModified() is the indexed date of the winning object, and no part of *', async () => {
    const [first, second] = (await lake.objects('orders')).map((object) => object.dl_document_indexed_date);
    expect(
      await lake.query(`SELECT infor.lastModified() AS at, * FROM infor.includeDeleted('orders')
        WHERE infor.lastModified() >= '${second}' AND infor.lastModified() <= CURRENT_TIMESTAMP`),
    ).toEqual([{ at: second, id: 4, v: 1 }]);
    expect(
      await lake.query(`SELECT min(infor.lastModified('o')) AS at FROM orders o JOIN orders p USING (id)
        WHERE infor.lastModified('p') BETWEEN '2020-01-01' AND '${second}' GROUP BY infor.lastModified('p') ORDER BY 1`),
    ).toEqual([{ at: first }, { at: second }]);
  });

  test('WITH may shadow an object and may recurse', async () => {
    expect(
      await lake.query('WITH orders AS (SELECT id + 1 AS id FROM orders) SELECT max(id) AS id FROM orders'),
    ).toEqual([{ id: 5 }]);
    const counting = 'WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 4)';
    expect(await lake.query(`${counting} SELECT sum(i) AS i FROM n;`)).toEqual([{ i: 10 }]);
  });

  test('a registered object without data has no rows', async () => {
    await lake.register({ name: 'empty', schema, properties: keyed });
    expect(await lake.query('SELECT * FROM empty WHERE id > 1 AND NOT deleted')).toEqual([]);
  });
});

describe('values', () => {
  const number = { type: ['number', 'string', 'null'] };
  const dateTime = { oneOf: [{ type: 'string', format: 'date-time' }, { type: 'null' }] };
  const columns: Record<string, [object, ...string[]]> = {
    big: [integer, '9223372036854775807', '-9223372036854775808', '18446744073709551615'],
    money: [number, '0.10', '-0.05', '1234567890123456.78'],
    ragged: [number, '1', '12345678901234567890.123456789012345678', '0.5'],
    tiny: [number, '0.12345678901234567890123456789012345678', '0', '-0.5'],
    huge: [number, `${'1234567890'.repeat(6)}.5`, '"NaN"', '1e400'],
    float: [number, '1.7976931348623157e+308', '"-Infinity"', '-0'],
    instant: [dateTime, '"2026-01-02T03:04:05.123456Z"', '"1969-12-31T23:59:59Z"', '"9999-12-31T23:59:59.5Z"'],
    local: [dateTime, '"2026-01-02T03:04:05.120000"', '"1500-02-28T00:00:00.000001"'],
    odd: [dateTime, '"infinity"', '"2026-01-02T03:04:05.123456789Z"'],
    day: [{ type: 'string', format: 'date' }, '"2024-02-29"', '"0044-03-15 BC"'],
    text: [{ type: 'string' }, '"007"', String.raw`"\"\\\n\t\u0000 😀"`, '""'],
    list: [{ type: 'array' }, '[0.12345678901234567890123,null]', String.raw`[["a]\"",{"b":"} "}]]`, '[]'],
    anything: [{}, '1', '"1"', 'true'],
    'it\'s "odd".': [{ type: 'boolean' }, 'true', 'false'],
  };

  test('every digit, microsecond and character comes back as it went in', async () => {
    const lines = [1, 2, 3].map((row) => {
      const members = Object.entries(columns).filter(([, values]) => values[row]);
      return `{"row":${row},${members.map(([name, values]) => `${JSON.stringify(name)}:${values[row] as string}`).join()}}\n`;
    });
    const properties = Object.fromEntries(Object.entries(columns).map(([name, [type]]) => [name, type]));
    const name = await objectOf({ row: integer, ...properties }, lines.join(''));
    expect(await resultText(`SELECT * FROM ${name} ORDER BY row`)).toBe(lines.join(''));
    expect(
      await lake.query(`SELECT sum(money) AS money, sum(big) AS big, year(max(instant)) AS year FROM ${name}`, String),
    ).toEqual([{ money: '1234567890123456.83', big: '18446744073709551614', year: '9999' }]);
  });

  test('an offset is applied, and a product keeps its digits', async () => {
    const line = '{"t":"2026-01-01T00:00:00.000001+02:30","n":12345678901234.1234}\n{"t":"1500-01-01T00:00:00-01:00"}';
    const name = await objectOf({ t: dateTime, n: number }, line);
    expect(await lake.query(`SELECT t, n * n AS square FROM ${name} ORDER BY t`)).toEqual([
      { t: '1500-01-01T01:00:00Z' },
      { t: '2025-12-31T21:30:00.000001Z', square: '152415787532377392440275580.56642756' },
    ]);
  });

  test('any JSON value survives', async () => {
    const values = fc.sample(fc.jsonValue({ stringUnit: 'grapheme', maxDepth: 3 }), { numRuns: 500, seed: 1 });
    const rows = JSON.parse(JSON.stringify(values.map((value, id) => ({ id, value: value ?? undefined }))));
    const name = await objectOf({ id: integer, value: {} }, rows.map((row) => JSON.stringify(row)).join('\n'));
    expect(JSON.parse(await resultText(`SELECT * FROM ${name} ORDER BY id`, 'application/json'))).toEqual(rows);
  });

  test('NDJSON may have a BOM, CRLF, blank lines, spaces and a very long line', async () => {
    const lines = `\uFEFF{ "id" : 1 , "a" : null }\r\n\r\n{}\n{"id":2,"a":"${'x'.repeat(20_000_000)}"}\r\n`;
    const name = await objectOf({ id: integer, a: { type: 'string' } }, lines);
    expect(await lake.query(`SELECT id, length(a) AS a FROM ${name} ORDER BY id`)).toEqual([
      { id: 1 },
      { id: 2, a: 20_000_000 },
      {},
    ]);
  });

  test('CSV objects are read by their dialect and column positions', async () => {
    const properties = {
      note: { type: 'string', 'x-position': 3 },
      code: { type: 'string', 'x-position': 1 },
      price: { type: 'number', 'x-position': 2 },
      day: { type: 'integer', 'x-position': 4, 'x-dateTimeFormat': 'yyyyMMdd' },
    };
    const dialect = { separator: ';', skipLines: 1, headerLine: 1 };
    await lake.register({ name: 'items', type: 'DSV', schema: { dialect, properties } });
    await lake.upload('items', '\uFEFFcode;price;note;day\r\n007;1.10;"a;\n""b""";20260102\r\n\r\n008;;"";\r\n');
    expect(await resultText('SELECT * FROM items ORDER BY code', 'text/csv')).toBe(
      'code,price,note,day\n007,1.10,"a;\n""b""",2026-01-02T00:00:00.000Z\n008,,"",\n',
    );
    expect(await lake.objects('items')).toMatchObject([{ dl_instance_count: 2 }]);
  });

  test('a repeated key inside a value comes back as it went in', async () => {
    const name = await objectOf({ a: { type: 'object' }, b: integer }, '{"a":{"k":1.0,"k":["},"]},"b":1}');
    expect(await resultText(`SELECT * FROM ${name}`, 'text/csv')).toBe('a,b\n"{""k"":1.0,""k"":[""},""]}",1\n');
  });

  test('a CSV header decides the columns, and one that does not fit is reported', async () => {
    const properties = { a: integer, b: integer };
    await lake.register({
      name: 'headed',
      type: 'DSV',
      schema: { dialect: { headerLine: 2, skipLines: 3 }, properties },
    });
    await lake.upload('headed', 'Title\nB ,extra,A,\nkg,,m,\n2,x,1,\n,,,\n');
    await lake.register({ name: 'bare', type: 'DSV', schema: { dialect: { separator: '\t' }, properties } });
    await lake.upload('bare', '1\t2\n');
    expect(await lake.query('FROM headed UNION ALL FROM bare')).toEqual([
      { a: 1, b: 2 },
      { a: 1, b: 2 },
    ]);
    await lake.upload('headed', 'Title\na;b\nkg;m\n1;2\n');
    await expect(lake.query('FROM headed')).rejects.toThrow('header has "a;b" but not "a"');
  });

  test('a broken object fails the query by name until it is marked corrupt', async () => {
    const name = await objectOf({ id: integer }, '{"id":1}');
    const id = await lake.upload(name, '{"id":2}\n{"id":');
    await expect(lake.query(`SELECT * FROM ${name}`)).rejects.toThrow(new RegExp(`${id}.*line 2`));
    await lake.request(`/IONSERVICES/datalakeapi/v1/payloads/markcorrupt?filter=dl_id eq '${id}'`, { method: 'PUT' });
    expect(await lake.query(`SELECT * FROM ${name}`)).toEqual([{ id: 1 }]);
    const repeating = await lake.upload(name, '{"id":3}\n{"id":4,"id":5}');
    await expect(lake.query(`SELECT * FROM ${name}`)).rejects.toThrow(new RegExp(`${repeating}.*record 2 repeats`));
  });
});

describe('jobs', () => {
  test('a failed job ends with 201 and its cause', async () => {
    const job = await submit('SELECT * FROM nowhere');
    expect(job).toMatchObject({
      code: 201,
      status: 'FAILED',
      messages: [{ message: expect.stringContaining('nowhere') }],
    });
    expect((await lake.request(`${job.path}/result`)).status).toBe(400);
    expect((await lake.request(`${JOBS}/unknown/status`)).status).toBe(404);
    const headers = { 'content-type': 'application/json' };
    expect((await lake.request(JOBS, { method: 'POST', headers, body: '"SELECT 1"' })).status).toBe(415);
  });

  test('cancelling frees the lake for other queries', async () => {
    const endless = 'SELECT sum(hash(range)) FROM range(1000000000000000)';
    for (const job of [await submit(endless, 0), await submit(endless, 1)]) {
      expect(job).toMatchObject({ code: 202, status: 'RUNNING' });
      expect(await (await lake.request(`${job.path}/cancel/`, { method: 'PUT' })).json()).toMatchObject({
        status: 'CANCELED',
      });
    }
    expect(await lake.query('SELECT 1 AS one')).toEqual([{ one: 1 }]);
  });

  test('pages keep their order, and one past 10 MB is refused rather than cut', async () => {
    const job = await submit("SELECT range AS n, repeat('é', 50) AS pad FROM range(150000) ORDER BY n DESC");
    const page = (query: string) => lake.request(`${job.path}/result?${query}`);
    expect((await (await page('offset=140000&limit=2')).json()).map(({ n }) => n)).toEqual([9999, 9998]);
    const refused = await page('limit=100000');
    const { messageCode, message } = await refused.json();
    expect([refused.status, messageCode]).toEqual([400, '760']);
    const fitting = Number(/limit to (\d+)/.exec(message)![1]);
    expect((await page(`limit=${fitting + 1}`)).status).toBe(400);
    const { byteLength } = await (await page(`limit=${fitting}`)).arrayBuffer();
    expect(byteLength).toBeLessThanOrEqual(10_000_000);
    expect(byteLength).toBeGreaterThan(9_999_000);
    expect(await (await page('offset=150000')).json()).toEqual([]);
    expect((await page('limit=100001')).status).toBe(400);
  });

  test('a client that asks for smaller pages gets every row, unless one alone is too large', async () => {
    expect(await lake.query("SELECT repeat('x', 400000) AS pad FROM range(26)")).toHaveLength(26);
    await expect(lake.query("SELECT repeat('x', 10000000)")).rejects.toThrow('fewer or shorter columns');
  });
});

test('a query reads lake objects and nothing else', async () => {
  const file = join(lake.data, 'private.csv');
  const copy = join(lake.data, 'copy.csv');
  writeFileSync(file, 'a\n1\n');
  const refused = {
    'reads only lake objects': [
      `SELECT * FROM read_csv('${file}')`,
      `SELECT (SELECT content FROM read_text('${file}'))`,
      `SELECT * FROM range((SELECT count(*) FROM glob('${lake.data}/*')))`,
      `SELECT * FROM read_json('${lake.url}/')`,
      'SELECT * FROM duckdb_settings()',
      "SELECT * FROM query('SELECT 1')",
    ],
    'not in the Data Catalog': [
      `SELECT * FROM '${file}'`,
      `WITH "${file}" AS (SELECT * FROM "${file}") SELECT * FROM "${file}"`,
      'WITH RECURSIVE pg_settings AS (SELECT * FROM pg_settings UNION SELECT * FROM pg_settings) FROM pg_settings',
    ],
    'not a lake object': ['SELECT * FROM information_schema.tables'],
    'not available': ["SELECT current_setting('temp_directory')", "SELECT ('temp_directory').current_setting()"],
    SELECT: [
      `COPY (SELECT 1) TO '${copy}'`,
      `ATTACH '${copy}'`,
      'SET enable_external_access = true',
      'DELETE FROM orders',
      'SELECT 1; SELECT 2',
      'SHOW ALL TABLES',
    ],
  };
  for (const [cause, queries] of Object.entries(refused)) {
    for (const sql of queries) await expect(lake.query(sql), sql).rejects.toThrow(cause);
  }
  expect(existsSync(copy)).toBe(false);
});
