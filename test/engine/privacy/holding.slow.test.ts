import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { billing, client, sales, shop as restShop, tokens } from '../../connectors/hub/support.js';
import { readRecords, readState } from '../../support/records.js';
import { connection, flow, Project, publisher } from '../../support/sluice.js';
import { json, serving } from '../support.js';
import { hashOf, into, Shop, sqliteDatabase, useDatabases } from './support.js';

const databases = useDatabases();

const SHOP = `
  CREATE TABLE customer (id int PRIMARY KEY, ssn varchar(20), name varchar(40)); INSERT INTO customer VALUES (1, 'SECRET-1', 'Ann');
  CREATE TABLE invoice (id int PRIMARY KEY); INSERT INTO invoice VALUES (1);`;
const without = (object: string, ...excludeColumns: string[]) => ({ object, excludeColumns });

describe.each(Object.entries(databases))('%s', (engine, create) => {
  test.for([
    ['customer', 'ssn_old', 'ALTER TABLE customer ADD ssn varchar(20);'],
    ['*', 'tax', ''],
  ])('under %s, an excluded column that becomes %s stays out', async ([object, renamed, andThen]) => {
    const shop = new Shop(await create(SHOP), { transforms: [without(object, 'ssn')] });
    await shop.runOnce();
    await shop.source.query(`
      ALTER TABLE customer RENAME COLUMN ssn TO ${renamed}; ${andThen}
      INSERT INTO customer (id, ${renamed}, name) VALUES (2, 'SECRET-2', 'Bo'); INSERT INTO invoice VALUES (2)`);

    if (engine.startsWith('PostgreSQL')) {
      await shop.runOnce();
      expect((await shop.report()).warnings).toContainEqual(
        expect.stringContaining(`${renamed} of public.customer was ssn`),
      );
      await shop.succeed('verify', 'erp');
    } else {
      await shop.expectRefusal('run --once', `add ${renamed} to excludeColumns`);
      expect(shop.rows('invoice')).toHaveLength(2);
      shop.change({ transforms: [without(object, 'ssn', renamed)] });
      await shop.runOnce();
    }
    expect(shop.rows()).toEqual([
      { id: '1', name: 'Ann' },
      { id: '2', name: 'Bo' },
    ]);
    await shop.expectNoTrace(/SECRET/);
  });

  test('copies wait until the manifest speaks, and the other tables flow', async () => {
    const shop = new Shop(await create(SHOP), { transforms: [without('customer', 'ssn')] });
    await shop.runOnce();
    await shop.source.query(`
      CREATE TABLE customer_old (id int PRIMARY KEY, ssn varchar(20)); INSERT INTO customer_old SELECT id, ssn FROM customer;
      CREATE TABLE export (id int PRIMARY KEY, code varchar(20)); INSERT INTO export SELECT id, ssn FROM customer;
      INSERT INTO invoice VALUES (2)`);
    for (const _ of [1, 2]) await shop.expectRefusal('run --once', 'is new, and');
    expect((await shop.report()).tables.filter(({ problem }) => problem?.reason === 'TableInDoubt')).toHaveLength(2);
    expect(shop.rows('invoice')).toHaveLength(2);

    shop.change({ transforms: [without('customer*', 'ssn')], source: { excludeTables: ['export'] } });
    await shop.runOnce();
    expect(shop.rows('customer_old')).toEqual([{ id: '1' }]);
    await shop.expectNoTrace(/SECRET/);
  });

  test('a table and its column that are renamed together let nothing out', async () => {
    const shop = new Shop(await create(SHOP), { transforms: [without('*', 'ssn')] });
    await shop.runOnce();
    await shop.source.query('ALTER TABLE customer RENAME TO client; ALTER TABLE client RENAME COLUMN ssn TO tax');
    await shop.sluice('run', '--once');
    expect(shop.rows('client')).toEqual(engine.startsWith('PostgreSQL') ? [{ id: '1', name: 'Ann' }] : []);
    await shop.expectNoTrace(/SECRET/);
  });
});

test('a running publisher follows a rename among writes, and holds a detached partition', async () => {
  const source = await databases.PostgreSQL(`
    CREATE TABLE customer (id int PRIMARY KEY, ssn text, name text) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF customer FOR VALUES FROM (0) TO (10);
    CREATE TABLE late PARTITION OF customer FOR VALUES FROM (10) TO (99);
    INSERT INTO customer VALUES (1, 'SECRET-1', 'Ann')`);
  const shop = new Shop(source, { transforms: [without('customer', 'ssn')] });
  const running = await serving(shop);
  await running.until({ phase: 'Running', tables: [{ phase: 'Live' }] });
  await source.query(`
    INSERT INTO customer VALUES (11, 'SECRET-11', 'Bo'); ALTER TABLE customer RENAME ssn TO tax;
    INSERT INTO customer VALUES (12, 'SECRET-12', 'Cy'); ALTER TABLE customer DETACH PARTITION early`);
  await running.until({ problem: { reason: 'TableInDoubt', message: expect.stringContaining('has the column') } });
  await expect.poll(() => shop.rows().map(({ name }) => name)).toEqual(['Bo', 'Cy']);
  shop.output += (await running.stop()).stderr;
  await shop.expectNoTrace(/SECRET/);
});

test('with includeColumns a new column stays out, and an excluded column may be dropped', async () => {
  const transforms = [{ object: 'customer', includeColumns: ['id', 'name'] }, without('invoice', 'card')];
  const shop = new Shop(sqliteDatabase(`${SHOP} ALTER TABLE invoice ADD card text`), { transforms });
  await shop.runOnce();
  await shop.source.query(
    `ALTER TABLE customer ADD iban text; UPDATE customer SET iban = 'SECRET', name = 'Bo'; ALTER TABLE invoice DROP card`,
  );
  await shop.runOnce();
  expect(shop.rows()).toEqual([{ id: '1', name: 'Bo' }]);
  await shop.expectNoTrace(/SECRET/);
});

test('a new store holds what is named after an excluded column or its table', async () => {
  const shop = new Shop(await databases.PostgreSQL(SHOP), {
    transforms: [without('customer', 'ssn')],
    onGap: 'Reload',
  });
  await shop.runOnce();
  await shop.source.query(`
    CREATE TABLE customer_old (LIKE customer INCLUDING ALL); INSERT INTO customer_old TABLE customer;
    ALTER TABLE customer RENAME ssn TO ssn_old; ALTER TABLE customer ADD ssn text`);
  rmSync(shop.state, { recursive: true });
  await shop.expectRefusal('run --once', 'ssn_old of public.customer may hold');
  await shop.expectNoTrace(/SECRET/);
});

/** A file where the destination's folder belongs keeps every message in Error. */
async function undelivered(setting = {}) {
  const shop = new Shop(sqliteDatabase(SHOP), setting, [connection('other', { files: { path: 'other' } })]);
  writeFileSync(shop.out, '');
  await shop.expectRefusal('run --once', 'in Error');
  rmSync(shop.out);
  return shop;
}

test('a message that is older than an exclusion or a hash obeys it', async () => {
  const shop = await undelivered();
  shop.change({ transforms: [{ ...without('customer', 'ssn'), hashColumns: ['name'] }] });
  await shop.runOnce();
  expect(shop.rows()).toEqual([{ id: '1', name: hashOf('Ann') }]);
  expect(readState(shop.out, 'invoice')).toHaveLength(1);
  rmSync(shop.state, { recursive: true });
  await shop.expectNoTrace(/SECRET|Ann/);
});

test("a new flow does not get a dropped namesake's rows, which that one gets when it comes back", async () => {
  const shop = await undelivered();
  await shop.succeed('drop', 'erp');
  await shop.source.query('DELETE FROM customer');
  shop.change({
    source: { tables: [{ name: 'invoice' }] },
    destination: { files: { connectionRef: { name: 'other' } } },
  });
  await shop.runOnce();
  expect(readState(join(shop.directory, 'other'), 'customer')).toEqual([]);
  expect((await shop.report()).warnings).toEqual([expect.stringContaining('An earlier flow of this name')]);
  expect(await json(shop, 'errors', 'erp', '--table', 'customer')).toMatchObject([
    { problem: { reason: 'FormerFlow' } },
  ]);

  await shop.succeed('errors', 'erp', '--discard', '--table', 'invoice');
  await shop.succeed('drop', 'erp');
  shop.change({ source: undefined, destination: into.files() });
  await shop.runOnce();
  expect(JSON.stringify(readRecords(shop.out, 'customer'))).toContain('SECRET-1');
  expect((await shop.report()).warnings).toEqual([]);
});

test("a new subscriber does not get a dropped namesake's queue", async () => {
  const manifests = (subscriber: object) => [
    publisher({ topics: [{ name: 'sales' }] }),
    tokens,
    restShop(),
    subscriber,
  ];
  const project = new Project(manifests(billing()));
  const first = await serving(project);
  await first.until({ phase: 'Running' }, 'shop');
  await client(first.url).publish({ invoice: [{ id: 1, card: 'SECRET' }] });
  await first.until({ tables: [{ deliveredRecords: 1 }] }, 'billing');
  await first.stop();
  await project.succeed('drop', 'billing');

  project.write(
    manifests(flow('billing', { ...billing().spec, source: sales, transforms: [without('invoice', 'card')] })),
  );
  const second = await serving(project);
  await second.until({ phase: 'Running', warnings: [expect.stringContaining('An earlier flow')] }, 'billing');
  expect(await client(second.url).drain(1)).toEqual([expect.not.objectContaining({ card: 'SECRET' })]);
  await project.succeed('errors', 'billing', '--discard', '--all');
  await second.until({ warnings: [] }, 'billing');
});

test.for(['SECRET,1,x\na,2,c\n', 'SECRET,x\nkg,\n5,y\n', 'SECRET,x\na,1\nTotal,1\n'])(
  'a CSV file without a header names no value when it is refused: %j',
  async (text) => {
    const project = new Project();
    writeFileSync(join(project.directory, 'people.csv'), text);
    const files = { connectionRef: { name: 'in' }, settleTime: '0s', objects: [{ name: 'person', pattern: '*.csv' }] };
    project.write([
      publisher(),
      connection('in', { files: { path: project.directory } }),
      connection('out', { files: { path: 'out' } }),
      flow('people', { source: { files }, destination: into.files() }),
    ]);
    const { code, stderr } = await project.sluice('run', '--once');
    expect([code, stderr]).toEqual([1, expect.stringContaining('people.csv, line')]);
    expect(stderr + JSON.stringify(await project.status())).not.toContain('SECRET');
  },
);
