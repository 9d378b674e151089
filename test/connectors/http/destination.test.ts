import { createHmac } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { inKeyOrder } from '../../../runtime/engine/key-order.js';
import { Rejected } from '../../../runtime/model/errors.js';
import { openEmbedded } from '../../../runtime/store/embedded.js';
import { contextOf, openDestination } from '../../support/context.js';
import { deliver, Digits, messageOf, never, schemaOf } from '../../support/messages.js';
import { startProxy } from '../../support/proxy.js';
import { currentState, parseRecords } from '../../support/records.js';
import { connection, flow, scratchDirectory, secret } from '../../support/sluice.js';
import { destinationContract } from '../destination-contract.js';
import { application, type Script } from './support.js';

const BY_ROW = { upsert: { path: '/{object}/{key}' }, delete: { path: '/{object}/{key}' } };
const invoice = schemaOf({ id: 'text', note: 'text' });

function open(url: string, http: object) {
  const destination = { http: { connectionRef: { name: 'app' }, ...http } };
  const manifests = [secret('signing', { key: 'k' }), connection('app', { http: { url } })];
  return openDestination(contextOf([...manifests, flow('erp', { source: { topic: { name: 'in' } }, destination })]));
}

/** A store, and a way to put destinations in key order as the pods of one flow would. */
async function ordering() {
  const { db } = await openEmbedded(scratchDirectory());
  onTestFinished(() => db.destroy());
  return async (url: string, member = 'pod') => {
    await db
      .insertInto('members')
      .values({ id: member, name: member, runsOnce: 0, expiresAt: 0 })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    return inKeyOrder(await open(url, BY_ROW), {
      flow: 'erp',
      member,
      write: (work) => db.transaction().execute(work),
    });
  };
}

async function behindProxy(script: Script) {
  const app = await application(script);
  const proxy = await startProxy(app.port);
  return { url: proxy.route(app.url), proxy, stop: () => proxy.stop(), asked: app.asked };
}

destinationContract('An application that takes arrays', {
  guardsObjects: false,
  readsBack: false,
  network: { http: true, commit: /^POST / },
  async place() {
    const { url, asked, ...place } = await behindProxy(() => ({ status: 202 }));
    const records = () => asked.flatMap(({ body }) => parseRecords(body).flat());
    return { ...place, open: () => open(url, { path: '/in/{object}' }), state: async () => currentState(records()) };
  },
});

destinationContract("An application's own API", {
  guardsObjects: false,
  readsBack: false,
  network: { http: true, commit: /^PUT / },
  async place() {
    const rows = new Map<string, string>();
    const { url, ...place } = await behindProxy(({ method, target, body }) => {
      if (method === 'PUT') rows.set(target, body);
      return { status: method === 'PUT' || rows.delete(target) ? 204 : 404 };
    });
    const ordered = await ordering();
    return {
      ...place,
      open: () => ordered(url),
      state: async () => currentState(parseRecords([...rows.values()].join('\n'))),
    };
  },
});

test('arrays are signed, keep their digits, and have the same idempotency keys when sent again', async () => {
  const { url, asked } = await application(() => ({}));
  const destination = await open(`${url}/v1/?tenant=a`, {
    path: '/in/{object}',
    maxRecords: 2,
    signingSecretRef: { name: 'signing', key: 'key' },
  });
  const message = messageOf(
    { ...invoice, object: 'a/b' },
    [1, 2, 3].map((id) => ({ id, note: new Digits('1.10') })),
  );
  await destination.send!(message, never);
  await destination.send!(message, never);
  expect(asked.map(({ target, body }) => [target, JSON.parse(body).length]).slice(0, 2)).toEqual([
    ['/v1/in/a%2Fb?tenant=a', 2],
    ['/v1/in/a%2Fb?tenant=a', 1],
  ]);
  const keys = asked.map(({ headers }) => headers['idempotency-key']);
  expect([new Set(keys).size, keys.slice(2)]).toEqual([2, keys.slice(0, 2)]);
  const [{ headers, body }] = asked;
  expect(body).toContain('"note":1.10');
  expect(headers['x-sluice-signature']).toBe(
    `sha256=${createHmac('sha256', 'k')
      .update(`${String(headers['x-sluice-timestamp'])}.${body}`)
      .digest('hex')}`,
  );
});

test('a web page is no receipt', async () => {
  const { url } = await application(() => ({ headers: { 'content-type': 'text/html' }, body: '<p>Sign in' }));
  await expect(deliver(await open(url, {}), invoice, [{ id: '1' }])).rejects.toMatchObject({ reason: 'WrongUrl' });
});

test('a key stays one part of the path, and one that cannot is refused', async () => {
  const { url, asked } = await application(() => ({}));
  const destination = await open(url, {
    upsert: { path: '/items/{id}' },
    delete: { path: "/Items('{id}')" },
    concurrency: 1,
  });
  const records = [{ id: '../a?b#c é' }, { id: '..' }, { id: '' }, { id: "O'Neil)", _deleted: true }];
  await expect(deliver(destination, invoice, records)).rejects.toMatchObject({ reason: 'UnfitKey' });
  expect(asked.map(({ method, target, body }) => `${method} ${target} ${body}`)).toEqual([
    'PUT /items/..%2Fa%3Fb%23c%20%C3%A9 {"id":"../a?b#c é"}',
    "DELETE /Items('O%27%27Neil%29') ",
  ]);
});

test.each([
  [{ ...BY_ROW, delete: { path: '/items' } }, 'delete.path lacks the key of invoice'],
  [{ ...BY_ROW, upsert: { path: '/items/{note}' } }, 'upsert.path has {note}'],
])('the paths %j are refused before any call', async (http, message) => {
  const { url, asked } = await application(() => ({}));
  await expect(deliver(await open(url, http), invoice, [{ id: '1' }])).rejects.toThrow(message);
  expect(asked).toEqual([]);
});

test('a write whose answer was lost is not undone by an older one, and two pods take turns', async () => {
  let release!: () => void;
  const held = new Promise<void>((resolve) => (release = resolve));
  const { url, asked } = await application(async ({ body }) => {
    if (body.includes('held')) await held;
    return { status: body.includes('lost') ? 504 : 200 };
  });
  const ordered = await ordering();
  const [one, other] = [await ordered(url, 'one'), await ordered(url, 'other')];
  const version = (note: string, _variation: number) => messageOf(invoice, [{ id: '1', note, _variation }]);
  const first = one.send!(version('held', 1), never);
  await expect.poll(() => asked).toHaveLength(1);
  await expect(other.send!(version('early', 2), AbortSignal.timeout(200))).rejects.toMatchObject({
    name: 'TimeoutError',
  });
  release();
  await first;
  await expect(other.send!(version('lost', 3), never)).rejects.not.toBeInstanceOf(Rejected);
  await one.send!(version('early', 2), never);
  expect(asked.map(({ body }) => JSON.parse(body).note)).toEqual(['held', 'lost']);
});
