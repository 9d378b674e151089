import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { inforConnection } from '../support/infor.js';
import { startTestLake } from '../support/lake.js';
import { connection, flow, Project, publisher, scratchDirectory } from '../support/sluice.js';

test('a calculated field is typed in the Catalog, and an excluded column never gets there', async () => {
  const lake = await startTestLake({ unlimited: true });
  onTestFinished(() => lake.close());
  const folder = scratchDirectory();
  writeFileSync(join(folder, 'invoice.csv'), 'id,total,card_number\n1,12345678901234567.10,4111\n');
  const columns = [{ name: 'total', type: 'decimal', precision: 20, scale: 2 }];
  const objects = [{ name: 'invoice', pattern: '*.csv', key: ['id'], columns }];
  await new Project([
    publisher(),
    connection('in', { files: { path: folder } }),
    ...inforConnection('lake', JSON.stringify(lake.ionapi)),
    flow('invoices', {
      source: { files: { connectionRef: { name: 'in' }, objects, settleTime: '0s' } },
      transforms: [{ object: '*', calculatedFields: { tripled: 'row.total * 3' }, excludeColumns: ['card_number'] }],
      destination: { infor: { connectionRef: { name: 'lake' } } },
    }),
  ]).runOnce();

  const definition = JSON.stringify(await lake.definition('invoice'));
  expect(definition).toMatch(/"tripled":\{[^}]*"number"[^}]*"multipleOf"/);
  expect(definition).not.toContain('card_number');
  expect(await lake.query('SELECT tripled FROM invoice', String)).toEqual([{ tripled: '37037036703703701.30' }]);
});
