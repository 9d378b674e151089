import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { serving } from '../../engine/support.js';
import { filesOf } from '../../support/records.js';
import { manifestsFor, publishing, usePostgres } from './support.js';

const server = usePostgres();

const INVOICE = `CREATE TABLE invoice (id int PRIMARY KEY, note text); INSERT INTO invoice VALUES (1, 'a'), (2, 'b');`;
const SWAP = `CREATE TABLE fresh (id int PRIMARY KEY, note text); INSERT INTO fresh VALUES (1, 'a'), (2, 'c'), (3, 'd');`;
const ONLY_INVOICE = { source: { tables: [{ name: 'invoice' }] } };

test('a column that was added, filled and renamed between two runs arrives under its present name', async () => {
  const database = await server.createDatabase(INVOICE);
  const project = publishing(database);
  await project.runOnce();
  await database.query(
    `ALTER TABLE invoice ADD vta int; UPDATE invoice SET vta = 19; ALTER TABLE invoice RENAME vta TO vat`,
  );
  await project.runOnce();
  expect(project.rows('invoice')).toMatchObject([{ vat: '19' }, { vat: '19' }]);
});

test('a column that excludeColumnTypes no longer covers is loaded', async () => {
  const database = await server.createDatabase(INVOICE);
  const project = publishing(database, { source: { excludeColumnTypes: ['LongText'] } });
  await project.runOnce();
  await database.query('ALTER TABLE invoice ALTER note TYPE varchar');
  await project.runOnce();
  expect(project.rows('invoice')).toMatchObject([{ note: 'a' }, { note: 'b' }]);
});

const GUARDS: [string, object][] = [
  ['excludeColumns', { excludeColumns: ['note'] }],
  ['includeColumns', { includeColumns: ['id'] }],
  ['filter', { filter: 'row.note == "a"' }],
];

test.each(GUARDS)('another objectName does not slip a table past its %s', async (_, steps) => {
  const database = await server.createDatabase(INVOICE);
  const flow = { transforms: [{ object: 'invoice', ...steps }] };
  const project = publishing(database, { flow });
  await project.runOnce();
  const source = { tables: [{ name: 'public.*', objectName: '{schema}_{table}' }] };
  project.write(manifestsFor(database, project.out, { flow, source }));
  const { code } = await project.sluice('run', '--once');
  expect(project.records('public_invoice')).toEqual([]);
  expect(code).toBe(1);
  flow.transforms[0].object = 'public_invoice';
  project.write(manifestsFor(database, project.out, { flow, source }));
  await project.runOnce();
  expect(project.rows('public_invoice')).toEqual(project.rows('invoice'));
});

test('with no publisher running, verify reads the table and the columns that there are now', async () => {
  const database = await server.createDatabase(INVOICE);
  const project = publishing(database, ONLY_INVOICE);
  await project.runOnce();
  const verify = async () => JSON.parse((await project.sluice('verify', 'erp', '-o', 'json')).stdout);
  await database.query('ALTER TABLE invoice ADD vat int; UPDATE invoice SET vat = 19 WHERE id = 1');
  expect.soft(await verify()).toMatchObject({ different: 1 });
  await database.query(`${SWAP} ALTER TABLE invoice RENAME TO former; ALTER TABLE fresh RENAME TO invoice`);
  expect(await verify()).toMatchObject({ different: 1, missing: 1, leftOver: 0 });
});

test('with no publisher running, verify names a table that is yet to be loaded', async () => {
  const database = await server.createDatabase(INVOICE);
  const project = publishing(database);
  await project.runOnce();
  await database.query(SWAP);
  const { code, stdout, stderr } = await project.sluice('verify', 'erp');
  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('public.fresh is not loaded yet')]);
});

test('a repair deletes no row of a table that is swapped while it is compared', async () => {
  const database = await server.createDatabase(INVOICE);
  const project = publishing(database, ONLY_INVOICE);
  await project.runOnce();
  await (await serving(project)).until({ phase: 'Running' });
  const migration = await database.connect();
  await migration.query(`BEGIN; ${SWAP} DROP TABLE invoice; ALTER TABLE fresh RENAME TO invoice`);
  const verifying = project.sluice('verify', 'erp', '--repair', '-o', 'json');
  await expect.poll(() => database.query('SELECT FROM pg_locks WHERE NOT granted')).toHaveLength(1);
  await migration.query('COMMIT');
  expect.soft(JSON.parse((await verifying).stdout)).toMatchObject({ leftOver: 0, problem: { reason: 'TableChanged' } });
  await project.expectEqual('invoice');
  expect(project.records('invoice').filter((record) => record._deleted)).toEqual([]);
});

test('after a key is retyped, a row outranks the delete of its former spelling', async () => {
  const database = await server.createDatabase(INVOICE);
  const project = publishing(database);
  await project.runOnce();
  await database.query('ALTER TABLE invoice ALTER id TYPE text');
  await project.runOnce();
  await project.expectEqual('invoice');
  await project.succeed('verify', 'erp');
});

test('repairs a row whose key is an array', async () => {
  const database = await server.createDatabase(`
    CREATE TABLE account (path int[], tags text[], PRIMARY KEY (path, tags));
    INSERT INTO account VALUES ('{1,2}', '{"a,b"}')`);
  const project = publishing(database);
  await project.runOnce();
  for (const file of filesOf(project.out, 'account')) rmSync(file);
  await project.sluice('verify', 'erp', '--repair');
  await project.runOnce();
  expect(project.records('account')).toMatchObject([{ path: ['1', '2'], tags: ['a,b'] }]);
});

test.each(GUARDS)('a table that is renamed does not slip past its %s', async (_, steps) => {
  const database = await server.createDatabase(`${INVOICE} CREATE TABLE memo (id int PRIMARY KEY, note text)`);
  const project = publishing(database, { flow: { transforms: [{ object: 'invoice', ...steps }] } });
  await project.runOnce();
  await database.query('ALTER TABLE invoice RENAME TO bill');
  const { stderr } = await project.sluice('run', '--once');
  expect(project.records('bill')).toEqual([]);
  expect(stderr).toContain('{object: bill} publishes all of it');
  await database.query('DROP TABLE bill');
  await project.runOnce();
});

test('a filter sees a char(n) without its padding', async () => {
  const database = await server.createDatabase(`
    CREATE TABLE invoice (id int PRIMARY KEY, status char(8), note varchar(8));
    INSERT INTO invoice VALUES (1, 'draft', 'a '), (2, 'open', 'a ')`);
  const filter = "row.status != 'draft' && row.note == 'a '";
  const project = publishing(database, { flow: { transforms: [{ object: 'invoice', filter }] } });
  await project.runOnce();
  expect(project.rows('invoice')).toMatchObject([{ id: '2', status: 'open    ' }]);
});
