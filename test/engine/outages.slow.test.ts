import { expect, onTestFinished, test } from 'vitest';
import { startPostgres } from '../support/postgres.js';
import { databaseConnection, secret } from '../support/sluice.js';
import { Erp, invoices, json, serving } from './support.js';

async function server() {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  return { postgres, database: await postgres.createDatabase() };
}

test('messages that failed on the connection go out once it is back, and a rejected one stays', async () => {
  const { postgres, database } = await server();
  const erp = new Erp(undefined, {
    flow: { destination: { database: { connectionRef: { name: 'copy' } } } },
    more: databaseConnection('copy', 'postgres', database.url),
  });
  const pod = await serving(erp);
  await pod.until({ phase: 'Running', tables: [{ phase: 'Live' }] });
  await database.query('ALTER TABLE invoice ADD CHECK (id <> 11)');
  erp.exec(invoices(11, 11));
  await pod.until({ outbox: { errorMessages: 1 } });
  const [rejected] = await json(erp, 'errors');

  await postgres.restart('fast', async () => {
    erp.exec(invoices(12, 20));
    await pod.until({ outbox: { errorMessages: 2 } });
  });
  await expect.poll(() => database.query('SELECT count(*)::int FROM invoice')).toEqual([{ count: 19 }]);
  expect(await json(erp, 'errors')).toEqual([rejected]);
});

test('a shared store that is down is named by the probes and by check, and no old figure stays', async () => {
  const { postgres, database } = await server();
  const erp = new Erp(undefined, {
    publisher: { state: { postgres: { urlSecretRef: { name: 'store', key: 'url' } } } },
    more: [secret('store', { url: database.url })],
  });
  expect(await json(erp, 'check')).toMatchObject({ ok: true, stores: [{ name: 'main' }] });
  expect(await database.query(`SELECT FROM pg_namespace WHERE nspname LIKE 'sluice%'`)).toEqual([]);
  const pod = await serving(erp);
  await expect.poll(pod.metrics).toContain('sluice_flow_lag_seconds{');
  const ask = async (path: string) => {
    const reply = await fetch(pod.url + path);
    return reply.ok ? 'ok' : (await reply.json()).reason;
  };

  await postgres.restart('fast', async () => {
    await expect.poll(() => ask('/readyz')).toBe('StoreUnavailable');
    expect([await ask('/status'), await ask('/healthz')]).toEqual(['StoreUnavailable', 'ok']);
    expect(await pod.metrics()).not.toContain('sluice_flow_lag_seconds{');
    expect(await json(erp, 'check')).toMatchObject({
      ok: false,
      stores: [{ problem: { reason: 'StoreUnavailable' } }],
    });
  });
  await expect.poll(() => ask('/readyz')).toBe('ok');
  erp.exec(invoices(11, 20));
  await erp.expectEqual();
});
