import { millis } from '../../../crds/units.js';
import { openObjectStore } from '../../kit/object-stores/open.js';
import type { FlowContext } from '../../model/context.js';
import type { Destination } from '../../model/destination.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { Catalog } from './catalogs/catalog.js';
import { Folders } from './catalogs/folders.js';
import { deliver, endLoad } from './delivery.js';
import { erase } from './erase.js';
import { readBackOf } from './read-back.js';
import { checkNames, prepare } from './schema/prepare.js';
import { Table } from './table/table.js';
import { compact } from './upkeep/compaction.js';
import { pruneLedger, tidy } from './upkeep/expiry.js';

const MESSAGE_BYTES = 50_000_000;

export async function openIceberg(context: FlowContext): Promise<Destination> {
  const spec = context.flow.spec.destination.iceberg!;
  const connection = context.connection(spec.connectionRef, 'files', 's3');
  const store = await openObjectStore(connection, context);
  const rest = spec.catalogRef && context.connection(spec.catalogRef, 'icebergCatalog').icebergCatalog!;
  const catalog: Catalog = rest
    ? new (await import('./catalogs/rest.js')).RestCatalog(
        rest,
        spec.namespace ?? 'default',
        { connection, store },
        context,
      )
    : new Folders(store);
  const tables = new Map<string, Table>();

  function tableOf({ object }: ObjectSchema): Table {
    if (!tables.has(object)) tables.set(object, new Table(catalog, object, spec.deletes === 'Rewrite'));
    return tables.get(object)!;
  }

  /** Does nothing for an object that has no table. */
  async function ifThere(
    schema: ObjectSchema,
    signal: AbortSignal,
    work: (table: Table) => Promise<void>,
  ): Promise<void> {
    if (await tableOf(schema).find(signal)) await work(tableOf(schema));
  }

  return {
    address: [
      'iceberg',
      store.location,
      connection.s3?.endpoint ?? '',
      ...(rest ? [rest.url, rest.warehouse ?? '', spec.namespace ?? ''] : []),
    ],
    limits: { loadMessageBytes: MESSAGE_BYTES, changeMessageBytes: MESSAGE_BYTES, sealChanges: 'ByParameters' },
    checkNames,
    prepare: (schema, signal, writer) => prepare(tableOf(schema), { context, schema, writer, signal }),
    send: (message, signal) => deliver(tableOf(message.schema), [message], signal),
    commit: (messages, signal) => deliver(tableOf(messages[0]!.schema), messages, signal),
    endLoad: (schema, signal) => endLoad(tableOf(schema), signal),
    readBack: readBackOf(context, tableOf),
    maintain: (schema, settled, signal) => ifThere(schema, signal, (table) => pruneLedger(table, settled, signal)),
    tend: (schema, signal) =>
      ifThere(schema, signal, async (table) => {
        await endLoad(table, signal);
        await compact(table, signal);
        await tidy(table, millis(spec.snapshotRetention), signal);
      }),
    async currentRows(schema, scratch, signal) {
      const view = await tableOf(schema).find(signal);
      return view && (await import('./current-rows.js')).currentRowsOf(view, scratch);
    },
    erase: (schema, erasure, signal) => erase(tableOf(schema), schema, erasure, signal),
    beyondErasure: [
      "The table's earlier snapshots are not counted, and may hold more. An erasure removes them all.",
      ...(connection.s3 ? ['A bucket with versioning keeps the former files until you remove their versions.'] : []),
    ].join(' '),
    async close() {
      await Promise.all([...tables.values()].map(({ positions }) => positions.close()));
      await catalog.close();
    },
  };
}
