import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { connection } from '../support/sluice.js';
import { Erp, invoices, json, serving } from './support.js';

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
