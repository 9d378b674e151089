import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { Api } from '../../operator/kube/api.js';
import { Cache } from '../../operator/kube/cache.js';
import { startProxy } from '../support/proxy.js';
import { secret } from '../support/sluice.js';
import { kubeConfig } from './support/cluster.js';
import { Namespace } from './support/namespace.js';

test('a watch that dies in silence is replaced, and what was deleted meanwhile is noticed', async () => {
  const namespace = await Namespace.create('watch');
  const config = kubeConfig();
  const cluster = config.getCurrentCluster()!;
  const proxy = await startProxy(Number(new URL(cluster.server).port));
  Object.assign(cluster, { server: proxy.route(cluster.server) });
  const stop = new AbortController();
  onTestFinished(async () => {
    stop.abort();
    await Promise.all([proxy.stop(), namespace.remove()]);
  });

  const cache = new Cache(
    { kind: 'Secret', namespace: namespace.name },
    { watchMs: 2000, silenceMs: 1000, relistMs: 600_000 },
  );
  const names = () => cache.in(namespace.name).map(({ metadata }) => metadata.name);
  await cache.start(new Api(config), pino({ enabled: false }), stop.signal);
  // Line separators other than the newline are part of an event.
  await namespace.apply(secret('first', {}, { annotations: { note: 'a\u2028b' } }));
  await expect.poll(names).toEqual(['first']);

  proxy.inject({ kind: 'halfOpen', times: 1 });
  await expect.poll(() => proxy.strikes).toBe(1);
  await namespace.delete('Secret', 'first');
  await namespace.apply(secret('second', {}));
  await expect.poll(names).toEqual(['second']);
});
