import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { manifestsFor, type Options, publishing, slotOf, usePostgres } from '../connectors/postgres/support.js';
import type { TestDatabase } from '../support/postgres.js';
import { connection, publisher } from '../support/sluice.js';
import { Erp, erpSource, inStore, invoices, invoiceTable, serving } from './support.js';

const server = usePostgres();

const TABLE = `CREATE TABLE invoice (id int PRIMARY KEY, note text); INSERT INTO invoice SELECT generate_series(1, 5), 'first'`;
const EXCEEDED = { tables: [{ gap: { reason: 'BacklogExceeded' } }] };
const WELL = { phase: 'Running', tables: [expect.not.objectContaining({ gap: expect.anything() })] };

const writeWal = (database: TestDatabase, megabytes: number) =>
  database.query(`SELECT pg_logical_emit_message(true, 'filler', repeat('x', ${megabytes} * 1000000))`);

const ownObjects = (erp: Erp) =>
  erp.database.prepare("SELECT count(*) FROM sqlite_schema WHERE name LIKE 'sluice%'").pluck().get();

async function running(options: Options) {
  const database = await server.createDatabase(TABLE);
  const project = publishing(database, options);
  const pod = await serving(project);
  await project.expectEqual('invoice');
  const change = (more: Options) => project.write(manifestsFor(database, project.out, { ...options, ...more }));
  return { database, project, pod, change };
}

test('a suspended flow warns at half its maxBacklog, gives the slot up past it, and reloads when resumed', async () => {
  const { database, project, pod } = await running({ source: { maxBacklog: '40M' } });
  await project.succeed('suspend', 'erp');
  await database.query(`DELETE FROM invoice WHERE id = 1; UPDATE invoice SET note = 'second'`);
  await writeWal(database, 21);
  await pod.until({ warnings: expect.arrayContaining([expect.stringContaining('Past maxBacklog (40.0 MB)')]) });
  expect(await pod.metric('sluice_source_backlog_bytes{flow="erp"}')).toBeGreaterThan(21e6);
  expect(await pod.metric('sluice_source_backlog_limit_bytes{flow="erp"}')).toBe(40e6);
  expect(await slotOf(database)).toBeDefined();

  await writeWal(database, 20);
  await pod.until({ ...EXCEEDED, phase: 'Suspended', backlogBytes: 0 });
  expect(await slotOf(database)).toBeUndefined();

  await project.succeed('resume', 'erp');
  await project.expectEqual('invoice');
  await pod.until(WELL);
});

test('a stalled flow gives its slot up, and reloads once it is mended', async () => {
  const { database, project, pod, change } = await running({ source: { maxBacklog: '10M' } });
  change({ flow: { destination: { files: { connectionRef: { name: 'missing' } } } } });
  await pod.until({ problem: { reason: 'ConnectionNotFound' } });
  await database.query('DELETE FROM invoice WHERE id = 1');
  await writeWal(database, 11);
  await expect.poll(() => slotOf(database)).toBeUndefined();
  await pod.until(EXCEEDED);

  change({});
  await project.expectEqual('invoice');
  await pod.until(WELL);
});

test('a flow with a full outbox takes its triggers away, and has them back only when there is room', async () => {
  const source = { database: { ...erpSource().database, maxBacklog: '200k' } };
  const erp = new Erp(undefined, { publisher: { state: { size: '100k' } }, flow: { source } });
  const pod = await serving(erp);
  await erp.expectEqual();
  renameSync(erp.out, `${erp.out}.away`);
  writeFileSync(erp.out, '');
  erp.exec(invoices(11, 3000));
  await pod.until({ outbox: { full: true } });
  erp.exec(`${invoices(3001, 30_000)} DELETE FROM invoice WHERE id = 1 OR id > 100`);
  await pod.until({ ...EXCEEDED, backlogBytes: 0 });
  erp.exec('DELETE FROM invoice WHERE id = 2');
  expect(ownObjects(erp)).toBe(0);

  rmSync(erp.out);
  renameSync(`${erp.out}.away`, erp.out);
  await erp.succeed('reset', 'erp');
  await erp.expectEqual();
  await pod.until(WELL);
});

test.each([undefined, '0 0 1 1 *'])('a flow that can read a large backlog does (schedule %s)', async (schedule) => {
  const source = { database: { ...erpSource().database, maxBacklog: '10k' } };
  const erp = new Erp(undefined, { flow: { source, schedule } });
  await erp.runOnce();
  erp.exec(invoices(11, 5000));
  const pod = await serving(erp);
  await erp.expectEqual();
  await pod.until({ backlogBytes: 0 });
  expect(erp.records()).toHaveLength(5000);
  expect(pod.output.stderr).not.toContain('BacklogExceeded');
});

test('run --once bounds the backlog of a suspended flow', async () => {
  const source = { database: { ...erpSource().database, maxBacklog: '10k' } };
  const erp = new Erp(undefined, { flow: { source } });
  await erp.runOnce();
  erp.shape({ flow: { source, suspend: true } });
  erp.exec(`${invoices(11, 2000)} DELETE FROM invoice WHERE id = 1`);
  await erp.runOnce();
  expect(ownObjects(erp)).toBe(0);
  erp.shape({ flow: { source } });
  await erp.runOnce();
  await erp.expectEqual();
});

test('a flow that is removed while its backlog is being given up is still bounded', async () => {
  const source = { database: { ...erpSource().database, maxBacklog: '10k' } };
  const erp = new Erp(undefined, { flow: { source } });
  await erp.runOnce();
  erp.exec(invoices(11, 2000));
  inStore(erp, 'update flows set checkpoint = null, afresh = 1');
  erp.write([publisher(), connection('erp', { sqlite: { path: erp.database.name } })]);
  await erp.runOnce();
  expect(ownObjects(erp)).toBe(0);
});

test('the default maxBacklog of small tables is 10Gi', async () => {
  const erp = new Erp(invoiceTable(), { flow: { suspend: true } });
  await (await serving(erp)).until({ backlogBytes: 0, backlogLimitBytes: 10 * 2 ** 30 });
});

test('a renamed flow keeps its slot in status and metrics, until that passes its maxBacklog', async () => {
  const { database, pod, change } = await running({ source: { maxBacklog: '20M' } });
  const slots = () => database.query('SELECT FROM pg_replication_slots WHERE database = current_database()');
  change({ name: 'billing', source: {} });
  await pod.until({ phase: 'Running' }, 'billing');
  await writeWal(database, 5);
  await expect.poll(() => pod.metric('sluice_retained_wal_bytes{flow="erp"}')).toBeGreaterThan(5e6);
  expect(await pod.metric('sluice_orphan{flow="erp"}')).toBe(1);
  expect((await pod.report()).orphans).toMatchObject([{ flow: 'erp', connection: 'erp', backlogLimitBytes: 20e6 }]);
  expect(await slots()).toHaveLength(2);

  await writeWal(database, 16);
  await expect.poll(async () => (await pod.report()).orphans).toEqual([]);
  expect(await slots()).toHaveLength(1);
  expect(await pod.metric('sluice_orphan{flow="erp"}')).toBe(0);
});
