import { expect, test } from 'vitest';
import type { TestDatabase } from '../support/postgres.js';
import { connection, publisher } from '../support/sluice.js';
import { kubectl, SYSTEM, urlOf } from './support/cluster.js';
import { leftoversOf } from './support/leftovers.js';
import {
  expectEqual,
  expectReady,
  expose,
  lakeFlow,
  lakeManifests,
  postgresConnection,
  slotsOf,
  tableSql,
  urlSecret,
  useWorld,
} from './support/world.js';

const world = useWorld('life');
const TRACKED = { labels: { 'app.kubernetes.io/instance': 'erp-flows' } };
const MAIN = publisher({ microBatching: { maxDelay: '1s' } }, TRACKED);
let invoice: TestDatabase;

const statusOf = async (name: string) => (await world.namespace.get('PublicationFlow', name)).status;
const expectGone = (name: string) => expect.poll(() => world.namespace.get('PublicationFlow', name)).toBeUndefined();
const expectStalled = (name: string, reason: string) =>
  expect.poll(() => world.namespace.condition('PublicationFlow', name, 'Stalled')).toMatchObject({ reason });

/** A flow with a database of its own, loaded. */
async function addFlow(name: string, spec: object = {}, door = world.door) {
  const database = await world.postgres.createDatabase(tableSql(name));
  await world.namespace.apply(
    urlSecret(name, door.route(database.url)),
    postgresConnection(name),
    lakeFlow(name, spec),
  );
  await expectReady(world.namespace, 'PublicationFlow', name);
  return database;
}

/** Writes a row, and waits until it is in the outbox of a flow that batches for an hour. */
async function stageRow(database: TestDatabase, name: string) {
  await database.query(`INSERT INTO ${name} (note) VALUES ('staged')`);
  const url = urlOf((await world.namespace.pods())[0], '/status');
  const staged = async () => (await (await fetch(url)).json()).flows.find((flow) => flow.name === name).outbox.bytes;
  await expect.poll(staged).toBeGreaterThan(0);
}

test('resources may come in any order, and a flow names what it still lacks', async () => {
  const { namespace, postgres, door, lake } = world;
  invoice = await postgres.createDatabase(tableSql('invoice'));
  await namespace.apply(lakeFlow('invoice'));
  await expectStalled('invoice', 'PublisherNotFound');
  await namespace.apply(MAIN);
  await expectStalled('invoice', 'ConnectionNotFound');
  await namespace.apply(postgresConnection('invoice'), ...lakeManifests(lake));
  await expectStalled('invoice', 'SecretNotFound');
  await namespace.apply(urlSecret('invoice', door.route(invoice.url)));

  await expectReady(namespace, 'PublicationFlow', 'invoice');
  await expectEqual(lake, invoice, 'invoice');
  const { conditions, tables } = await statusOf('invoice');
  expect(conditions.map(({ type }) => type)).toEqual(['Ready']);
  expect(tables).toMatchObject([{ name: 'public.invoice', phase: 'Live', lastPublishedAt: expect.any(String) }]);
  expect(await namespace.events('SecretNotFound')).not.toEqual([]);
});

test('a connection has a condition for each service in use, and is checked on request', async () => {
  const { namespace } = world;
  await namespace.annotate('IngestionConnection', 'lake', 'check', 'now');
  const status = async () => (await namespace.get('IngestionConnection', 'lake')).status;
  await expect.poll(status).toMatchObject({ handled: { check: 'now' } });
  expect((await status()).conditions.map(({ type, status }) => `${type}=${status}`)).toEqual(
    ['Ready', 'BatchIngestion', 'Catalog', 'StreamingIngestion'].map((type) => `${type}=True`),
  );
});

test('a connection that no flow uses reaches a pod only when a check is asked for', async () => {
  const { namespace, door } = world;
  const url = door.route(invoice.url).replace(/:[^:@]+@/, ':not-the-password@');
  await namespace.apply(urlSecret('spare', url), postgresConnection('spare'));
  await expect.poll(() => namespace.condition('IngestionConnection', 'spare')).toMatchObject({ reason: 'NotInUse' });
  expect(await namespace.plan()).not.toContain('spare');

  await namespace.annotate('IngestionConnection', 'spare', 'check', '1');
  await expect
    .poll(() => namespace.condition('IngestionConnection', 'spare', 'Stalled'))
    .toMatchObject({ message: expect.stringMatching(/password|credentials/) });
  expect(JSON.stringify(await namespace.get('IngestionConnection', 'spare'))).not.toContain('not-the-password');
  await namespace.delete('IngestionConnection', 'spare');
});

test('a suspended flow publishes nothing, and catches up when it is resumed', async () => {
  const { namespace, lake } = world;
  await namespace.patch('PublicationFlow', 'invoice', { spec: { suspend: true } });
  await expectReady(namespace, 'PublicationFlow', 'invoice', { reason: 'Suspended' });
  await expect.poll(() => slotsOf(invoice)).toMatchObject([{ active_pid: null }]);
  await invoice.query(`UPDATE invoice SET note = 'while suspended' WHERE id < 10`);
  await namespace.patch('PublicationFlow', 'invoice', { spec: { suspend: false } });
  await expectEqual(lake, invoice, 'invoice');
});

test('an action is carried out once for each token, however often the pod restarts', async () => {
  const { namespace, lake } = world;
  const loads = async () => (await lake.objects('invoice')).filter((object) => object.dl_instance_count === 100).length;
  await namespace.annotate('PublicationFlow', 'invoice', 'reload', 'first:public.invoice');
  await namespace.annotate('PublicationFlow', 'invoice', 'reset', 'second');
  await expect
    .poll(() => statusOf('invoice'))
    .toMatchObject({ handled: { reload: 'first:public.invoice', reset: 'second' } });
  await expect.poll(loads).toBe(2);

  const before = await namespace.incarnations();
  await namespace.patch('DataPublisher', 'main', { spec: { transformers: 1 } });
  await expectReady(namespace, 'DataPublisher', 'main');
  expect(await namespace.incarnations()).not.toEqual(before);
  await invoice.query(`DELETE FROM invoice WHERE id = 100; INSERT INTO invoice (note) VALUES ('after the restart')`);
  await expectEqual(lake, invoice, 'invoice');
  await expectReady(namespace, 'PublicationFlow', 'invoice');
  expect(await loads()).toBe(2);
});

test('children that drift are repaired, and carry no tracking label of the publisher', async () => {
  const { namespace } = world;
  await namespace.delete('Service', 'sluice-main');
  await namespace.patch('Secret', 'sluice-main', { metadata: { labels: { 'app.kubernetes.io/managed-by': null } } });
  await namespace.patch('StatefulSet', 'sluice-main', {
    spec: { revisionHistoryLimit: 9 },
    metadata: { labels: { 'sluice.dev/publisher': 'other' } },
  });

  for (const kind of ['Service', 'Secret', 'StatefulSet'] as const) {
    await expect
      .poll(async () => (await namespace.get(kind, 'sluice-main'))?.metadata.labels)
      .toEqual({
        'app.kubernetes.io/name': 'sluice',
        'app.kubernetes.io/component': 'publisher',
        'app.kubernetes.io/managed-by': 'sluice-operator',
        'sluice.dev/publisher': 'main',
      });
  }
  expect((await namespace.get('StatefulSet', 'sluice-main')).spec.revisionHistoryLimit).toBe(2);
  const { spec } = await namespace.get('PublicationFlow', 'invoice');
  expect(spec.source.database.tables).toEqual([{ name: 'invoice' }]);
});

test('a broken flow and an unreachable destination touch no other flow and restart no pod', async () => {
  const { namespace } = world;
  const [pods, slots] = [await namespace.incarnations(), await slotsOf(invoice)];
  const closed = await expose(world.postgres.port);
  closed.close();
  await namespace.apply(urlSecret('nowhere', closed.route(invoice.url)), postgresConnection('nowhere'));
  const source = { database: { connectionRef: { name: 'invoice' }, tables: [{ name: 'invoice' }] } };
  await namespace.apply(
    lakeFlow('cut-off', { source, destination: { database: { connectionRef: { name: 'nowhere' } } } }),
    connection('folder', { files: { path: '/nowhere' } }),
    lakeFlow('broken', {
      source: { files: { connectionRef: { name: 'folder' }, objects: [{ name: 'a', pattern: '*' }] } },
    }),
  );
  await expectStalled('broken', 'PathNotAllowed');
  await expect
    .poll(() => namespace.condition('PublicationFlow', 'cut-off'))
    .toMatchObject({ status: 'False', message: expect.stringMatching(/Cannot connect/) });
  expect(await namespace.condition('PublicationFlow', 'invoice')).toMatchObject({ status: 'True' });
  expect(await namespace.incarnations()).toEqual(pods);
  expect(await slotsOf(invoice)).toEqual(expect.arrayContaining(slots));
  await Promise.all(['broken', 'cut-off'].map((name) => namespace.delete('PublicationFlow', name)));
});

test('deletionPolicy Retain keeps the slot and names it, until a new flow of that name takes it up', async () => {
  const database = await addFlow('kept', { deletionPolicy: 'Retain' });
  await world.namespace.delete('PublicationFlow', 'kept');
  await expectGone('kept');
  const [{ slot_name: slot }] = await slotsOf(database);
  expect(await world.namespace.events('Retained')).toMatchObject([
    { note: expect.stringContaining(slot.replace(/\d+$/, '*')) },
  ]);
  await expect.poll(() => leftoversOf(world.namespace)).toMatchObject({ kept: { cause: 'Retained' } });
  await expect
    .poll(async () => (await world.namespace.get('DataPublisher', 'main')).status.orphans)
    .toContainEqual({ name: slot.replace(/_\d+$/, ''), flow: 'kept', connection: 'kept', capture: 'Log' });

  await world.namespace.apply(lakeFlow('kept'));
  await expect.poll(() => leftoversOf(world.namespace)).not.toHaveProperty('kept');
  expect(await slotsOf(database)).toMatchObject([{ slot_name: slot }]);
});

test('a flow whose database is out of reach goes when its time is up or on request, and an Event names what is left', async ({
  onTestFinished,
}) => {
  const { namespace, postgres } = world;
  const door = await expose(postgres.port);
  const names = ['overdue', 'abandoned'];
  const databases = await Promise.all(names.map((name) => addFlow(name, {}, door)));
  onTestFinished(() => door.close());
  door.shut();
  for (const name of names) await namespace.delete('PublicationFlow', name);
  await expect
    .poll(() => namespace.condition('PublicationFlow', 'abandoned'))
    .toMatchObject({ message: expect.stringContaining('sluice.dev/abandon=true') });
  await namespace.annotate('PublicationFlow', 'abandoned', 'abandon', 'true');
  await expectGone('abandoned');
  await expectGone('overdue');

  const notes = (await namespace.events('LeftBehind')).map(({ note }) => note).join('\n');
  for (const database of databases)
    expect(notes).toContain((await slotsOf(database))[0].slot_name.replace(/\d+$/, '*'));

  const left = () => leftoversOf(namespace);
  await expect.poll(left).toMatchObject({ overdue: { cause: 'Unreachable' }, abandoned: { cause: 'Abandoned' } });
  door.open();
  await expect.poll(left).not.toHaveProperty('overdue');
  expect(await slotsOf(databases[0])).toEqual([]);
  await expect.poll(() => leftoversOf(namespace, 'sluice_left_behind_bytes')).toHaveProperty('abandoned');
  await kubectl('-n', SYSTEM, 'delete', 'secret', (await left()).abandoned.secret);
  await expect.poll(left).not.toHaveProperty('abandoned');
  expect(await slotsOf(databases[1])).toHaveLength(1);
});

test('a flow that is deleted after its Secret and connection, and with its publisher, still delivers and cleans up', async () => {
  const { namespace, lake } = world;
  const database = await addFlow('last', { microBatching: { maxDelay: '1h' } });
  await stageRow(database, 'last');
  for (const name of ['last', 'lake']) {
    await namespace.delete('Secret', name);
    await namespace.delete('IngestionConnection', name);
  }
  await expectStalled('last', 'ConnectionNotFound');
  await namespace.delete('DataPublisher', 'main');
  await namespace.delete('PublicationFlow', 'last');

  await expectGone('last');
  expect(await slotsOf(database)).toEqual([]);
  expect(await lake.query(`SELECT id FROM "last" WHERE note = 'staged'`)).toHaveLength(1);
});

test('deleting a publisher keeps its volume, and a new one goes on from it', async () => {
  const { namespace, lake } = world;
  await expect.poll(() => namespace.pods()).toEqual([]);
  await expectGone('cut-off');
  expect(await namespace.get('PersistentVolumeClaim', 'sluice-main')).toMatchObject({ status: { phase: 'Bound' } });
  await invoice.query('DELETE FROM invoice WHERE id < 20');
  await namespace.apply(MAIN, ...lakeManifests(lake));
  await expectEqual(lake, invoice, 'invoice');
  await expectReady(namespace, 'PublicationFlow', 'invoice');
});
