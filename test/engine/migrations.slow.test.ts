import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { lakeForTest } from '../support/infor.js';
import { run } from '../support/programs.js';
import { filesOf } from '../support/records.js';
import { connection } from '../support/sluice.js';
import { currentParquet, duck } from '../support/traces.js';
import { type Database, into, Shop, sqliteDatabase, useDatabases } from './privacy/support.js';
import { inStore, json } from './support.js';

const databases = useDatabases();

const CLIENTS = `
  CREATE TABLE client (id int PRIMARY KEY, ssn text, note text, name text);
  INSERT INTO client VALUES (1, 's', 'n', 'Ann'), (2, 's', 'n', 'Bo')`;

const present = (rows: object[]) =>
  rows.map((row) =>
    Object.fromEntries(
      Object.entries(row).flatMap(([name, value]) =>
        value === null || name.startsWith('_') ? [] : [[name, String(value)]],
      ),
    ),
  );

/** A flow into each destination that can be read back, and the current rows of its object `client`. */
const DESTINATIONS = {
  async files(source: Database) {
    const shop = new Shop(source);
    return { shop, current: async () => present(shop.rows('client')) };
  },
  async 'a database'(source: Database) {
    const mirror = await databases.PostgreSQL();
    const shop = new Shop(source, { destination: into.mirror }, mirror.manifests('mirror'));
    return { shop, current: async () => present(await mirror.query('SELECT * FROM client ORDER BY id')) };
  },
  async 'the lake'(source: Database) {
    const { lake, manifests } = await lakeForTest();
    const shop = new Shop(source, { destination: into.lake }, manifests());
    return { shop, current: async () => present(await lake.query('SELECT * FROM client ORDER BY id')) };
  },
};

describe.each(Object.entries(DESTINATIONS))('into %s', (place, open) => {
  test('a dropped, a renamed and an excluded column leave the current state', async () => {
    const { shop, current } = await open(await databases.PostgreSQL(CLIENTS));
    await shop.runOnce();
    await shop.source.query('ALTER TABLE client DROP note');
    await shop.runOnce();
    expect((await current())[0]).toEqual({ id: '1', ssn: 's', name: 'Ann' });
    await shop.source.query('ALTER TABLE client RENAME name TO label');
    shop.change({ transforms: [{ object: 'client', excludeColumns: ['ssn'] }] });
    await shop.runOnce();
    expect((await current())[0]).toEqual({ id: '1', label: 'Ann' });
    await shop.succeed('verify', 'erp');
    const { historyColumns } = (await shop.report()).tables[0];
    expect(historyColumns?.sort()).toEqual(place === 'a database' ? undefined : ['name', 'note', 'ssn']);
  });

  test('a renamed table, and then a renamed database, take their object over', async () => {
    const { shop, current } = await open(sqliteDatabase(CLIENTS));
    await shop.runOnce();
    await shop.source.query('ALTER TABLE client RENAME TO customer; DELETE FROM customer WHERE id = 2');
    shop.change({ source: { tables: [{ name: 'customer', objectName: 'client' }] } });
    await shop.succeed('check');
    await shop.runOnce();
    expect(await current()).toMatchObject([{ name: 'Ann' }]);

    const [{ spec }] = shop.source.manifests('erp') as any[];
    await shop.source.query(`INSERT INTO customer VALUES (3, 's', 'n', 'Cy'); DELETE FROM customer WHERE id = 1`);
    const path = join(shop.directory, 'moved.db');
    copyFileSync(spec.sqlite.path, path);
    shop.source.manifests = (name) => [connection(name, { sqlite: { path } })];
    shop.change({});
    await shop.runOnce();
    expect(await current()).toMatchObject([{ name: 'Cy' }]);
    await shop.succeed('verify', 'erp');
    expect((await shop.report()).abandonedObjects).toBeUndefined();
  });
});

test('verify finds the values of a column that is no longer published', async () => {
  const mirror = sqliteDatabase();
  const shop = new Shop(sqliteDatabase(CLIENTS), { destination: into.mirror }, mirror.manifests('mirror'));
  await shop.runOnce();
  shop.change({ transforms: [{ object: 'client', excludeColumns: ['ssn'] }] });
  await shop.runOnce();
  await mirror.query(`UPDATE client SET ssn = 's' WHERE id = 1`);
  expect(await json(shop, 'verify', 'erp', '--repair')).toMatchObject({ different: 1 });
  await shop.runOnce();
  expect(await mirror.query('SELECT id FROM client WHERE ssn NOTNULL')).toEqual([]);
});

test('in the lake a retyped column gets a property beside the old one, and a time stays a time', async () => {
  const { lake, manifests } = await lakeForTest();
  const source = await databases.PostgreSQL(`
    CREATE TABLE t (id int PRIMARY KEY, flag int, seen timestamptz); INSERT INTO t VALUES (1, 1, '2026-01-02 03:04Z'), (2, 0, NULL)`);
  const shop = new Shop(source, { destination: into.lake }, manifests());
  await shop.runOnce();
  await source.query(
    'ALTER TABLE t ALTER flag TYPE boolean USING flag = 1, ALTER seen TYPE date; DELETE FROM t WHERE id = 2',
  );
  await shop.runOnce();
  expect(await lake.query('SELECT id, flag, flag_boolean, year(seen) AS year FROM t')).toEqual([
    { id: 1, flag_boolean: true, year: 2026 },
  ]);
  expect((await lake.definition('t')).schema.properties.flag.oneOf[0]).toEqual({ type: 'integer' });
  expect((await shop.report()).warnings).toContainEqual(expect.stringContaining('its values in flag_boolean'));
  await shop.succeed('verify', 'erp');

  await source.query('ALTER TABLE t ALTER flag TYPE int USING 7, ADD flag_boolean text DEFAULT 8');
  await shop.runOnce();
  expect(await lake.query('SELECT flag, flag_boolean, flag_boolean_text FROM t')).toEqual([
    { flag: 7, flag_boolean_text: '8' },
  ]);
  await shop.succeed('verify', 'erp');
});

test('messages that a reload has superseded go away, and their deletes are made up for', async () => {
  const mirror = await databases.PostgreSQL();
  const source = sqliteDatabase('CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)');
  const shop = new Shop(source, { destination: into.mirror }, mirror.manifests('mirror'));
  await shop.runOnce();
  await source.query('ALTER TABLE t ADD xmin int; UPDATE t SET xmin = 5; DELETE FROM t WHERE id = 2');
  await shop.expectRefusal('run --once', 'Rename it in transforms');
  shop.change({ transforms: [{ object: 't', rename: { xmin: 'lowest' } }] });
  await shop.runOnce();
  expect(await mirror.query('SELECT id::int, lowest::int FROM t')).toEqual([{ id: 1, lowest: 5 }]);
});

test('errors --discard takes a table, or all', async () => {
  const shop = new Shop(
    sqliteDatabase(
      ['a', 'b', 'c']
        .map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY); INSERT INTO ${name} VALUES (1);`)
        .join(''),
    ),
  );
  writeFileSync(shop.out, '');
  await shop.expectRefusal('run --once', '3 messages are in Error');
  await shop.expectRefusal('errors erp --discard', '--table NAME or --all');
  await shop.expectRefusal('errors erp --discard --table d', 'no table d');
  await shop.succeed('errors', 'erp', '--discard', '--table', 'b');
  expect((await json(shop, 'errors', 'erp')).map(({ table }: any) => table)).toEqual(['a', 'c']);
  expect((await shop.succeed('errors', 'erp', '--discard', '--all')).stdout).toContain('Discarded 2 messages');
  expect((await shop.report()).tables.map(({ gap }) => gap?.reason)).toEqual(['Discarded', 'Discarded', 'Discarded']);
});

test('a Parquet column has one type in every file, whatever its values and its source do', async () => {
  const source = await databases.PostgreSQL(`
    CREATE TABLE t (id int PRIMARY KEY, due date, total numeric, tags text[], sizes numeric(4,1)[], n int);
    INSERT INTO t VALUES (1, '2026-01-02', 1.5, '{a,"b,c",NULL}', '{1.5}', 1)`);
  const shop = new Shop(source, { destination: into.files('Parquet') });
  await shop.runOnce();
  await source.query(`
    INSERT INTO t VALUES (2, 'infinity', 0.0000000000000000014, '{{a},{b}}', '{NaN,2}', 2), (3, NULL, 'NaN', '{}', NULL, 3);
    ALTER TABLE t ALTER n TYPE numeric(6,2); UPDATE t SET n = 2.5 WHERE id = 2`);
  await shop.runOnce();

  const schemas = await duck(
    `SELECT DISTINCT name, type, logical_type FROM parquet_schema('${shop.out}/t/*/*') WHERE name IN ('due', 'total', 'n')`,
  );
  expect(schemas).toHaveLength(3);
  const rows = await duck(
    `SELECT due, tags, sizes::DOUBLE[] AS sizes, n, _rescued FROM ${currentParquet(shop.out, 't')} ORDER BY id`,
  );
  expect(rows.map((row) => ({ ...row, _rescued: JSON.parse(row._rescued) }))).toEqual([
    { due: '2026-01-02', tags: ['a', 'b,c', null], sizes: [1.5], n: '1', _rescued: null },
    {
      due: '9999-12-31',
      tags: null,
      sizes: [null, 2],
      n: '3',
      _rescued: {
        due: 'infinity',
        total: '0.0000000000000000014',
        tags: '[["a"],["b"]]',
        sizes: '["NaN",2.0]',
        n: '2.50',
      },
    },
    { due: null, tags: [], sizes: null, n: '3', _rescued: { total: 'NaN' } },
  ]);
  expect(await duck(`SELECT sum(total) AS sum FROM ${currentParquet(shop.out, 't')}`)).toEqual([
    { sum: '1.500000000000000001' },
  ]);
  expect((await shop.report()).tables[0].rescuedRecords).toBeGreaterThanOrEqual(2);
  await shop.succeed('verify', 'erp');
});

test('an object with Parquet files of the first release keeps their types', async () => {
  const source = await databases.PostgreSQL(
    'CREATE TABLE t (id int PRIMARY KEY, due date, total numeric, tags text[])',
  );
  const shop = new Shop(source, { destination: into.files('Parquet') });
  mkdirSync(shop.out);
  await run('tar', ['xzf', fileURLToPath(new URL('parquet-format-1.tar.gz', import.meta.url)), '-C', shop.out]);
  const claim = join(shop.out, '.sluice/objects/t/claim.json');
  const [{ name }] = await source.query('SELECT current_database() AS name');
  writeFileSync(claim, readFileSync(claim, 'utf8').replace(/postgres:\w+/, `postgres:${name}`));
  await source.query(`INSERT INTO t VALUES (1, '2026-01-02', 1.50, '{a}'), (2, 'infinity', 2, '{b}')`);
  await shop.runOnce();

  expect(filesOf(shop.out, 't').length).toBeGreaterThan(1);
  const types = await duck(
    `SELECT DISTINCT typeof(due) || ' ' || typeof(total) || ' ' || typeof(tags) AS types FROM ${currentParquet(shop.out, 't')}`,
  );
  expect(types).toEqual([{ types: 'DATE VARCHAR JSON' }]);
  await shop.succeed('verify', 'erp');
});

test.for([
  ['MariaDB', 'PostgreSQL', ["'0000-00-00 00:00:00'"], [null]],
  ['SQLite', 'PostgreSQL', ['1767225600', '1767225600000', "'2026-01-01 02:00+02:00'", "'soon'"], [1, 1, 1, null]],
  ['SQLite', 'MariaDB', ['2461041.5', "'2026-01-01T00:00:00.000000001'", "'2026-02-30 00:00:00'"], [1, 1, null]],
] as const)('from %s, odd times reach %s, with their text in _rescued', async ([from, to, values, atNewYear]) => {
  const rows = ["'2026-01-01 00:00:00'", ...values].map((value, id) => `(${id}, ${value})`);
  const source = await databases[from](
    `CREATE TABLE t (id int PRIMARY KEY, seen DATETIME); INSERT INTO t VALUES ${rows.join()}`,
  );
  const mirror = await databases[to]();
  const transforms = [{ object: 't', calculatedFields: { text: 'string(row.seen)' } }];
  const shop = new Shop(source, { destination: into.mirror, transforms }, mirror.manifests('mirror'));
  await shop.runOnce();

  const stored = () =>
    mirror.query(
      `SELECT CASE WHEN seen = '2026-01-01' THEN 1 WHEN seen IS NOT NULL THEN 0 END AS near, text, _rescued FROM t ORDER BY id`,
    );
  const [ordinary, ...odd] = await stored();
  expect(ordinary._rescued).toBeNull();
  expect(odd.map(({ near }) => near && Number(near))).toEqual(atNewYear);
  const exact = odd.map(({ _rescued }) => (typeof _rescued === 'string' ? JSON.parse(_rescued) : _rescued).seen);
  expect(exact).toEqual(values.map((value) => value.replaceAll("'", '')));
  expect(odd[0].text).toBe(exact[0]);
  expect((await shop.succeed('status')).stdout).toMatch(
    new RegExp(`In ${values.length} records?, a value did not fit`),
  );
  await shop.succeed('verify', 'erp');

  await source.query(`UPDATE t SET seen = '2026-01-01 00:00:00'`);
  await shop.runOnce();
  expect((await stored()).filter(({ _rescued }) => _rescued)).toEqual([]);
});

test.for(['PostgreSQL', 'MariaDB', 'SQLite'] as const)(
  'check and status name a table that appears in %s',
  async (engine) => {
    const shop = new Shop(await databases[engine](`${CLIENTS}; CREATE TABLE old (id int)`), {
      source: { tables: [{ name: 'client' }] },
    });
    await shop.runOnce();
    await shop.source.query('CREATE TABLE refund (id int PRIMARY KEY)');
    await shop.runOnce();
    expect((await shop.succeed('status')).stdout).toMatch(/Not published: (\w+\.)?refund\./);
    expect((await shop.succeed('check')).stdout).toMatch(/Not published: (\w+\.)?old, (\w+\.)?refund\./);
    shop.change({ source: { tables: [{ name: 'client' }], excludeTables: ['refund'] } });
    await shop.runOnce();
    expect((await shop.report()).unlistedTables).toBeUndefined();
  },
);

test.for(['PostgreSQL', 'MariaDB', 'SQLite'] as const)(
  '%s keeps tombstones only while an older message may arrive',
  async (engine) => {
    const mirror = await databases[engine]();
    const source = sqliteDatabase(`
    CREATE TABLE t (id int PRIMARY KEY, n int);
    WITH RECURSIVE s(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM s WHERE id < 12000) INSERT INTO t SELECT id, 0 FROM s`);
    const shop = new Shop(source, { destination: into.mirror }, mirror.manifests('mirror'));
    const count = async (table: string) => Number((await mirror.query(`SELECT count(*) AS n FROM ${table}`))[0].n);
    await shop.runOnce();
    const refusing = {
      PostgreSQL: ['ALTER TABLE t ADD CONSTRAINT zero CHECK (n = 0)', 'ALTER TABLE t DROP CONSTRAINT zero'],
      MariaDB: ['ALTER TABLE t ADD CONSTRAINT zero CHECK (n = 0)', 'ALTER TABLE t DROP CONSTRAINT zero'],
      SQLite: [`CREATE TRIGGER zero BEFORE INSERT ON t BEGIN SELECT RAISE(ABORT, 'no'); END`, 'DROP TRIGGER zero'],
    }[engine];
    await mirror.query(refusing[0]);
    await source.query('UPDATE t SET n = 1 WHERE id = 1');
    await shop.expectRefusal('run --once', 'in Error');
    await source.query('DELETE FROM t WHERE id > 1');
    await shop.expectRefusal('run --once', 'in Error');
    expect(await count('_sluice_tombstones')).toBe(11_999);

    await mirror.query(refusing[1]);
    await shop.runOnce();
    expect([await count('t'), await count('_sluice_tombstones')]).toEqual([1, 0]);
  },
);

test('deletes that nothing older can follow write no tombstones at all', async () => {
  const mirror = await databases.SQLite();
  const source = sqliteDatabase('CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)');
  const shop = new Shop(source, { destination: into.mirror }, mirror.manifests('mirror'));
  await shop.runOnce();
  await source.query('DELETE FROM t WHERE id = 1');
  await shop.runOnce();
  await mirror.query(`CREATE TRIGGER none BEFORE INSERT ON _sluice_tombstones BEGIN SELECT RAISE(ABORT, 'no'); END`);
  await source.query('DELETE FROM t WHERE id = 2');
  await shop.runOnce();
  expect(await mirror.query('SELECT id FROM t')).toHaveLength(1);
});

test('the store forgets the schemas that nothing has any more', async () => {
  const shop = new Shop(sqliteDatabase(CLIENTS));
  for (const name of ['a', 'b', 'c']) {
    await shop.source.query(`ALTER TABLE client ADD ${name} int`);
    await shop.runOnce();
  }
  await shop.runOnce();
  expect(inStore(shop, 'select count(*) from schemas')).toBe(1);
});
