import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { serving } from '../../engine/support.js';
import { DAY } from '../../engine/verify/support.js';
import { inforConnection, lakeForTest } from '../../support/infor.js';
import { readRecords } from '../../support/records.js';
import { connection, flow, Project, publisher, scratchDirectory } from '../../support/sluice.js';
import { log } from './source/support.js';

const CLOCK = new URL('../../support/leaping-clock.mjs', import.meta.url).href;
const NAMES = ['a', 'b', 'c', 'd', 'e'];
const TOKEN = /POST .*token/;
const connectionRef = { name: 'lake' };
const fiveObjects = { dataLake: { connectionRef, objects: NAMES.map((name) => ({ name })) } };
const application = { http: { connectionRef, interval: '1s', objects: [{ name: 'a', path: '/LN/a', key: ['id'] }] } };

/** A publisher that reads a tenant into files, on a clock that can leap. */
async function reading(source: object, { spec = {}, file = {} } = {}) {
  const { lake, gateway } = await lakeForTest();
  for (const name of NAMES) await lake.register({ ...log, name });
  await lake.upload('a', [{ id: 1 }]);
  gateway.script = ({ url }) => (url.includes('/LN/') ? { status: 200, body: '[{"id":1}]' } : undefined);
  const [leapFile, out] = ['leap', 'out'].map((name) => join(scratchDirectory(), name));
  const project = new Project([], { env: { NODE_OPTIONS: `--import ${CLOCK}`, LEAP_FILE: leapFile } });
  const useFile = (changes: object) =>
    project.write([
      publisher({ transformers: 1, microBatching: { enabled: false } }),
      ...inforConnection('lake', gateway.route(JSON.stringify({ ...lake.ionapi, ...changes })), spec),
      connection('out', { files: { path: out } }),
      flow('erp', {
        source,
        destination: { files: { connectionRef: { name: 'out' } } },
        verify: { schedule: 'Never' },
      }),
    ]);
  useFile(file);
  const running = await serving(project);
  const pass = async (ms: number) => {
    gateway.seen.length = 0;
    running.output.stdout = '';
    writeFileSync(leapFile, String(ms));
    running.child.kill('SIGUSR2');
    await expect.poll(() => running.output.stdout, { timeout: 110_000 }).toContain('leapt');
  };
  const hasRows = (object: string, count: number) => expect.poll(() => readRecords(out, object)).toHaveLength(count);
  return { lake, gateway, running, useFile, pass, hasRows };
}

test('an idle day of five objects takes under 2,000 calls, and what comes then is read within 75 s', async () => {
  const { lake, gateway, running, pass, hasRows } = await reading(fiveObjects);
  await hasRows('a', 1);
  await pass(DAY);
  expect(gateway.seen.length).toBeLessThan(2000);
  expect(gateway.requests(/records=20$/).length).toBeGreaterThan(600);
  const counted = `sluice_tenant_calls_total{tenant="${lake.ionapi.ti}",service="retrieval",kind="routine"}`;
  expect(await running.metric(counted)).toBeGreaterThan(600);

  await lake.upload('d', [{ id: 2 }]);
  await pass(75_000);
  await hasRows('d', 1);
});

test('a refused day takes under 100 sign-ins, and a mended Secret is tried at once', async () => {
  const { gateway, running, useFile, pass, hasRows } = await reading(fiveObjects, { file: { sask: 'wrong' } });
  await running.until({ problem: { reason: 'AuthenticationFailed' } });
  await pass(DAY);
  expect(gateway.seen.length).toBeLessThan(100);
  expect(gateway.requests(TOKEN).length).toBeGreaterThan(30);
  useFile({});
  await hasRows('a', 1);
});

test("an application behind the gateway is read within the day's allowance", async () => {
  const { gateway, running, pass, hasRows } = await reading(application, { spec: { dailyCalls: 200 } });
  await hasRows('a', 1);
  await running.until({ phase: 'Running' });
  await pass(DAY);
  expect(gateway.requests(/LN/).length).toBeLessThanOrEqual(200);
  expect(gateway.requests(/LN/).length).toBeGreaterThan(0);
});
