import { afterAll, beforeAll, expect, test } from 'vitest';
import { FETCH, log, pulling, seeded } from '../connectors/infor/source/support.js';
import { createChinook } from '../support/chinook.js';
import { lakeForTest } from '../support/infor.js';
import { startPostgres, type TestDatabase, type TestPostgres } from '../support/postgres.js';
import { databaseConnection, flow, Project, publisher } from '../support/sluice.js';

let postgres: TestPostgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.stop());

const COLUMNS = `
  SELECT relname AS name, array_agg(attname::text ORDER BY attnum) AS columns,
    array_agg(format_type(atttypid, NULL) ORDER BY attnum) FILTER (WHERE typcategory <> 'S') AS types
  FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid JOIN pg_type ON pg_type.oid = atttypid
  WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND attnum > 0
    AND attname NOT IN ('dlDocumentDate', '_variation', '_timestamp', '_deleted')
  GROUP BY relname ORDER BY relname`;

const rowsOf = (database: TestDatabase, { name, columns }: any) =>
  database.query(`SELECT ROW(${columns})::text FROM ${name} ORDER BY 1`);

test(
  'Chinook goes from PostgreSQL through the lake into PostgreSQL, and arrives equal',
  { timeout: 300_000 },
  async () => {
    const [source, target] = await Promise.all([createChinook(postgres), postgres.createDatabase()]);
    const { lake, gateway, manifests } = await lakeForTest({ unlimited: false });
    const tables = await source.query(COLUMNS);
    expect(tables).toHaveLength(11);
    const connectionRef = { name: 'lake' };
    const push = new Project([
      publisher(),
      ...manifests({ streamingIngestion: { url: lake.streamingUrl } }),
      ...databaseConnection('erp', 'postgres', source.url),
      flow('push', {
        source: { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'public.*' }] } },
        destination: { infor: { connectionRef } },
      }),
    ]);
    const pull = new Project([
      publisher(),
      ...manifests(),
      ...databaseConnection('copy', 'postgres', target.url),
      flow('pull', {
        source: { dataLake: { connectionRef, objects: tables.map(({ name }) => ({ name })) } },
        destination: { database: { connectionRef: { name: 'copy' } } },
      }),
    ]);
    async function carry() {
      await push.runOnce();
      await pull.runOnce();
      for (const table of tables) expect(await rowsOf(target, table), table.name).toEqual(await rowsOf(source, table));
    }

    await carry();
    expect(await target.query(COLUMNS)).toEqual(expect.arrayContaining(tables));
    await source.query(`
    INSERT INTO artist VALUES (1000, 'Björk');
    UPDATE invoice SET total = total + 0.01, billing_state = NULL WHERE invoice_id % 7 = 0;
    UPDATE invoice_line SET invoice_line_id = 10000 WHERE invoice_line_id = 100;
    DELETE FROM invoice_line WHERE invoice_id = 200;
    DELETE FROM playlist_track WHERE playlist_id = 1`);
    await carry();

    gateway.seen.length = 0;
    await pull.runOnce();
    // One look at all objects, and then for each: what is new, and a count of the earlier ones.
    expect(gateway.requests(/GET .*dataobjects\?/)).toHaveLength(1 + 2 * tables.length);
    expect(gateway.requests(FETCH)).toEqual([]);
  },
);

test('each of 10,500 data objects is taken once, across a kill', { timeout: 300_000 }, async () => {
  const objects = Array.from({ length: 10_500 }, (_, id) => ({
    date: Date.UTC(2026) + 40 * (id >> 2),
    text: `{"id":${id}}`,
  }));
  const { lake, gateway, project, ids } = await pulling(
    { objects: [{ name: 'log' }] },
    { data: await seeded('log', objects) },
  );
  await lake.register(log);
  const running = project.start('run');
  await expect.poll(() => gateway.seen.length).toBeGreaterThan(3000);
  await running.stop('SIGKILL');
  await project.runOnce();
  expect(ids('log')).toEqual(objects.map((_, id) => id));
});
