import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { type Database, type Setting, Shop } from '../../engine/privacy/support.js';
import { readRecords } from '../../support/records.js';

/** Flow `erp` with `capture: Compare`. */
export class Compared extends Shop {
  constructor(database: Database, tables: object[], setting: Setting = {}, more: object[] = []) {
    super({ ...database, capture: 'Compare' }, { ...setting, source: { tables, ...setting.source } }, more);
  }

  count = (object: string) => readRecords(this.out, object).length;

  /** Runs once, and tells how many records that added to each object. */
  async published(...objects: string[]) {
    const before = objects.map(this.count);
    await this.runOnce();
    return objects.map((object, at) => this.count(object) - before[at]!);
  }

  loseStore() {
    rmSync(this.state, { recursive: true });
  }
}

export const SALES = `
  CREATE TABLE customer (id int PRIMARY KEY, name varchar(20));
  CREATE TABLE invoice (id int PRIMARY KEY, customer int, total decimal(20, 2));
  CREATE TABLE visit (page varchar(20), who varchar(20));
  CREATE VIEW large AS SELECT id, total FROM invoice WHERE total > 10;
  INSERT INTO customer VALUES (1, 'Acme'), (2, 'Zoë');
  INSERT INTO invoice VALUES (1, 1, 5.25), (2, 1, 20.75), (3, 2, 30.25);
  INSERT INTO visit VALUES ('home', NULL), ('home', NULL), ('home', NULL), ('cart', 'x');`;

export const JOIN = `SELECT i.id, c.name, i.total FROM invoice i JOIN customer c ON c.id = i.customer -- all of them`;

/** What `capture: Compare` does on every database. The flow's connection may do nothing but SELECT. */
export function comparesAnything(name: string, create: (sql: string) => Promise<Database>) {
  test(`${name}: tables, views, queries and tables without a key publish only what differs`, async () => {
    const database = await create(SALES);
    const objects = ['customer', 'large', 'billed', 'visit'];
    const shop = new Compared(database, [
      { name: 'customer' },
      { name: 'large', key: ['id'] },
      { name: 'billed', query: JOIN, key: ['id'] },
      { name: 'visit' },
    ]);
    const visits = () => shop.rows('visit', ['_key']).map(({ page, who }) => `${page} ${who}`);
    expect(await shop.published(...objects)).toEqual([2, 2, 3, 4]);
    expect(await shop.published(...objects)).toEqual([0, 0, 0, 0]);

    await database.query(`UPDATE customer SET name = 'Acme Ltd' WHERE id = 1`);
    await database.query('DELETE FROM invoice WHERE id = 3');
    await database.query(`DELETE FROM visit WHERE page = 'home'`);
    await database.query(`INSERT INTO visit VALUES ('home', NULL), ('home', NULL), ('cart', 'x')`);
    expect(await shop.published(...objects)).toEqual([1, 1, 3, 2]);
    expect(shop.rows('large')).toEqual([{ id: '2', total: '20.75' }]);
    expect(shop.rows('billed')).toEqual([
      { id: '1', name: 'Acme Ltd', total: '5.25' },
      { id: '2', name: 'Acme Ltd', total: '20.75' },
    ]);
    expect(visits().sort()).toEqual(['cart x', 'cart x', 'home null', 'home null']);
    await shop.succeed('verify', 'erp');
  });

  test(`${name}: a query that writes, is two statements or repeats its key is refused, and holds up no other`, async () => {
    const database = await create(SALES);
    const shop = new Compared(database, [
      { name: 'customer' },
      { name: 'twice', query: 'SELECT 1 AS id; DELETE FROM invoice' },
      { name: 'writing', query: 'DELETE FROM invoice RETURNING id' },
      { name: 'escaping', query: 'SELECT 1 AS id) AS one; DELETE FROM invoice; SELECT * FROM (SELECT 1 AS id' },
      { name: 'alike', query: 'SELECT i.id, c.id FROM invoice i, customer c' },
      { name: 'repeating', query: 'SELECT customer, total FROM invoice;', key: ['customer'] },
    ]);
    expect((await shop.sluice('run', '--once')).code).toBe(1);
    const problems = Object.fromEntries(
      (await shop.report()).tables.map((table) => [table.object ?? table.name, table.problem]),
    );
    expect(problems).toMatchObject({
      customer: undefined,
      twice: { reason: 'InvalidQuery' },
      writing: { reason: 'InvalidQuery' },
      escaping: { reason: 'InvalidQuery' },
      alike: { message: expect.stringMatching(/two .*columns/) },
      repeating: { reason: 'KeyNotUnique', message: expect.stringContaining('(customer) of repeating') },
    });
    expect([shop.count('customer'), shop.count('repeating')]).toEqual([2, 0]);
    expect(await database.query('SELECT id FROM invoice')).toHaveLength(3);
  });
}
