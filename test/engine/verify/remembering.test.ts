import { expect, test } from 'vitest';
import { FETCH } from '../../connectors/infor/source/support.js';
import { lakeForTest } from '../../support/infor.js';
import { Erp, inStore, invoices, invoiceTable, json, serving } from '../support.js';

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
