import Fastify, { type FastifyInstance } from 'fastify';
import type { Publisher } from '../engine/membership/publisher.js';
import { registry, showReport } from '../engine/metrics.js';
import { type Problem, problemOf, Stalled } from '../model/errors.js';
import type { PublisherReport } from '../model/status.js';
import { api } from './api.js';
import { moves } from './moves.js';

export interface Address {
  host: string;
  port: number;
}

/** A store that is known to be down is not asked, since that could take longer than the caller waits. */
async function statusOf(publisher: Publisher): Promise<PublisherReport | Problem> {
  const explain = (error: unknown): Problem =>
    publisher.problem ?? problemOf(publisher.member!.pod.store.classify(error));
  return publisher.problem ?? publisher.report().catch(explain);
}

/** Outside `/v1` and `/moves` there is no row data and no way to act, so those routes need no credentials. */
export async function serve(publisher: Publisher, address: Address): Promise<FastifyInstance> {
  const server = Fastify({
    forceCloseConnections: true,
    requestTimeout: 120_000,
    routerOptions: { maxParamLength: 256 },
  });
  // Liveness depends on nothing outside the process, not even the store.
  server.get('/healthz', () => 'ok\n');
  server.get('/readyz', (_, reply) => (publisher.problem ? reply.code(503).send(publisher.problem) : 'ok\n'));
  server.get('/status', async (_, reply) => {
    const status = await statusOf(publisher);
    return reply.code('flows' in status ? 200 : 503).send(status);
  });
  server.get('/metrics', async (_, reply) => {
    const status = await statusOf(publisher);
    showReport('flows' in status ? status : undefined, publisher);
    return reply.type(registry.contentType).send(await registry.metrics());
  });
  await server.register(moves, { publisher });
  await server.register(api, { prefix: '/v1', publisher });
  try {
    await server.listen(address);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new Stalled(
      'CannotListen',
      `Cannot listen on ${address.host}:${address.port} (${code}). Choose another with --listen.`,
    );
  }
  return server;
}
