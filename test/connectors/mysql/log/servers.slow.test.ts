import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { BINLOG, type TestMariaDb } from '../../../support/mariadb.js';
import { run } from '../../../support/programs.js';
import { scratchDirectory } from '../../../support/sluice.js';
import { idsOf, INVOICE, ownServer, Reading, readerOf, sourceAt } from './support.js';

const insert = (id: number) => `INSERT INTO invoice (id) VALUES (${id})`;
const via = (server: TestMariaDb, url: string) => url.replace(/:\d+\//, `:${server.port}/`);
const problemsAt = async (url: string) =>
  (await (await sourceAt(url)).check(AbortSignal.timeout(60_000))).map(({ message }) => message);

test('it reads from a replica, and follows a failover by GTIDs without a reload', async () => {
  const start = (id: number) => ownServer([...BINLOG, `--server-id=${id}`, '--log-slave-updates']);
  const [primary, replica] = await Promise.all([start(1), start(2)]);
  const erp = await Reading.of(primary, INVOICE);
  const { password } = new URL(erp.database.url);
  const standby = await (await replica.createDatabase()).connect();
  await standby.query(`USE mysql; DROP DATABASE ${erp.database.name}`);
  const applied = async () => {
    const [{ position }] = await erp.database.query('SELECT @@gtid_binlog_pos AS position');
    await standby.query('DO MASTER_GTID_WAIT(?)', [position]);
  };
  await standby.query(`RESET MASTER; CHANGE MASTER TO master_host = '127.0.0.1', master_port = ${primary.port}, master_user = 'root',
    master_password = '${password}', master_use_gtid = slave_pos; START SLAVE`);
  await applied();
  await standby.query('STOP SLAVE SQL_THREAD');
  expect(idsOf((await erp.after(insert(1))).lines)).toEqual([1]);
  await erp.stop();

  erp.url = via(replica, erp.url);
  await standby.query('STOP SLAVE');
  await erp.expectLost('ServerChanged', /lacks some of the transactions/);
  await standby.query('START SLAVE');
  await erp.write(insert(2));
  await applied();
  expect(await erp.take()).toMatchObject({ lines: [expect.stringContaining('"id":2')], reloads: [] });

  await erp.write(insert(3));
  await applied();
  await primary.stop();
  await standby.query(`STOP SLAVE; USE ${erp.database.name}; ${insert(4)}`);
  expect(idsOf((await erp.take()).lines)).toEqual([3, 4]);
  await erp.stop();
  expect(await erp.take()).toMatchObject({ lines: [], reloads: [] });
});

test('a restart loses nothing, and a restored server or a damaged file is noticed', async () => {
  const server = await ownServer();
  const erp = await Reading.of(server, INVOICE);
  const backup = join(scratchDirectory(), 'backup');
  await erp.stop();
  await erp.write(insert(1));
  await server.restart('fast', (data) => run('cp', ['-a', data, backup]));
  expect(idsOf((await erp.after(insert(2))).lines)).toEqual([1, 2]);
  await erp.stop();
  const { file, born } = erp.feed.checkpoint as { file: string; born: number };

  await erp.write("INSERT INTO invoice VALUES (3, 'intact', 0)");
  await server.restart('fast', async (data) => {
    const path = join(data, file);
    writeFileSync(path, readFileSync(path, 'latin1').replaceAll('intact', 'broken'), 'latin1');
  });
  await erp.expectLost('LogDamaged', /wrong checksum.*binlog\.\d+.*sluice reload erp/);

  // The restored server makes a file of the same name, and writes past the flow's place under the same GTIDs.
  await expect.poll(() => Date.now() / 1000).toBeGreaterThan(born + 1);
  await server.restart('fast', (data) => (rmSync(data, { recursive: true }), run('cp', ['-a', backup, data])));
  await erp.expectLost('PositionMismatch');
  await erp.write([7, 8, 9].map(insert).join(';'));
  await erp.expectLost('PositionMismatch');
});

test('a log that is reset under a running reader is noticed', async () => {
  const erp = await Reading.of(await ownServer(), INVOICE);
  await erp.after(`FLUSH BINARY LOGS; ${insert(1)}`);
  const log = await erp.openLog();
  const read = await log.end();
  await erp.write(`RESET MASTER; ${insert(2)}`);
  await expect(log.awaitVisible(read, undefined)).rejects.toMatchObject({ reason: 'PositionMismatch' });
  await expect(erp.take(true)).rejects.toThrow('binary log');
  await erp.stop();
  await erp.expectLost('PositionMismatch');
});

test('a row is not read by key until its commit is visible', async () => {
  const semiSync = ['--rpl-semi-sync-master-wait-point=AFTER_SYNC', '--rpl-semi-sync-master-timeout=1500'];
  const erp = await Reading.of(await ownServer([...BINLOG, ...semiSync]), `${INVOICE} ${insert(1)}`);
  const { lines } = await erp.after(
    'SET GLOBAL rpl_semi_sync_master_enabled = ON; SET binlog_row_image = MINIMAL; UPDATE invoice SET total = 5',
  );
  expect(lines).toEqual(['{"id":1,"note":null,"total":5}']);
});

test('check names each wrong setting with its fix', async () => {
  const [plain, filtered] = await Promise.all([
    ownServer([]),
    ownServer([...BINLOG, '--binlog-ignore-db=db1', '--binlog-row-image=MINIMAL']),
  ]);
  expect(await problemsAt(await readerOf(await plain.createDatabase(INVOICE)))).toEqual([
    expect.stringContaining('Set log_bin in the option file'),
    expect.stringContaining("SET GLOBAL binlog_format = 'ROW';"),
  ]);
  const database = await filtered.createDatabase(INVOICE);
  const url = await readerOf(database);
  expect(await problemsAt(url)).toEqual([expect.stringContaining('binlog_ignore_db')]);
  const { warnings } = await (await sourceAt(url)).survey!(AbortSignal.timeout(60_000));
  expect(warnings).toEqual([expect.stringContaining("binlog_row_image = 'FULL'")]);

  await database.query(`SET GLOBAL server_id = 2; CHANGE MASTER TO master_host = '127.0.0.1', master_port = ${plain.port},
    master_user = 'root', master_password = '${new URL(database.url).password}'; START SLAVE SQL_THREAD`);
  expect(await problemsAt(url)).toContainEqual(expect.stringContaining('Set log_slave_updates'));
});
