import { request } from 'undici';
import { expect, test } from 'vitest';
import { flow, publisher, secret } from '../support/sluice.js';
import { urlOf } from './support/cluster.js';
import { USABLE } from './support/namespace.js';
import { expectReady, urlSecret, useWorld } from './support/world.js';

const world = useWorld('rest');
const TOKENS = { in: 'the-token-of-the-publisher', out: 'the-token-of-the-subscriber' };

/** On a connection of its own, so that the Service chooses a pod each time. */
async function post(url: string, token: string, body: object) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const reply = await request(url, { method: 'POST', headers, body: JSON.stringify(body), reset: true });
  return { status: reply.statusCode, body: (await reply.body.json()) as any };
}

test('the REST API answers through its Service and from either of two pods', async () => {
  const { namespace, postgres, door } = world;
  const tokenOf = (key: string) => ({ tokenSecretRef: { name: 'tokens', key } });
  const topic = { name: 'sales' };
  await namespace.apply(
    secret('tokens', TOKENS, USABLE),
    urlSecret('state', door.route((await postgres.createDatabase()).url)),
    publisher({ replicas: 2, topics: [topic], state: { postgres: { urlSecretRef: { name: 'state', key: 'url' } } } }),
    flow('in', {
      source: { rest: { ...tokenOf('in'), objects: [{ name: 'orders', key: ['id'] }] } },
      destination: { topic },
    }),
    flow('out', { source: { topic }, destination: { rest: tokenOf('out') } }),
  );
  await expectReady(namespace, 'DataPublisher', 'main');
  for (const name of ['in', 'out']) await expectReady(namespace, 'PublicationFlow', name);
  expect(await namespace.list('PersistentVolumeClaim')).toEqual([]);

  const { status } = await namespace.get('DataPublisher', 'main');
  const service = `http://${(await namespace.get('Service', status.service)).spec.clusterIP}:8080`;
  const pods = (await namespace.pods()).map((pod) => urlOf(pod, ''));
  expect(pods).toHaveLength(2);
  // A flow is Ready on the word of one pod, and the other may get the plan later.
  for (const pod of pods) {
    await expect.poll(async () => (await (await fetch(`${pod}/status`)).json()).flows).toHaveLength(2);
  }
  const publish = (origin: string, id: string, token = TOKENS.in) =>
    post(`${origin}/v1/publications/in/data`, token, { orders: [{ id }] });
  await expect.poll(() => publish(service, 'refused', TOKENS.out)).toMatchObject({ status: 401 });

  const origins = [...pods, ...Array.from({ length: 10 }, () => service)];
  for (const [id, origin] of origins.entries())
    expect(await publish(origin, `order ${id}`)).toMatchObject({ status: 200 });

  const received = new Set<string>();
  let ackEventId: string | undefined;
  const consume = async () => {
    const { body } = await post(`${service}/v1/subscriptions/out/data`, TOKENS.out, { aggregated: true, ackEventId });
    for (const { id } of body.orders ?? []) received.add(id);
    ackEventId = body.aggregatedEventId ?? body.eventId;
    return received;
  };
  await expect.poll(consume).toEqual(new Set(origins.map((_, id) => `order ${id}`)));
});

test('a flow that has taken rows cannot leave the publisher that holds them', async () => {
  const move = world.namespace.patch('PublicationFlow', 'in', { spec: { publisherRef: { name: 'other' } } });
  await expect(move).rejects.toThrow('delete the flow, which delivers them');
});
