import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { manifestsFor, publishing, usePostgres } from '../connectors/postgres/support.js';
import { readState } from '../support/records.js';
import { connection, flow, secret } from '../support/sluice.js';
import { Erp, erpSource, filesAt, invoices, invoiceTable, json, serving } from './support.js';

const server = usePostgres();

async function sharedStore() {
  const database = await server.createDatabase();
  const state = { postgres: { urlSecretRef: { name: 'store', key: 'url' } } };
  const query = async (sql: string) => {
    const [{ name }] = await database.query("SELECT nspname AS name FROM pg_namespace WHERE nspname LIKE 'sluice%'");
    return database.query(sql.replaceAll('store.', `${name}.`));
  };
  return { publisher: { state }, more: [secret('store', { url: database.url })], query };
}

test('flows spread over the pods, a frozen pod is fenced, and leaving loses nothing', async () => {
  const store = await sharedStore();
  const quotes = flow('quotes', { source: erpSource('quote'), destination: filesAt('out') });
  const erp = new Erp(invoiceTable() + invoiceTable('quote') + invoices(1, 3000) + invoices(1, 10, 'quote'), {
    ...store,
    flow: { source: erpSource('invoice') },
    more: [...store.more, quotes],
  });
  const [first, second] = [await serving(erp), await serving(erp)];
  const holders = async () =>
    new Set((await second.report()).flows.map(({ holder, phase }) => phase === 'Running' && holder));
  const expectHolders = (count: number) =>
    expect
      .poll(async () => [...(await holders())].filter(Boolean).length === count && !(await holders()).has(false))
      .toBe(true);
  await expectHolders(2);

  // A pod that froze while it wrote to the source would keep everyone else out of that file.
  erp.exec('BEGIN IMMEDIATE');
  first.child.kill('SIGSTOP');
  erp.exec(`${invoices(3001, 3100)} ${invoices(11, 20, 'quote')} COMMIT`);
  await erp.expectEqual();
  await erp.expectEqual('quote');
  const expelled = await store.query('SELECT id FROM store.members');
  expect(expelled).toHaveLength(1);

  erp.exec('UPDATE invoice SET total = -1 WHERE id > 3000; DELETE FROM quote WHERE id > 15');
  first.child.kill('SIGCONT');
  await expect.poll(() => first.output.stderr).toContain('LeaseLost');
  await expectHolders(2);
  erp.exec(invoices(3101, 3200));
  await first.stop();
  await erp.expectEqual();
  await erp.expectEqual('quote');
  await expectHolders(1);
});

test('adding state.postgres carries checkpoints, undelivered messages and history over', async () => {
  const erp = new Erp();
  const blocked = join(erp.directory, 'blocked');
  const more = [
    connection('blocked', { files: { path: blocked } }),
    flow('held', { source: erpSource(), destination: filesAt('blocked') }),
  ];
  writeFileSync(blocked, '');
  erp.shape({ more });
  const running = await serving(erp);
  await running.until({ phase: 'Running' });
  await running.until({ outbox: { errorMessages: 1 } }, 'held');

  const store = await sharedStore();
  erp.shape({ ...store, more: [...more, ...store.more] });
  await expect.poll(async () => (await running.report()).store).toBe('postgres');
  erp.exec(invoices(11, 11));
  await erp.expectEqual();
  expect(erp.records()).toHaveLength(11);
  expect((await json(erp, 'history', 'erp')).at(-1)).toMatchObject({ records: 10 });
  await running.stop();

  rmSync(blocked);
  await erp.runOnce();
  await erp.expectEqual('invoice', blocked);
  erp.shape({ more });
  expect(await erp.sluice('run', '--once')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('has moved to PostgreSQL'),
  });
});

test("a load's chunks are shared out, and those of a killed pod are read by another", async () => {
  const store = await sharedStore();
  // Far more than one pod can stage and read ahead, so that chunks are left for the other.
  const database = await server.createDatabase(`
    CREATE TABLE invoice (id int PRIMARY KEY, note text) WITH (fillfactor = 45);
    INSERT INTO invoice SELECT n, repeat(md5(n::text), 50) FROM generate_series(1, 40000) n`);
  const project = publishing(database);
  const blocked = join(project.out, 'blocked');
  const shape = { publisher: { state: { ...store.publisher.state, size: '1M' }, periodicReset: '1s' } };
  project.write([...manifestsFor(database, blocked, shape), ...store.more]);
  writeFileSync(blocked, '');
  const [first] = await Promise.all([serving(project), serving(project)]);
  await expect
    .poll(() => store.query('SELECT DISTINCT "claimedBy" FROM store.chunks WHERE "claimedBy" IS NOT NULL'))
    .toHaveLength(2);

  await first.stop('SIGKILL');
  rmSync(blocked);
  await project.until('erp', ({ phase }) => phase === 'Running');
  expect(readState(blocked, 'invoice')).toHaveLength(40_000);
});

test('a run with --once ends beside a running publisher, which then goes on', async () => {
  const store = await sharedStore();
  const quotes = flow('quotes', { source: erpSource('quote'), destination: filesAt('out') });
  const erp = new Erp(invoiceTable() + invoiceTable('quote') + invoices(1, 10), {
    ...store,
    flow: { source: erpSource('invoice') },
    more: [...store.more, quotes],
  });
  await (await serving(erp)).until({ phase: 'Running' });
  await erp.runOnce();
  erp.exec(invoices(11, 20));
  await erp.expectEqual();
});
