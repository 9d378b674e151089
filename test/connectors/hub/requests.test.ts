import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import Sqlite from 'better-sqlite3';
import { expect, test } from 'vitest';
import { serving } from '../../engine/support.js';
import { filesOf, readRecords } from '../../support/records.js';
import { connection, flow, Project, publisher, scratchDirectory } from '../../support/sluice.js';
import { billing, client, sales, shop, tokens } from './support.js';

async function hub(flows: object[], retention = '7d') {
  const project = new Project([
    publisher({ transformers: 1, topics: [{ name: 'sales', retention }] }),
    tokens,
    ...flows,
  ]);
  const running = await serving(project);
  await running.until({ phase: 'Running' }, 'shop');
  return { project, running, ...client(running.url) };
}

test('rows that could not be delivered as they were sent are refused', async () => {
  const columns = [
    { name: 'id', type: 'integer' },
    { name: 'note', type: 'text' },
  ];
  const { publish } = await hub([shop({ objects: [{ name: 'invoice', key: ['id'], columns }] })]);
  for (const [row, cause] of [
    [{ id: '' }, 'Row 2 of invoice has no value for its key column id'],
    [{ id: 2, note: 'cut \ud83d' }, 'note must be text without half of a surrogate pair'],
    [{ id: 2, Note: 'a' }, 'both note and Note'],
    [{ id: 2, Total: 1 }, 'both total and Total'],
    [{ id: 2, '': 1 }, 'has no name'],
  ] as const) {
    expect(await publish({ invoice: [{ id: 1, total: 1 }, row] })).toMatchObject({
      http: 400,
      responseExtraMessage: expect.stringContaining(cause),
    });
  }
  expect(await publish({ invoice: [{ id: 1, note: 'whole \u{1f600}' }] })).toMatchObject({ http: 200 });
});

test('the acknowledgement of a single event can be repeated after it has expired', async () => {
  const { publish, consume } = await hub([shop(), billing()], '3s');
  await publish({ invoice: [{ id: 1 }] });
  await expect.poll(() => consume({ aggregated: false })).toHaveProperty('aggregatedEventId');
  const { aggregatedEventId: eventId } = await consume();
  await consume({ ackEventId: eventId });
  await expect.poll(() => consume({ requestType: 'RECONSUME', eventId })).toMatchObject({ http: 404 });
  expect(await consume({ ackEventId: eventId })).toMatchObject({ http: 200 });
  expect(await consume({ ackEventId: '999999' })).toMatchObject({ http: 404 });
});

test('a row replaces the last one with its key, whoever sent that and whatever it had', async () => {
  const folder = scratchDirectory();
  const path = join(folder, 'out.db');
  const { publish, project, running } = await hub([
    shop(),
    connection('in', { files: { path: folder } }),
    connection('out', { sqlite: { path } }),
    flow('inbox', {
      source: {
        files: {
          connectionRef: { name: 'in' },
          objects: [{ name: 'invoice', pattern: '*.csv', key: ['id'] }],
          settleTime: '0s',
        },
      },
      destination: sales,
    }),
    flow('mirror', { source: sales, destination: { database: { connectionRef: { name: 'out' } } } }),
  ]);
  await publish({
    invoice: [
      { id: 1, status: 'open', discount: 5 },
      { id: 2, status: 'open' },
    ],
  });
  await publish({ invoice: [{ id: 1, status: 'paid' }] });
  await running.stop();
  await project.runOnce();
  writeFileSync(join(folder, 'invoice.csv'), 'id,status\n2,paid\n');
  await project.runOnce();

  const database = new Sqlite(path);
  const rows = database.prepare('SELECT CAST(id AS TEXT), status, discount FROM invoice ORDER BY 1').raw().all();
  database.close();
  expect(rows).toEqual([
    ['1', 'paid', null],
    ['2', 'paid', null],
  ]);
});

test('rows with optional properties share a message, and a caller that sends too much and closes still hears why', async () => {
  const out = scratchDirectory();
  const { spec } = shop() as any;
  const transforms = [{ object: 'visit', rename: { qty: 'quantity' } }];
  const { publish, project, running } = await hub([
    connection('out', { files: { path: out } }),
    flow('shop', { ...spec, transforms, destination: { files: { connectionRef: { name: 'out' } } } }),
  ]);
  const rows = [{ a: 1 }, { b: 2 }, {}, { b: 3, a: 4 }];
  for (let id = 0; id < 20; id++) await publish({ invoice: [{ id, ...rows[id % 4] }] });
  for (const row of [{ quantity: 1 }, { qty: 2 }]) expect(await publish({ visit: [row] })).toMatchObject({ http: 200 });
  await project.succeed('publish', 'shop');
  expect(filesOf(out, 'invoice')).toHaveLength(2);
  const records = readRecords(out, 'invoice').sort((x, y) => Number(x.id) - Number(y.id));
  expect(records.map(({ a, b }) => `${a ?? '-'}${b ?? '-'}`).join(' ')).toBe('1- -2 -- 43 '.repeat(5).trim());

  // As Python's urllib does it: the answer is read only once all is written.
  const body = Buffer.alloc(17 * 2 ** 20, ' ');
  const socket = connect(Number(new URL(running.url).port), '127.0.0.1').on('error', () => {});
  const headers = `host: sluice\r\nconnection: close\r\nauthorization: Bearer shop-token\r\ncontent-type: application/json`;
  socket.write(`POST /v1/publications/shop/data HTTP/1.1\r\n${headers}\r\ncontent-length: ${body.length}\r\n\r\n`);
  expect(await new Promise((written) => socket.write(body, written))).toBeFalsy();
  expect(await text(socket)).toMatch(/^HTTP\/1.1 413 [^]*16 MiB/);
});
