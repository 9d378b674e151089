import type { ChildProcess } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { usePostgres } from '../connectors/postgres/support.js';
import { Erp, erpSource, filesAt, inStore, invoices, invoiceTable, serving } from '../engine/support.js';
import { lakeForTest } from '../support/infor.js';
import { run } from '../support/programs.js';
import { databaseConnection, flow, Project, publisher, secret } from '../support/sluice.js';

// Faults whose timing a random round would seldom hit.

const server = usePostgres();

const limitFiles = ({ child }: { child: ChildProcess }, bytes: string) =>
  run('prlimit', ['--pid', String(child.pid), `--fsize=${bytes}:`]);

test('a row that is still being retried when its table is truncated is not left over', async () => {
  const database = await server.createDatabase(
    'CREATE TABLE invoice (id int PRIMARY KEY); INSERT INTO invoice VALUES (1)',
  );
  const { lake, gateway, manifests } = await lakeForTest();
  const running = await serving(
    new Project([
      publisher({ transformers: 1, microBatching: { maxDelay: '100ms' } }),
      ...databaseConnection('erp', 'postgres', database.url),
      ...manifests({ visibilityDelay: '4s' }),
      flow('erp', {
        source: { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'invoice' }] } },
        destination: { infor: { connectionRef: { name: 'lake' } } },
      }),
    ]),
  );
  await running.until({ phase: 'Running' });

  // The next message arrives long after the reload. Its time of sealing tells it from the others.
  let [ghost, refusals] = ['', 0];
  gateway.script = async ({ method, url, body }) => {
    if (method !== 'POST' || !url.endsWith('/dataobjects')) return undefined;
    ghost ||= /\d{4}-\d\d-\d\dT[\d:.]+Z/.exec(body.toString('latin1'))![0];
    if (!body.includes(ghost) || ++refusals > 4) return undefined;
    await sleep(2800);
    return { status: 503 };
  };
  await database.query('INSERT INTO invoice VALUES (2)');
  await expect.poll(() => ghost).toBeTruthy();
  await database.query('TRUNCATE invoice; INSERT INTO invoice VALUES (3)');
  await expect.poll(() => refusals).toBe(5);
  await running.until({ phase: 'Running', outbox: { bytes: 0 } });
  expect(await lake.query('SELECT id FROM invoice')).toEqual([{ id: 3 }]);
});

test('a pod gives up a lease that the store has down to it and that it is not using', async () => {
  const store = await server.createDatabase();
  const erp = new Erp(invoiceTable() + invoices(1, 10), {
    publisher: { state: { postgres: { urlSecretRef: { name: 'store', key: 'url' } } } },
    flow: { source: erpSource(), destination: filesAt('out') },
    more: [secret('store', { url: store.url })],
  });
  await Promise.all([serving(erp), serving(erp)]);
  const [{ schemaname }] = await store.query(`SELECT schemaname FROM pg_tables WHERE tablename = 'members'`);
  const inStore = (sql: string) => store.query(`SET LOCAL search_path = ${schemaname}; ${sql}`);
  await expect.poll(() => inStore('SELECT FROM flows WHERE holder = (SELECT min(id) FROM members)')).toHaveLength(1);

  // This is what stays behind when the store fails just as a pod hands a flow over.
  await inStore('UPDATE flows SET holder = (SELECT max(id) FROM members), lease = lease + 1');
  erp.exec(invoices(11, 20));
  await erp.expectEqual();
});

test('status tells of a store that cannot be written, until it can', async () => {
  const erp = new Erp();
  const running = await serving(erp);
  await running.until({ phase: 'Running' });
  await limitFiles(running, '0');
  erp.exec(invoices(11, 20));
  await running.until({ problem: { reason: 'StoreUnavailable' } });
  await limitFiles(running, 'unlimited');
  await erp.expectEqual();
  await expect.poll(async () => (await running.flow())?.problem).toBeUndefined();
});

test('a message that cannot be marked as delivered is not sent over and over', async () => {
  const { lake, gateway, manifests } = await lakeForTest();
  const destination = { infor: { connectionRef: { name: 'lake' } } };
  const erp = new Erp(invoiceTable(), { flow: { destination }, more: manifests() });
  const running = await serving(erp);
  await running.until({ phase: 'Running' });
  gateway.script = async ({ method, url }) => {
    if (method === 'POST' && url.endsWith('/dataobjects') && (await lake.objects()).length === 0)
      await limitFiles(running, '0');
  };
  erp.exec(invoices(1, 10));
  await expect
    .poll(() => running.output.stderr.match(/"flow":"erp","msg":"The store failed/g)?.length)
    .toBeGreaterThan(2);
  await limitFiles(running, 'unlimited');
  await running.until({ phase: 'Running', outbox: { bytes: 0 } });
  expect(await lake.objects('invoice')).toHaveLength(1);
});

test('a status that the store refused is stored later, though nothing else happens', async () => {
  const erp = new Erp(invoiceTable(), { flow: { suspend: true } });
  await erp.runOnce();
  inStore(erp, 'UPDATE flows SET observation = NULL');
  inStore(
    erp,
    `CREATE TRIGGER refuse BEFORE UPDATE OF observation ON flows WHEN new.observation LIKE '%Suspended%'
     BEGIN SELECT RAISE(FAIL, 'refused'); END`,
  );
  const running = await serving(erp);
  await expect.poll(() => running.output.stderr).toContain('"phase":"Suspended"');
  await running.until({ phase: 'Starting' });
  inStore(erp, 'DROP TRIGGER refuse');
  await running.until({ phase: 'Suspended' });
});
