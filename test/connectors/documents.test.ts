import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { inflateSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { destination } from '../../crds/destination.js';
import { connectors } from '../../runtime/connectors/index.js';
import { decodeRecord } from '../../runtime/connectors/kinesis/codec.js';
import { bodHeadersOf } from '../../runtime/formats/reading/bod.js';
import { serving } from '../engine/support.js';
import { planFrom } from '../support/context.js';
import { lakeForTest } from '../support/infor.js';
import { startKinesis } from '../support/kinesis.js';
import { filesOf } from '../support/records.js';
import { connection, flow, Project, publisher, scratchDirectory, sluice } from '../support/sluice.js';
import { sales, shop, tokens } from './hub/support.js';

const bodOf = (id: string) =>
  Buffer.from(
    '\ufeff<?xml version="1.0"?>\r\n<o:SyncItemMaster xmlns:o="http://schema.infor.com/InforOAGIS/2">\r\n' +
      `<o:ApplicationArea><o:Sender/><o:BODID>${id}</o:BODID></o:ApplicationArea>\r\n` +
      '<o:DataArea><o:Sync/><o:ItemMaster>Müller</o:ItemMaster></o:DataArea></o:SyncItemMaster>',
  );
const BOD = bodOf('infor-nid:ACME:100:Leeds:BOLT-8:3?ItemMaster&amp;verb=Sync&amp;variationID=9007199254740993');
const PDF = Buffer.concat([Buffer.from('%PDF-1.7\n'), Buffer.from([...Array(256).keys()]), Buffer.from('\n%%EOF')]);
const OBJECTS = [
  { name: 'Sync.ItemMaster', pattern: '*.xml', format: 'Document' },
  { name: 'drawing', pattern: '*.pdf', format: 'Document' },
];
const into = (name: string) => ({ connectionRef: { name } });

function folderOf(files: Record<string, Buffer>) {
  const path = scratchDirectory();
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(path, name), bytes);
  return {
    inbox: connection('in', { files: { path } }),
    source: { files: { ...into('in'), settleTime: '0s', objects: OBJECTS } },
  };
}

const contentsOf = (folder: string, object: string) => filesOf(folder, object).map((path) => readFileSync(path));

test.each([
  [
    'infor-nid:ACME: 100 ::A:B:?ItemMaster&amp;variationID= 7 &amp;verb=Sync',
    { accountingEntity: '100', documentId: 'A:B', variationId: 7n },
  ],
  ['infor-nid:::::?ItemMaster&amp;verb=Sync', {}],
  ['0b6f6c1e', {}],
])('the BODID %s gives its headers', async (id, headers) => {
  expect(await bodHeadersOf(bodOf(id))).toEqual(headers);
});

test('a BOD and a PDF read back identical from Kinesis, and one that is too large stays in Error', async () => {
  const kinesis = await startKinesis();
  onTestFinished(() => kinesis.stop());
  const stream = await kinesis.createStream();
  const { inbox, source } = folderOf({ 'item.xml': BOD, 'bolt.pdf': PDF, 'large.pdf': randomBytes(800_000) });
  const spec = {
    ...into('out'),
    logicalId: 'lid://acme.erp.prod',
    properties: { location: 'York', custom_plant: '2' },
  };
  const project = new Project([
    publisher(),
    inbox,
    ...kinesis.connection(stream),
    flow('out', { source, destination: { kinesis: spec } }),
  ]);
  expect((await project.sluice('run', '--once')).code).toBe(1);
  expect((await project.sluice('errors')).stdout).toMatch(/RecordTooLarge.*<ConfirmBOD/s);

  const records = (await kinesis.read(stream)).map(({ Data }) => Buffer.from(Data!));
  const wrappers = records.map((data) => JSON.parse(data.toString()));
  const unwrapped = wrappers.map(({ documentName, document }) => [
    documentName,
    inflateSync(Buffer.from(document.value, 'base64')),
  ]);
  expect([records.length, Object.fromEntries(unwrapped)]).toEqual([2, { 'Sync.ItemMaster': BOD, drawing: PDF }]);
  expect(records.map(decodeRecord).find(({ bytes }) => bytes.equals(BOD))!.additionalProperties).toEqual({
    accountingEntity: '100',
    location: 'Leeds',
    documentId: 'BOLT-8',
    revisionId: '3',
    variationId: 9007199254740993n,
    source: 'files:Sync.ItemMaster',
    custom_plant: '2',
  });
});

test.each([
  ['batch', 'DataLakeIngestion'],
  ['messaging', 'IonMessaging'],
])('a BOD and a PDF read back identical from the lake, through %s', async (channel, changes) => {
  const { lake, manifests } = await lakeForTest();
  const { inbox, source } = folderOf({ 'item.xml': BOD, 'bolt.pdf': PDF, 'large.pdf': Buffer.alloc(5_000_001) });
  const sending = new Project([
    publisher(),
    inbox,
    ...manifests(),
    flow('up', { source, destination: { infor: { ...into('lake'), changes } } }),
  ]);
  const isTooLarge = channel === 'messaging';
  expect((await sending.sluice('run', '--once')).code).toBe(+isTooLarge);
  if (isTooLarge) expect((await sending.sluice('errors')).stdout).toMatch(/MessageTooLarge.*<ConfirmBOD/s);
  expect([await lake.definition('Sync.ItemMaster'), await lake.definition('drawing')]).toMatchObject([
    { type: 'BOD' },
    { type: 'ANY' },
  ]);
  const [stored] = await lake.objects('Sync.ItemMaster');
  expect(stored).toMatchObject({ dl_channel: channel, dl_instance_count: 1, dl_header_accounting_entity: '100' });
  const served = await lake.request(`/DATAFABRIC/datalake/v2/dataobjects/${stored!.dl_id}`);
  expect(Buffer.from(await served.arrayBuffer())).toEqual(BOD);

  const out = scratchDirectory();
  const dataLake = { ...into('lake'), objects: OBJECTS.map(({ name }) => ({ name })) };
  await new Project([
    publisher(),
    ...manifests(),
    connection('out', { files: { path: out } }),
    flow('down', { source: { dataLake }, destination: { files: into('out') } }),
  ]).runOnce();
  expect(contentsOf(out, 'Sync.ItemMaster')).toEqual([BOD]);
  const drawings = contentsOf(out, 'drawing').sort((a, b) => a.length - b.length);
  expect([drawings[0], drawings.length]).toEqual([PDF, isTooLarge ? 1 : 2]);
});

test('the body of a request passes through a topic into a file, beside rows', async () => {
  const out = scratchDirectory();
  const project = new Project([
    publisher({ topics: [{ name: 'sales' }], microBatching: { maxDelay: '1h' } }),
    tokens,
    connection('out', { files: { path: out } }),
    shop({ objects: [{ name: 'drawing', format: 'Document' }, { name: 'visit' }] }),
    flow('archive', { source: sales, destination: { files: into('out') } }),
  ]);
  const { url } = await serving(project);
  const post = async (query: string, body: Buffer | string) => {
    const headers = { authorization: 'Bearer shop-token', 'content-type': 'application/pdf' };
    return (await fetch(`${url}/v1/publications/shop/data${query}`, { method: 'POST', headers, body })).status;
  };
  await expect.poll(() => post('?object=drawing&name=../../.bolt.csv', PDF)).toBe(200);
  const others = [
    post('', '{"visit":[{"a":1}]}'),
    post('?object=visit', PDF),
    post('?object=drawing', ''),
    post('', '{"drawing":[{}]}'),
  ];
  expect(await Promise.all(others)).toEqual([200, 400, 400, 400]);
  await expect.poll(() => contentsOf(out, 'drawing')).toEqual([PDF]);
  expect(filesOf(out, 'drawing').map((path) => basename(path))).toEqual(['_bolt.csv']);
});

test('the schema lets documents go to just those destinations that take them', () => {
  const specs: Record<string, object> = {
    kinesis: { ...into('out'), logicalId: 'lid://acme.erp.prod' },
    topic: { name: 'sales' },
    rest: { tokenSecretRef: { name: 'tokens', key: 'shop' } },
    http: { ...into('out'), path: '/in' },
  };
  const { source } = folderOf({});
  for (const kind of Object.keys(destination.shape)) {
    const spec = destination.parse({ [kind]: specs[kind] ?? into('out') });
    const apply = () => planFrom([flow('out', { source, destination: spec })]);
    if (connectors.destination(spec).traits.takesDocuments) expect(apply, kind).not.toThrow();
    else expect(apply, kind).toThrow('format: Document needs');
  }
});

test('neither a subscriber that cannot take documents nor a transform gets hold of one', async () => {
  const { inbox, source } = folderOf({ 'bolt.pdf': PDF });
  const manifests = [
    publisher({ topics: [{ name: 'sales' }] }),
    inbox,
    connection('warehouse', { sqlite: { path: join(scratchDirectory(), 'warehouse.db') } }),
    flow('up', { source, destination: sales }),
    flow('down', { source: sales, destination: { database: into('warehouse') } }),
    flow('edit', { source, transforms: [{ object: '*', excludeColumns: ['content'] }], destination: sales }),
  ];
  const project = new Project(manifests);
  const validated = await sluice(['validate', '-f', project.file]);
  expect(validated.stdout + validated.stderr).toContain('cannot take the documents of Sync.ItemMaster in topic sales');
  const { code, stderr } = await project.sluice('run', '--once');
  expect([code, stderr]).toEqual([1, expect.stringMatching(/DocumentsRefused/)]);
  expect(stderr).toContain('DocumentsTransformed');
});
