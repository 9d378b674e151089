import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scratchDirectory, sluice, startSluice } from '../support/sluice.js';

test('the demo needs nothing, ends with a query that it compared, and leaves nothing behind', async () => {
  const folder = scratchDirectory();
  const { code, stdout, stderr } = await sluice(['demo'], { cwd: folder, env: { TMPDIR: folder } });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/invoice +10,000 rows/);
  expect(stdout).toContain('50 invoices inserted, 40 updated, 10 deleted');
  const invoices = [...stdout.matchAll(/^ +\w+ +([\d,]+) +[\d,]+\.\d\d$/gm)].map(([, each]) =>
    Number(each.replace(',', '')),
  );
  expect(invoices.reduce((sum, each) => sum + each, 0)).toBe(10_040);
  expect(stdout).toMatch(/The source gives the same result.\n$/);
  expect(readdirSync(folder)).toEqual([]);
});

test('with --keep, changes go on arriving behind the printed link and credentials until it is interrupted', async () => {
  const folder = scratchDirectory();
  const demo = startSluice(['demo', '--keep'], { env: { TMPDIR: folder } });
  await expect.poll(() => demo.output.stdout).toContain('Status:');
  const link = new URL(/Page: +(\S+)/.exec(demo.output.stdout)![1]);
  const { saak, sask } = JSON.parse(readFileSync(/Credentials: +(\S+)/.exec(demo.output.stdout)![1], 'utf8'));
  const login = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ id: saak, secret: sask }),
  };
  expect((await fetch(new URL('page/session', link), login)).status).toBe(200);
  const headers = { authorization: `Bearer ${link.hash.replace('#key=', '')}` };
  const records = async () => {
    const { objects } = await (await fetch(new URL('page/overview', link), { headers })).json();
    return objects.find(({ name }) => name === 'invoice').records;
  };
  const before = await records();
  await expect.poll(records).toBeGreaterThan(before);
  expect(await demo.stop('SIGINT')).toMatchObject({ code: 0, stderr: '' });
  expect(readdirSync(folder)).toEqual([]);
});
