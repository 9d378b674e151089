import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { isSafeNumber, parse, stringify } from 'lossless-json';
import type { Row } from './records.js';

export const CATALOG_TOKEN = 'catalog-token-7f3a';
export const CATALOG_CLIENT = { id: 'sluice', secret: 'catalog-client-secret' };

class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

function demand(holds: unknown, status: number, message: string) {
  if (!holds) throw new Refusal(status, message);
}

const REQUIREMENTS: Record<string, (table: Row, wanted: Row) => boolean> = {
  'assert-table-uuid': (table, { uuid }) => table['table-uuid'] === uuid,
  'assert-current-schema-id': (table, wanted) => table['current-schema-id'] === wanted['current-schema-id'],
  'assert-last-assigned-field-id': (table, wanted) => table['last-column-id'] === wanted['last-assigned-field-id'],
  'assert-ref-snapshot-id': (table, wanted) =>
    (table.refs[wanted.ref]?.['snapshot-id'] ?? null) === wanted['snapshot-id'],
};

const idsIn = (schema: Row): number[] =>
  schema.fields.flatMap(({ id, type }: Row) => [id, type['element-id'] ?? []].flat());

const UPDATES: Record<string, (table: Row, update: Row) => unknown> = {
  'add-schema'(table, { schema }) {
    demand(new Set(idsIn(schema)).size === idsIn(schema).length, 400, 'A field id is used twice');
    table.schemas.push({ ...schema, 'schema-id': table.schemas.length });
    table['last-column-id'] = Math.max(table['last-column-id'], ...idsIn(schema));
  },
  'set-current-schema': (table) => (table['current-schema-id'] = table.schemas.length - 1),
  'add-snapshot'(table, { snapshot }) {
    demand(snapshot['sequence-number'] > table['last-sequence-number'], 400, 'The sequence number is not new');
    table.snapshots.push(snapshot);
    table['last-sequence-number'] = snapshot['sequence-number'];
  },
  'set-snapshot-ref'(table, { action: _, 'ref-name': name, ...ref }) {
    demand(
      table.snapshots.some((each: Row) => each['snapshot-id'] === ref['snapshot-id']),
      400,
      'No such snapshot',
    );
    table.refs[name] = ref;
    if (name === 'main') table['current-snapshot-id'] = ref['snapshot-id'];
  },
  'remove-snapshot-ref': (table, update) => delete table.refs[update['ref-name']],
  'remove-snapshots'(table, { 'snapshot-ids': ids }) {
    demand(
      !Object.values<Row>(table.refs).some((ref) => ids.includes(ref['snapshot-id'])),
      400,
      'A ref names the snapshot',
    );
    table.snapshots = table.snapshots.filter((each: Row) => !ids.includes(each['snapshot-id']));
  },
  'set-properties': (table, { updates }) => Object.assign(table.properties, updates),
};

/** As Iceberg's own catalogs do, it numbers a new table's fields afresh: first the columns, then the lists' elements. */
function newTable({ schema, location, properties: { 'format-version': version, ...properties } }: Row): Row {
  let last = schema.fields.length;
  const fields = schema.fields.map((field: Row, at: number) => ({
    ...field,
    id: at + 1,
    type: field.type.element ? { ...field.type, 'element-id': ++last } : field.type,
  }));
  const identifiers = schema['identifier-field-ids'].map(
    (id: number) => schema.fields.findIndex((field: Row) => field.id === id) + 1,
  );
  return {
    'format-version': Number(version ?? 1),
    'table-uuid': randomUUID(),
    location,
    'last-sequence-number': 0,
    'last-updated-ms': Date.now(),
    'last-column-id': last,
    'current-schema-id': 0,
    schemas: [{ ...schema, fields, 'identifier-field-ids': identifiers }],
    'default-spec-id': 0,
    'partition-specs': [{ 'spec-id': 0, fields: [] }],
    'last-partition-id': 999,
    'default-sort-order-id': 0,
    'sort-orders': [{ 'order-id': 0, fields: [] }],
    'current-snapshot-id': -1,
    properties,
    snapshots: [],
    refs: {},
  };
}

export type TestCatalog = Awaited<ReturnType<typeof startCatalog>>;

/** An Iceberg REST catalog in memory that checks every requirement of a commit, and takes one at a time. */
export async function startCatalog() {
  const namespaces = new Set<string>();
  const catalog = {
    /** By `namespace/name`. */
    tables: new Map<string, Row>(),
    conflicts: 0,
    /** Runs once, when the next commit has arrived. It may return a status to answer with, and drop or keep the commit. */
    beforeCommit: undefined as (() => Promise<{ status: number; isKept: boolean } | void>) | undefined,
  };

  async function commit(id: string, { requirements, updates }: Row) {
    const hook = catalog.beforeCommit;
    catalog.beforeCommit = undefined;
    const lie = await hook?.();
    const table = structuredClone(catalog.tables.get(id)!);
    const failed = requirements.find((each: Row) => !REQUIREMENTS[each.type](table, each));
    if (failed) catalog.conflicts++;
    demand(!failed, 409, `Requirement failed: ${failed?.type}`);
    for (const update of updates) UPDATES[update.action](table, update);
    if (!lie || lie.isKept) catalog.tables.set(id, table);
    demand((lie?.status ?? 200) === 200, lie?.status ?? 0, 'As scripted');
    return { metadata: table };
  }

  async function answer(request: IncomingMessage): Promise<object> {
    const { pathname } = new URL(request.url!, 'http://localhost');
    const raw = await text(request);
    if (pathname === '/token') {
      const form = new URLSearchParams(raw);
      demand(
        form.get('client_id') === CATALOG_CLIENT.id && form.get('client_secret') === CATALOG_CLIENT.secret,
        401,
        'invalid_client',
      );
      return { access_token: CATALOG_TOKEN, token_type: 'bearer', expires_in: 3600 };
    }
    demand(request.headers.authorization === `Bearer ${CATALOG_TOKEN}`, 401, 'Not authorized');
    if (pathname === '/v1/config') return { defaults: {}, overrides: { prefix: 'house' } };
    const body = (raw && parse(raw, null, (digits) => (isSafeNumber(digits) ? Number(digits) : BigInt(digits)))) as Row;
    const [, namespace, hasTables, name] =
      /^\/v1\/house\/namespaces(?:\/([^/]+)(\/tables)?(?:\/(.+))?)?$/.exec(pathname) ?? [];
    return route(
      namespace && decodeURIComponent(namespace).replaceAll('\x1f', '.'),
      !!hasTables,
      name && decodeURIComponent(name),
      body,
    );
  }

  function route(namespace: string, hasTables: boolean, name: string, body: Row) {
    if (!namespace) {
      if (!body) return { namespaces: [...namespaces].map((each) => each.split('.')) };
      demand(body.namespace.length === 1 || namespaces.has(body.namespace.slice(0, -1).join('.')), 404, 'No parent');
      demand(!namespaces.has(body.namespace.join('.')), 409, 'The namespace exists');
      namespaces.add(body.namespace.join('.'));
      return body;
    }
    demand(namespaces.has(namespace), 404, 'No such namespace');
    if (!hasTables) return { namespace: namespace.split('.') };
    const id = `${namespace}/${name ?? body.name}`;
    demand(catalog.tables.has(id) === !!name, name ? 404 : 409, name ? 'No such table' : 'The table exists');
    if (!name) catalog.tables.set(id, newTable(body));
    return name && body ? commit(id, body) : { metadata: catalog.tables.get(id) };
  }

  const server = createServer((request, response) => {
    const send = (status: number, body: object) =>
      response
        .writeHead(status, { 'content-type': 'application/json' })
        .end(stringify({ 'metadata-location': 'memory', ...body }));
    answer(request).then(
      (body) => send(200, body),
      ({ status = 500, message }) => send(status, { error: { message, type: 'Refusal', code: status } }),
    );
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  return Object.assign(catalog, {
    port,
    url: `http://127.0.0.1:${port}`,
    async stop() {
      server.closeAllConnections();
      await once(server.close(), 'close');
    },
  });
}
