import { expect, test } from 'vitest';
import { startApiServer } from './api-server.js';
import { FAILING, shop } from './shop.js';

const says = (code: number, pattern: RegExp, stream = 'stdout') => ({ code, [stream]: expect.stringMatching(pattern) });

test('on a cluster, actions are annotations and patches, which need no access to pods', async () => {
  const { others, flows, directory, copied } = shop({ invoices: { schedule: 'Manual' } });
  const cluster = await startApiServer(others, flows, directory);
  await expect.poll(async () => (await cluster.report()).flows.map(({ phase }) => phase)).toEqual(['Idle', 'Running']);
  cluster.access.pods = false;

  expect(await cluster.sluice('publish', '-l', 'team=billing')).toMatchObject(says(0, /^invoices: Published.\n$/));
  expect(copied()).toHaveLength(2);
  expect(await cluster.sluice('reload', 'customers')).toMatchObject(says(0, /Reloading every table/));
  expect(await cluster.sluice('suspend', 'invoices')).toMatchObject(says(0, /Suspended/));
  expect(flows).toMatchObject([
    { metadata: { annotations: { 'sluice.dev/publish': expect.any(String) } }, spec: { suspend: true } },
    { metadata: { annotations: { 'sluice.dev/reload': expect.any(String) } } },
  ]);
  expect(await cluster.sluice('status', 'invoices')).toMatchObject(says(0, /invoice +Live +- +- /));
  expect(await cluster.sluice('history')).toMatchObject(says(1, /can-i create pods\/exec/, 'stderr'));
});

test('on a cluster, what needs the store runs in a pod, with its output and exit status', async () => {
  const { others, flows, directory, copy, triggers } = shop({ invoices: FAILING });
  const cluster = await startApiServer(others, flows, directory);
  await expect
    .poll(async () => (await cluster.report()).flows)
    .toMatchObject([{ outbox: { errorMessages: 1 } }, { tables: [{ phase: 'Live' }] }]);

  expect(await cluster.sluice('status')).toMatchObject(says(0, /customer +Live +- +1 /));
  expect(await cluster.sluice('-A', 'status')).toMatchObject(
    says(
      0,
      /^NAMESPACE +FLOW +STATE +REASON +LAG +BACKLOG +ERRORS +LAST DELIVERY +LAST PROOF\nsales +invoices +Failing .*\nsales +customers +Ready /,
    ),
  );
  expect(await cluster.sluice('check', 'invoices')).toMatchObject(
    says(0, /ok +flow invoices\n +warning: .* in Error.*\n\n/),
  );
  const [{ id }] = JSON.parse((await cluster.sluice('errors', 'invoices', '-o', 'json')).stdout);
  expect(await cluster.sluice('errors', 'invoices', '--payload', id)).toMatchObject(says(0, /^{"id":2,/));
  expect(await cluster.sluice('reload', 'invoices', '--table', 'x')).toMatchObject(says(2, /no table x/, 'stderr'));

  copy.exec('delete from customer');
  expect(await cluster.sluice('verify', 'customers', '--repair')).toMatchObject(says(1, /1 repaired/));

  expect(await cluster.sluice('drop', 'invoices')).toMatchObject(says(0, /suspended/));
  expect(triggers()).toEqual([]);
  await cluster.sluice('resume', 'invoices');
  await expect.poll(triggers).not.toEqual([]);
});

test('on a cluster, a pod finds and drops orphans, and with no pod drop prints the SQL', async () => {
  const { others, flows, directory, source, triggers } = shop();
  const cluster = await startApiServer(others, flows, directory);
  await expect
    .poll(async () => (await cluster.report()).flows)
    .toMatchObject([{ phase: 'Running' }, { phase: 'Running' }]);
  flows.shift();
  cluster.apply();
  await expect.poll(async () => (await cluster.report()).orphans).toHaveLength(1);
  expect(await cluster.sluice('status')).toMatchObject(says(0, /invoices: Orphan/));
  const [orphan] = JSON.parse((await cluster.sluice('orphans', '-o', 'json')).stdout).orphans;
  expect(await cluster.sluice('orphans', '--drop', orphan.name)).toMatchObject(says(0, /Removed .* 7 triggers/));
  expect(triggers()).toEqual([]);

  cluster.access.ready = false;
  const { code, stdout } = await cluster.sluice('drop', 'customers');
  expect([code, stdout]).toEqual([1, expect.stringContaining('has no ready pod')]);
  expect(source.prepare(stdout.split('-- sqlite')[1]!).pluck().all()).toContainEqual(
    expect.stringMatching(/^DROP TRIGGER/),
  );
});
