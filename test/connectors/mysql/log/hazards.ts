import { expect, test } from 'vitest';
import type { TestMariaDb } from '../../../support/mariadb.js';
import { idsOf, INVOICE, Reading } from './support.js';

// What MySQL and MariaDB both do, and capture must get right on both.

const NOTHING = { lines: [], reloads: [] };

export function hazardTests(held: { server: TestMariaDb }) {
  const reading = (schema = INVOICE, choice?: object, transforms?: object[]) =>
    Reading.of(held.server, schema, choice, transforms);

  test('each version of a row arrives in order, and a changed key is a delete and a row', async () => {
    const erp = await reading();
    const { lines } = await erp.after(`
      INSERT INTO invoice VALUES (1, 'a', 1), (2, NULL, 2); UPDATE invoice SET total = 3 WHERE id = 1;
      BEGIN; UPDATE invoice SET id = 4 WHERE id = 2; SAVEPOINT s; DELETE FROM invoice; ROLLBACK TO s; COMMIT;
      BEGIN; DELETE FROM invoice; ROLLBACK; DELETE FROM invoice WHERE id = 1`);
    expect(lines).toEqual([
      '{"id":1,"note":"a","total":1}',
      '{"id":2,"note":null,"total":2}',
      '{"id":1,"note":"a","total":3}',
      '-{"id":2}',
      '{"id":4,"note":null,"total":2}',
      '-{"id":1}',
    ]);
    await erp.stop();
    expect(await erp.take()).toMatchObject(NOTHING);
  });

  test('the rows of an XA transaction wait for its commit, and a restart in between reloads its tables', async () => {
    const erp = await reading(`${INVOICE} CREATE TABLE other (id int PRIMARY KEY)`);
    const session = await erp.database.connect();
    const prepare = (id: number, end = 'PREPARE', how = '') =>
      session.query(
        `XA START 'x${id}'; INSERT INTO invoice (id) VALUES (${id}); XA END 'x${id}'; XA ${end} 'x${id}' ${how}`,
      );
    await prepare(1);
    expect(await erp.take(true)).toMatchObject(NOTHING);
    await session.query("XA ROLLBACK 'x1'");
    await prepare(2);
    expect(await erp.take(true)).toMatchObject(NOTHING);
    await session.query("XA COMMIT 'x2'");
    await prepare(3, 'COMMIT', 'ONE PHASE');
    await prepare(4);
    const { lines, reloads } = await erp.take(true);
    expect([idsOf(lines), reloads]).toEqual([[2, 3], []]);
    await erp.stop();
    await session.query("XA COMMIT 'x4'");
    expect(await erp.take()).toMatchObject({ lines: [], reloads: ['invoice XaCommitted gap'] });
  });

  test('an XA transaction that was prepared before the flow began reloads every table', async () => {
    const session = await (await held.server.createDatabase(INVOICE)).connect();
    await session.query("XA START 'early'; INSERT INTO invoice (id) VALUES (1); XA END 'early'; XA PREPARE 'early'");
    const erp = await reading();
    await session.query("XA COMMIT 'early'");
    expect((await erp.take(true)).reloads).toEqual(['invoice XaCommitted gap']);
  });

  test.each(['MINIMAL', 'NOBLOB'])("one client's %s images are completed by key", async (image) => {
    const erp = await reading(`${INVOICE} INSERT INTO invoice VALUES (1, 'long', 1), (2, 'gone', 2), (3, 'moved', 3)`);
    const { lines, reloads } = await erp.after(`
      SET binlog_row_image = ${image}; BEGIN; UPDATE invoice SET total = 9 WHERE id = 1; DELETE FROM invoice WHERE id = 2;
      UPDATE invoice SET id = 4 WHERE id = 3; INSERT INTO invoice (id) VALUES (5); COMMIT`);
    expect([lines.sort(), reloads]).toEqual([['-{"id":2}', '-{"id":3}', ...(await erp.loaded('invoice'))], []]);
  });

  test("a partial image without the flow's key reloads the table", async () => {
    const schema = 'CREATE TABLE item (id int PRIMARY KEY, code int NOT NULL UNIQUE); INSERT INTO item VALUES (1, 10)';
    const erp = await reading(schema, { tables: [{ name: 'item', key: ['code'] }] });
    expect((await erp.after('SET binlog_row_image = MINIMAL; DELETE FROM item')).reloads).toEqual([
      'item KeyUnreadable gap',
    ]);
  });

  test('a logged statement reloads every table, since a trigger may have written to any', async () => {
    const erp = await reading(
      `${INVOICE} CREATE TABLE inbox (id int PRIMARY KEY);
       CREATE TRIGGER copy AFTER INSERT ON inbox FOR EACH ROW INSERT INTO invoice (id) VALUES (NEW.id)`,
      { tables: [{ name: 'invoice' }] },
    );
    const { reloads } = await erp.after('SET binlog_format = STATEMENT; INSERT INTO inbox VALUES (1)');
    expect(reloads).toEqual(['invoice StatementLogged gap']);
  });

  test('a cascade reloads the tables that it may reach, through tables that are not published', async () => {
    const erp = await reading(
      `CREATE TABLE customer (id int PRIMARY KEY, name text);
       CREATE TABLE sale (id int PRIMARY KEY, customer int, FOREIGN KEY (customer) REFERENCES customer (id) ON DELETE CASCADE);
       CREATE TABLE product (id int PRIMARY KEY, name text);
       CREATE TABLE line (id int PRIMARY KEY, sale int, FOREIGN KEY (sale) REFERENCES sale (id) ON DELETE CASCADE);
       CREATE TABLE price (id int PRIMARY KEY, product int, FOREIGN KEY (product) REFERENCES product (id) ON UPDATE SET NULL);
       CREATE TABLE visit (id int PRIMARY KEY, customer int, FOREIGN KEY (customer) REFERENCES customer (id));
       INSERT INTO customer (id) VALUES (1), (2); INSERT INTO sale VALUES (1, 1); INSERT INTO line VALUES (7, 1);
       INSERT INTO product (id) VALUES (1), (2); INSERT INTO price VALUES (8, 1)`,
      { tables: ['line', 'price', 'visit'].map((name) => ({ name })) },
    );
    const harmless = `UPDATE product SET name = 'x'; DELETE FROM product WHERE id = 2; UPDATE customer SET name = 'y';
      SET binlog_row_image = MINIMAL; UPDATE product SET name = 'z'; SET foreign_key_checks = 0; DELETE FROM customer WHERE id = 2`;
    expect(await erp.after(harmless)).toMatchObject(NOTHING);
    const logsCascades = (await erp.database.query("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'")).length > 0;
    expect(await erp.after('DELETE FROM customer')).toMatchObject(
      logsCascades ? { lines: ['-{"id":7}'], reloads: [] } : { reloads: ['line Cascade gap'] },
    );
    expect(await erp.after('UPDATE product SET id = 3')).toMatchObject(
      logsCascades ? { lines: ['{"id":8,"product":null}'], reloads: [] } : { reloads: ['price Cascade gap'] },
    );
  });

  test('old events are never read under a newer definition, even one that looks the same', async () => {
    const erp = await reading('CREATE TABLE person (id int PRIMARY KEY, name char(9), ssn char(9))');
    await erp.stop();
    await erp.write(`
      INSERT INTO person VALUES (1, 'Ann', 'SECRET');
      ALTER TABLE person MODIFY ssn char(9) AFTER id; INSERT INTO person VALUES (2, 'SECRET', 'Bob');
      ALTER TABLE person MODIFY name char(9) AFTER id; INSERT INTO person VALUES (3, 'Cy', 'SECRET')`);
    const { lines, reloads } = await erp.take();
    expect([lines, reloads]).toEqual([['{"id":1,"name":"Ann","ssn":"SECRET"}'], ['person TableAltered gap']]);

    await erp.stop();
    await erp.write("INSERT INTO person VALUES (4, 'Di', 'SECRET'); ALTER TABLE person MODIFY ssn char(9) AFTER id");
    expect(await erp.take()).toMatchObject({ lines: [], reloads: ['person TableAltered gap'] });
    expect((await erp.after("INSERT INTO person VALUES (5, 'SECRET', 'Ed')")).lines).toEqual([
      '{"id":5,"ssn":"SECRET","name":"Ed"}',
    ]);
  });

  test('a swapped or truncated table is reloaded, and an index or DDL on another table reloads nothing', async () => {
    const erp = await reading(INVOICE, { tables: [{ name: 'invoice' }] });
    await erp.stop();
    const harmless = `CREATE TABLE _invoice_gho LIKE invoice; CREATE INDEX a ON invoice (total); ANALYZE TABLE invoice;
      ALTER TABLE invoice ADD INDEX b (total, id), DROP INDEX a; ALTER TABLE _invoice_gho ADD invoice int;
      ALTER TABLE _invoice_gho DROP invoice; CREATE VIEW v AS SELECT * FROM invoice; CREATE TABLE copy SELECT * FROM invoice`;
    expect(await erp.after(harmless)).toMatchObject(NOTHING);
    for (const sql of [
      'RENAME /* gh-ost */ TABLE `invoice` TO _invoice_del, _invoice_gho TO invoice',
      'TRUNCATE invoice',
    ]) {
      expect((await erp.after(sql)).reloads).toEqual(['invoice TableAltered gap']);
    }
    expect(idsOf((await erp.after('INSERT INTO invoice (id) VALUES (1)')).lines)).toEqual([1]);
  });

  test('DDL that is not logged shows in the next table map', async () => {
    const erp = await reading();
    await erp.write(
      'SET sql_log_bin = 0; ALTER TABLE invoice ADD extra int FIRST; SET sql_log_bin = 1; INSERT INTO invoice (id) VALUES (1)',
    );
    expect(await erp.take()).toMatchObject({ lines: [], reloads: ['invoice TableAltered gap'] });
  });

  test('with GTIDs, a purged file matters only if it was not read to its end', async () => {
    const erp = await reading();
    const purge = () =>
      expect
        .poll(async () => {
          await erp.database.query('PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY');
          return erp.database.query('SHOW BINARY LOGS');
        })
        .toHaveLength(1);
    await erp.after('INSERT INTO invoice (id) VALUES (1)');
    await erp.stop();
    await erp.write('FLUSH BINARY LOGS; INSERT INTO invoice (id) VALUES (2)');
    await purge();
    expect(idsOf((await erp.take()).lines)).toEqual([2]);
    await erp.stop();
    await erp.write('INSERT INTO invoice (id) VALUES (3); FLUSH BINARY LOGS');
    await purge();
    await erp.expectLost('LogPurged');
  });
}
