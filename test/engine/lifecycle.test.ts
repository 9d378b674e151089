import { rmSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { readState } from '../support/records.js';
import { connection, flow, publisher } from '../support/sluice.js';
import { Erp, erpSource, filesAt, invoices, invoiceTable, json, serving } from './support.js';

const triggersIn = (erp: Erp) =>
  erp.database.prepare("SELECT count(*) FROM sqlite_schema WHERE type = 'trigger'").pluck().get();
const triggersOfRuns = async (erp: Erp) =>
  (await json(erp, 'history', 'erp')).map((run) => `${run.trigger} ${run.outcome}`);

test('a Manual flow runs on request only, flushes at its end and keeps history by table', async () => {
  const shape = { publisher: { microBatching: { maxDelay: '1h' } }, flow: { schedule: 'Manual' } };
  const erp = new Erp(undefined, shape);
  const running = await serving(erp);
  await running.until({ phase: 'Idle' });
  expect(erp.files()).toEqual([]);
  await erp.succeed('publish', 'erp');
  await erp.expectEqual();

  erp.exec('DELETE FROM invoice WHERE id < 3; UPDATE invoice SET total = 0 WHERE id = 5');
  erp.shape({ ...shape, annotations: { 'sluice.dev/publish': 'first' } });
  await running.until({ handled: { publish: 'first' }, lastRun: { outcome: 'Complete' } });
  expect(readState(erp.out, 'invoice')).toEqual(erp.source());
  await running.stop();

  await (await serving(erp)).until({ phase: 'Idle' });
  expect(await json(erp, 'history', 'erp')).toMatchObject([
    { trigger: 'Request', outcome: 'Complete', tables: [{ table: 'invoice', records: 3, deletes: 2 }] },
    { trigger: 'Request', records: 10, deletes: 0 },
  ]);
});

test('scheduled runs missed while down are made up once', async () => {
  // Half a year away, so that it cannot fall due while the test runs.
  const month = String(((new Date().getUTCMonth() + 6) % 12) + 1).padStart(2, '0');
  const erp = new Erp(undefined, { flow: { schedule: `0 3 15 ${Number(month)} *`, timeZone: 'Asia/Tokyo' } });
  const first = await serving(erp);
  await first.until({ phase: 'Idle', nextRunAt: expect.stringContaining(`-${month}-14T18:00:00`) });
  await first.stop();
  new Sqlite(join(erp.state, 'store.db')).exec('update flows set scheduledUntil = 0').close();

  const second = await serving(erp);
  await second.until({ phase: 'Idle', lastRun: { outcome: 'Complete' }, nextRunAt: expect.any(String) });
  expect(await triggersOfRuns(erp)).toEqual(['Schedule Complete']);
  await erp.expectEqual();
});

test('edits apply in place: a broken flow stalls alone, and a reload token is carried out once', async () => {
  const erp = new Erp(invoiceTable() + invoiceTable('quote') + invoices(1, 10) + invoices(1, 5, 'quote'));
  const running = await serving(erp);
  await running.until({ phase: 'Running' });
  const more = [flow('broken', { source: erpSource(), destination: filesAt('absent') })];
  erp.shape({ more, annotations: { 'sluice.dev/reload': '1:quote' } });
  await running.until({ problem: { reason: 'ConnectionNotFound', stalled: true } }, 'broken');
  await running.until({ phase: 'Running', handled: { reload: '1:quote' }, tables: [{}, { deliveredRecords: 10 }] });
  expect(await triggersOfRuns(erp)).toEqual(['Continuous Running']);

  await erp.succeed('suspend', 'erp');
  await running.until({ phase: 'Suspended' });
  erp.exec(invoices(11, 11));
  await erp.succeed('resume', 'erp');
  await erp.expectEqual();
  expect([erp.records().length, erp.records('quote').length]).toEqual([11, 10]);
});

test('a deleted flow delivers what is staged and then removes its triggers', async () => {
  const slow = { microBatching: { maxDelay: '1h' } };
  const erp = new Erp(undefined, { publisher: slow });
  const running = await serving(erp);
  await running.until({ phase: 'Running' });
  erp.exec(invoices(11, 12));
  await expect.poll(async () => (await running.flow())?.outbox.bytes).toBeGreaterThan(0);
  erp.write([
    publisher({ transformers: 1, ...slow }),
    connection('erp', { sqlite: { path: erp.database.name } }),
    connection('out', { files: { path: erp.out } }),
    flow('erp', { source: erpSource(), destination: filesAt('out') }, { deletionTimestamp: new Date().toISOString() }),
  ]);
  await running.until({ phase: 'Deleted' });
  expect(readState(erp.out, 'invoice')).toEqual(erp.source());
  expect(triggersIn(erp)).toBe(0);
});

test.for(['Stall', 'Reload'])('with onGap %s, a lost store ends without the rows deleted meanwhile', async (onGap) => {
  const erp = new Erp(undefined, { flow: { onGap } });
  await erp.runOnce();
  erp.exec('DELETE FROM invoice WHERE id > 7');
  rmSync(erp.state, { recursive: true });
  if (onGap === 'Stall') {
    expect(await erp.sluice('run', '--once')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('sluice reload'),
    });
    expect(erp.records()).toHaveLength(10);
    await erp.succeed('reload', 'erp');
  }
  await erp.runOnce();
  expect(readState(erp.out, 'invoice')).toEqual(erp.source());
});

test('a row whose expression fails is kept without its excluded columns, and a retry reads it again', async () => {
  const transforms = [{ object: 'invoice', calculatedFields: { share: '600 / row.total' }, excludeColumns: ['note'] }];
  const erp = new Erp(`${invoiceTable()} INSERT INTO invoice VALUES (1, 'card 4111', 0), (2, 'card 4222', 6);`, {
    flow: { transforms },
  });
  expect((await erp.sluice('run', '--once')).code).toBe(1);
  expect(readState(erp.out, 'invoice')).toEqual([{ id: '2', total: '6', share: '100' }]);
  const [error] = await json(erp, 'errors', 'erp');
  expect(error).toMatchObject({ records: 1, problem: { reason: 'ExpressionFailed' } });
  expect((await erp.succeed('errors', 'erp', '--payload', error.id)).stdout).toMatch(/^{"id":1,"total":0,"_variation"/);

  erp.exec('UPDATE invoice SET total = 3 WHERE id = 1');
  await erp.runOnce();
  expect(readState(erp.out, 'invoice').map(({ share }) => share)).toEqual(['200', '100']);
});

test('a repair that finds no difference closes a gap, also when no publisher is running', async () => {
  const transforms = [{ object: 'invoice', calculatedFields: { share: '600 / row.total' } }];
  const erp = new Erp(`${invoiceTable()} INSERT INTO invoice VALUES (1, 'a', 0), (2, 'b', 6);`, {
    flow: { transforms },
  });
  await erp.sluice('run', '--once');
  const [{ id }] = await json(erp, 'errors', 'erp');
  await erp.succeed('errors', 'erp', '--discard', id);
  erp.exec('DELETE FROM invoice WHERE id = 1');
  expect((await erp.sluice('run', '--once')).code).toBe(1);
  expect((await erp.succeed('verify', 'erp', '--repair')).stdout).toContain('its next run closes the gap');
  await erp.runOnce();
});
