import type { FastifyInstance } from 'fastify';
import type { Publisher } from '../engine/membership/publisher.js';
import { pageOf } from '../engine/move/leaving.js';
import { problemOf } from '../model/errors.js';
import { moveOrderOf } from '../model/move.js';
import type { Cursor } from '../store/moves.js';
import { presents } from './tokens.js';

/** Gives a flow's state to the publisher that it moves to. The token exists only while it does. */
export async function moves(server: FastifyInstance, { publisher }: { publisher: Publisher }): Promise<void> {
  server.post<{ Params: { flow: string }; Body: { cursor?: Cursor } }>('/moves/:flow', async (request, reply) => {
    const { flow } = request.params;
    const manifest = publisher.plan.flows.find(({ metadata }) => metadata.name === flow);
    const move = manifest && moveOrderOf(manifest).move;
    if (!move || move.from || !presents(request, move.token)) return reply.code(401).send({ reason: 'Unauthorized' });
    if (!publisher.member) return reply.code(503).send(publisher.notReady);
    return pageOf(publisher.member.pod, flow, move, request.body.cursor).catch((error: unknown) =>
      reply.code(503).send(problemOf(error)),
    );
  });
}
