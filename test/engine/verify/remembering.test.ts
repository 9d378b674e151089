import { expect, test } from 'vitest';
import { FETCH } from '../../connectors/infor/source/support.js';
import { lakeForTest } from '../../support/infor.js';
import { Erp, inStore, invoices, invoiceTable, json, serving } from '../support.js';
import { DAY, runAhead } from './support.js';

test('each data object is read once, counts only while the lake shows it, and is forgotten by an erasure', async () => {
  const { lake, gateway, manifests } = await lakeForTest();
  const erp = new Erp(invoiceTable() + invoices(1, 10), {
    flow: { destination: { infor: { connectionRef: { name: 'lake' } } } },
    more: manifests(),
  });
  const running = await serving(erp);
  await running.until({ tables: [{ phase: 'Live' }] });
  const verified = async (...flags: string[]) => {
    gateway.seen.length = 0;
    const { differences } = await json(erp, 'verify', 'erp', ...flags);
    return { differences, fetched: gateway.requests(FETCH).length };
  };
  expect(await verified()).toEqual({ differences: 0, fetched: 1 });
  erp.exec('UPDATE invoice SET total = 0 WHERE id = 2; DELETE FROM invoice WHERE id = 3');
  expect((await verified()).differences).toBe(0);
  expect(gateway.requests(FETCH)).toHaveLength((await lake.objects('invoice')).length - 1);

  const [{ dl_id }] = await lake.objects('invoice');
  await lake.request(`/DATAFABRIC/datalake/v2/dataobjects/markcorrupt?filter=dl_id eq '${dl_id}'`, { method: 'PUT' });
  // Only the repair's own data object is new.
  expect(await verified('--repair')).toEqual({ differences: 8, fetched: 1 });
  expect(inStore(erp, 'select count(*) from parts')).toBe((await lake.objects('invoice')).length - 1);

  await erp.succeed('erase', 'erp', 'invoice', '--key', '3', '--yes');
  expect(inStore(erp, 'select count(*) from parts')).toBe(0);
});

/** Ten invoices in a lake that shows them at once. */
async function loaded(connection = {}) {
  const { lake, gateway, manifests } = await lakeForTest();
  const destination = { infor: { connectionRef: { name: 'lake' } } };
  const erp = new Erp(invoiceTable() + invoices(1, 10));
  const shape = (spec: object, flow = {}) =>
    erp.shape({ flow: { destination, ...flow }, more: manifests({ visibilityDelay: '0s', ...spec }) });
  shape(connection);
  await erp.runOnce();
  return { lake, gateway, erp, shape };
}

test('what is remembered hides no change of a row or of the columns', async () => {
  const { gateway, erp } = await loaded();
  const verified = async () => {
    gateway.seen.length = 0;
    const { differences } = await json(erp, 'verify', 'erp');
    return { differences, fetched: gateway.requests(FETCH).length };
  };
  expect(await verified()).toEqual({ differences: 0, fetched: 1 });
  erp.exec('UPDATE invoice SET total = 0 WHERE id = 2');
  expect(await verified()).toEqual({ differences: 1, fetched: 0 });
  erp.exec('ALTER TABLE invoice ADD extra INTEGER DEFAULT 1');
  expect(await verified()).toEqual({ differences: 10, fetched: 1 });
});

test('a run does not wait for a spent allowance, and a later one finishes the verification', async () => {
  const { lake, erp, shape } = await loaded({ dailyCalls: 100 });
  for (let id = 1; id <= 6; id++) await lake.upload('invoice', [{ id, _variation: 1, _deleted: true }]);
  const verification = async () => (await erp.status()).flows[0].verification;
  expect(await runAhead(8 * DAY, erp)).toMatchObject({ code: 0 });
  expect(await verification()).toBeUndefined();
  expect(inStore(erp, 'select count(*) from parts')).toBeGreaterThan(0);

  shape({});
  expect(await runAhead(8 * DAY, erp)).toMatchObject({ code: 0 });
  expect(await verification()).toMatchObject({ rows: 10, differences: 0 });
});
