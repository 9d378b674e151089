import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { fingerprintsOf } from '../../../runtime/formats/fingerprints/fingerprints.js';
import { unpack } from '../../../runtime/formats/fingerprints/packed.js';
import { Pace } from '../../../runtime/engine/verify/pace.js';
import { publishing, usePostgres } from '../../connectors/postgres/support.js';
import { readState } from '../../support/records.js';
import { flow, type Project } from '../../support/sluice.js';
import { Erp, erpSource, filesAt, invoices, invoiceTable, serving } from '../support.js';
import { tamper } from './support.js';

const server = usePostgres();

async function verify(project: Project, ...args: string[]) {
  const { code, stdout, stderr } = await project.sluice('verify', 'erp', ...args, '-o', 'json');
  expect(stdout, stderr).not.toBe('');
  return { code, ...JSON.parse(stdout) };
}

const FOUND = { code: 1, missing: 1, different: 1, leftOver: 1 };

test('with no publisher running, verify names each difference and the next run repairs them', async () => {
  const erp = new Erp();
  await erp.runOnce();
  expect(await verify(erp)).toMatchObject({ code: 0, rows: 10, differences: 0 });
  tamper(erp);
  const samples = { missing: ['[2]'], different: ['[5]'], leftOver: ['[99]'] };
  expect(await verify(erp, '--repair')).toMatchObject({ ...FOUND, tables: [{ samples }] });
  expect(JSON.stringify(await erp.status())).not.toContain('[99]');

  await erp.runOnce();
  expect(readState(erp.out, 'invoice')).toEqual(erp.source());
  expect(erp.records()).toHaveLength(13);
  expect(await verify(erp)).toMatchObject({ code: 0 });
});

test('the annotation verifies and repairs, with the result in status and a metric', async () => {
  const erp = new Erp();
  const running = await serving(erp);
  await running.until({ phase: 'Running' });
  tamper(erp);
  erp.shape({ annotations: { 'sluice.dev/verify': '1:repair' } });
  await running.until({ handled: { verify: '1:repair' }, verification: { differences: 3, repaired: 3 } });
  expect(await running.metric('sluice_verify_differences{flow="erp"}')).toBe(3);
  expect(readState(erp.out, 'invoice')).toEqual(erp.source());
});

test('rows on their way are no false alarm, and a repair never outranks a newer change', async () => {
  const database = await server.createDatabase(`
    CREATE TABLE invoice (id int PRIMARY KEY, total numeric(10, 2), note text);
    INSERT INTO invoice SELECT n, n, md5(n::text) FROM generate_series(1, 20000) n`);
  const project = publishing(database, { publisher: { microBatching: { maxDelay: '1h' } } });
  const running = await serving(project);
  await running.until({ phase: 'Running' });
  const writing = new AbortController();
  onTestFinished(() => writing.abort());
  const writer = (async () => {
    for (let n = 1; n < 19_000 && !writing.signal.aborted; n++) {
      await database.query(`UPDATE invoice SET total = total + 1 WHERE id = ${20_001 - n};
        UPDATE invoice SET id = id + 50000 WHERE id = ${n}; SELECT pg_sleep(0.005)`);
    }
  })();

  expect(await verify(project)).toMatchObject({ code: 0, differences: 0 });
  rmSync(join(project.out, 'invoice'), { recursive: true });
  expect((await verify(project, '--repair')).repaired).toBeGreaterThan(1000);
  writing.abort();
  await writer;
  await project.succeed('publish', 'erp');
  await project.expectEqual('invoice');
});

test('after a TRUNCATE and after a changed filter, the ghost rows go by themselves', async () => {
  const database = await server.createDatabase(`
    CREATE TABLE invoice (id int PRIMARY KEY); INSERT INTO invoice SELECT generate_series(1, 10)`);
  const project = publishing(database);
  await project.runOnce();
  await database.query('TRUNCATE invoice; INSERT INTO invoice VALUES (3), (4), (50)');
  await project.runOnce();
  expect(project.rows('invoice')).toEqual([{ id: '3' }, { id: '4' }, { id: '50' }]);

  const manifests = readFileSync(project.file, 'utf8');
  writeFileSync(project.file, `${manifests}  transforms: [{object: invoice, filter: row.id > 3}]\n`);
  await project.runOnce();
  expect(project.rows('invoice')).toEqual([{ id: '4' }, { id: '50' }]);
});

test('left-over rows of an object that others wrote too are reported and left', async () => {
  const erp = new Erp();
  const foreign = join(erp.out, 'invoice', '2020-01-01', 'theirs.ndjson.gz');
  mkdirSync(dirname(foreign), { recursive: true });
  writeFileSync(foreign, gzipSync('{"id":99,"_variation":1,"_deleted":false}\n'));
  const running = await serving(erp);
  await running.until({ phase: 'Running' });
  expect(await verify(erp, '--repair')).toMatchObject({ code: 1, leftOver: 1, repaired: 0 });
  await erp.succeed('reload', 'erp');
  await running.until({ phase: 'Running', tables: [{ deliveredRecords: 20 }] });
  expect(readState(erp.out, 'invoice').at(-1)).toEqual({ id: '99' });
});

test('a row whose expression fails is missing, and no repair claims it', async () => {
  const transforms = [{ object: '*', calculatedFields: { share: '6 / (row.id - 2)' }, rename: { id: 'number' } }];
  const erp = new Erp(invoiceTable() + invoices(1, 3), { flow: { transforms } });
  await (await serving(erp)).until({ tables: [{ phase: 'Live' }] });
  expect(await verify(erp, '--repair')).toMatchObject({ code: 1, missing: 1, leftOver: 0, repaired: 0 });
  expect(JSON.parse((await erp.succeed('errors', '-o', 'json')).stdout)).toHaveLength(1);
});

test("a topic's subscribers get a marker that voids what a reload has replaced", async () => {
  const erp = new Erp(invoiceTable() + invoices(1, 3), {
    publisher: { topics: [{ name: 'sales' }] },
    flow: {
      recordFields: { variation: 'sequencenumber' },
      source: erpSource(),
      destination: { topic: { name: 'sales' } },
    },
    more: [flow('reader', { source: { topic: { name: 'sales' } }, destination: filesAt('out') })],
  });
  await erp.runOnce();
  expect(erp.records('sluice_void')).toEqual([]);
  await erp.succeed('reload', 'erp');
  await erp.runOnce();
  const [marker] = erp.records('sluice_void');
  expect(marker).toMatchObject({ flow: 'default/erp', object: 'invoice', table: 'invoice' });
  const voided = erp.records().map(({ _variation }) => BigInt(_variation) < BigInt(marker.belowVariation));
  expect(voided.filter(Boolean)).toHaveLength(3);
  expect(voided).toHaveLength(6);
});

test('a subscriber deletes what a marker voids, also where several flows publish the object', async () => {
  const sales = { topic: { name: 'sales' } };
  const copy = { database: { ...erpSource().database, tables: [{ name: 'other', objectName: 'shared' }] } };
  const shape = {
    publisher: { topics: [{ name: 'sales' }] },
    flow: { destination: sales },
    more: [
      flow('second', { source: copy, destination: sales }),
      flow('reader', {
        source: sales,
        transforms: [{ object: '*', filter: 'row.total > 0' }],
        destination: filesAt('out'),
      }),
    ],
  };
  const tables = ['invoice', 'shared', 'other'].map(
    (name, at) => invoiceTable(name) + invoices(3 * at + 1, 3 * at + 3, name),
  );
  const erp = new Erp(tables.join(''), shape);
  await erp.runOnce();
  erp.shape({ ...shape, flow: { destination: sales, transforms: [{ object: '*', filter: 'row.id % 3 != 0' }] } });
  await erp.runOnce();
  const ids = (object: string) => readState(erp.out, object).map(({ id }) => Number(id));
  expect(ids('invoice')).toEqual([1, 2]);
  expect(ids('shared')).toEqual([4, 5, 7, 8, 9]);
  const markers = erp.records('sluice_void').map(({ flow, object }) => `${flow} ${object}`);
  expect(markers.sort()).toEqual([
    'default/erp invoice',
    'default/erp other',
    'default/erp shared',
    'default/second shared',
  ]);
});

test.for([
  ['decimal', '12.50', '12.5', '12.51'],
  ['decimal', '100', '100.00', '10'],
  ['decimal', '0.000', '-0', '0.001'],
  ['decimal', '1e+21', '1000000000000000000000', '1000000000000000000001'],
  ['integer', '9007199254740993', '9007199254740993.0', '9007199254740992'],
  ['float', '1e-07', '0.0000001', '0.00000011'],
  ['text', '"é/\\""', '"\\u00e9\\/\\""', '"e/\\""'],
  ['text', 'null', undefined, '""'],
  ['text', '"1"', '"\\u0031"', '1'],
  ['any', '[1.0, {"a": "b"}]', '[1,{"a":"b"}]', '[1,{"a":"c"}]'],
] as const)('a %s written %s equals %s and not %s', ([type, ...values]) => {
  const columns = [
    { name: 'id', type: 'integer' },
    { name: 'value', type },
  ] as const;
  const recordFields = { variation: 'v', timestamp: 't', deleted: 'd' };
  const schema = { object: 'o', origin: '', columns: [...columns], key: ['id'], recordFields };
  const lines = values.map((value) => (value ? `{"value":${value},"id":1,"v":1}\n` : '{"id":1}\n'));
  const [one, same, other] = unpack(fingerprintsOf(Buffer.from(lines.join('')), schema)).map(({ hash }) => hash);
  expect(same).toBe(one);
  expect(other).not.toBe(one);
});

test('an earlier reload is no consent to read everything again when the slot is lost later', async () => {
  const database = await server.createDatabase(
    'CREATE TABLE invoice (id int PRIMARY KEY); INSERT INTO invoice VALUES (1), (2)',
  );
  const project = publishing(database);
  const running = await serving(project);
  await running.until({ phase: 'Running' });
  await project.succeed('reload', 'erp');
  await running.until({ phase: 'Running', tables: [{ deliveredRecords: 4 }] });
  await running.stop();
  await database.query(`SELECT pg_terminate_backend(active_pid, 10000), pg_drop_replication_slot(slot_name)
    FROM pg_replication_slots WHERE database = current_database()`);
  await database.query('DELETE FROM invoice WHERE id = 1');
  expect(await project.sluice('run', '--once')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('sluice reload'),
  });

  await project.succeed('reload', 'erp');
  await project.runOnce();
  expect(project.rows('invoice')).toEqual([{ id: '2' }]);
});

test('the flows of one source rest nine times as long as they have used it', async () => {
  const { signal } = new AbortController();
  const use = async () => {
    const from = performance.now();
    await sleep(20);
    return { from, to: performance.now() };
  };
  const [first, second] = await Promise.all([1, 2].map(() => Pace.of('erp').run(use, signal)));
  // A timer may fire a moment early.
  expect(second.from - first.to + 5).toBeGreaterThan(9 * (first.to - first.from));
});
