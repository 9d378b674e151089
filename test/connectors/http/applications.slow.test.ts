import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { Erp, inStore, invoices, invoiceTable, json } from '../../engine/support.js';
import { connection, flow, Project, secret } from '../../support/sluice.js';
import { usePostgres } from '../postgres/support.js';
import { application, startJsonServer } from './support.js';

const postgres = usePostgres();

const into = (url: string, http: object) => ({
  flow: { destination: { http: { connectionRef: { name: 'app' }, ...http } } },
  more: [connection('app', { http: { url } })],
});

test('the example keeps json-server equal to a join, through a topic, while the tables change', async () => {
  const database = await postgres.createDatabase(`
    CREATE TABLE customer (id int PRIMARY KEY, name text); INSERT INTO customer VALUES (1, 'Acme'), (2, 'Zoë');
    CREATE TABLE invoice (id int PRIMARY KEY, customer_id int, total numeric, paid boolean);
    INSERT INTO invoice SELECT n, 1 + n % 2, n + 0.5, false FROM generate_series(1, 20) n`);
  const app = await startJsonServer({ open_invoices: [] });
  const example = readFileSync('examples/join-to-application/sluice.yaml', 'utf8')
    .replace('https://collections.example.com/api', app.url)
    .replace('capture: Compare', 'capture: Compare\n      interval: 100ms');
  const manifests = parseAllDocuments(example).map((document) => document.toJS());
  manifests[0].spec.state = { postgres: { urlSecretRef: { name: 'erp', key: 'url' } } };
  const project = new Project([
    ...manifests,
    secret('erp', { url: database.url }),
    secret('collections', { token: 't' }),
  ]);
  const expectEqual = async () => {
    const rows = await database.query(
      `SELECT i.id, name AS customer, total::float8 FROM invoice i JOIN customer c ON c.id = customer_id WHERE NOT paid ORDER BY 1`,
    );
    await expect.poll(() => app.rows('open_invoices').toSorted((a, b) => a.id - b.id)).toEqual(rows);
  };
  const first = project.start('run');
  await expectEqual();
  await database.query(
    `UPDATE customer SET name = 'Acme Ltd' WHERE id = 1; UPDATE invoice SET paid = true WHERE id < 5`,
  );
  await first.stop();
  project.start('run');
  await database.query('UPDATE invoice SET paid = false WHERE id = 2; INSERT INTO invoice VALUES (21, 2, 1, false)');
  await expectEqual();
});

test.each([
  ['row by row', { upsert: { path: '/{object}/{id}' }, delete: { path: '/{object}/{id}' } }, 201],
  ['in arrays', { path: '/{object}', maxRequestSize: '20k' }, 20],
])('a row that is refused %s is isolated in few calls, and never undoes a newer one', async (_, http, mostCalls) => {
  let isRefusing = true;
  const notes = new Map<number, string>();
  const app = await application(({ method, body }) => {
    const rows: any[] = method === 'HEAD' ? [] : [JSON.parse(body)].flat();
    if (isRefusing && rows.some(({ note }) => note === 'bad')) return { status: 422, body: 'PRIVATE complaint' };
    for (const { id, note } of rows) notes.set(id, note);
    return {};
  });
  const erp = new Erp(
    `${invoiceTable()} ${invoices(1, 200)} UPDATE invoice SET note = 'bad' WHERE id = 77`,
    into(app.url, http),
  );
  expect(await erp.sluice('run', '--once')).toMatchObject({ code: 1, stderr: expect.not.stringContaining('PRIVATE') });
  expect(await json(erp, 'errors', 'erp')).toMatchObject([{ records: 1, detail: 'PRIVATE complaint' }]);
  const calls = app.asked.filter(({ method }) => method !== 'HEAD');
  expect(notes.size).toBe(199);
  expect(calls.length).toBeLessThanOrEqual(mostCalls);
  expect(Math.max(...calls.map(({ body }) => body.length))).toBeLessThanOrEqual(20_000);
  // A receiver of arrays goes by the variations itself.
  if (!('upsert' in http)) return;

  erp.exec(`UPDATE invoice SET note = 'mended' WHERE id = 77`);
  await erp.sluice('run', '--once');
  isRefusing = false;
  await erp.runOnce();
  expect([notes.get(77), inStore(erp, 'select count(*) from written')]).toEqual(['mended', 0]);
});

test.each(['erp', 'reader'])(
  'after a gap, flow %s shows that its application was not swept, until a reset',
  async (name) => {
    const app = await application(() => ({}));
    const direct = into(app.url, { upsert: { path: '/{id}' }, delete: { path: '/{id}' } });
    const sales = { topic: { name: 'sales' } };
    const throughTopic = {
      publisher: { topics: [sales.topic] },
      flow: { destination: sales },
      more: [...direct.more, flow('reader', { source: sales, ...direct.flow })],
    };
    const erp = new Erp(invoiceTable() + invoices(1, 2), name === 'erp' ? direct : throughTopic);
    await erp.runOnce();
    const { name: trigger } = erp.database
      .prepare("SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'invoice'")
      .get() as any;
    erp.exec(`DROP TRIGGER "${trigger}"; DELETE FROM invoice WHERE id = 1`);
    expect(await erp.sluice('run', '--once')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`Remove them there, then run: sluice reset ${name}`),
    });
    await erp.succeed('reset', name);
    await erp.runOnce();
  },
);
