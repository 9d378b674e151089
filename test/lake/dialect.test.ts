import { afterAll, beforeAll, expect, test } from 'vitest';
import { startTestLake, type TestLake } from '../support/lake.js';

let lake: TestLake;
let uploads: string[];

beforeAll(async () => {
  lake = await startTestLake();
  const [integer, string] = [{ type: 'integer' }, { type: 'string' }];
  const properties = { id: integer, first_name: string, 'last] name': string, price: { type: 'number' }, top: integer };
  await lake.register({ name: 'people', schema: { properties }, properties: { IdentifierPaths: ['$.id'] } });
  uploads = [
    await lake.upload('people', [{ id: 1, first_name: 'Ada', 'last] name': 'L', price: 7, top: 20260131 }]),
    await lake.upload('people', [
      { id: 2, first_name: 'Bo' },
      { id: 3, first_name: 'Cy' },
    ]),
  ];
  await lake.register({ name: 'own', schema: { properties: { id: integer, LastModified: string } } });
  await lake.upload('own', [{ id: 1, LastModified: 'mine' }]);
});
afterAll(() => lake.close());

/** One query evaluates them all, for the first person. */
async function expectValues(expected: Record<string, unknown>) {
  const expressions = Object.keys(expected);
  const [row] = await lake.query(
    `SELECT ${expressions.map((each, at) => `${each} AS v${at}`).join()} FROM people WHERE id = 1`,
  );
  expect(Object.fromEntries(expressions.map((each, at) => [each, row[`v${at}`] ?? null]))).toEqual(expected);
}

test('names and text are written as in Compass, and nothing inside quotes or comments is touched', async () => {
  const sql = `SELECT[first_name], p.[last]] name] [a "b"], N'it''s [x] TOP 1 len(' AS "len(", top, default.q.id
    /* [ /* ' */ ( */ FROM default.people p JOIN [default].[own] AS q USING (id) --**** (
    WHERE id = 1`;
  expect(await lake.query(sql)).toEqual([
    { first_name: 'Ada', 'a "b"': 'L', 'len(': "it's [x] TOP 1 len(", top: 20260131, id: 1 },
  ]);
  expect(await lake.query('WITH people AS (SELECT 1) SELECT count(*) n FROM default.people')).toEqual([{ n: 3 }]);
});

test('TOP limits its own SELECT, after sorting', async () => {
  const ids = async (sql: string) => (await lake.query(sql)).map(({ id }) => id);
  expect(await ids('SELECT DISTINCT TOP (2) id FROM people ORDER BY 1 DESC')).toEqual([3, 2]);
  const last = 'SELECT TOP 1* FROM (SELECT TOP 1 id FROM people ORDER BY id DESC) t';
  expect(await ids(`${last} UNION ALL SELECT id FROM people ORDER BY id`)).toEqual([1, 2, 3, 3]);
});

test('lastmodified is a column outside *, unless the object has a property of that name', async () => {
  const [{ dl_document_indexed_date: at }] = await lake.objects('people');
  expect(
    await lake.query(`SELECT p.lastmodified AS at, infor.DataObjectId('p') AS source, *
      FROM (SELECT id, lastModified FROM people) p0 JOIN people p USING (id) WHERE id = 1`),
  ).toMatchObject([{ at, source: uploads[0], lastmodified: at }]);
  const [joined] = await lake.query('SELECT * FROM people p JOIN own USING (id) WHERE p.lastmodified <= GETDATE()');
  expect(Object.keys(joined)).toEqual(['id', 'first_name', 'last] name', 'price', 'top', 'LastModified']);
  expect(joined.LastModified).toBe('mine');
  expect(
    await lake.query(`SELECT id FROM people, (SELECT max(infor.dataobjectseqid()) AS latest FROM people) m
      WHERE infor.dataobjectseqid() = m.latest ORDER BY id`),
  ).toEqual([{ id: 2 }, { id: 3 }]);
});

test('operators and text functions', () =>
  expectValues({
    "first_name + ' ' + [last]] name]": 'Ada L',
    [Array(30).fill('first_name').join('+')]: 'Ada'.repeat(30),
    "'1' + '2'": '12',
    'first_name + NULL': null,
    'id + price + id': 9,
    'id + id + 1': 3,
    "(SELECT 'é' + max(first_name) + min(first_name) FROM people)": 'éCyAda',
    '(SELECT first_name + first_name FROM (SELECT 1 AS first_name))': 2,
    '7 / 2': 3,
    'id!=-1': true,
    "CHARINDEX('6', top)": 4,
    'price / 2': 3.5,
    'price / 0': null,
    "LEN('é😀  ')": 2,
    'LEFT(top, 4)': '2026',
    'RIGHT(first_name, 2)': 'da',
    "SUBSTRING('abcdef', -1, 4)": 'ab',
    'SUBSTRING(top, 5, 2)': '01',
    "SUBSTRING('abcdef' FROM 2 FOR 2)": 'bc',
    "CHARINDEX('a', 'banana')": 2,
    "CHARINDEX('a', 'banana', 3)": 4,
    "CHARINDEX('b', 'banana', 3)": 0,
    "STUFF('abcdef', 2, 3, 'X')": 'aXef',
    "REPLICATE('0', 2) + SPACE(1) + CHAR(65) + NCHAR(233)": '00 Aé',
    "ISNULL(NULL, IIF(id = 1, 'y', 'n'))": 'y',
    [`JSON_VALUE('{"a":{"b":"c"}}', '$.a.b')`]: 'c',
    [`JSON_VALUE('{"a":{"b":"c"}}', '$.a')`]: null,
    [`JSON_VALUE('{"a":["1 \\" 2",-12345678901234567890.10]}', '$.a[1]')`]: '-12345678901234567890.10',
    [`JSON_VALUE('{"a1":"1 \\" 2"}', '$.a1')`]: '1 " 2',
    'LOG(EXP(2))': 2,
    'LOG(8, 2)': 3,
    'SQUARE(3)': 9,
    'COUNT_BIG(*) OVER ()': 1,
    '(SELECT VAR(id) + STDEV(id) FROM people)': 2,
  }));

test('conversions', () =>
  expectValues({
    'CAST(first_name AS int)': null,
    'CAST(first_name AS double precision)': null,
    'CAST(-2.7 AS INTEGER)': -2,
    'CAST(.9 AS int)': 0,
    'CAST(9007199254740993.9 AS bigint)': '9007199254740993',
    'CAST(true AS int)': 1,
    'CAST(200.7 AS tinyint)': 200,
    'CAST(2.7 AS [int])': 2,
    'CAST(NULL AS int)': null,
    'CAST(sum(price) OVER () AS int)': 7,
    '(SELECT CAST(max(p.id) AS int) + CAST(people.id AS int) FROM people p)': 4,
    [`${'CAST('.repeat(24)}top${' AS varchar(8)) AS int)'.repeat(12)}`]: 20260131,
    "CAST('1.23456789' AS decimal)": 1.23456789,
    "CAST('1.239' AS decimal(5, 2))": 1.24,
    'CAST(16777217 AS float)': 16777217,
    'CAST(1 AS bit)': true,
    'CAST(first_name AS nvarchar(2))': 'Ad',
    'CAST(id AS char(2)) + CAST(id AS varchar(max))': '1 1',
    'CAST(top AS date)': '2026-01-31',
    'CAST(0 AS date)': null,
    'CAST(2026111 AS date)': null,
    'CAST(20260131.00 AS date)': '2026-01-31',
    "CAST('01/02/03' AS date)": null,
    "CAST('2026-01-02T03:00:00+02:00' AS timestamp)": '2026-01-02T01:00:00.000',
    "CONVERT(date, '03/04/26', 103)": null,
    "CONVERT(datetime, '03/04/2026 10:30', 103)": '2026-04-03T10:30:00.000Z',
    "CONVERT(time, '10:30:01', 108)": '10:30:01',
    "CAST(CAST('2026-01-02T03:04:05Z' AS datetime) AS time)": '03:04:05',
    "CAST('03:04' AS time)": '03:04:00',
    "CAST('2026-01-02T03:04:05+02:00' AS datetime2(3))": '2026-01-02T01:04:05.000Z',
    'CONVERT(varchar, price)': '7',
    "CONVERT(varchar(6), CAST('2026-01-02' AS datetime), 112)": '202601',
    "CONVERT(varchar, CAST('2026-01-02 03:04:05.678' AS datetime), 121)": '2026-01-02 03:04:05.678',
    "TRY_CONVERT(date, '03/04/2026', 103)": '2026-04-03',
  }));

test('in a column of mixed values, text has no quotes and a number has all its digits', async () => {
  await lake.register({ name: 'mixed', schema: { properties: { v: { type: ['string', 'number'] } } } });
  await lake.upload('mixed', '{"v":"007"}\n{"v":12345678901234567890.12}');
  const sql = `SELECT CAST(v AS varchar) a, LEFT(v, 2) b, CAST(v AS int) c, CAST(v AS decimal(30, 2)) d
    FROM mixed ORDER BY LEN(v)`;
  expect(await lake.query(sql, String)).toEqual([
    { a: '007', b: '00', c: '7', d: '7.00' },
    { a: '12345678901234567890.12', b: '12', d: '12345678901234567890.12' },
  ]);
});

test('a column without an alias is named after its functions', async () => {
  expect(await lake.query('SELECT YEAR(top), LEN(first_name), CAST(price AS int) FROM people WHERE id = 1')).toEqual([
    { 'year(top)': 2026, 'len(first_name)': 3, 'to_int(price)': 7 },
  ]);
});

test('dates', () =>
  expectValues({
    'DATEADD(month, 1, CAST(top AS date))': '2026-02-28T00:00:00.000Z',
    "DATEADD(dd, -1.9, '2026-01-02 10:00')": '2026-01-01T10:00:00.000Z',
    "DATEADD('hour', 2, DATE '2026-01-02')": '2026-01-02T02:00:00.000Z',
    'DATEADD(qq, 1, DATEADD(wk, 1, DATEADD(ms, 5, top)))': '2026-05-07T00:00:00.005Z',
    "DATEDIFF(year, '2025-12-31', '2026-01-01')": 1,
    "DATEDIFF(week, '2026-01-03', '2026-01-04')": 1,
    "DATEDIFF(week, '2026-01-04', '2026-01-10')": 0,
    "DATEDIFF(mi, '2026-01-01 00:01:00', '2026-01-01 00:00:59')": -1,
    "DATEPART(weekday, '2026-01-04')": 1,
    "DATEPART(week, '2027-01-03')": 2,
    "DATEPART(iso_week, '2027-01-03')": 53,
    "DATEPART(y, '2026-02-01')": 32,
    "DATEPART(ms, '2026-01-01 00:00:05.678')": 678,
    'DATENAME(month, top) + DATENAME(dw, top) + DATENAME(yy, top)': 'JanuarySaturday2026',
    'DATETRUNC(week, DATEFROMPARTS(2026, 1, 7))': '2026-01-04T00:00:00.000Z',
    'DATETIMEFROMPARTS(2026, 1, 2, 3, 4, 5, 6)': '2026-01-02T03:04:05.006Z',
    'EOMONTH(top, 1)': '2026-02-28',
    "YEAR(top) + MONTH('2026-03-01') + DAY(top)": 2060,
    'GETUTCDATE() = CURRENT_TIMESTAMP': true,
  }));

test('translated expressions can be grouped by', async () => {
  const length = "CAST(LEN(first_name + '!') AS varchar(5))";
  expect(
    await lake.query(`SELECT ${length} AS l, sum(id) + count(*) AS n FROM people GROUP BY ${length} ORDER BY l`),
  ).toEqual([
    { l: '3', n: 7 },
    { l: '4', n: 2 },
  ]);
});

test('clearing a table succeeds, since nothing is cached', async () => {
  expect(await lake.query("EXEC INFOR.CLEAR_TABLE('people', 'true');")).toEqual([{ cleared: 'people' }]);
});

test.each([
  ["SELECT TOP 1 LEN('😀'), [id]\r\n  FROM people WHERE '😀' = = 1", 'Line 2, column 27: syntax error at or near "="'],
  ['SELECT id FROM people WHERE\n', 'Line 1, column 28: syntax error at end of input'],
  ['SELECT (1', 'Line 1, column 8: syntax error: this ( is never closed'],
  ["SELECT 'a", "Line 1, column 8: syntax error: this ' is never closed"],
  ['--*includeDeleted\nSELECT * FROM people', 'the hint --*includeDeleted is not supported'],
  ['SELECT TOP 10 PERCENT * FROM people', 'PERCENT is not supported'],
  ['SELECT TOP 1 * FROM people LIMIT 2', 'TOP or else LIMIT'],
  ['SELECT first_name[1] FROM people', 'a subscript is not supported'],
  ['SELECT first_name + id FROM people', '+(VARCHAR, BIGINT)'],
  ['SELECT 0x10', '0x10 is not supported'],
  ['SELECT id = id + 1 FROM people', 'write value AS id'],
  ['SELECT 2 ^ 3', 'operator ^ is not supported'],
  ['SELECT @id FROM people', 'variable @id is not supported'],
  ["SELECT 'a' LIKE '[a-c]'", 'LIKE pattern is not supported'],
  ["SELECT FORMAT('1', 'N')", 'FORMAT() is not supported'],
  ['SELECT CONVERT(varchar, GETDATE(), 130)', 'style 130 is not supported'],
  ['SELECT DATEPART(tzoffset, GETDATE())', 'column 17: DATEPART() does not support the part tzoffset'],
  ["SELECT PATINDEX('%a%', 'a')", 'function patindex is not supported'],
  ['SELECT CAST(1 AS xml)', 'type xml is not supported'],
  ['SELECT infor.nothing()', 'infor.nothing() is not supported'],
  ["SELECT LEFT('a', -1)", 'LEFT takes no negative length'],
  ["SELECT YEAR('soon')", 'soon'],
  ["EXEC infor.clear_table('nobody')", 'Unknown object nobody'],
  ["EXEC infor.other('people')", 'EXEC is supported only as'],
])('%j is refused with its cause', (sql, cause) => expect(lake.query(sql)).rejects.toThrow(cause));
