import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, vi } from 'vitest';
import type { ApiKind } from '../../../operator/kube/kinds.js';
import { LOGICAL_ID, startTestLake, type TestLake } from '../../support/lake.js';
import { type PostgresOptions, startPostgres, type TestDatabase, type TestPostgres } from '../../support/postgres.js';
import { connection, flow, secret } from '../../support/sluice.js';
import { api, HOST_IP } from './cluster.js';
import { recordsOf } from './leftovers.js';
import { Namespace, USABLE } from './namespace.js';

const WAIT = { timeout: 120_000, interval: 500 };

/** Lets pods reach a port on loopback, and tells who came. */
export async function expose(port: number) {
  const callers = new Set<string>();
  const sockets = new Set<Socket>();
  let isShut = false;
  const server = createServer((client) => {
    if (isShut) return void client.destroy();
    callers.add(client.remoteAddress!);
    const upstream = connect(port, '127.0.0.1');
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from);
      from
        .on('error', () => to.destroy())
        .on('close', () => sockets.delete(from))
        .pipe(to);
    }
  }).listen(0, HOST_IP);
  await once(server, 'listening');
  const address = `${HOST_IP}:${(server.address() as AddressInfo).port}`;
  const shut = () => {
    isShut = true;
    for (const socket of sockets) socket.destroy();
  };
  return {
    shut,
    open: () => void (isShut = false),
    callers,
    route: (url: string) => url.replace(/127\.0\.0\.1:\d+/, address),
    close() {
      server.close();
      shut();
    },
  };
}

/** A namespace, PostgreSQL and a lake, for the tests of one file. */
export function useWorld(prefix: string, postgresOptions?: PostgresOptions) {
  const world = {} as {
    namespace: Namespace;
    postgres: TestPostgres;
    door: Awaited<ReturnType<typeof expose>>;
    lake: TestLake;
  };
  beforeAll(async () => {
    world.namespace = await Namespace.create(prefix);
    world.postgres = await startPostgres(postgresOptions);
    world.door = await expose(world.postgres.port);
    world.lake = await startTestLake({ host: HOST_IP });
  });
  afterAll(async () => {
    // The namespace first, so that its flows still find their databases.
    await world.namespace.remove();
    await vi.waitUntil(async () => (await world.namespace.list('PublicationFlow')).length === 0, WAIT);
    for (const record of await recordsOf(world.namespace)) await api.delete({ ...record, kind: 'Secret' });
    world.door.close();
    await Promise.all([world.postgres.stop(), world.lake.close()]);
  });
  return world;
}

export const urlSecret = (name: string, url: string) => secret(name, { url }, USABLE);

export const postgresConnection = (name: string) =>
  connection(name, { postgres: { urlSecretRef: { name, key: 'url' } } });

export const lakeManifests = (lake: TestLake) => [
  secret('lake', { ionapi: JSON.stringify(lake.ionapi) }, USABLE),
  connection('lake', {
    infor: {
      ionApiSecretRef: { name: 'lake', key: 'ionapi' },
      logicalId: LOGICAL_ID,
      streamingIngestion: { url: lake.streamingUrl },
      visibilityDelay: '0s',
    },
  }),
];

/** Publishes the table `name` of the connection `name` to the lake. */
export const lakeFlow = (name: string, spec: object = {}) =>
  flow(name, {
    source: { database: { connectionRef: { name }, tables: [{ name }] } },
    destination: { infor: { connectionRef: { name: 'lake' } } },
    ...spec,
  });

export const tableSql = (name: string, rows = 100) => `
  CREATE TABLE ${name} (id serial PRIMARY KEY, note text NOT NULL);
  INSERT INTO ${name} (note) SELECT md5(n::text) FROM generate_series(1, ${rows}) n`;

export const slotsOf = (database: TestDatabase) =>
  database.query('SELECT slot_name, active_pid FROM pg_replication_slots WHERE database = current_database()');

export async function expectReady(namespace: Namespace, kind: ApiKind, name: string, condition: object = {}) {
  const wanted = { status: 'True', ...condition };
  await vi.waitFor(async () => expect(await namespace.condition(kind, name)).toMatchObject(wanted), WAIT);
}

export async function expectEqual(lake: Pick<TestLake, 'query'>, database: TestDatabase, table: string) {
  const sql = `SELECT id, note FROM ${table} ORDER BY id`;
  await expect.poll(() => lake.query(sql), { interval: 2000 }).toEqual(await database.query(sql));
}

/** Inserts, updates and deletes until stopped. */
export function keepWriting(database: TestDatabase, table: string, among = 'true') {
  let stopped = false;
  const someRow = `(SELECT id FROM ${table} WHERE ${among} ORDER BY random() LIMIT 1)`;
  const writing = (async () => {
    while (!stopped) {
      await database.query(`
        INSERT INTO ${table} (note) VALUES ('new'), ('new');
        UPDATE ${table} SET note = md5(random()::text) WHERE id = ${someRow};
        DELETE FROM ${table} WHERE id = ${someRow}`);
      await sleep(200);
    }
  })();
  return () => {
    stopped = true;
    return writing;
  };
}
