import { describe, expect, test } from 'vitest';
import { Shop } from '../../../engine/privacy/support.js';
import { chinookScript } from '../../../support/chinook.js';
import { IS_MYSQL } from '../../../support/mariadb.js';
import { databaseConnection } from '../../../support/sluice.js';
import { damageTests } from './damage.js';
import { hazardTests } from './hazards.js';
import { idsOf, INVOICE, Reading, readerOf, useServer } from './support.js';
import { valueTests } from './values.js';

// One file and one server, since MySQL is slow to start under emulation.
describe.runIf(IS_MYSQL)('MySQL', () => {
  const held = useServer();

  valueTests(held);
  damageTests(held);
  hazardTests(held);

  test('Chinook is replicated, and proven equal after changes', async () => {
    const database = await held.server.createDatabase((await chinookScript('MySql')).split('USE `Chinook`;')[1]);
    const url = await readerOf(database);
    const shop = new Shop({
      capture: 'Log',
      manifests: (name) => databaseConnection(name, 'mysql', url),
      query: (sql) => database.query(sql),
    });
    await shop.succeed('check');
    await shop.runOnce();
    await database.query(`
      UPDATE Track SET UnitPrice = UnitPrice + 0.10, Composer = 'Dvořák' WHERE GenreId = 24; DELETE FROM PlaylistTrack WHERE PlaylistId = 5;
      INSERT INTO Invoice (InvoiceId, CustomerId, InvoiceDate, Total) VALUES (999, 1, '2026-01-02 03:04:05', 12.50)`);
    await shop.runOnce();
    expect(shop.rows('Invoice', ['InvoiceId']).at(-1)).toMatchObject({
      InvoiceDate: '2026-01-02T03:04:05',
      Total: '12.50',
    });
    const { tables } = JSON.parse((await shop.succeed('verify', 'erp', '-o', 'json')).stdout);
    expect(tables).toHaveLength(11);
    expect(tables.reduce((sum: number, { rows }: any) => sum + rows, 0)).toBe(15_607 - 1477 + 1);
  });

  test('a compressed transaction is read in pieces', async () => {
    const erp = await Reading.of(held.server, INVOICE);
    await erp.write(`
      SET binlog_transaction_compression = ON, cte_max_recursion_depth = 3000; BEGIN;
      INSERT INTO invoice WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 3000)
        SELECT id, REPEAT(SHA2(id, 256), 16), 0 FROM n;
      DELETE FROM invoice WHERE id = 7; COMMIT; INSERT INTO invoice (id) VALUES (5000);
      XA START 'z'; INSERT INTO invoice (id) VALUES (5001); XA END 'z'; XA PREPARE 'z'; XA COMMIT 'z'`);
    await (await erp.start()).catchUp();
    expect(erp.feed.rows.length).toBeGreaterThan(3);
    const { lines, reloads } = await erp.take();
    expect([idsOf(lines), reloads]).toEqual([[...Array.from({ length: 3000 }, (_, n) => n + 1), -7, 5000, 5001], []]);
    const [{ count }] = await erp.database.query(
      'SELECT count(*) AS count FROM performance_schema.binary_log_transaction_compression_stats WHERE compression_type = "ZSTD"',
    );
    expect(count).toBe(1);
  });

  test('a partial update of JSON is completed by key, and hidden columns are passed over', async () => {
    const erp = await Reading.of(
      held.server,
      `CREATE TABLE doc (id int PRIMARY KEY, body json, n int, INDEX ((n + 1))); ALTER TABLE doc ADD later int INVISIBLE;
       INSERT INTO doc VALUES (1, JSON_OBJECT('a', 1, 'b', REPEAT('x', 200)), 0), (2, JSON_OBJECT('a', 1, 'b', REPEAT('y', 200)), 0)`,
    );
    const partial = await erp.after(
      "SET binlog_row_value_options = PARTIAL_JSON; UPDATE doc SET body = JSON_SET(body, '$.a', 2)",
    );
    expect(partial).toEqual({ lines: await erp.loaded('doc'), formats: ['values'], reloads: [] });
    expect(await erp.after('UPDATE doc SET n = 1, later = 2')).toEqual({
      lines: await erp.loaded('doc'),
      formats: ['binlog'],
      reloads: [],
    });
  });

  test('on another server it goes on from its GTIDs, tagged ones too', async () => {
    const erp = await Reading.of(held.server, INVOICE);
    const tagged = (id: number) => `SET gtid_next = 'AUTOMATIC:nightly'; INSERT INTO invoice (id) VALUES (${id})`;
    expect(idsOf((await erp.after(tagged(1))).lines)).toEqual([1]);
    await erp.stop();
    await erp.write(`INSERT INTO invoice (id) VALUES (2); ${tagged(3)}`);
    erp.feed.checkpoint = { ...(erp.feed.checkpoint as object), server: 'former', file: 'other.000099' };
    expect(idsOf((await erp.take()).lines)).toEqual([2, 3]);
    const [{ same }] = await erp.database.query('SELECT GTID_SUBSET(@@gtid_executed, ?) AS same', [
      (erp.feed.checkpoint as any).gtids,
    ]);
    expect(same).toBe(1);
  });

  test('without GTIDs it goes by file positions, and takes GTIDs up once they are on', async () => {
    const erp = await Reading.of(held.server, INVOICE);
    const modes = (...steps: string[]) => erp.write(steps.map((mode) => `SET GLOBAL gtid_mode = ${mode}`).join(';'));
    await modes('ON_PERMISSIVE', 'OFF_PERMISSIVE', 'OFF');
    expect(idsOf((await erp.after('INSERT INTO invoice (id) VALUES (1)')).lines)).toEqual([1]);
    await erp.stop();
    expect(erp.feed.checkpoint).toMatchObject({ gtids: undefined });
    expect(
      idsOf((await erp.after('SET binlog_row_image = MINIMAL; INSERT INTO invoice (id) VALUES (2)')).lines),
    ).toEqual([2]);
    await erp.stop();
    await modes('OFF_PERMISSIVE', 'ON_PERMISSIVE', 'ON');
    expect(idsOf((await erp.after('INSERT INTO invoice (id) VALUES (3)')).lines)).toEqual([3]);
    expect(erp.feed.checkpoint).toMatchObject({ gtids: expect.stringContaining(':') });
  });
});
