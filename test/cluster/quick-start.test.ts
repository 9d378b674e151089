import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { blocksOf } from '../support/documents.js';
import { lakeAt } from '../support/lake.js';
import type { TestDatabase } from '../support/postgres.js';
import { MAIN, scratchDirectory, sluice } from '../support/sluice.js';
import { execute, IMAGE, KUBECONFIG, kubectl, sumOf } from './support/cluster.js';
import { leftoversOf } from './support/leftovers.js';
import { filledIn, PANELS, startPrometheus } from './support/prometheus.js';
import { expectEqual, expectReady, lakeFlow, slotsOf, tableSql, useWorld } from './support/world.js';

// The steps of docs/quick-start.md, then the command line and Prometheus on what they leave running.

const world = useWorld('start');
let erp: TestDatabase;
let lake: ReturnType<typeof lakeAt>;

async function cli(...args: string[]) {
  const outcome = await sluice([...args, '-n', world.namespace.name], { env: { KUBECONFIG } });
  expect(outcome).toMatchObject({ code: 0 });
  return outcome.stdout;
}

const GUIDE = 'docs/quick-start.md';

/** Runs the guide's commands as a user would: in a shell, with the plugin installed and the namespace as the default. */
function follow(script: string) {
  const directory = scratchDirectory();
  for (const folder of ['charts', 'examples']) symlinkSync(resolve(folder), join(directory, folder));
  writeFileSync(join(directory, 'kubectl-sluice'), `#!/bin/sh\nexec node ${MAIN} "$@"`, { mode: 0o755 });
  const config = parse(readFileSync(KUBECONFIG, 'utf8'));
  for (const { context } of config.contexts) context.namespace = world.namespace.name;
  writeFileSync(join(directory, 'kubeconfig'), stringify(config), { mode: 0o600 });
  return execute('bash', ['-ec', `cd ${directory}; export PATH=$PWD:$PATH KUBECONFIG=$PWD/kubeconfig\n${script}`]);
}

test("the quick start's grants and commands bring rows into the lake, with all three kinds Ready", async () => {
  const { namespace, postgres, door } = world;
  await postgres.admin.query('CREATE DATABASE erp');
  erp = postgres.database('erp');
  await erp.query(`${tableSql('invoice')}; CREATE ROLE erp_owner; ALTER TABLE invoice OWNER TO erp_owner`);
  await erp.query(blocksOf(GUIDE, 'sql').join(''));
  const [, repository, tag] = /^(.+):([^:/]+)$/.exec(IMAGE)!;
  // The image is built already, and the chart is installed.
  const script = blocksOf(GUIDE, 'sh')
    .slice(1, -1)
    .join('')
    .replace('helm install', 'helm upgrade --set networkPolicy.enabled=true --set dashboard.enabled=true')
    .replace('REPOSITORY', repository)
    .replace('0.1.0', tag)
    .replace('db.example.com', door.route('127.0.0.1:5432'));
  expect(await follow(script)).toMatch(/^erp +Ready +Running [^]*public\.invoice +100 /m);
  lake = lakeAt(JSON.parse(atob((await namespace.get('Secret', 'lake')).data.ionapi)));
  await expectEqual(lake, erp, 'invoice');

  await erp.query(`UPDATE invoice SET note = 'paid' WHERE id = 1; DELETE FROM invoice WHERE id = 2`);
  await expectEqual(lake, erp, 'invoice');
  expect(await namespace.kubectl('get', 'publicationflows')).toMatch(
    /READY +PUBLISHER +LAG +ERRORS +REASON +AGE\nerp +True +main +\d+s +0 +Running/,
  );
});

test('the command line reads a cluster', async () => {
  const { flows } = JSON.parse(await cli('status', '-o', 'json'));
  expect(flows).toMatchObject([{ name: 'erp', phase: 'Running', tables: [{ name: 'public.invoice', phase: 'Live' }] }]);
  expect(await cli('check')).toMatch(/Catalog/);
  expect(await cli('history', 'erp')).toMatch(/Continuous/);
  expect(JSON.parse(await cli('errors', 'erp', '-o', 'json'))).toEqual([]);
  expect(await sluice(['reload', 'nothing', '-n', world.namespace.name], { env: { KUBECONFIG } })).toMatchObject({
    code: 2,
  });
});

test('once settled, the operator writes nothing but its lease', async () => {
  const OURS =
    /^apiserver_request_total\{.*(group="sluice.dev"|resource="(secrets|services|statefulsets|pods|persistentvolumeclaims|poddisruptionbudgets)",scope="\w+",subresource="").*verb="(APPLY|PATCH|PUT|POST|DELETE)"/;
  const writes = async () => sumOf(await kubectl('get', '--raw', '/metrics'), OURS);
  // Longer than the pause between writes of progress.
  const writesInAWhile = async () => {
    const before = await writes();
    expect(before).toBeGreaterThan(0);
    await sleep(17_000);
    return (await writes()) - before;
  };
  await expect.poll(writesInAWhile).toBe(0);
});

test('the command line acts on a cluster', async () => {
  const { namespace } = world;
  await cli('suspend', 'erp');
  await expectReady(namespace, 'PublicationFlow', 'erp', { reason: 'Suspended' });
  await cli('resume', 'erp');
  await expectReady(namespace, 'PublicationFlow', 'erp', { reason: 'Running' });
  for (const action of ['publish', 'reset', 'reload']) await cli(action, 'erp');
  const { metadata, status } = await namespace.get('PublicationFlow', 'erp');
  for (const action of ['publish', 'reset', 'reload']) {
    expect(status.handled[action]).toBe(metadata.annotations[`sluice.dev/${action}`]);
  }
  await expectReady(namespace, 'PublicationFlow', 'erp');
  expect(await cli('verify', 'erp')).toMatch(/invoice/);
});

test('the command line lists what a deleted flow left', async () => {
  const { namespace } = world;
  // In a schema of its own, so that flow erp stays as it was proven.
  await erp.query(`CREATE SCHEMA old AUTHORIZATION erp_owner; SET LOCAL ROLE erp_owner; ${tableSql('old.former')}`);
  const source = { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'old.former' }] } };
  await namespace.apply(lakeFlow('former', { source, deletionPolicy: 'Retain' }));
  await expectReady(namespace, 'PublicationFlow', 'former');
  await namespace.kubectl('delete', 'publicationflow', 'former');
  const orphans = async () => JSON.parse(await cli('orphans', '-o', 'json')).orphans;
  await expect.poll(orphans).toMatchObject([{ name: expect.stringContaining('former') }]);
});

test('Prometheus scrapes operator and pods, and every dashboard and alert query runs on series that exist', async () => {
  const { series } = await startPrometheus(world.namespace);
  await expect.poll(() => series('up == 1')).toHaveLength(2);
  const { groups } = parse(readFileSync('charts/sluice/files/alerts.yaml', 'utf8'));
  const queries = [...PANELS.flatMap(({ targets = [] }) => targets), ...groups[0].rules].map(({ expr }) =>
    filledIn(expr),
  );
  const selectors = queries.flatMap((query) =>
    query.replaceAll('"Loading"', '"Running"').match(/sluice_\w+(\{[^}]*\})?/g)!,
  );
  // That counter exists only after a failure, so on-call.test.ts looks for it.
  for (const selector of new Set(selectors.filter((each) => !each.includes('delivery_failures')))) {
    await expect.poll(() => series(selector), { message: selector }).not.toEqual([]);
  }
  for (const query of queries) await series(query);
});

test('the command that the Event gives removes the orphan, and then status and metric name it no more', async () => {
  const { namespace } = world;
  const [{ note }, ...repeated] = await namespace.events('Retained');
  expect(repeated).toEqual([]);
  expect(await cli(.../(orphans --drop \S+)/.exec(note)![1].split(' '))).toContain('replication slot');
  expect(await slotsOf(erp)).toHaveLength(1);
  await expect.poll(async () => (await namespace.get('DataPublisher', 'main')).status.orphans).toBeUndefined();
  await expect.poll(() => leftoversOf(namespace)).toEqual({});
});

test("the quick start's clean-up leaves no slot and no volume", async () => {
  // chart.test.ts uninstalls.
  await follow(
    blocksOf(GUIDE, 'sh')
      .at(-1)!
      .replace(/^helm .*/m, ''),
  );
  expect(await slotsOf(erp)).toEqual([]);
  expect(await world.namespace.list('PersistentVolumeClaim')).toEqual([]);
});
