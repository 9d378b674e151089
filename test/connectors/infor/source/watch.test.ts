import { expect, test } from 'vitest';
import { Erp, serving } from '../../../engine/support.js';
import { lakeForTest } from '../../../support/infor.js';
import { connection, flow } from '../../../support/sluice.js';
import { log } from './support.js';

test("only an object that has new data is read, and status tells what is true of Sluice's own objects", async () => {
  const { lake, gateway, manifests } = await lakeForTest();
  await lake.register(log);
  const connectionRef = { name: 'lake' };
  const source = { dataLake: { connectionRef, objects: [{ name: 'log' }, { name: 'invoice' }] } };
  const pull = flow('pull', { source, destination: { files: { connectionRef: { name: 'back' } } } });
  const erp = new Erp(
    'CREATE TABLE invoice (id INTEGER PRIMARY KEY, rate REAL); INSERT INTO invoice VALUES (1, 1e-20)',
  );
  const shape = (...more: object[]) =>
    erp.shape({
      flow: { destination: { infor: { connectionRef } } },
      more: [...manifests(), connection('back', { files: { path: erp.out } }), ...more],
    });
  shape();
  const running = await serving(erp);
  await running.until({ warnings: [expect.stringMatching(/^rate of invoice has numbers that Compass cannot hold/)] });
  await erp.succeed('reset', 'erp');
  await running.until({ warnings: [] });

  shape(pull);
  await expect.poll(() => erp.records()).toHaveLength(1);
  await running.until({ phase: 'Running' }, 'pull');
  expect((await running.flow('pull'))!.tables.map(({ excludedColumns }) => excludedColumns)).toEqual([
    undefined,
    undefined,
  ]);
  gateway.seen.length = 0;
  await lake.upload('log', [{ id: 1 }]);
  await expect.poll(() => erp.records('log')).toHaveLength(1);
  expect(gateway.requests(/invoice/).filter(({ url }) => !url.endsWith('records=20'))).toEqual([]);
});
