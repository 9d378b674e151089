import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { OWED_KEY } from '../../../../runtime/model/source.js';
import { Shop, type Setting } from '../../../engine/privacy/support.js';
import { inStore, serving } from '../../../engine/support.js';
import type { TestMariaDatabase } from '../../../support/mariadb.js';
import { startProxy } from '../../../support/proxy.js';
import { databaseConnection, publisher, scratchDirectory, sluice } from '../../../support/sluice.js';
import { sourceContract } from '../../source-contract.js';
import { INVOICE, readerOf, useServer } from './support.js';

const held = useServer();

const FILLED = `${INVOICE} INSERT INTO invoice SELECT seq, 'first', seq FROM seq_1_to_5;`;

function shopAt(database: TestMariaDatabase, url: string, setting?: Setting) {
  const shop = new Shop(
    {
      capture: 'Log',
      manifests: (name) => databaseConnection(name, 'mysql', url),
      query: (sql) => database.query(sql),
    },
    setting,
  );
  const expectEqual = async (table = 'invoice') => {
    const rows = await database.query(`SELECT * FROM ${table} ORDER BY id`);
    const texts = rows.map((row) =>
      Object.fromEntries(
        Object.entries(row).map(([name, value]) => [name, value === null ? null : `${value as string}`]),
      ),
    );
    await expect.poll(() => shop.rows(table)).toEqual(texts);
  };
  return Object.assign(shop, { database, expectEqual });
}

async function shopOf(schema = FILLED, setting?: Setting) {
  const database = await held.server.createDatabase(schema);
  return shopAt(database, await readerOf(database), setting);
}

sourceContract("MariaDB's binlog", {
  deletes: true,
  async origin() {
    const database = await held.server.createDatabase('CREATE TABLE invoice (id int PRIMARY KEY, note text, ssn text)');
    return {
      manifests: databaseConnection('erp', 'mysql', await readerOf(database)),
      source: { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'invoice' }] } },
      async write(versions) {
        for (const { id, note = '', ssn = '', deleted } of versions) {
          await database.query(deleted ? 'DELETE FROM invoice WHERE id = ?' : 'REPLACE INTO invoice VALUES (?, ?, ?)', [
            id,
            note,
            ssn,
          ]);
        }
      },
    };
  },
});

test('rows that a cascade deletes or changes reach the destination, however often it strikes', async () => {
  const shop = await shopOf(`${FILLED}
    CREATE TABLE line (id int PRIMARY KEY, invoice int, credit int,
      FOREIGN KEY (invoice) REFERENCES invoice (id) ON DELETE CASCADE ON UPDATE CASCADE,
      FOREIGN KEY (credit) REFERENCES invoice (id) ON DELETE SET NULL);
    INSERT INTO line VALUES (1, 1, NULL), (2, 2, 1), (3, 3, NULL), (4, 4, NULL), (5, 5, NULL)`);
  const running = await serving(shop);
  await shop.expectEqual('line');
  await shop.database.query('DELETE FROM invoice WHERE id = 1');
  await shop.expectEqual('line');
  await shop.database.query('UPDATE invoice SET id = 30 WHERE id = 3; DELETE FROM invoice WHERE id = 4');
  await shop.expectEqual('line');
  await expect
    .poll(running.flow)
    .toSatisfy(({ phase, problem, warnings }) => phase === 'Running' && !problem && warnings.length === 0);
});

test('a reload that a killed publisher owed shows as a gap, which the next run closes', async () => {
  const shop = await shopOf();
  await shop.runOnce();
  await shop.database.query('SET STATEMENT sql_log_bin = 0 FOR DELETE FROM invoice WHERE id = 1');
  const gap = { reason: 'Cascade', message: 'It may have cascaded.', since: new Date().toISOString() };
  const owed = JSON.stringify([[`${shop.database.name}.invoice`, gap]]);
  inStore(shop, `INSERT INTO ledger VALUES ('erp', '${OWED_KEY}', '${owed}')`);
  expect(await shop.report()).toMatchObject({ problem: { reason: 'Cascade', stalled: false }, tables: [{ gap }] });
  await shop.runOnce();
  expect([shop.rows('invoice').length, (await shop.report())!.problem]).toEqual([4, undefined]);
});

test('publish ends only once the rows of a cascade have gone', async () => {
  const shop = await shopOf(`${FILLED}
    CREATE TABLE line (id int PRIMARY KEY, invoice int, FOREIGN KEY (invoice) REFERENCES invoice (id) ON DELETE CASCADE);
    INSERT INTO line SELECT seq, seq FROM seq_1_to_5`);
  await (await serving(shop)).until({ phase: 'Running', tables: [{ phase: 'Live' }, { phase: 'Live' }] });
  for (const id of [1, 2]) {
    await shop.database.query('DELETE FROM invoice WHERE id = ?', [id]);
    await shop.succeed('publish', 'erp');
    expect(shop.rows('line')).toHaveLength(5 - id);
  }
});

test('a flow that is removed with its connection leaves no orphan', async () => {
  const shop = await shopOf();
  await shop.runOnce();
  shop.write([publisher()]);
  expect((await shop.status()).orphans ?? []).toEqual([]);
});

test('a flow that changes from Triggers to Log loses its triggers and no row', async () => {
  const database = await held.server.createDatabase(FILLED);
  const shop = shopAt(database, database.url, { source: { capture: 'Triggers' } });
  await shop.runOnce();
  await database.query("DELETE FROM invoice WHERE id = 1; UPDATE invoice SET note = 'unread' WHERE id = 2");
  shop.change({ source: { capture: 'Log' } });
  await shop.runOnce();
  expect([await database.query('SHOW TRIGGERS'), await database.query("SHOW TABLES LIKE 'sluice%'")]).toEqual([[], []]);
  await shop.expectEqual();
});

test('verification finds a write under sql_log_bin = 0, and a lost store leaves no row over', async () => {
  const shop = await shopOf();
  await shop.runOnce();
  await (await shop.database.connect()).query('SET sql_log_bin = 0; UPDATE invoice SET total = 0 WHERE id = 2');
  expect(JSON.parse((await shop.sluice('verify', 'erp', '-o', 'json')).stdout).tables).toMatchObject([
    { different: 1 },
  ]);
  await shop.database.query('DELETE FROM invoice WHERE id = 3');
  rmSync(shop.state, { recursive: true });
  await shop.runOnce();
  await shop.expectEqual();
});

test('status shows the backlog of a suspended flow and warns of retention, and a reload gets past a purged log', async () => {
  const shop = await shopOf();
  await shop.runOnce();
  shop.change({ suspend: true });
  onTestFinished(() => shop.database.query('SET GLOBAL binlog_expire_logs_seconds = 0').then(() => {}));
  await shop.database.query(
    "UPDATE invoice SET note = REPEAT('x', 20000); DELETE FROM invoice WHERE id = 1; SET GLOBAL binlog_expire_logs_seconds = 2",
  );
  const running = await serving(shop);
  await running.until({
    warnings: [expect.stringMatching(/keeps its binary log for 2 s.*binlog_expire_logs_seconds/)],
  });
  const { backlogBytes, retainedWalBytes } = (await running.flow())!;
  expect([backlogBytes! > 100_000, retainedWalBytes]).toEqual([true, undefined]);
  await running.stop();

  await expect
    .poll(() =>
      shop.database.query(
        'FLUSH BINARY LOGS; DO SLEEP(0.2); PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY; SHOW BINARY LOGS',
      ),
    )
    .toHaveLength(1);
  shop.change({ suspend: false });
  await shop.expectRefusal('run --once', 'sluice reload erp');
  await shop.succeed('reload', 'erp');
  await shop.runOnce();
  await shop.expectEqual();
});

test('a full outbox holds the stream up, and all arrives though the server has dropped it meanwhile', async () => {
  const database = await held.server.createDatabase(`${FILLED} SET GLOBAL net_write_timeout = 1`);
  onTestFinished(() => database.query('SET GLOBAL net_write_timeout = DEFAULT').then(() => {}));
  const shop = shopAt(database, await readerOf(database), {
    publisher: { state: { size: '1M' }, periodicReset: '1s' },
  });
  writeFileSync(shop.out, 'in the way');
  const running = await serving(shop);
  const streams = () =>
    database.query("SELECT 1 FROM information_schema.processlist WHERE command = 'Binlog Dump' AND db = DATABASE()");
  await expect.poll(streams).toHaveLength(1);
  await database.query('INSERT INTO invoice SELECT seq, REPEAT(HEX(RANDOM_BYTES(500)), 10), 0 FROM seq_6_to_4000');
  await running.until({ outbox: { full: true } });
  await expect.poll(streams).toHaveLength(0);
  rmSync(shop.out);
  await expect.poll(() => shop.rows('invoice').length, { interval: 1000 }).toBe(4000);
});

test('a stream that is half open is given up and opened again', async () => {
  const proxy = await startProxy(held.server.port);
  onTestFinished(() => proxy.stop());
  const database = await held.server.createDatabase(FILLED);
  // The command that asks for the log ends with the name of a file.
  proxy.inject({ kind: 'halfOpen', when: /binlog\.\d+$/, times: 1 });
  const shop = shopAt(database, proxy.route(await readerOf(database)));
  await serving(shop);
  await shop.expectEqual();
  expect(proxy.strikes).toBe(1);
});

test('init picks Log when the server and the account allow it', async () => {
  const database = await held.server.createDatabase(`${INVOICE} CREATE USER writer; GRANT ALL ON invoice TO writer`);
  const captureFor = async (url: string) => {
    const cwd = scratchDirectory();
    expect(await sluice(['init', url], { cwd })).toMatchObject({ code: 0 });
    return /capture: (\w+)/.exec(readFileSync(join(cwd, 'manifests/sluice.yaml'), 'utf8'))![1];
  };
  expect(await captureFor(await readerOf(database))).toBe('Log');
  expect(await captureFor(database.url.replace(/\/\/.*@/, '//writer@'))).toBe('Triggers');
});
