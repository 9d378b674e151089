import { expect, onTestFinished, test } from 'vitest';
import { usePostgres } from '../postgres/support.js';
import { inforConnection } from '../support/infor.js';
import { startTestLake } from '../support/lake.js';
import { databaseConnection } from '../support/sluice.js';
import { Erp, json } from './support.js';

const server = usePostgres();

test('a Secret that leads to another database fills it, and one that only differs in form sends nothing', async () => {
  const erp = new Erp();
  const runInto = async (url: string) => {
    const destination = { database: { connectionRef: { name: 'copy' } } };
    erp.shape({ flow: { destination }, more: databaseConnection('copy', 'postgres', url) });
    await erp.runOnce();
    return (await json(erp, 'history', 'erp'))[0].records;
  };
  const [trial, real] = [await server.createDatabase(), await server.createDatabase()];
  expect(await runInto(trial.url)).toBe(10);
  expect(await runInto(`${trial.url}?sslmode=disable`)).toBe(0);
  await runInto(real.url);
  expect(await real.query('SELECT FROM invoice')).toHaveLength(10);
});

test('an .ionapi file of another lake fills that lake', async () => {
  const erp = new Erp();
  for (const lake of [await startTestLake(), await startTestLake()]) {
    onTestFinished(() => lake.close());
    const destination = { infor: { connectionRef: { name: 'lake' } } };
    erp.shape({ flow: { destination }, more: inforConnection('lake', JSON.stringify(lake.ionapi)) });
    await erp.runOnce();
    expect(await lake.query('SELECT id FROM invoice')).toHaveLength(10);
  }
});
