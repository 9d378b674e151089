import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Destination, Present, Writer } from '../../../runtime/model/destination.js';
import type { ObjectSchema } from '../../../runtime/model/schema.js';
import { CATALOG_TOKEN, startCatalog } from '../../support/iceberg-catalog.js';
import { hinted, scan, withoutOwnFields } from '../../support/iceberg.js';
import { messageOf, never } from '../../support/messages.js';
import { startProxy } from '../../support/proxy.js';
import type { Row } from '../../support/records.js';
import { connection, secret } from '../../support/sluice.js';
import { connectionRef, described } from '../places.js';

type Named = Pick<ObjectSchema, 'object'>;

function placeOf(path: string, manifests: object[], spec: object, metadata: (schema: Named) => Row | undefined) {
  return {
    ...described([connection('out', { files: { path } }), ...manifests], { iceberg: { connectionRef, ...spec } }),
    path,
    metadata: (schema: Named) => metadata(schema)!,
    state: async (schema: Named) => withoutOwnFields(await scan(metadata(schema))),
    stop: () => rm(path, { recursive: true, force: true }),
  };
}

const newFolder = () => mkdtemp(join(tmpdir(), 'sluice-iceberg-'));

export async function folderPlace(spec: object = {}) {
  const path = await newFolder();
  return placeOf(path, [], spec, ({ object }) => hinted(join(path, object)));
}

export async function catalogPlace(spec: object = {}, signIn?: (url: string) => object) {
  const [path, catalog] = await Promise.all([newFolder(), startCatalog()]);
  const proxy = await startProxy(catalog.port);
  const url = proxy.route(catalog.url);
  const access = signIn?.(url) ?? { tokenSecretRef: { name: 'catalog', key: 'token' } };
  const manifests = [
    secret('catalog', { token: CATALOG_TOKEN }),
    connection('catalog', { icebergCatalog: { url, ...access } }),
  ];
  const own = { catalogRef: { name: 'catalog' }, namespace: 'erp.sales', ...spec };
  const place = placeOf(path, manifests, own, ({ object }) => catalog.tables.get(`erp.sales/${object}`));
  return { ...place, catalog, proxy, stop: () => proxy.stop().then(catalog.stop).then(place.stop) };
}

/** The place and a destination in it, which last as long as the test. Each `open` stands for another pod. */
export async function opened<Place extends Awaited<ReturnType<typeof folderPlace>>>(making: Promise<Place>) {
  const place = await making;
  const all: Destination[] = [];
  onTestFinished(async () => {
    for (const each of all) await each.close();
    await place.stop();
  });
  const open = async () => all[all.push(await place.open()) - 1] as Required<Destination>;
  return { ...place, open, destination: await open() };
}

/** A writer for whom this is the object's present schema. */
export function writerOf({ columns }: ObjectSchema, retired: string[] = [], present: Partial<Present> = {}): Writer {
  const identities = columns.map(({ name }) => name);
  return {
    flow: 'default/first',
    store: 'store',
    replaces: [],
    shape: '',
    revision: 0,
    retired,
    present: async () => ({ columns, identities, timestamp: '_timestamp', wasDelivered: false, ...present }),
  };
}

export const send = (destination: Destination, schema: ObjectSchema, records: Row[], rest = {}) =>
  destination.send!(messageOf(schema, records, rest), never);
