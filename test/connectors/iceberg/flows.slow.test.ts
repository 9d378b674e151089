import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Shop, sqliteDatabase, useDatabases } from '../../engine/privacy/support.js';
import { Erp, invoices, invoiceTable, json, serving } from '../../engine/support.js';
import { fieldsOf, hinted, scan, tableRows, typesOf, withoutOwnFields } from '../../support/iceberg.js';
import { scratchDirectory, startSluice } from '../../support/sluice.js';
import { tracesOf } from '../../support/traces.js';
import { catalogPlace } from './places.js';

const databases = useDatabases();

const destination = { iceberg: { connectionRef: { name: 'out' } } };
const metadataOf = ({ out }: { out: string }, object = 'invoice') => hinted(join(out, object))!;
const rowsOf = ({ out }: { out: string }, object = 'invoice') => tableRows(out, object);

test('a first load appears whole or not at all, however often it is killed, and leaves no temporary file', async () => {
  const wide = `CREATE TABLE invoice (id INTEGER PRIMARY KEY, note TEXT, total INTEGER);
    WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 3000)
    INSERT INTO invoice SELECT id, hex(zeroblob(30000)), id FROM n`;
  const erp = new Erp(wide, { flow: { destination } });
  const env = { TMPDIR: scratchDirectory() };
  const start = (...args: string[]) => startSluice(['run', ...args, '-f', erp.file, '--state', erp.state], { env });
  const commits = () => metadataOf(erp)?.['last-sequence-number'] ?? 0;
  for (const reached of [1, 2]) {
    const running = start();
    await expect.poll(commits, { interval: 5 }).toBeGreaterThanOrEqual(reached);
    await running.stop('SIGKILL');
    erp.exec(`UPDATE invoice SET total = -1 WHERE id = ${reached}; DELETE FROM invoice WHERE id = ${10 + reached}`);
  }
  expect(readdirSync(env.TMPDIR)).toEqual([]);
  expect(await start('--once').ended).toMatchObject({ code: 0 });

  const counts = metadataOf(erp).snapshots.map(
    ({ summary }: any) => summary['total-records'] - summary['total-position-deletes'],
  );
  expect(Math.min(...counts)).toBeGreaterThanOrEqual(2998);
  const { rows } = await json(erp, 'query', 'erp', 'SELECT count(*), count(*) FILTER (total = -1) FROM invoice');
  expect(rows).toEqual([['2998', '2']]);
});

test('changes that wait go in one commit, and a refused row holds up no other', async () => {
  const place = await catalogPlace();
  onTestFinished(place.stop);
  const source = await databases.PostgreSQL(
    `CREATE TABLE invoice (id date PRIMARY KEY, n int); INSERT INTO invoice VALUES ('2026-01-01', 0)`,
  );
  const setting = { destination: place.destination, microBatching: { enabled: false } };
  const shop = new Shop(source, setting, place.manifests.slice(1));
  await shop.runOnce();
  const metadata = () => place.metadata({ object: 'invoice' });
  const running = await serving(shop);
  const insert = (day: number | string) =>
    source.query(`INSERT INTO invoice VALUES (${typeof day === 'number' ? `'2026-01-01'::date + ${day}` : day}, 1)`);
  async function whileHeld(days: (number | string)[]) {
    let release = () => {};
    place.catalog.beforeCommit = () => new Promise<void>((resolve) => (release = resolve));
    for (const day of days) await insert(day);
    await expect
      .poll(async () => (await running.flow())?.outbox)
      .toSatisfy((outbox: any) => outbox?.pendingMessages + outbox?.errorMessages === days.length);
    await expect.poll(() => place.catalog.beforeCommit).toBeUndefined();
    release();
  }

  await whileHeld(Array.from({ length: 60 }, (_, at) => at + 1));
  await running.until({ outbox: { pendingMessages: 0 } });
  expect(await scan(metadata())).toHaveLength(61);
  expect(metadata().snapshots.length).toBeLessThan(20);

  await whileHeld([...Array.from({ length: 12 }, (_, at) => at + 100), `'infinity'`, 200]);
  await running.until({ outbox: { pendingMessages: 0, errorMessages: 1 } });
  expect(await scan(metadata())).toHaveLength(74);
});

test("PostgreSQL's migrations become Iceberg's own, and the table ends equal", async () => {
  const source = await databases.PostgreSQL(`
    CREATE TABLE invoice (id int PRIMARY KEY, note text, total numeric(6,2), old text, n text);
    INSERT INTO invoice VALUES (1, 'a', 1.5, 'x', '7'), (2, 'b', 2, 'y', '8')`);
  const shop = new Shop(source, { destination });
  await shop.runOnce();
  await source.query(`
    ALTER TABLE invoice RENAME note TO remark;
    ALTER TABLE invoice ALTER id TYPE bigint, ALTER total TYPE numeric(12,2), DROP old, ALTER n TYPE int USING n::int * 2, ADD due date DEFAULT '2026-01-02';
    DELETE FROM invoice WHERE id = 2`);
  await shop.runOnce();
  expect(
    fieldsOf(metadataOf(shop))
      .slice(0, 5)
      .map(({ id, name }) => `${id} ${name}`),
  ).toEqual(['1 id', '2 remark', '3 total', '9 n', '10 due']);
  expect(typesOf(metadataOf(shop))).toMatchObject({ id: 'long', total: 'decimal(12, 2)', n: 'int' });
  expect(await rowsOf(shop)).toEqual([{ id: '1', remark: 'a', total: '1.50', n: '14', due: '2026-01-02' }]);

  await source.query(`ALTER TABLE invoice ALTER id TYPE text USING 'K' || id`);
  await shop.runOnce();
  expect(await rowsOf(shop)).toMatchObject([{ id: 'K1', n: '14' }]);
  await shop.succeed('verify', 'erp');
  expect((await shop.report()).tables[0]).toMatchObject({ historyColumns: expect.arrayContaining(['old']) });
});

test('a rollback by another engine is found and repaired, a truncation is swept, and a removed table is filled again', async () => {
  const source = await databases.PostgreSQL(`
    CREATE TABLE invoice (id int PRIMARY KEY, note text); INSERT INTO invoice VALUES (1, 'a'), (2, 'b'), (3, 'c')`);
  const shop = new Shop(source, { destination });
  await shop.runOnce();
  const first = metadataOf(shop)['current-snapshot-id'];
  await source.query(
    `UPDATE invoice SET note = 'A' WHERE id = 1; DELETE FROM invoice WHERE id = 2; INSERT INTO invoice VALUES (4, 'd')`,
  );
  await shop.runOnce();
  const expected = await rowsOf(shop);
  const folder = join(shop.out, 'invoice/metadata');
  const next = Number(readFileSync(join(folder, 'version-hint.text'), 'utf8')) + 1;
  const rolledBack = {
    ...metadataOf(shop),
    'current-snapshot-id': first,
    refs: { main: { 'snapshot-id': first, type: 'branch' } },
  };
  writeFileSync(join(folder, `v${next}.metadata.json`), JSON.stringify(rolledBack));

  expect((await json(shop, 'verify', 'erp', '--repair')).tables).toMatchObject([
    { missing: 1, different: 1, leftOver: 1 },
  ]);
  await shop.runOnce();
  expect(await rowsOf(shop)).toEqual(expected);

  await source.query(`TRUNCATE invoice; INSERT INTO invoice VALUES (3, 'C'), (5, 'e')`);
  await shop.runOnce();
  expect(await rowsOf(shop)).toEqual([
    { id: '3', note: 'C' },
    { id: '5', note: 'e' },
  ]);

  rmSync(join(shop.out, 'invoice'), { recursive: true });
  await source.query(`INSERT INTO invoice VALUES (6, 'f')`);
  await shop.runOnce();
  expect((await rowsOf(shop)).map(({ id }) => id)).toEqual(['3', '5', '6']);
});

test('the tables of several schemas appear in their one object together', async () => {
  const schemas = ['a', 'b', 'c'].map(
    (name) =>
      `CREATE SCHEMA ${name}; CREATE TABLE ${name}.invoice (id int PRIMARY KEY); INSERT INTO ${name}.invoice VALUES (1)`,
  );
  const source = await databases.PostgreSQL(schemas.join(';'));
  const shop = new Shop(source, { destination, source: { tables: [{ name: '*.invoice', schemaColumn: 'tenant' }] } });
  await shop.runOnce();
  expect(withoutOwnFields(await scan(metadataOf(shop), metadataOf(shop).snapshots[0]['snapshot-id']))).toHaveLength(3);
});

test.for(['Position', 'Rewrite'])(
  'an erasure leaves no trace in any file or snapshot (deletes: %s)',
  async (deletes) => {
    const source = sqliteDatabase(`
    CREATE TABLE customer (id text PRIMARY KEY, name text, ssn text, born date);
    INSERT INTO customer VALUES ('GONE-1', 'GONE-Ann', 'SSN-1', '2001-01-01'), ('bo', 'Bo', 'SSN-2', 'SSN-3');
    WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 50) INSERT INTO customer SELECT id, 'x', 'SSN', NULL FROM n`);
    const shop = new Shop(source, { destination: { iceberg: { ...destination.iceberg, deletes } } });
    await shop.runOnce();
    await source.query(`UPDATE customer SET name = name || '2' WHERE name <> 'x'`);
    await shop.runOnce();
    await shop.expectRefusal('erase erp customer --key GONE-1 --yes', 'The source still has 1 of these keys');
    await source.query(`DELETE FROM customer WHERE id = 'GONE-1'`);
    expect(await tracesOf(/GONE-Ann/, shop.out)).not.toEqual([]);

    expect((await shop.succeed('erase', 'erp', 'customer', '--key', 'GONE-1', '--yes')).stdout).toMatch(
      /earlier snapshots are not counted/,
    );
    await shop.expectNoTrace(/GONE/);
    shop.change({ transforms: [{ object: 'customer', excludeColumns: ['ssn', 'born'] }] });
    await shop.succeed('erase', 'erp', 'customer', '--column', 'ssn', 'born', '--yes');
    await shop.expectNoTrace(/GONE|SSN/);
    expect((await rowsOf(shop, 'customer')).at(-1)).toEqual({ id: 'bo', name: 'Bo2' });
    await shop.succeed('verify', 'erp');
  },
);

test.for(['Iceberg', 'Ndjson', 'Csv', 'Parquet'])(
  'sluice query shows the current rows of %s, with exact sums',
  async (format) => {
    const source = await databases.PostgreSQL(`
    CREATE TABLE "In*voice" (id int PRIMARY KEY, total numeric(20,2), note text); CREATE TABLE empty (id int PRIMARY KEY);
    INSERT INTO "In*voice" VALUES (1, 90071992547409.93, NULL), (2, 5, 'gone'), (3, 0.01, 'old')`);
    const shop = new Shop(source, {
      destination: format === 'Iceberg' ? destination : { files: { ...destination.iceberg, format } },
    });
    await shop.runOnce();
    await source.query(`DELETE FROM "In*voice" WHERE id = 2; UPDATE "In*voice" SET note = 'new' WHERE id = 3`);
    await shop.runOnce();
    const sql =
      'SELECT sum(total) AS total, max(note) AS note, (SELECT count(*) FROM empty) AS none, NULL AS nothing FROM "In*voice"';
    expect((await shop.succeed('query', 'erp', sql)).stdout).toMatch(
      /^total +note +none +nothing\n90071992547409\.94 +new +0 +NULL\n\n1 row\n$/,
    );
  },
);

test("a query only reads, and only the flow's objects", async () => {
  const erp = new Erp(invoiceTable() + invoices(1, 10), { flow: { destination } });
  await erp.runOnce();
  const outside = join(erp.directory, 'outside');
  mkdirSync(outside);
  writeFileSync(join(outside, 'note.csv'), 'a\n1\n');
  const refusals = {
    [`COPY invoice TO '${outside}/copy.csv'`]: /one SELECT|Permission/,
    'SELECT 1; DROP VIEW invoice': /one SELECT/,
    [`FROM '${outside}/note.csv'`]: /Permission/,
    'FROM invoce': /invoce does not exist/,
  };
  for (const [sql, cause] of Object.entries(refusals))
    expect(await erp.sluice('query', 'erp', sql)).toMatchObject({ code: 2, stderr: expect.stringMatching(cause) });
  expect(readdirSync(outside)).toEqual(['note.csv']);
  expect(await json(erp, 'query', 'erp', 'SELECT id FROM invoice ORDER BY id', '--limit', '2')).toEqual({
    columns: ['id'],
    rows: [['1'], ['2']],
    hasMore: true,
  });
  expect((await json(erp, 'query', 'erp', 'SHOW TABLES')).rows).toEqual([['invoice']]);
});
