import { appendFileSync, cpSync, mkdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { client, sales, shop, tokens } from '../connectors/hub/support.js';
import { lakeForTest } from '../support/infor.js';
import { run } from '../support/programs.js';
import { readRecords } from '../support/records.js';
import { connection, flow, Project, publisher } from '../support/sluice.js';
import { filesAt, inStore, serving } from './support.js';

/** Files without a key, which flow `inbox` appends to the object `visit`. */
class Visits extends Project {
  readonly inbox = join(this.directory, 'in');
  readonly out = join(this.directory, 'out');
  readonly warehouse = join(this.directory, 'warehouse.db');
  readonly files = {
    files: { connectionRef: { name: 'in' }, settleTime: '0s', objects: [{ name: 'visit', pattern: '*' }] },
  };

  run(flows: object[], spec: object = {}) {
    mkdirSync(this.inbox, { recursive: true });
    this.write([
      publisher({ transformers: 1, topics: [{ name: 'sales' }], ...spec }),
      connection('in', { files: { path: this.inbox } }),
      connection('out', { files: { path: this.out } }),
      connection('warehouse', { sqlite: { path: this.warehouse } }),
      tokens,
      ...flows,
    ]);
  }

  put(name: string, text: string) {
    writeFileSync(join(this.inbox, name), text);
  }

  /** Returns what restores the store. */
  backUp() {
    const backup = join(this.directory, 'backup');
    cpSync(this.state, backup, { recursive: true });
    return () => {
      rmSync(this.state, { recursive: true });
      cpSync(backup, this.state, { recursive: true });
    };
  }

  pages(kind = 'files') {
    if (kind === 'files')
      return readRecords(this.out, 'visit')
        .map(({ page }) => String(page))
        .sort()
        .join('');
    const database = new Sqlite(this.warehouse);
    const pages = database.prepare('SELECT page FROM visit ORDER BY 1').pluck().all();
    database.close();
    return pages.join('');
  }

  async expectGap(text: string) {
    expect(await this.sluice('run', '--once')).toMatchObject({ code: 1, stderr: expect.stringContaining(text) });
  }

  /** Runs, and accepts that rows were taken for equal ones in the destination. */
  async expectLeftOut(rows: number, name = 'inbox') {
    await this.expectGap(`${rows} rows were left out`);
    await this.succeed('reset', name);
  }

  async expectStoppedUntilReload(name: string) {
    expect(await this.sluice('run', '--once')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`sluice reload ${name}`),
    });
    await this.succeed('reload', name);
  }
}

const WAREHOUSE = { database: { connectionRef: { name: 'warehouse' } } };

test.for(['files', 'database'])(
  'a restored or lost store doubles no row in %s, and drops no equal one',
  async (kind) => {
    const visits = new Visits();
    visits.run([flow('inbox', { source: visits.files, destination: kind === 'files' ? filesAt('out') : WAREHOUSE })]);
    visits.put('1.csv', 'page\na\na\nb\n');
    await visits.runOnce();
    const restore = visits.backUp();
    visits.put('2.ndjson', '{"page":"a","total":1.50}\n{"page":"c","total":"7"}\n');
    await visits.runOnce();

    restore();
    visits.put('3.csv', 'page\na\nd\n');
    await visits.expectStoppedUntilReload('inbox');
    expect(visits.pages(kind)).toBe('aaabc');
    await visits.expectLeftOut(5);
    expect(visits.pages(kind)).toBe('aaaabcd');

    rmSync(visits.state, { recursive: true });
    rmSync(join(visits.inbox, '1.csv'));
    await visits.expectStoppedUntilReload('inbox');
    await visits.expectLeftOut(4);
    visits.put('4.csv', 'page\nb\n');
    await visits.runOnce();
    expect(visits.pages(kind)).toBe('aaaabbcd');
  },
);

test('rows that a reload cannot tell from those in the destination show as a gap', async () => {
  const visits = new Visits();
  const inbox = (transforms: object[]) => [
    flow('inbox', { source: visits.files, transforms, destination: filesAt('out') }),
  ];
  visits.run(inbox([]));
  visits.put('1.csv', 'page,who\na,x\n');
  await visits.runOnce();
  visits.run(inbox([{ object: 'visit', calculatedFields: { loud: 'upper(row.page)' } }]));
  await visits.succeed('reload', 'inbox');
  await visits.expectLeftOut(1);
  expect(visits.pages()).toBe('a');

  visits.run(inbox([{ object: 'visit', rename: { who: 'visitor' } }]));
  await visits.succeed('reload', 'inbox');
  expect((await visits.sluice('run', '--once')).stderr).toContain('in another form');
});

test('a reload that was interrupted begins again, and a file that has grown goes on where it was left', async () => {
  const visits = new Visits();
  visits.run([flow('inbox', { source: visits.files, destination: filesAt('out') })]);
  visits.put('1.csv', 'page\na\n');
  await visits.runOnce();
  appendFileSync(join(visits.inbox, '1.csv'), 'b\n');
  await visits.runOnce();
  expect(visits.pages()).toBe('ab');

  // As a kill leaves it after the reload's first checkpoint.
  inStore(visits, 'delete from ledger');
  inStore(visits, "insert into ledger values ('inbox', 'repeating', 'true')");
  visits.put('2.csv', 'page\na\n');
  await visits.expectGap('2 rows were left out');
  expect(visits.pages()).toBe('aab');
});

test("a restored subscriber doubles neither a file's rows nor a caller's, and drops none that only look alike", async () => {
  const visits = new Visits();
  const flows = (suspend: boolean) => [
    shop(),
    flow('inbox', { source: visits.files, destination: sales }),
    flow('reader', { suspend, source: sales, destination: WAREHOUSE }),
  ];
  const post = async (page: string) => {
    const running = await serving(visits);
    await running.until({ phase: 'Running' }, 'shop');
    expect(await client(running.url).publish({ visit: [{ page }] })).toMatchObject({ http: 200 });
    await running.stop();
  };
  visits.run(flows(true));
  await post('a');
  const restore = visits.backUp();
  await post('b');
  visits.put('1.csv', 'page\nc\n');
  visits.run(flows(false));
  await visits.runOnce();

  restore();
  await post('b');
  await visits.expectStoppedUntilReload('reader');
  // Only the file's row is in doubt, since it has come to the topic under a new variation.
  await visits.expectGap('1 rows were left out');
  expect(visits.pages('database')).toBe('abbc');
});

test.for(['files', 'database'])(
  "a caller's rows in a batch that was open at the backup reach %s once",
  async (kind) => {
    const visits = new Visits();
    const destination = kind === 'files' ? filesAt('out') : WAREHOUSE;
    visits.run([flow('shop', { ...shop().spec, destination })], { microBatching: { maxDelay: '1h' } });
    const start = async () => {
      const running = await serving(visits);
      await running.until({ phase: 'Running' }, 'shop');
      return { ...running, post: (page: string) => client(running.url).publish({ visit: [{ page }] }) };
    };
    const first = await start();
    await first.post('a');
    const backup = join(visits.directory, 'store.db');
    inStore(visits, `vacuum into '${backup}'`);
    await first.post('b');
    await visits.succeed('publish', 'shop');
    await first.stop();

    rmSync(visits.state, { recursive: true });
    cpSync(backup, join(visits.state, 'store.db'));
    await (await start()).post('c');
    await visits.succeed('publish', 'shop');
    expect(visits.pages(kind)).toBe('abc');
  },
);

test('a lost store doubles no row that was read from a lake, or written to one', async () => {
  const { manifests } = await lakeForTest();
  const visits = new Visits();
  const connectionRef = { name: 'lake' };
  const source = { dataLake: { connectionRef, objects: [{ name: 'visit' }] } };
  visits.run([
    ...manifests(),
    flow('inbox', { source: visits.files, destination: { infor: { connectionRef } }, onGap: 'Reload' }),
    flow('pull', { source, destination: WAREHOUSE, onGap: 'Reload' }),
  ]);
  visits.put('1.csv', 'page\na\na\n');
  for (const name of ['inbox', 'pull']) await visits.succeed('publish', name);
  rmSync(visits.state, { recursive: true });
  visits.put('2.csv', 'page\na\nb\n');
  expect((await visits.sluice('publish', 'inbox')).stdout).toContain('2 rows were left out');
  // A row from the lake tells when it arrived there, so it is in no doubt.
  await visits.succeed('publish', 'pull');
  expect(visits.pages('database')).toBe('aaab');
});

test('a store and a claim that release 0.1.0 made go on appending, with no reload', async () => {
  const visits = new Visits();
  // It took in/1.csv, with the pages a and b. These paths are the same wherever the command runs.
  await run('tar', [
    '-xzf',
    fileURLToPath(new URL('keyless-format-1.tar.gz', import.meta.url)),
    '-C',
    visits.directory,
  ]);
  visits.write([
    publisher({ transformers: 1 }),
    connection('in', { files: { path: '/proc/self/cwd/in' } }),
    connection('warehouse', { sqlite: { path: '/proc/self/cwd/warehouse.db' } }),
    flow('inbox', { source: visits.files, destination: WAREHOUSE }),
  ]);
  visits.put('2.csv', 'page\na\n');
  await visits.runOnce();
  expect(visits.pages('database')).toBe('aab');
});

test('a reload shows a gap for a new file that equals one that is gone, and for rows that it repeats', async () => {
  const visits = new Visits();
  visits.run([
    flow('inbox', { source: visits.files, destination: filesAt('out') }),
    flow('blind', { source: visits.files, destination: sales }),
  ]);
  visits.put('1.csv', 'page\na\n');
  await visits.runOnce();
  rmSync(join(visits.inbox, '1.csv'));
  visits.put('2.csv', 'page\na\n');
  await visits.succeed('reload', 'inbox');
  await visits.succeed('reload', 'blind');
  await visits.expectGap('For 1, the file was written after');
  await visits.succeed('reset', 'inbox');
  await visits.expectGap('sluice reset blind');
  await visits.succeed('reset', 'blind');
  visits.put('3.csv', 'page\na\n');
  await visits.runOnce();
  expect(visits.pages()).toBe('aa');
});

test('after a lost store, a new row that equals one that is gone shows a gap, however old its file looks', async () => {
  const visits = new Visits();
  visits.run([flow('inbox', { source: visits.files, destination: filesAt('out'), onGap: 'Reload' })]);
  visits.put('1.csv', 'page\na\n');
  await visits.runOnce();
  for (const path of [visits.state, join(visits.inbox, '1.csv')]) rmSync(path, { recursive: true });
  visits.put('2.csv', 'page\na\n');
  utimesSync(join(visits.inbox, '2.csv'), 1000, 1000);
  await visits.expectGap('1 rows were left out');
});

test('a row that was taken cut short shows as a gap, unless the whole row replaces it', async () => {
  const visits = new Visits();
  const files = { ...visits.files.files, objects: [{ name: 'visit', pattern: '*', key: ['id'] }] };
  visits.run([flow('inbox', { source: { files }, destination: filesAt('out') })]);
  visits.put('1.csv', 'page,id,who\na,1,x');
  visits.put('2.csv', 'page,id\nb,12');
  await visits.runOnce();
  appendFileSync(join(visits.inbox, '1.csv'), 'yz\n');
  await visits.runOnce();
  appendFileSync(join(visits.inbox, '2.csv'), '345\n');
  await visits.expectGap('2.csv was taken while it was being written, so its row 1');
});
