import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import Sqlite from 'better-sqlite3';
import { parse } from 'csv-parse/sync';
import { onTestFinished } from 'vitest';
import { duckdb } from '../connectors/places.js';
import { CATALOG_TOKEN, startCatalog } from '../support/iceberg-catalog.js';
import { hinted, scan } from '../support/iceberg.js';
import { startKinesis } from '../support/kinesis.js';
import { LOGICAL_ID } from '../support/lake.js';
import { filesOf, type Row } from '../support/records.js';
import { startS3 } from '../support/s3.js';
import { connection, databaseConnection, flow, scratchDirectory, secret } from '../support/sluice.js';
import { parseRecords } from './checker.js';
import type { Destination, Fault, Site } from './ends.js';
import { httpErrors, networkFaults, silentForGood, soon, volume } from './faults.js';
import { restClient } from './rest-client.js';
import { lakeAt, mariadbAt, postgresAt, proxyBefore } from './servers.js';

const nameOf = (site: Site) => `${site.flow}-out`;

const infor =
  (route: Record<string, string>, calls: RegExp) =>
  async (site: Site): Promise<Destination> => {
    const { manifests, faults, proxy, socketProxy, records } = await lakeAt(site, nameOf(site), calls);
    const streams = route.streaming === 'Always';
    // The first byte of a WebSocket text frame.
    const frame = /^\x81/;
    return {
      manifests,
      spec: { infor: { connectionRef: { name: nameOf(site) }, ...route } },
      faults: streams ? networkFaults(socketProxy, frame) : faults,
      slowFaults: [streams ? silentForGood(site, socketProxy, frame) : silentForGood(site, proxy, calls)],
      records,
      holds: route.changes === 'IonMessaging' ? 'Markers' : 'History',
      // A shorter delay would use up the 200 uploads that the lake allows in a minute.
      maxDelay: route.streaming === 'Never' ? '1500ms' : undefined,
    };
  };

async function kinesis(site: Site): Promise<Destination> {
  const server = await startKinesis();
  onTestFinished(() => server.stop());
  const [stream, proxy, name] = [await server.createStream(2), await proxyBefore(server.port), nameOf(site)];
  const keyRef = { name, key: 'key' };
  const access = { region: 'eu-west-1', accessKeyIdSecretRef: keyRef, secretAccessKeySecretRef: keyRef };
  return {
    manifests: [
      secret(name, { key: 'kinesis-key' }),
      connection(name, { kinesis: { stream, endpoint: proxy.route(server.endpoint), ...access } }),
    ],
    spec: { kinesis: { connectionRef: { name }, logicalId: LOGICAL_ID } },
    faults: [...networkFaults(proxy, /PutRecords/), httpErrors(proxy, /PutRecords/)],
    slowFaults: [silentForGood(site, proxy, /PutRecords/)],
    records: async (object) => (await server.documents(stream, object)).flatMap(({ records }): Row[] => records),
    holds: 'Markers',
  };
}

const unzipped = (path: string) => gunzipSync(readFileSync(path)).toString();
/** No text that is written is empty. */
const typed = (row: Row): Row => ({
  ...Object.fromEntries(Object.entries(row).filter(([, value]) => value !== '')),
  _deleted: row._deleted === 'true',
});

const READERS: Record<string, (paths: string[]) => Promise<Row[]>> = {
  Ndjson: async (paths) => paths.flatMap((path) => parseRecords(unzipped(path))),
  Csv: async (paths) => paths.flatMap((path) => parse<Row>(unzipped(path), { columns: true })).map(typed),
  async Parquet(paths) {
    const sql = `SELECT COLUMNS(*)::VARCHAR FROM read_parquet(['${paths.join("', '")}'], union_by_name = true)`;
    return paths.length > 0 ? (await duckdb(sql)).map(typed) : [];
  },
};

const files =
  (format: string) =>
  async (site: Site): Promise<Destination> => {
    const { path, mounted, gone } = volume(site);
    return {
      manifests: [connection(nameOf(site), { files: { path: mounted } })],
      spec: { files: { connectionRef: { name: nameOf(site) }, format } },
      faults: [gone],
      records: (object) => READERS[format](filesOf(path, object)),
      holds: 'History',
    };
  };

async function s3(site: Site): Promise<Destination> {
  const server = await startS3();
  onTestFinished(() => server.stop());
  const [bucket, proxy, name] = [await server.createBucket(), await proxyBefore(server.port), nameOf(site)];
  const access = { accessKeyIdSecretRef: { name, key: 'id' }, secretAccessKeySecretRef: { name, key: 'secret' } };
  const copy = scratchDirectory();
  site.secrets.add(server.secretAccessKey);
  return {
    manifests: [
      secret(name, { id: server.accessKeyId, secret: server.secretAccessKey }),
      connection(name, { s3: { bucket, endpoint: proxy.route(server.endpoint), ...access } }),
    ],
    spec: { files: { connectionRef: { name } } },
    faults: [...networkFaults(proxy, /^PUT /), httpErrors(proxy, /^PUT /)],
    slowFaults: [silentForGood(site, proxy, /^PUT /)],
    async records(object) {
      await server.download(bucket, copy, `${object}/`);
      return READERS.Ndjson(filesOf(copy, object));
    },
    holds: 'History',
    maxDelay: '1500ms',
  };
}

/** Under a catalog, the network's faults strike commits. */
const iceberg =
  (hasCatalog: boolean) =>
  async (site: Site): Promise<Destination> => {
    const { path, mounted, gone, whileMounted } = volume(site);
    const [name, catalogRef] = [nameOf(site), { name: `${nameOf(site)}-catalog` }];
    const folder = {
      manifests: [connection(name, { files: { path: mounted } })],
      holds: 'State' as const,
      maxDelay: '1s',
    };
    if (!hasCatalog) {
      const spec = { iceberg: { connectionRef: { name } } };
      // The metadata names its files by the path that the fault takes away.
      const records = (object: string) => whileMounted(() => scan(hinted(join(path, object))));
      return { ...folder, spec, faults: [gone], records };
    }
    const catalog = await startCatalog();
    onTestFinished(() => catalog.stop());
    const [proxy, commit] = [await proxyBefore(catalog.port), /^POST \S+\/tables\//];
    site.secrets.add(CATALOG_TOKEN);
    const icebergCatalog = { url: proxy.route(catalog.url), tokenSecretRef: { name, key: 'token' } };
    return {
      ...folder,
      manifests: [
        ...folder.manifests,
        secret(name, { token: CATALOG_TOKEN }),
        connection(catalogRef.name, { icebergCatalog }),
      ],
      spec: { iceberg: { connectionRef: { name }, catalogRef } },
      faults: [...networkFaults(proxy, commit), httpErrors(proxy, commit)],
      slowFaults: [silentForGood(site, proxy, commit)],
      records: (object) => scan(catalog.tables.get(`default/${object}`)),
    };
  };

const databaseAt = (site: Site) => ({
  spec: { database: { connectionRef: { name: nameOf(site) } } },
  holds: 'State' as const,
});

async function postgres(site: Site): Promise<Destination> {
  const { database, url, proxy, faults } = await postgresAt(site);
  return {
    ...databaseAt(site),
    manifests: databaseConnection(nameOf(site), 'postgres', url),
    faults,
    slowFaults: [silentForGood(site, proxy, /\bcommit\b/i)],
    async records(object) {
      const rows = await database.query(`SET LOCAL TimeZone = 'UTC'; SELECT to_json(t)::text AS json FROM ${object} t`);
      return parseRecords(rows.map(({ json }) => json).join('\n'));
    },
  };
}

async function mariadb(site: Site): Promise<Destination> {
  const { database, url, proxy, faults } = await mariadbAt(site);
  return {
    ...databaseAt(site),
    manifests: databaseConnection(nameOf(site), 'mysql', url),
    faults,
    slowFaults: [silentForGood(site, proxy, /commit\b/i)],
    records: (object) => database.query(`SELECT * FROM \`${object}\``),
  };
}

async function sqlite(site: Site): Promise<Destination> {
  const path = join(scratchDirectory(), 'out.db');
  // Waiting for a lock would stop every proxy of this process.
  const database = new Sqlite(path, { timeout: 0 }).defaultSafeIntegers();
  onTestFinished(() => void database.close());
  database.pragma('journal_mode = WAL');
  const unlessBusy = <Result>(work: () => Result) => {
    try {
      return work();
    } catch (error) {
      if ((error as { code: string }).code.startsWith('SQLITE_BUSY')) return undefined;
      throw error;
    }
  };
  const locked: Fault = {
    name: 'database locked',
    async strike(random) {
      if (!(await soon(() => unlessBusy(() => database.exec('BEGIN IMMEDIATE'))))) return false;
      const before = site.latest(site.flow);
      const struck = await soon(
        () => site.latest(site.flow) !== before && site.latest(site.flow)?.outbox.pendingMessages,
      );
      await sleep(random.between(100, 1000));
      database.exec('ROLLBACK');
      return struck;
    },
  };
  return {
    ...databaseAt(site),
    manifests: [connection(nameOf(site), { sqlite: { path } })],
    faults: [locked],
    async records(object) {
      let rows: Row[] | undefined;
      const read = () => database.prepare<[], Row>(`SELECT * FROM ${object}`).all();
      await site.until('the destination can be read', () => (rows = unlessBusy(read)));
      return rows!;
    },
  };
}

/** A topic can be read only by a subscriber, which here writes files. */
async function topic(site: Site): Promise<Destination> {
  const name = `${site.flow}-reader`;
  const reader = await files('Ndjson')({ ...site, flow: name });
  const spec = { topic: { name } };
  const manifests = [...reader.manifests, flow(name, { source: spec, destination: reader.spec })];
  return { ...reader, manifests, spec, topic: name };
}

/** The subscriber keeps the rows of a reply, and acknowledges them with its next request. */
async function rest(site: Site): Promise<Destination> {
  const { post, closeWithTest, manifests, tokenSecretRef, faults } = await restClient(site, 'subscriptions');
  const replies: Row[] = [];
  let [emptyReplies, failure]: [number, Error?] = [0];
  async function consume() {
    for (let text; (text = await post({ ackEventId: replies.at(-1)?.aggregatedEventId })); await sleep(300)) {
      const [reply] = parseRecords(text.replaceAll('\n', ''));
      if (reply.aggregatedEventId) replies.push(reply);
      else emptyReplies++;
    }
  }
  consume().catch((error) => (failure = error));
  closeWithTest();
  return {
    manifests,
    spec: { rest: { tokenSecretRef } },
    faults,
    async records(object) {
      // The first of them may have been asked for earlier.
      const drained = emptyReplies + 2;
      await site.until('the subscriber has all', () => (failure ? Promise.reject(failure) : emptyReplies >= drained));
      return replies.flatMap((reply) => reply[object] ?? []);
    },
    holds: 'Markers',
  };
}

export const DESTINATIONS = {
  'Data Lake, batch ingestion': infor({ streaming: 'Never' }, /^POST \S+\/dataobjects/),
  'Data Lake, streaming ingestion': infor({ streaming: 'Always' }, /^POST \S+\/dataobjects/),
  'ION Messaging': infor({ initialLoad: 'IonMessaging', changes: 'IonMessaging' }, /^POST \S+multipartMessage/),
  Kinesis: kinesis,
  'Files, NDJSON': files('Ndjson'),
  'Files, CSV': files('Csv'),
  'Files, Parquet': files('Parquet'),
  S3: s3,
  Iceberg: iceberg(false),
  'Iceberg, REST catalog': iceberg(true),
  PostgreSQL: postgres,
  MariaDB: mariadb,
  SQLite: sqlite,
  Topic: topic,
  'REST subscriber': rest,
} satisfies Record<string, (site: Site) => Promise<Destination>>;
