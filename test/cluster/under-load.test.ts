import { afterAll, beforeAll, expect, test } from 'vitest';
import type { TestDatabase } from '../support/postgres.js';
import { publisher } from '../support/sluice.js';
import { api, helmUpgrade, leader, SYSTEM, urlOf } from './support/cluster.js';
import {
  expectEqual,
  expectReady,
  keepWriting,
  lakeFlow,
  lakeManifests,
  postgresConnection,
  slotsOf,
  tableSql,
  urlSecret,
  useWorld,
} from './support/world.js';

// One story, in order: the source is written to throughout, and the lake must equal it at the end.

const world = useWorld('load');
const FLOWS = ['invoice', 'payment', 'shipment'];
const databases: Record<string, TestDatabase> = {};
let writers: (() => Promise<void>)[] = [];

const stopWriting = () => Promise.all(writers.map((stop) => stop()));
const setSpec = (spec: object) => world.namespace.patch('DataPublisher', 'main', { spec });
const holders = async () => (await world.namespace.list('PublicationFlow')).map(({ status }) => status.holder);
const asRole = (name: string, password: string) =>
  world.door.route(databases[name].url).replace(/\/\/[^@]+@/, `//${name}:${password}@`);

/** Waits until a row written now has reached the lake, for each flow. */
async function expectFlowing(names = FLOWS) {
  for (const name of names) {
    const [{ id }] = await databases[name].query(`SELECT max(id) AS id FROM ${name}`);
    const newer = () => world.lake.query(`SELECT id FROM ${name} WHERE id > ${id} LIMIT 1`);
    await expect.poll(newer, { interval: 1500 }).toHaveLength(1);
  }
}

async function scaleTo(replicas: number) {
  await world.namespace.kubectl('scale', 'datapublisher/main', `--replicas=${replicas}`);
  await expectReady(world.namespace, 'DataPublisher', 'main');
  expect(await world.namespace.pods()).toHaveLength(replicas);
}

beforeAll(async () => {
  const { namespace, postgres, lake } = world;
  for (const name of FLOWS) {
    await postgres.admin.query(`CREATE ROLE ${name} SUPERUSER LOGIN PASSWORD 'first'`);
    databases[name] = await postgres.createDatabase(tableSql(name, 2000));
    await namespace.apply(urlSecret(name, asRole(name, 'first')), postgresConnection(name), lakeFlow(name));
  }
  writers = FLOWS.map((name) => keepWriting(databases[name], name));
  await namespace.apply(...lakeManifests(lake), publisher({ microBatching: { maxDelay: '1h' } }));
});
afterAll(stopWriting);

test('tables are loaded while they are written to', async () => {
  for (const name of FLOWS) await expectReady(world.namespace, 'PublicationFlow', name);
  const [{ rows }] = await world.lake.query('SELECT count(*) AS "rows" FROM invoice');
  expect(rows).toBeGreaterThanOrEqual(2000);
});

test('changing maxDelay restarts the pod, which delivers the batch that was waiting', async () => {
  const before = await world.namespace.incarnations();
  await setSpec({ microBatching: { maxDelay: '2s' } });
  await expectReady(world.namespace, 'DataPublisher', 'main');
  expect(await world.namespace.incarnations()).not.toEqual(before);
  await expectFlowing();
});

test('a rotated Secret applies in place and disturbs no other flow', async () => {
  const { namespace, postgres } = world;
  const [pods, otherSlots] = [await namespace.incarnations(), await slotsOf(databases.payment)];
  await postgres.admin.query(`ALTER ROLE invoice PASSWORD 'second'`);
  await postgres.admin.query(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'invoice'`);
  await expect.poll(() => namespace.condition('PublicationFlow', 'invoice')).toMatchObject({ status: 'False' });

  await namespace.apply(urlSecret('invoice', asRole('invoice', 'second')));
  await expectReady(namespace, 'PublicationFlow', 'invoice');
  await expectFlowing(['invoice']);
  expect(await namespace.incarnations()).toEqual(pods);
  expect(await slotsOf(databases.payment)).toEqual(otherSlots);
});

test('more than one replica without a shared store is refused with the fix', async () => {
  await expect(world.namespace.kubectl('scale', 'datapublisher/main', '--replicas=3')).rejects.toThrow(
    /set state.postgres.urlSecretRef/,
  );
});

test('adding state.postgres carries undelivered changes over, and loads nothing again', async () => {
  const { namespace, postgres, door, lake } = world;
  const outbox = async () => {
    const { flows } = await (await fetch(urlOf((await namespace.pods())[0], '/status'))).json();
    return flows.find(({ name }) => name === 'payment').outbox.bytes;
  };
  await namespace.patch('PublicationFlow', 'payment', { spec: { microBatching: { maxDelay: '1h' } } });
  await expect.poll(outbox).toBeGreaterThan(10_000);

  await namespace.apply(urlSecret('state', door.route((await postgres.createDatabase()).url)));
  await setSpec({ state: { postgres: { urlSecretRef: { name: 'state', key: 'url' } } } });
  await expectReady(namespace, 'DataPublisher', 'main');
  expect((await namespace.get('DataPublisher', 'main')).status.store).toBe('Postgres');
  expect(await outbox()).toBeGreaterThan(10_000);

  await namespace.patch('PublicationFlow', 'payment', { spec: { microBatching: null } });
  await expectFlowing();
  const large = (await lake.objects('payment')).filter(({ dl_instance_count }) => dl_instance_count >= 2000);
  // Changes that waited for long can be as many as a load, but there are deletes among them.
  const payloads = await Promise.all(large.map(({ dl_id }) => lake.payload(dl_id)));
  expect(payloads.filter((payload) => !payload.includes('"_deleted":true')).length).toBe(1);
});

test('scaling to three spreads the flows, and brings a disruption budget and a selector for an HPA', async () => {
  const { namespace } = world;
  await scaleTo(3);
  await expect.poll(async () => new Set(await holders()).size).toBe(3);
  expect((await namespace.get('PodDisruptionBudget', 'sluice-main')).spec.maxUnavailable).toBe(1);
  const scale = await api.get<any>(`/apis/sluice.dev/v1alpha1/namespaces/${namespace.name}/datapublishers/main/scale`);
  expect(await namespace.list('Pod', scale.status.selector)).toHaveLength(3);
});

test('the flows of a pod that is deleted by force go on', async () => {
  await world.namespace.delete('Pod', 'sluice-main-1', { gracePeriodSeconds: 0 });
  await expectFlowing();
  await expectReady(world.namespace, 'DataPublisher', 'main');
});

test('scaling down, to zero too, and up again goes on where it stopped', async () => {
  const { namespace } = world;
  await scaleTo(1);
  await expect.poll(holders).toEqual(FLOWS.map(() => 'sluice-main-0'));
  expect(await namespace.get('PodDisruptionBudget', 'sluice-main')).toBeUndefined();
  await scaleTo(0);
  await expect
    .poll(() => namespace.condition('PublicationFlow', 'invoice'))
    .toMatchObject({ reason: 'PublisherScaledToZero' });
  await scaleTo(1);
  await expectFlowing();
});

test('helm upgrade and a failover of the operator restart no publisher', async () => {
  const { namespace } = world;
  const pods = await namespace.incarnations();
  await helmUpgrade({ replicas: 2, logLevel: 'debug' });
  await expect.poll(async () => (await leader())?.spec.containers[0].args).toContain('--log-level=debug');

  const { name } = (await leader()).metadata;
  await api.call('DELETE', `/api/v1/namespaces/${SYSTEM}/pods/${name}`, { body: { gracePeriodSeconds: 0 } });
  // The deleted pod's process may go on for a moment.
  await expect.poll(async () => (await leader())?.metadata.name ?? name).not.toBe(name);
  await namespace.annotate('PublicationFlow', 'invoice', 'publish', 'after-failover');
  await expect
    .poll(async () => (await namespace.get('PublicationFlow', 'invoice')).status.handled.publish)
    .toBe('after-failover');
  expect(await namespace.incarnations()).toEqual(pods);
});

test('after all that, the lake equals the source and no gap was opened', async () => {
  await stopWriting();
  for (const name of FLOWS) {
    await expectEqual(world.lake, databases[name], name);
    await expectReady(world.namespace, 'PublicationFlow', name);
    expect((await world.namespace.get('PublicationFlow', name)).status.openGaps).toBe(0);
  }
});

test('deleting a flow leaves no slot and no publication', async () => {
  await world.namespace.delete('PublicationFlow', 'invoice');
  await expect.poll(() => world.namespace.get('PublicationFlow', 'invoice')).toBeUndefined();
  expect(await slotsOf(databases.invoice)).toEqual([]);
  expect(await databases.invoice.query('SELECT pubname FROM pg_publication')).toEqual([]);
  expect(await slotsOf(databases.payment)).toHaveLength(1);
});

test('deleting the namespace ends, and leaves no slot and no kept credentials', async () => {
  const { namespace, postgres } = world;
  await namespace.remove();
  await expect.poll(namespace.exists).toBe(false);
  expect(await postgres.admin.query('SELECT slot_name FROM pg_replication_slots')).toEqual([]);
  await expect
    .poll(() => api.get(`/api/v1/namespaces/${SYSTEM}/secrets/sluice-kept.${namespace.name}`))
    .toBeUndefined();
});
