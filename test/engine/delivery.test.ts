import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { lakeForTest } from '../support/infor.js';
import { connection } from '../support/sluice.js';
import { Erp, invoices, invoiceTable, json, serving } from './support.js';

function intoWarehouse(sql = '') {
  const erp = new Erp();
  const warehouse = new Sqlite(join(erp.directory, 'warehouse.db'), { timeout: 30_000 }).exec(sql);
  onTestFinished(() => void warehouse.close());
  erp.shape({
    flow: { destination: { database: { connectionRef: { name: 'warehouse' } } } },
    more: [connection('warehouse', { sqlite: { path: warehouse.name } })],
  });
  return { erp, warehouse, ids: () => warehouse.prepare('SELECT id FROM invoice ORDER BY id').pluck().all() };
}

test('rows that the destination rejects end alone in Error, and a reset delivers them once it takes them', async () => {
  const { erp, warehouse, ids } = intoWarehouse(`
    CREATE TABLE invoice (id INTEGER PRIMARY KEY, note TEXT, total INTEGER);
    CREATE TRIGGER picky BEFORE INSERT ON invoice WHEN new.id IN (3, 8) BEGIN SELECT raise(ABORT, 'no'); END`);
  const running = await serving(erp);
  await running.until({ outbox: { errorMessages: 2, pendingMessages: 0 } });
  expect(ids()).toEqual([1, 2, 4, 5, 6, 7, 9, 10]);
  expect(await json(erp, 'errors', 'erp')).toMatchObject([{ records: 1 }, { records: 1 }]);

  warehouse.exec('DROP TRIGGER picky');
  await erp.succeed('reset', 'erp');
  await running.until({ phase: 'Running', outbox: { bytes: 0 } });
  expect(ids()).toHaveLength(10);
});

test('a table that was dropped in the destination is filled again', async () => {
  const { erp, warehouse, ids } = intoWarehouse();
  await erp.runOnce();
  warehouse.exec('DROP TABLE invoice');
  erp.exec(invoices(11, 11));
  await erp.runOnce();
  expect(ids()).toHaveLength(11);
});

async function throughIms(isRefused: (document: string) => boolean, { rows = 2000, runs = 1 } = {}) {
  const { lake, gateway, manifests } = await lakeForTest();
  gateway.script = ({ url, body }) =>
    url.includes('multipartMessage') && isRefused(String(body)) ? { status: 400, body: 'No.' } : undefined;
  const infor = { connectionRef: { name: 'lake' }, initialLoad: 'IonMessaging' };
  const erp = new Erp(invoiceTable() + invoices(1, rows), { flow: { destination: { infor } }, more: manifests() });
  for (let run = 0; run < runs; run++) expect((await erp.sluice('run', '--once')).code).toBe(1);
  const delivered = (await lake.objects('invoice')).reduce((sum, object) => sum + object.dl_instance_count, 0);
  return { calls: gateway.requests(/multipartMessage/).length, delivered, errors: await json(erp, 'errors', 'erp') };
}

test('a message that is refused whatever its rows stays whole, within 60 calls', async () => {
  const { calls, errors } = await throughIms(() => true);
  expect(calls).toBeLessThanOrEqual(60);
  expect(errors).toMatchObject([{ records: 2000 }]);
  expect(JSON.stringify(errors)).toContain("check the destination's settings");
});

test('bad rows in both halves, and among those tried alone, hold back no other row', async () => {
  const { delivered, errors } = await throughIms((document) => /"id":(7|1237|1999),/.test(document));
  expect(errors).toMatchObject([{ records: 1 }, { records: 1 }, { records: 1 }]);
  expect(delivered).toBe(1997);
});

/** Refuses a document that holds any row but these. */
const allBut = (ids: number[]) => (document: string) =>
  [...document.matchAll(/"id":(\d+),/g)].some(([, id]) => !ids.includes(Number(id)));

test('once a row has got through, many bad ones hold back no good one', async () => {
  const { delivered } = await throughIms(allBut([62, 94, 100]), { rows: 100 });
  expect(delivered).toBe(3);
});

test('a message that stays whole has other rows tried at each reset', async () => {
  // The 41st row that is tried.
  const { delivered } = await throughIms(allBut([35]), { rows: 60, runs: 2 });
  expect(delivered).toBe(1);
});

test('a stalled backlog is retried with one message, and delivered whole once the cause is mended', async () => {
  const { lake, gateway, manifests } = await lakeForTest();
  const uploads = () => gateway.requests(/POST .*dataobjects/).length;
  gateway.script = ({ url }) => (url.endsWith('/dataobjects') ? { status: 403 } : undefined);
  const erp = new Erp(invoiceTable() + invoices(1, 8000), {
    publisher: { microBatchPublishers: 1 },
    flow: { destination: { infor: { connectionRef: { name: 'lake' }, loadMessageSize: '100k' } } },
    more: manifests(),
  });
  await erp.sluice('run', '--once');
  const backlog = uploads();
  expect(backlog).toBeGreaterThan(2);
  await erp.sluice('run', '--once');
  expect(uploads()).toBe(backlog + 1);
  gateway.script = undefined;
  await erp.runOnce();
  expect(await lake.objects('invoice')).toHaveLength(backlog);
});
