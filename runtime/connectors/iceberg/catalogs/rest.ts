import type { ConnectionSpec } from '../../../../crds/index.js';
import { badReply } from '../../../kit/http/faults.js';
import type { ObjectStore } from '../../../kit/object-stores/object-store.js';
import { openObjectStore } from '../../../kit/object-stores/open.js';
import type { Resolver } from '../../../model/context.js';
import { Stalled } from '../../../model/errors.js';
import {
  completed,
  MAIN,
  type Metadata,
  type Properties,
  type Schema,
  STAGING,
  type Update,
} from '../format/metadata.js';
import type { Catalog, Version } from './catalog.js';
import { folderNameOf, pathBelow, urlOf } from './locations.js';
import { type CatalogSpec, RestClient } from './rest-client.js';

const [NOT_FOUND, CONFLICT] = [404, 409];
const LEVEL_SEPARATOR = '\x1f';

export interface Storage {
  connection: ConnectionSpec;
  store: ObjectStore;
}

export class RestCatalog implements Catalog {
  private readonly client: RestClient;
  private readonly levels: string[];
  private readonly tables: string;
  private readonly buckets = new Map<string, Promise<ObjectStore>>();

  constructor(
    spec: CatalogSpec,
    private readonly namespace: string,
    private readonly storage: Storage,
    private readonly resolver: Resolver,
  ) {
    this.client = new RestClient(spec, resolver);
    this.levels = namespace.split('.');
    this.tables = `namespaces/${encodeURIComponent(this.levels.join(LEVEL_SEPARATOR))}/tables`;
  }

  placeOf(object: string): ReturnType<Catalog['placeOf']> {
    return { what: `The table ${this.namespace}.${object} in ${this.client.peer}`, removal: 'drop the table' };
  }

  async load(object: string, signal: AbortSignal): Promise<Version | undefined> {
    const { status, json } = await this.client.call(this.pathOf(object), { expect: [NOT_FOUND], signal });
    if (status === NOT_FOUND) return undefined;
    const found = (json as { metadata?: Partial<Metadata> } | null)?.metadata;
    if (typeof found?.location !== 'string') throw badReply(this.client.peer);
    return { metadata: completed(found), manifests: 'metadata', ...(await this.storeOf(object, found.location)) };
  }

  async create(object: string, schema: Schema, properties: Properties, signal: AbortSignal): Promise<boolean> {
    const location = urlOf(this.storage.store, [...this.levels, object].map(folderNameOf).join('/'));
    const body = { name: object, location, schema, properties: { ...properties, 'format-version': '2' } };
    const namespace = this.tables.slice(0, -'/tables'.length);
    if ((await this.client.call(namespace, { expect: [NOT_FOUND], signal })).status === NOT_FOUND) {
      for (const depth of this.levels.keys()) {
        const level = { namespace: this.levels.slice(0, depth + 1), properties: {} };
        await this.client.call('namespaces', { body: level, expect: [CONFLICT], signal });
      }
    }
    return (await this.client.call(this.tables, { body, expect: [CONFLICT], signal })).status !== CONFLICT;
  }

  async commit(object: string, { metadata }: Version, updates: Update[], signal: AbortSignal): Promise<boolean> {
    if (updates.length === 0) return true;
    const body = {
      identifier: { namespace: this.levels, name: object },
      requirements: requirementsOf(metadata),
      updates,
    };
    const { status } = await this.client.call(this.pathOf(object), { body, expect: [CONFLICT, NOT_FOUND], signal });
    if (status === CONFLICT || status === NOT_FOUND) return false;
    // Some catalogs confirm each of several simultaneous commits, and keep only one.
    const added = updates.findLast((update) => update.action === 'add-snapshot')?.snapshot['snapshot-id'];
    if (added === undefined) return true;
    const now = await this.load(object, signal);
    return now?.metadata.snapshots.some((snapshot) => snapshot['snapshot-id'] === added) ?? false;
  }

  async close(): Promise<void> {
    for (const store of [this.storage.store, ...(await Promise.all(this.buckets.values()))]) store.close();
  }

  private pathOf(object: string): string {
    // Even when they are escaped, a URL takes one or two dots for a step along its path.
    if (/^\.\.?$/.test(object))
      throw new Stalled('InvalidName', `No table can be called ${object}. Set another objectName.`);
    return `${this.tables}/${encodeURIComponent(object)}`;
  }

  /** A catalog may choose another place than the one asked for, as those do that have a bucket for each table. */
  private async storeOf(object: string, location: string): Promise<Pick<Version, 'store' | 'folder'>> {
    const { store, connection } = this.storage;
    const folder = pathBelow(urlOf(store, ''), location);
    if (folder !== undefined) return { store, folder };
    const [, bucket, path = ''] = /^s3[an]?:\/\/([^/]+)\/?(.*?)\/*$/.exec(location) ?? [];
    if (!connection.s3 || !bucket) {
      const { what } = this.placeOf(object);
      throw new Stalled(
        'WrongLocation',
        `${what} lies at ${location}, outside ${store.location}. Name a connection that holds it.`,
      );
    }
    if (!this.buckets.has(bucket))
      this.buckets.set(bucket, openObjectStore({ s3: { ...connection.s3, bucket, prefix: undefined } }, this.resolver));
    return { store: await this.buckets.get(bucket)!, folder: path };
  }
}

function requirementsOf(metadata: Metadata): object[] {
  return [
    { type: 'assert-table-uuid', uuid: metadata['table-uuid'] },
    { type: 'assert-current-schema-id', 'current-schema-id': metadata['current-schema-id'] },
    { type: 'assert-last-assigned-field-id', 'last-assigned-field-id': metadata['last-column-id'] },
    ...[MAIN, STAGING].map((ref) => ({
      type: 'assert-ref-snapshot-id',
      ref,
      'snapshot-id': metadata.refs[ref]?.['snapshot-id'] ?? null,
    })),
  ];
}
