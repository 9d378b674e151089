import { bytes } from '../../../../crds/index.js';
import { emptying } from '../../../formats/records/erasure.js';
import { editPayload, renaming } from '../../../formats/records/properties.js';
import { takingDocuments } from '../../../kit/documents.js';
import type { FlowContext } from '../../../model/context.js';
import type { Destination, Limits, Message } from '../../../model/destination.js';
import type { Erasure } from '../../../model/erasure.js';
import { Rejected, Stalled } from '../../../model/errors.js';
import { linesOf } from '../../../model/payload.js';
import type { ObjectSchema } from '../../../model/schema.js';
import { BATCH_INGESTION, MESSAGING, STREAMING } from '../client/protocol.js';
import type { StreamingIngestion } from '../client/streaming-ingestion.js';
import { Tenant } from '../client/tenant.js';
import { NumberWatch, staleDefinition } from './compass-notices.js';
import { documentSender } from './documents.js';
import { eraseFromLake } from './erase.js';
import { readBackOf } from './read-back.js';
import { Registrar } from './registrar.js';
import { completed, type InforDestinationSpec, routesOf } from './routes.js';

/** A message that streaming could not carry in this time goes through batch ingestion. */
const LONGEST_STREAM_MS = 10_000;

export function openInfor(context: FlowContext): Destination {
  const spec = completed(context.flow.spec.destination.infor!, context.microBatching);
  if (!context.microBatching && spec.changes === 'DataLakeIngestion') {
    throw new Stalled(
      'MicroBatchingRequired',
      'changes: DataLakeIngestion needs micro-batching. Set microBatching.enabled: true, or changes: IonMessaging.',
    );
  }
  const tenant = new Tenant(context.connection(spec.connectionRef, 'infor').infor!, context);
  const routes = routesOf(spec, tenant.spec);
  const batch = routes.batch ? tenant.batchIngestion() : undefined;
  const streaming = routes.streaming ? tenant.streamingIngestion() : undefined;
  const messaging = routes.messaging ? tenant.messaging() : undefined;
  const registrar = new Registrar(tenant.catalog(), context);
  const numbers = new NumberWatch();

  async function erase(schema: ObjectSchema, erasure: Erasure, signal: AbortSignal): Promise<number> {
    const properties = await registrar.propertiesOf(schema, signal);
    const columnOf = (name: string): string => properties.find((property) => property.name === name)?.of ?? name;
    const edit = erasure.removesRows ? erasure.edit : emptying(erasure.columns, columnOf);
    return eraseFromLake({ retrieval: tenant.retrieval(), batch: batch! }, schema, { ...erasure, edit }, signal);
  }

  async function send(message: Message, signal: AbortSignal): Promise<void> {
    const isLoad = message.kind === 'load';
    if ((isLoad ? spec.initialLoad : spec.changes) === 'IonMessaging') return messaging!.send(message, signal);
    if (!isLoad && streaming && (await stream(streaming, message, spec.streaming === 'Always', signal))) return;
    await batch!.send(message, signal);
  }

  const rows: Destination = {
    address: ['infor', ...tenant.address()],
    limits: limitsOf(spec, context.microBatching),
    numbersLoads: spec.initialLoad === 'IonMessaging',
    checkNames: (schema) => registrar.checkNames(schema),
    async prepare(schema, signal, writer) {
      const prepared = await registrar.register(schema, signal, writer);
      // The local lake's Compass reads the Catalog for each query.
      const isStale = registrar.redefined.delete(schema.object) && !tenant.isLocalLake();
      return isStale ? { ...prepared, notices: [staleDefinition(schema.object)] } : prepared;
    },
    async send(sealed, signal) {
      const moves = registrar.movesFor(sealed.schema);
      const payload = moves.length > 0 ? (await editPayload(sealed.payload, renaming(moves))).payload : sealed.payload;
      await send({ ...sealed, payload }, signal);
      const notices = await numbers.noticesFor(sealed);
      return notices.length > 0 ? { notices } : undefined;
    },
    // Sluice cannot know where ION routes a message, so it can neither read it back nor erase it.
    readBack: messaging ? undefined : readBackOf(tenant, registrar, routes.streaming),
    erase: messaging ? undefined : erase,
    beyondErasure: messaging
      ? 'ION Messaging cannot forget: what it has passed on stays with its receivers.'
      : 'Compass keeps a copy of what it has read. In a tenant, run infor.clear_table for the object.',
    close: async () => streaming?.close(),
  };
  return takingDocuments(rows, documentSender(tenant, spec));
}

function limitsOf({ initialLoad, changes, loadMessageSize }: InforDestinationSpec, microBatching: boolean): Limits {
  const most = { DataLakeIngestion: BATCH_INGESTION.messageBytes, IonMessaging: MESSAGING.messageBytes };
  const sealChanges = changes === 'IonMessaging' ? 'WhenFull' : 'ByParameters';
  return {
    loadMessageBytes: Math.min(most[initialLoad], loadMessageSize ? bytes(loadMessageSize) : Infinity),
    changeMessageBytes: most[changes],
    sealChanges: microBatching ? sealChanges : 'AtOnce',
  };
}

/** Returns false, having sent nothing, for a message that batch ingestion should carry. */
async function stream(
  streaming: StreamingIngestion,
  { schema, payload }: Message,
  always: boolean,
  signal: AbortSignal,
): Promise<boolean> {
  const tooSlow = (): boolean => !always && streaming.millisFor(payload.records) > LONGEST_STREAM_MS;
  if (tooSlow()) return false;
  const pieces: Buffer[] = [];
  for await (const piece of payload.ndjson()) pieces.push(piece);
  const records = pieces.flatMap((piece) => [...linesOf(piece)]);
  const tooLarge = records.some((record) => record.length > STREAMING.recordBytes);
  if (tooLarge && always) {
    throw new Rejected(
      'RecordTooLarge',
      'A record is larger than the 4.5 MB that can be streamed. Set streaming: Auto.',
    );
  }
  // Other messages may have joined the queue while this one was inflated.
  if (tooLarge || tooSlow()) return false;
  await streaming.send(schema.object, records, signal);
  return true;
}
