import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { MoveOrder } from '../../runtime/model/move.js';
import { startPostgres } from '../support/postgres.js';
import { readRecords, readState } from '../support/records.js';
import { connection, databaseConnection, flow, Project, publisher, scratchDirectory } from '../support/sluice.js';
import { inStore, serving } from './support.js';

const CAPTURES = { log: 'Log', triggers: 'Triggers', compared: 'Compare' };
const NAMES = Object.keys(CAPTURES);
const ROWS = 'SELECT id::text, note FROM invoice ORDER BY invoice.id';

test('flows move to a shared store and back with all that they hold, and a move that is called off leaves no copy', async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  const erp = await postgres.createDatabase(`
    CREATE TABLE invoice (id int PRIMARY KEY, note text);
    INSERT INTO invoice SELECT n, 'loaded' FROM generate_series(1, 100) n`);
  const store = await postgres.createDatabase();
  const out = scratchDirectory();

  /** A publisher whose manifests are written as the operator would. */
  async function start(name: string, state: object) {
    const project = new Project();
    const plan = (order?: MoveOrder, names = NAMES) =>
      project.write([
        publisher({ transformers: 1, microBatching: { enabled: false }, state }, { name }),
        ...databaseConnection('erp', 'postgres', erp.url),
        ...databaseConnection('store', 'postgres', store.url),
        ...(order ? names : []).flatMap((each) => {
          const capture = CAPTURES[each];
          const database = { connectionRef: { name: 'erp' }, tables: [{ name: 'invoice' }], capture };
          const spec = {
            publisherRef: { name },
            suspend: order!.move !== undefined,
            source: { database: { ...database, ...(capture === 'Compare' && { interval: '1s' }) } },
            destination: { files: { connectionRef: { name: each } } },
          };
          const annotations = { 'sluice.dev/move': JSON.stringify(order) };
          return [connection(each, { files: { path: join(out, 'lake', each) } }), flow(each, spec, { annotations })];
        }),
      ]);
    plan();
    const pod = await serving(project);
    const untilAll = (state: object) => Promise.all(NAMES.map((each) => pod.until(state, each)));
    return { ...pod, project, plan, untilAll };
  }
  const [first, second] = await Promise.all([
    start('first', {}),
    start('second', { postgres: { urlSecretRef: { name: 'store', key: 'url' } } }),
  ]);
  async function copy(from: typeof first, to: typeof first, id: string, completed?: string) {
    from.plan({ move: { id, token: 'secret' }, completed });
    await from.untilAll({ readyForMove: id });
    to.plan({ move: { id, token: 'secret', from: from.url }, completed });
    await to.untilAll({ readyForMove: id });
  }
  async function expectEqual(at: typeof first) {
    const rows = await erp.query(ROWS);
    for (const name of NAMES) await expect.poll(() => readState(join(out, 'lake', name), 'invoice')).toEqual(rows);
    await at.untilAll({ phase: 'Running', tables: [{ phase: 'Live' }], outbox: { bytes: 0 } });
    expect((await at.report()).flows.flatMap(({ problem }) => problem ?? [])).toEqual([]);
  }
  const tablesInSecond = async () => {
    const [{ schema }] = await store.query(`SELECT schemaname AS schema FROM pg_tables WHERE tablename = 'tables'`);
    return store.query(`SELECT flow FROM ${schema}.tables`);
  };

  first.plan({});
  await expectEqual(first);
  await copy(first, second, 'called off');
  const stranger = await fetch(`${first.url}/moves/log`, {
    method: 'POST',
    headers: { authorization: 'Bearer guess' },
  });
  expect(stranger.status).toBe(401);
  first.plan({});
  second.plan();
  await expect.poll(tablesInSecond).toEqual([]);

  // More undelivered messages than a page holds pieces.
  renameSync(join(out, 'lake'), join(out, 'away'));
  writeFileSync(join(out, 'lake'), '');
  for (let id = 1; id <= 40; id++) await erp.query(`UPDATE invoice SET note = 'undelivered' WHERE id = ${id}`);
  await first.until({ outbox: { errorMessages: 40 } }, 'log');
  await copy(first, second, 'there');
  await erp.query(`DELETE FROM invoice WHERE id > 90; INSERT INTO invoice VALUES (200, 'meanwhile')`);
  rmSync(join(out, 'lake'));
  renameSync(join(out, 'away'), join(out, 'lake'));
  first.plan();
  second.plan({ completed: 'there' });
  await expectEqual(second);
  await expect.poll(() => inStore(first.project, 'SELECT count(*) FROM pieces')).toBe(0);
  expect((await first.report()).orphans).toEqual([]);

  await copy(second, first, 'back', 'there');
  await erp.query(`UPDATE invoice SET note = 'back' WHERE id = 1`);
  second.plan();
  first.plan({ completed: 'back' });
  await expectEqual(first);
  for (const name of NAMES) {
    const loaded = readRecords(join(out, 'lake', name), 'invoice').filter(({ note }) => note === 'loaded');
    expect(loaded, `${name} was loaded once`).toHaveLength(100);
  }
  expect(first.output.stderr + second.output.stderr).not.toMatch(/StoreReplaced|ObjectConflict|InternalError/);
});

test("a flow does not leave another that fills the same object, and is forgotten only once it is not the publisher's", async () => {
  const project = new Project();
  const inbox = join(project.directory, 'inbox');
  mkdirSync(inbox);
  writeFileSync(join(inbox, 'a.csv'), 'id\n1\n');
  const plan = (leaving: string[], withheld?: string) =>
    project.write([
      publisher({ transformers: 1 }, { annotations: withheld ? { 'sluice.dev/withheld-flows': withheld } : {} }),
      connection('inbox', { files: { path: inbox } }),
      connection('out', { files: { path: join(project.directory, 'out') } }),
      ...(withheld ? [] : ['one', 'two']).map((name) => {
        const move = leaving.includes(name) ? { id: name, token: 'secret' } : undefined;
        const source = {
          files: { connectionRef: { name: 'inbox' }, objects: [{ name: 'a', pattern: '*', key: ['id'] }] },
        };
        const spec = {
          source,
          destination: { files: { connectionRef: { name: 'out' } } },
          suspend: move !== undefined,
        };
        return flow(name, spec, { annotations: { 'sluice.dev/move': JSON.stringify({ move }) } });
      }),
    ]);
  plan([]);
  const pod = await serving(project);
  for (const name of ['one', 'two']) await pod.until({ phase: 'Running', tables: [{ phase: 'Live' }] }, name);
  plan(['one']);
  await pod.until({ problem: { reason: 'ObjectShared' } }, 'one');
  expect(await pod.flow('one')).not.toHaveProperty('readyForMove');
  plan(['one', 'two']);
  for (const name of ['one', 'two']) await pod.until({ readyForMove: name }, name);

  // Flow `one` is looked at first, so it has been spared by the time that `two` is gone.
  plan([], 'one');
  await expect.poll(() => inStore(project, 'SELECT group_concat(flow) FROM tables')).toBe('one');
});
