import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { decodeRecord } from '../../../runtime/connectors/kinesis/codec.js';
import { check } from '../../../runtime/connectors/kinesis/stream.js';
import { Rejected } from '../../../runtime/model/errors.js';
import { contextOf } from '../../support/context.js';
import { startGateway } from '../../support/gateway.js';
import { openForTest } from '../../support/infor.js';
import { startKinesis, type TestKinesis } from '../../support/kinesis.js';
import { messageOf, never, schemaOf } from '../../support/messages.js';
import { connection, flow, Project, publisher, scratchDirectory } from '../../support/sluice.js';
import { destinationContract } from '../destination-contract.js';
import { NETWORKS, streamPlace } from '../infor/places.js';

let kinesis: TestKinesis;
beforeAll(async () => {
  kinesis = await startKinesis();
});
afterAll(() => kinesis?.stop());

destinationContract('Kinesis', {
  place: () => streamPlace(kinesis),
  network: NETWORKS.kinesis,
  guardsObjects: false,
  readsBack: false,
});

const invoice = schemaOf({ id: 'integer', note: 'text' });
const noise = (bytes: number) => randomBytes(bytes * 0.75).toString('base64');
const noisyRows = (count: number, bytes: number) =>
  Array.from({ length: count }, (_, id) => ({ id, note: noise(bytes) }));

async function begin(shards = 1, spec: object = {}) {
  const [stream, gateway] = await Promise.all([kinesis.createStream(shards), startGateway(kinesis.port)]);
  const destination = await openForTest([
    ...kinesis.connection(stream, gateway.route(kinesis.endpoint)),
    flow('first', {
      source: { topic: { name: 'in' } },
      destination: { kinesis: { connectionRef: { name: 'out' }, logicalId: 'lid://acme.erp.prod', ...spec } },
    }),
  ]);
  /** The sizes of the records of each PutRecords request since the last call. */
  const requests = () =>
    gateway.seen
      .splice(0)
      .flatMap(({ body }) => [JSON.parse(String(body)).Records].filter(Boolean))
      .map((records) =>
        records.map((record: any) => Buffer.byteLength(record.Data, 'base64') + record.PartitionKey.length),
      );
  const ids = async () =>
    (await kinesis.documents(stream))
      .flatMap(({ records }) => records.map(({ id }: any) => Number(id)))
      .sort((a, b) => a - b);
  return { stream, gateway, destination, requests, ids };
}
const sum = (sizes: number[]) => sizes.reduce((total, size) => total + size);

test("a document travels in ION's wrapper with all its headers, and the decoder gives it back", async () => {
  const properties = { accountingEntity: '100', custom_plant: 'Köln "2"' };
  const { stream, destination } = await begin(1, { properties });
  const records = [
    { id: 1, note: '"_variation":9', _variation: 2n ** 62n + 1n },
    { id: 2, note: 'é', _variation: 5 },
  ];
  const message = messageOf(invoice, records, { kind: 'load', batch: { id: 'b', sequence: 2, size: 2 } });
  await destination.send(message, never);

  expect(await kinesis.documents(stream)).toMatchObject([
    { document: { encoding: 'DEFLATE', characterSet: 'UTF-8' }, records: [{ id: '1' }, { id: '2', note: 'é' }] },
  ]);
  const [{ Data }] = await kinesis.read(stream);
  expect(decodeRecord(Data!)).toEqual({
    documentName: 'invoice',
    messageId: message.id,
    fromLogicalId: 'lid://acme.erp.prod',
    toLogicalId: 'lid://default',
    document: String((await message.payload.ndjson().next()).value),
    additionalProperties: {
      ...properties,
      documentId: message.id,
      variationId: 2n ** 62n + 1n,
      instances: 2,
      source: invoice.origin,
      batchId: 'b',
      batchSequence: 2,
      batchSize: 2,
      batchRevision: 1,
      batchAbortIndicator: false,
    },
  });
  const consumer =
    "import { decodeRecord } from 'sluice/kinesis'; console.log(decodeRecord(process.argv[1]).messageId)";
  const printed = execFileSync(process.execPath, [
    '--input-type=module',
    '-e',
    consumer,
    Buffer.from(Data!).toString('base64'),
  ]);
  expect(String(printed).trim()).toBe(message.id);
});

test('a large document is split into a batch, and requests grow with the shards up to 5 MB', async () => {
  const { stream, destination, requests, ids } = await begin(1);
  const rows = noisyRows(70, 100_000);
  await destination.send(messageOf(invoice, rows.slice(0, 25)), never);
  expect(Math.max(...requests().map(sum))).toBeLessThanOrEqual(1e6);
  const parts = (await kinesis.documents(stream)).map(({ additionalProperties }) => additionalProperties);
  expect(parts.map(({ batchSequence }) => batchSequence)).toEqual(parts.map((_, index) => index + 1));
  expect(parts.at(-1).batchSize).toBe(parts.length);

  const NewStartingHashKey = String(2n ** 127n);
  await kinesis.client.splitShard({ StreamName: stream, ShardToSplit: 'shardId-000000000000', NewStartingHashKey });
  await kinesis.active(stream);
  await destination.send(messageOf(invoice, rows.slice(25, 50)), never);
  const largest = Math.max(...requests().map(sum));
  expect(largest).toBeGreaterThan(1e6);
  expect(largest).toBeLessThanOrEqual(2e6);
  expect(await ids()).toEqual(rows.slice(0, 50).map(({ id }) => id));

  const wide = await begin(8);
  await wide.destination.send(messageOf(invoice, rows), never);
  const sizes = wide.requests();
  expect(Math.max(...sizes.flat())).toBeLessThanOrEqual(1e6);
  expect(sum(sizes[0])).toBeGreaterThan(4e6);
  expect(sum(sizes[0])).toBeLessThanOrEqual(5e6);
  const keys = (await kinesis.read(wide.stream)).map(({ PartitionKey }) => PartitionKey);
  expect(new Set(keys).size).toBe(sizes.flat().length);
});

test('just the failed entries of a 200 reply are sent again', async () => {
  const { gateway, destination, ids } = await begin(5);
  gateway.script = async ({ body }, forward) => {
    const { Records = [], ...rest } = JSON.parse(String(body));
    if (Records.length < 2) return;
    const stored = await forward(JSON.stringify({ ...rest, Records: Records.slice(1) }));
    const entries = [{ ErrorCode: 'InternalFailure' }, ...JSON.parse(String(stored.body)).Records];
    return { status: 200, body: JSON.stringify({ FailedRecordCount: 1, Records: entries }) };
  };
  await destination.send(messageOf(invoice, noisyRows(4, 600_000)), never);
  expect(await ids()).toEqual([0, 1, 2, 3]);
});

test('a row that cannot fit is rejected with a Confirm BOD before anything is sent', async () => {
  const { destination, requests, ids } = await begin();
  const message = messageOf(invoice, [{ id: 1 }, { id: 2, note: noise(1_100_000) }]);
  const error = await destination.send(message, never).catch((fault) => fault);
  expect(error).toBeInstanceOf(Rejected);
  expect(error.detail).toMatch(new RegExp(`<ConfirmBOD.*${message.id}.*RecordTooLarge`, 's'));
  expect(requests()).toEqual([]);
  await destination.send(messageOf(invoice, [{ id: 3, note: 'x'.repeat(3e6) }]), never);
  expect(await ids()).toEqual([3]);
});

test('only the row that cannot fit stays in Error, and sluice errors shows its Confirm BOD', async () => {
  const [stream, path] = [await kinesis.createStream(), scratchDirectory()];
  writeFileSync(join(path, 'invoice.csv'), `id,note\n1,a\n2,${noise(1_100_000)}\n3,c\n`);
  const objects = [{ name: 'invoice', pattern: '*.csv', key: ['id'] }];
  const project = new Project([
    publisher(),
    connection('in', { files: { path } }),
    ...kinesis.connection(stream),
    flow('out', {
      source: { files: { connectionRef: { name: 'in' }, settleTime: '0s', objects } },
      destination: { kinesis: { connectionRef: { name: 'out' }, logicalId: 'lid://acme.erp.prod' } },
    }),
  ]);
  expect((await project.sluice('run', '--once')).code).toBe(1);
  const records = (await kinesis.documents(stream)).flatMap((document) => document.records);
  expect(new Set(records.map(({ id }) => id))).toEqual(new Set(['1', '3']));
  expect((await project.sluice('errors')).stdout).toMatch(/RecordTooLarge.*<ConfirmBOD/s);
});

test('a missing stream and an unknown property name their fix', async () => {
  const context = contextOf(kinesis.connection('absent'));
  await expect(check(context.connection({ name: 'out' }, 'kinesis'), context, never)).rejects.toThrow(/Create it/);
  await expect(begin(1, { properties: { plant: '2' } })).rejects.toThrow(/custom_plant/);
});

test.each([
  ['KMSAccessDeniedException', 'KmsRefused', 'kms:GenerateDataKey'],
  ['KMSDisabledException', 'KmsRefused', 'Enable the key'],
  ['KMSThrottlingException', 'Throttled', 'AWS KMS'],
])('%s is blamed on the key, with its fix', async (__type, reason, words) => {
  const { gateway, destination } = await begin();
  gateway.script = () => ({ status: 400, body: JSON.stringify({ __type, message: 'hush' }) });
  const error = await destination.send(messageOf(invoice, [{ id: 1 }]), never).catch((error) => error);
  expect(error).toMatchObject({ reason, message: expect.stringContaining(words) });
  expect(error.message).not.toContain('hush');
});
