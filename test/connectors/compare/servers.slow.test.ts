import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Database } from '../../engine/privacy/support.js';
import { startMariaDb, type TestMariaDb } from '../../support/mariadb.js';
import { startPostgres } from '../../support/postgres.js';
import { startProxy } from '../../support/proxy.js';
import { databaseConnection, secret } from '../../support/sluice.js';
import { usePostgres } from '../postgres/support.js';
import { Compared, comparesAnything, JOIN, SALES } from './support.js';

const postgres = usePostgres({ settings: { wal_level: 'replica' } });
let mariadb: TestMariaDb;
beforeAll(async () => void (mariadb = await startMariaDb()));
afterAll(() => mariadb?.stop());

const asUser = (url: string, user: string) => url.replace(/\/\/[^@]*@/, `//${user}:secret@`);

async function onPostgres(sql: string, route = (url: string) => url): Promise<Database> {
  const database = await postgres.createDatabase(sql);
  const reader = `reader_${database.name}`;
  await database.query(
    `CREATE ROLE ${reader} LOGIN PASSWORD 'secret'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO ${reader}`,
  );
  const manifests = (name: string) => databaseConnection(name, 'postgres', route(asUser(database.url, reader)));
  return { manifests, capture: 'Compare', query: (text) => database.query(text) };
}

async function onMariaDb(sql: string): Promise<Database> {
  const database = await mariadb.createDatabase(sql);
  const reader = `reader_${database.name}`;
  await database.query(`CREATE USER ${reader} IDENTIFIED BY 'secret'; GRANT SELECT ON ${database.name}.* TO ${reader}`);
  const manifests = (name: string) => databaseConnection(name, 'mysql', asUser(database.url, reader));
  return { manifests, capture: 'Compare', query: (text) => database.query(text) };
}

comparesAnything('PostgreSQL', onPostgres);
comparesAnything('MariaDB', onMariaDb);

test.each([
  [
    'PostgreSQL',
    onPostgres,
    `CREATE TABLE kinds (id numeric(6, 2), at timestamptz, raw bytea, tags int[], note text, real float8, PRIMARY KEY (id, at));
     INSERT INTO kinds VALUES (1.5, '2026-01-02 03:04:05.5+01', '\\x00ff', '{1,2}', E'a\\tb\\\\N\\n', 0.1), (2, '2026-01-01Z', NULL, NULL, NULL, NULL)`,
  ],
  [
    'MariaDB',
    onMariaDb,
    `CREATE TABLE kinds (id decimal(6, 2), at timestamp(3), raw varbinary(9), big bigint unsigned, flag bit(1), note text,
       single float, day date, spot point, kind enum('a'), PRIMARY KEY (id, at));
     INSERT INTO kinds VALUES (1.5, '2026-01-02 03:04:05.5', x'00ff', 18446744073709551615, 1, 'é🙂', 1.1, '2026-01-31', POINT(1, 2), 'a');
     INSERT INTO kinds (id, at) VALUES (2, '2026-01-01')`,
  ],
])('%s: a query gives values and deletes as its table does', async (_, create, sql) => {
  const database = await create(sql);
  const key = ['id', 'at'];
  const shop = new Compared(database, [{ name: 'kinds' }, { name: 'same', query: 'SELECT * FROM kinds', key }]);
  await shop.runOnce();
  await database.query('DELETE FROM kinds WHERE id = 2');
  await shop.runOnce();
  expect(shop.rows('kinds', key)).toMatchObject([{ id: '1.50', raw: 'AP8=' }]);
  expect(shop.rows('same', key)).toEqual(shop.rows('kinds', key));
});

test.each([
  ['PostgreSQL', onPostgres, 'SELECT id FROM item WHERE pg_sleep(pause) IS NOT NULL'],
  ['MariaDB', onMariaDb, 'SELECT id FROM item WHERE SLEEP(pause) = 0'],
])('%s: a read past its time limit deletes nothing', async (_, create, query) => {
  const database = await create(
    'CREATE TABLE item (id int PRIMARY KEY, pause int); INSERT INTO item VALUES (1, 0), (2, 0)',
  );
  const shop = new Compared(database, [{ name: 'slow', query, key: ['id'] }]);
  await shop.runOnce();
  await database.query('UPDATE item SET pause = 600 WHERE id = 2');
  shop.change({ source: { tables: [{ name: 'slow', query, key: ['id'] }], timeout: '300ms' } });
  await shop.expectRefusal('run --once', 'slow was not read within 300ms');
  expect(shop.count('slow')).toBe(2);
});

test('MariaDB: a character that Unicode lacks sets its row aside, and is never a question mark', async () => {
  const database = await onMariaDb(`CREATE TABLE item (id int PRIMARY KEY, note varchar(9) CHARSET cp1250);
    INSERT INTO item VALUES (1, 'why?'), (2, x'6181')`);
  const shop = new Compared(database, [{ name: 'item' }, { name: 'same', query: 'SELECT * FROM item', key: ['id'] }]);
  await shop.expectRefusal('run --once', 'not valid text');
  for (const object of ['item', 'same']) expect(shop.rows(object)).toEqual([{ id: '1', note: 'why?' }]);
});

test('PostgreSQL: a function cannot write, and its error shows no value', async () => {
  const database = await onPostgres(`
    CREATE TABLE item (id int PRIMARY KEY, note text); INSERT INTO item VALUES (1, 'PRIVATE');
    CREATE FUNCTION purge() RETURNS int SECURITY DEFINER LANGUAGE plpgsql AS 'BEGIN DELETE FROM item; RETURN 1; END'`);
  const shop = new Compared(database, [
    { name: 'purging', query: 'SELECT purge()' },
    { name: 'casting', query: 'SELECT note::int FROM item' },
  ]);
  await shop.expectRefusal('run --once', 'failed (SQLSTATE');
  expect((await shop.report()).tables.map(({ problem }) => problem?.reason)).toEqual(['QueryFailed', 'QueryFailed']);
  expect(await database.query('SELECT id FROM item')).toHaveLength(1);
  await shop.expectNoTrace(/PRIVATE/);
});

test('PostgreSQL: a read whose connection is lost is made again', async ({ onTestFinished }) => {
  const proxy = await startProxy(postgres.port);
  onTestFinished(() => proxy.stop());
  const database = await onPostgres(
    'CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (1), (2)',
    proxy.route,
  );
  const shop = new Compared(database, [{ name: 'item' }]);
  await shop.runOnce();
  await database.query('DELETE FROM item WHERE id = 1');
  proxy.inject({ kind: 'loseReply', when: /COPY/, times: 1 });
  expect([await shop.published('item'), proxy.strikes]).toEqual([[1], 1]);
  expect(shop.rows('item')).toEqual([{ id: '2' }]);
});

test('PostgreSQL: a read replica serves, and a shared store keeps the snapshot', async ({ onTestFinished }) => {
  const replica = await startPostgres();
  onTestFinished(() => replica.stop());
  const database = await replica.createDatabase(SALES);
  await replica.restart('fast', (data) => writeFile(join(data, 'standby.signal'), ''));
  expect(await database.query('SELECT pg_is_in_recovery() AS standby')).toEqual([{ standby: true }]);
  const source = {
    ...database,
    capture: 'Compare',
    manifests: (name: string) => databaseConnection(name, 'postgres', database.url),
  };
  const publisher = { state: { postgres: { urlSecretRef: { name: 'store', key: 'url' } } } };
  const store = secret('store', { url: (await postgres.createDatabase()).url });
  const shop = new Compared(source, [{ name: 'billed', query: JOIN, key: ['id'] }], { publisher }, [store]);
  expect(await shop.published('billed')).toEqual([3]);
  await replica.restart('fast', (data) => rm(join(data, 'standby.signal')));
  await database.query('DELETE FROM invoice WHERE id > 1');
  expect([await shop.published('billed'), await shop.published('billed')]).toEqual([[2], [0]]);
});
