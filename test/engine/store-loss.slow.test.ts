import { cpSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { client, sales, shop, tokens } from '../connectors/hub/support.js';
import { usePostgres } from '../connectors/postgres/support.js';
import { readState } from '../support/records.js';
import {
  connection,
  databaseConnection,
  flow,
  Project,
  publisher,
  scratchDirectory,
  secret,
} from '../support/sluice.js';
import { Erp, filesAt, inStore, invoices, serving } from './support.js';

const server = usePostgres();

const files = {
  connectionRef: { name: 'in' },
  settleTime: '0s',
  objects: [{ name: 'price', pattern: '*', key: ['id'] }],
};
const blind = flow('blind', { source: { files }, destination: sales });
const sighted = flow('sighted', { source: { files }, destination: filesAt('out') });

const replaced = (words: string) => ({
  problem: { reason: 'StoreReplaced', stalled: true, message: expect.stringContaining(words) },
});

class Site extends Project {
  private readonly inbox = join(this.directory, 'in');
  private files = 0;

  constructor(readonly out = scratchDirectory()) {
    super();
    mkdirSync(this.inbox);
  }

  run(flows: object[], spec: object = {}, metadata: object = {}) {
    this.write([
      publisher({ transformers: 1, topics: [{ name: 'sales' }], microBatching: { maxDelay: '0s' }, ...spec }, metadata),
      connection('in', { files: { path: this.inbox } }),
      connection('out', { files: { path: this.out } }),
      tokens,
      ...flows,
    ]);
  }

  /** Adds a file, and runs. Returns the flows that then show that the store was replaced. */
  async takeFile() {
    writeFileSync(join(this.inbox, `${++this.files}.csv`), `id\n${this.files}\n`);
    const { code, stderr } = await this.sluice('run', '--once');
    const flows = [...new Set(stderr.match(/(?<=To close this gap, run: sluice reset )\w+/g))].sort();
    expect(code, stderr).toBe(flows.length > 0 ? 1 : 0);
    return flows;
  }

  async serve() {
    const running = await serving(this);
    await running.until({ phase: 'Running' }, 'shop');
    const post = async (id: number, by: string) =>
      expect(await client(running.url).publish({ invoice: [{ id, by }] })).toMatchObject({ http: 200 });
    return { ...running, post };
  }
}

const copy = (from: string, to: string) => cpSync(from, to, { recursive: true });

test('a store that is copied back or removed shows a gap on each flow that depends on it alone', async () => {
  const site = new Site();
  const backup = scratchDirectory();
  site.run([shop(), blind, sighted]);
  expect((await site.runOnce()).stderr).toContain('The store is new. If it replaces one that was lost');
  copy(site.state, backup);
  expect(await site.takeFile()).toEqual([]);

  // Over the files that are there, which keep their inodes.
  copy(backup, site.state);
  expect(await site.takeFile()).toEqual(['blind', 'shop']);
  await site.succeed('reset', 'blind', 'shop');
  expect(await site.takeFile()).toEqual([]);

  rmSync(site.state, { recursive: true });
  copy(backup, site.state);
  expect(await site.takeFile()).toEqual(['blind', 'shop']);

  rmSync(join(site.state, 'store.db'));
  expect(await site.takeFile()).toEqual(['blind', 'shop']);
});

test('so do files that replace a table, and a log or a comparison whose destination cannot be read back', async () => {
  const database = await server.createDatabase(
    'CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL)',
  );
  const from = (capture: string, name: string) => ({
    database: { connectionRef: { name: 'erp' }, capture, tables: [{ name }] },
  });
  const replacing = { files: { ...files, objects: [{ ...files.objects[0], mode: 'Replace' }] } };
  const site = new Site();
  const backup = scratchDirectory();
  site.run([
    ...databaseConnection('erp', 'postgres', database.url),
    flow('logged', { source: from('Log', 'a'), destination: sales }),
    flow('compared', { source: from('Compare', 'b'), destination: sales }),
    flow('replacing', { source: replacing, destination: filesAt('out') }),
  ]);
  expect(await site.takeFile()).toEqual([]);
  copy(site.state, backup);
  expect(await site.takeFile()).toEqual([]);
  copy(backup, site.state);
  expect(await site.takeFile()).toEqual(['compared', 'logged', 'replacing']);
});

test("on a cluster, the operator's mark tells a moved volume from one that was rolled back", async () => {
  const site = new Site();
  const [backup, moved] = [scratchDirectory(), scratchDirectory()];
  const plan = (uid: string, mark?: string) =>
    site.run([blind], {}, { uid, annotations: { 'sluice.dev/plan': 'id', 'sluice.dev/store-mark': mark } });
  const mount = (volume: string) => {
    rmSync(site.state, { recursive: true });
    copy(volume, site.state);
  };
  plan('one');
  await site.runOnce();
  copy(site.state, backup);
  await site.takeFile();
  const running = await serving(site);
  const { storeMark } = await running.report();
  await running.stop();
  plan('one', storeMark);
  copy(site.state, moved);

  mount(moved);
  expect(await site.takeFile()).toEqual([]);
  mount(backup);
  expect(await site.takeFile()).toEqual(['blind']);
  // The plan still has the mark that was missed.
  await site.succeed('reset', 'blind');
  expect(await site.takeFile()).toEqual([]);

  plan('made anew');
  expect(await site.takeFile()).toEqual(['blind']);
});

test('a running publisher notices that its shared store has gone back', async () => {
  const database = await server.createDatabase();
  const site = new Site();
  const state = { postgres: { urlSecretRef: { name: 'store', key: 'url' } } };
  site.run([shop(), secret('store', { url: database.url })], { state });
  const running = await site.serve();
  const [{ name }] = await database.query("SELECT nspname AS name FROM pg_namespace WHERE nspname LIKE 'sluice%'");
  await database.query(`CREATE TABLE backup AS TABLE ${name}.ledger`);
  const { storeMark } = await running.report();
  await running.post(1, 'shop');
  await expect.poll(async () => (await running.report()).storeMark).not.toBe(storeMark);
  expect((await running.flow('shop'))!.problem).toBeUndefined();

  await database.query(`DELETE FROM ${name}.ledger; INSERT INTO ${name}.ledger TABLE backup`);
  await running.until(replaced('have them publish those again'), 'shop');
});

test('of two publishers whose sources look the same, the newer shows a gap and the older stops without a restart', async () => {
  const older = new Site();
  const newer = new Site(older.out);
  const direct = flow('shop', { ...shop().spec, destination: filesAt('out') });
  for (const site of [older, newer]) site.run([direct], { periodicReset: '1s' });
  const [first, second] = await Promise.all([older.serve(), newer.serve()]);
  const expectBy = (by: string) => expect.poll(() => readState(older.out, 'invoice')).toEqual([{ id: '1', by }]);
  /** Goes on posting until the publisher has looked at the claim again. */
  const expectRefused = (running: typeof first, by: string) =>
    expect
      .poll(async () => {
        await running.post(1, by);
        return JSON.stringify((await running.flow('shop'))!.problem);
      })
      .toContain('taken over by another publisher');
  await first.post(1, 'older');
  await expectBy('older');
  await second.post(1, 'newer');
  await second.until(replaced('was filled with another store before'), 'shop');
  await expectRefused(first, 'older');
  await second.post(1, 'newer');
  await expectBy('newer');

  await Promise.all([older.succeed('reload', 'shop'), newer.succeed('reset', 'shop')]);
  await expect.poll(() => inStore(older, 'select count(*) from messages')).toBe(0);
  await expectRefused(second, 'newer');
});

test("a subscriber's claim reveals a lost store to the flow that feeds its topic", async () => {
  const site = new Site();
  site.run([blind, flow('reader', { source: sales, destination: filesAt('out') })]);
  expect(await site.takeFile()).toEqual([]);
  rmSync(site.state, { recursive: true });
  expect(await site.takeFile()).toEqual(['blind']);
});

test('a database whose copy has taken its object over is refused, and a reload restores its rows', async () => {
  const erp = new Erp();
  const path = erp.database.name;
  const change = (sql: string) => new Sqlite(path).exec(sql).close();
  const original = scratchDirectory();
  await erp.runOnce();
  const rows = erp.source();
  erp.database.close();
  cpSync(path, join(original, 'erp.db'));
  renameSync(erp.state, join(original, 'state'));

  change(`DELETE FROM invoice WHERE id = 1; ${invoices(11, 11)}`);
  await erp.succeed('reload', 'erp');
  await erp.runOnce();

  rmSync(erp.state, { recursive: true });
  renameSync(join(original, 'state'), erp.state);
  cpSync(join(original, 'erp.db'), path);
  change('DELETE FROM invoice WHERE id = 10');
  expect(await erp.sluice('run', '--once')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('taken over by another publisher'),
  });
  await erp.succeed('reload', 'erp');
  await erp.runOnce();
  expect(readState(erp.out, 'invoice')).toEqual(rows.slice(0, 9));
});
