import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hashOf, into, sqliteDatabase } from '../../engine/privacy/support.js';
import { inStore, invoices, invoiceTable, json } from '../../engine/support.js';
import { readState } from '../../support/records.js';
import { scratchDirectory, sluice } from '../../support/sluice.js';
import { sourceContract } from '../source-contract.js';
import { Compared, SALES } from './support.js';

sourceContract('A compared view', {
  deletes: true,
  async origin() {
    const database = sqliteDatabase(
      'CREATE TABLE bill (id int, note text, ssn text); CREATE VIEW invoice AS SELECT * FROM bill',
    );
    const tables = [{ name: 'invoice', key: ['id'] }];
    return {
      manifests: database.manifests('erp'),
      source: { database: { connectionRef: { name: 'erp' }, capture: 'Compare', interval: '100ms', tables } },
      async write(versions) {
        for (const { id, note = '', ssn = '', deleted } of versions) {
          const insert = `INSERT INTO bill VALUES (${id}, '${note.replaceAll("'", "''")}', '${ssn}');`;
          await database.query(`BEGIN; DELETE FROM bill WHERE id = ${id}; ${deleted ? '' : insert} COMMIT`);
        }
      },
    };
  },
});

test('a load that is killed goes on, and rows that changed or went meanwhile are put right', async () => {
  const database = sqliteDatabase(invoiceTable() + invoices(1, 40_000));
  const shop = new Compared(database, [{ name: 'invoice' }], { publisher: { state: { size: '1Mi' } } });
  await shop.succeed('check');
  // A file in the place of the destination fills the outbox, which stops the load half-way.
  writeFileSync(shop.out, '');
  const running = shop.start('run');
  await shop.until('erp', ({ outbox, tables }) => outbox?.full || tables[0]?.load?.rows);
  await running.stop('SIGKILL');
  expect(inStore(shop, 'select phase from tables')).toBe('Loading');
  rmSync(shop.out);
  await database.query(`UPDATE invoice SET note = 'new' WHERE id = 1; DELETE FROM invoice WHERE id = 2`);
  shop.change({ publisher: {} });
  await shop.runOnce();
  const rows = shop.rows('invoice');
  expect([rows.length, rows[0]!.note, rows[1]!.id, shop.count('invoice')]).toEqual([39_999, 'new', '3', 40_002]);
});

test('a repair mends a mirror, and a lost store leaves no deleted row in it', async () => {
  const [database, mirror] = [sqliteDatabase(SALES), sqliteDatabase()];
  const tables = [{ name: 'large', key: ['id'] }, { name: 'visit' }];
  const shop = new Compared(database, tables, { destination: into.mirror }, mirror.manifests('mirror'));
  await shop.runOnce();
  await mirror.query(`UPDATE large SET total = 1 WHERE id = 2; DELETE FROM visit WHERE page = 'cart'`);
  expect(await json(shop, 'verify', 'erp', '--repair')).toMatchObject({ different: 1, missing: 1, queued: true });
  await shop.runOnce();
  expect((await shop.report()).verification).toMatchObject({ differences: 2, repaired: 2, remaining: 0 });

  shop.loseStore();
  await database.query('DELETE FROM invoice WHERE id = 3');
  await shop.runOnce();
  expect(await mirror.query('SELECT id FROM large')).toEqual([{ id: 2 }]);
  expect(await mirror.query('SELECT page FROM visit')).toHaveLength(4);
});

test('a restored store reloads by itself, which mends the rows that its snapshots do not know of', async () => {
  const [database, backup] = [sqliteDatabase(SALES), scratchDirectory()];
  const shop = new Compared(database, [{ name: 'customer' }]);
  await shop.runOnce();
  const rows = shop.rows();
  cpSync(shop.state, backup, { recursive: true });
  await database.query(`UPDATE customer SET name = 'passing' WHERE id = 1; INSERT INTO customer VALUES (3, 'passing')`);
  await shop.runOnce();
  await database.query(`UPDATE customer SET name = 'Acme' WHERE id = 1; DELETE FROM customer WHERE id = 3`);
  shop.loseStore();
  cpSync(backup, shop.state, { recursive: true });
  await shop.runOnce();
  expect(shop.rows()).toEqual(rows);
  expect(await shop.published('customer')).toEqual([0]);
});

test('a row that a verification saw changed is published again, even if it has changed back', async () => {
  const database = sqliteDatabase(SALES);
  const shop = new Compared(database, [{ name: 'customer' }]);
  await shop.runOnce();
  await database.query(`UPDATE customer SET name = 'passing' WHERE id = 1`);
  await shop.sluice('verify', 'erp');
  await database.query(`UPDATE customer SET name = 'Acme' WHERE id = 1`);
  expect(await shop.published('customer')).toEqual([1]);
  expect(shop.rows()[0]).toEqual({ id: '1', name: 'Acme' });
});

test('the store keeps no hashed key, and no erased one', async () => {
  const database = sqliteDatabase(`
    CREATE TABLE customer (mail text PRIMARY KEY); INSERT INTO customer VALUES ('PRIVATE-1'), ('PRIVATE-2');
    CREATE TABLE lead (mail text PRIMARY KEY, n int); CREATE TABLE visit (page text, who text); INSERT INTO visit VALUES ('home', 'PRIVATE-3');
    WITH RECURSIVE n(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n WHERE n < 50) INSERT INTO lead SELECT 'lead' || n, n FROM n;
    INSERT INTO lead VALUES ('PRIVATE-4', 0)`);
  const transforms = [
    { object: 'customer', hashColumns: ['mail'] },
    { object: 'visit', includeColumns: ['page'] },
  ];
  const shop = new Compared(database, [{ name: 'customer' }, { name: 'lead' }, { name: 'visit' }], { transforms });
  await shop.runOnce();
  await database.query(
    `DELETE FROM customer WHERE mail = 'PRIVATE-1'; DELETE FROM lead WHERE n = 0; UPDATE visit SET who = 'other'`,
  );
  expect(await shop.published('customer', 'lead', 'visit')).toEqual([1, 1, 0]);
  expect(shop.rows('customer', ['mail'])).toEqual([{ mail: hashOf('PRIVATE-2') }]);
  await shop.succeed('erase', 'erp', 'lead', '--key', 'PRIVATE-4', '--yes');
  await shop.expectNoTrace(/PRIVATE/);
});

test('an endless SQLite query ends at its time limit', async () => {
  const query = 'WITH RECURSIVE n(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n) SELECT max(n) AS n FROM n';
  const shop = new Compared(sqliteDatabase(), [{ name: 'endless', query }], { source: { timeout: '500ms' } });
  await shop.expectRefusal('run --once', 'endless was not read within 500ms');
});

test('a row whose expression fails waits in Error until the source has mended it', async () => {
  const database = sqliteDatabase(SALES);
  const transforms = [{ object: 'invoice', calculatedFields: { share: '10 / (row.customer - 2)' } }];
  const shop = new Compared(database, [{ name: 'invoice' }], { transforms });
  await shop.expectRefusal('run --once', 'calculatedFields.share');
  await database.query('UPDATE invoice SET customer = 4 WHERE id = 3');
  await shop.runOnce();
  expect(shop.rows('invoice').map(({ share }) => share)).toEqual(['-10', '-10', '5']);
});

test('init offers Compare for a view and for a table without a key, and then publishes them', async () => {
  const cwd = scratchDirectory();
  sqliteDatabase(SALES, cwd);
  const init = (...args: string[]) =>
    sluice(['init', 'data.db', '--dir', 'm', '--table', '*', '--table', 'large', ...args], { cwd });
  expect((await init()).stdout).toMatch(/large is a view.*capture: Compare.*--capture Compare/s);
  expect((await init('--capture', 'Compare', '--force')).stdout).toContain('4 tables');
  expect(await sluice(['run', '--once', '-f', 'm', '--state', 'state'], { cwd })).toMatchObject({ code: 0 });
  expect(readState(join(cwd, 'lake-files'), 'large', ['_key'])).toHaveLength(2);
});
