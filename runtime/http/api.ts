import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { PublicationFlow, SecretRef } from '../../crds/index.js';
import { BodyReader } from '../connectors/hub/body.js';
import { restTables } from '../connectors/hub/rest-source.js';
import { PostedRows } from '../engine/capture/posting.js';
import type { Flow } from '../engine/flow.js';
import type { Member } from '../engine/membership/member.js';
import type { Publisher } from '../engine/membership/publisher.js';
import { problemOf } from '../model/errors.js';
import { MAX_BODY_BYTES } from '../model/limits.js';
import { badRequest, Refusal } from '../model/refusal.js';
import { resolverOf } from '../model/resolver.js';
import { describe, type Event, eventsOfFlow, readEvent } from '../store/events.js';
import { addRequest, openRequests } from '../store/flows.js';
import { record } from '../store/recording.js';
import { consumeRequest, replyOf, replyStatus, takeServing } from './consuming.js';
import { documentQuery, eventsQuery, MAX_KEY_LENGTH, openApi } from './openapi.js';
import { presents } from './tokens.js';

type Spec = PublicationFlow['spec'];
type TokensOf = (spec: Spec) => (SecretRef | undefined)[];
type Request = FastifyRequest<{ Params: { flow: string; id: string }; Body: Buffer | undefined }>;

const PUBLISHER: TokensOf = (spec) => [spec.source.rest?.tokenSecretRef];
const SUBSCRIBER: TokensOf = (spec) => [spec.destination.rest?.tokenSecretRef];
const STARTER: TokensOf = (spec) => [spec.tokenSecretRef];
const ANY: TokensOf = (spec) => [PUBLISHER, SUBSCRIBER, STARTER].flatMap((tokens) => tokens(spec));

/** Everything under `/v1`. */
export async function api(server: FastifyInstance, { publisher }: { publisher: Publisher }): Promise<void> {
  const posted = new WeakMap<Flow, PostedRows>();

  const member = (): Member => {
    if (publisher.member) return publisher.member;
    throw new Refusal(503, publisher.notReady.reason, publisher.notReady.message);
  };
  const authorize = (request: FastifyRequest, name: string | undefined, tokensOf: TokensOf): PublicationFlow => {
    const { plan } = member().pod;
    const flow = plan.flows.find(({ metadata }) => metadata.name === name);
    const tokens = flow ? tokensOf(flow.spec).flatMap((ref) => (ref ? resolverOf(plan).secret(ref) : [])) : [];
    if (flow && tokens.some((token) => presents(request, token))) return flow;
    throw new Refusal(
      401,
      'Unauthorized',
      "Send the flow's token as `Authorization: Bearer TOKEN`. No such flow takes this one.",
    );
  };
  const running = ({ params }: Request, { evenIfDeleted = false } = {}): Flow => {
    const flow = member().flowNamed(params.flow);
    if (flow && (evenIfDeleted || !flow.manifest.metadata.deletionTimestamp)) return flow;
    throw new Refusal(
      503,
      'NotRunning',
      `Flow ${params.flow} is suspended, restarting or being deleted. Try again later.`,
    );
  };
  /** The token is checked before any of the body is read. */
  const guarded = (tokensOf: TokensOf): { onRequest(request: Request): Promise<void> } => ({
    onRequest: async (request) => void authorize(request, request.params.flow, tokensOf),
  });

  server.removeAllContentTypeParsers();
  server.addContentTypeParser('*', { parseAs: 'buffer', bodyLimit: MAX_BODY_BYTES }, (_, body, done) =>
    done(null, body),
  );
  server.setErrorHandler(async (error: FastifyError, request, reply) => {
    // A caller that asked for the connection to be closed gets the answer only once it has sent all.
    if (!reply.raw.shouldKeepAlive) await finished(request.raw.resume()).catch(() => undefined);
    const refusal = refusalOf(publisher.member?.pod.store.classify(error) ?? error);
    // A publisher that stops closes its threads and its store under the requests that are still at work.
    const interrupted = refusal.statusCode === 500 && !publisher.member;
    if (interrupted) return fail(reply, new Refusal(503, 'NotRunning', 'The publisher is restarting. Try again.'));
    return fail(reply, refusal);
  });
  server.get('/openapi.json', () => openApi);

  server.post('/publications/:flow/data', guarded(PUBLISHER), async (request: Request) => {
    const flow = running(request);
    const key = request.headers['idempotency-key'] as string | undefined;
    if (key !== undefined && (key === '' || key.length > MAX_KEY_LENGTH)) {
      throw badRequest(`An Idempotency-Key has 1 to ${MAX_KEY_LENGTH} characters.`);
    }
    if (!posted.has(flow))
      posted.set(flow, new PostedRows(flow, new BodyReader(restTables(flow.manifest), flow.context.recordFields)));
    const { event, rows } = await posted
      .get(flow)!
      .accept(request.body ?? Buffer.alloc(0), key, valid(documentQuery, request.query));
    return {
      responseStatus: 'SUCCESS',
      eventId: String(event),
      statsTotalRows: String(rows),
      statsSuccessRows: String(rows),
    };
  });

  server.post('/subscriptions/:flow/data', guarded(SUBSCRIBER), async (request: Request, reply) => {
    const flow = running(request, { evenIfDeleted: true });
    const serving = await takeServing(flow, valid(consumeRequest, jsonOf(request.body)));
    flow.progress.wake();
    if (!serving) return replyStatus('FAILURE', 'No data is waiting.');
    return reply
      .type('application/json; charset=utf-8')
      .send(Readable.from(replyOf(flow.db, serving), { objectMode: false }));
  });

  for (const kind of ['publications', 'subscriptions']) {
    server.post(`/${kind}/:flow/start`, guarded(STARTER), async (request: Request, reply) =>
      reply.code(202).send({ responseStatus: 'SUCCESS', eventId: await start(running(request)) }),
    );
  }

  server.get('/flows/:flow/events', guarded(ANY), async (request: Request) => {
    const { limit, before } = valid(eventsQuery, request.query);
    const flow = authorize(request, request.params.flow, ANY);
    const events = await eventsOfFlow(member().pod.store.db, request.params.flow, limit, before);
    return { responseCode: 'SUCCESS', events: events.map((event) => onTheWire(event, flow.spec)) };
  });

  server.get('/events/:id', async (request: Request) => {
    const { db } = member().pod.store;
    const row = /^\d{1,15}$/.test(request.params.id) ? await readEvent(db, Number(request.params.id)) : undefined;
    const flow = authorize(request, row?.flow, ANY);
    return { responseCode: 'SUCCESS', ...onTheWire(await describe(db, row!), flow.spec) };
  });
}

/** Asks for a run. A batch publication's event is opened now, so that the caller can follow it. */
async function start(flow: Flow): Promise<string | undefined> {
  const { schedule, source, destination } = flow.manifest.spec;
  const [event] = await flow.write(async (tx) => {
    if ((await openRequests(tx, flow.name, 'publish')).length < 2)
      await addRequest(tx, { flow: flow.name, action: 'publish' });
    const isBatch = schedule && destination.topic && !source.topic && !source.rest;
    return isBatch ? record(tx, flow.traits, [{ outputs: [], last: false }]) : [];
  });
  flow.work.wake();
  return event?.toString();
}

function onTheWire(event: Event, { source, destination }: Spec): object {
  const published = event.type === 'Publication';
  return {
    eventId: String(event.id),
    eventType: event.type,
    eventStatus: event.status,
    topicName: (published ? destination : source).topic?.name,
    [published ? 'publicationName' : 'subscriptionName']: event.flow,
    eventStartTimeLong: Date.parse(event.startedAt),
    eventEndTimeLong: event.endedAt && Date.parse(event.endedAt),
    referencedEventsList: event.references.join(),
    isFinal: event.endedAt !== undefined,
    isError: event.status === 'Error',
    sourceSuccessRows: event.rows + event.failedRows,
    sourceFailedRows: 0,
    targetSuccessRows: event.rows,
    targetFailedRows: event.failedRows,
  };
}

function jsonOf(body: Buffer | undefined): unknown {
  try {
    return body?.length ? JSON.parse(body.toString()) : {};
  } catch {
    throw badRequest('The body is not valid JSON.');
  }
}

function valid<T>(schema: z.ZodType<T>, input: unknown): T {
  const { data, error } = schema.safeParse(input);
  if (!error) return data;
  throw badRequest(
    error.issues
      .map(({ path, message }) => [...path, message].join(': '))
      .join('; ')
      .slice(0, 500),
  );
}

function refusalOf(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  const { statusCode = 500, message } = error as FastifyError;
  if (statusCode === 413)
    return new Refusal(
      413,
      'BodyTooLarge',
      `The body is larger than ${MAX_BODY_BYTES / 2 ** 20} MiB. Send fewer rows at a time.`,
    );
  if (statusCode < 500) return new Refusal(statusCode, 'BadRequest', message);
  const problem = problemOf(error);
  return new Refusal(problem.reason === 'InternalError' ? 500 : 503, problem.reason, problem.message);
}

function fail(reply: FastifyReply, { statusCode, reason, message }: Refusal): FastifyReply {
  // Closing on a caller that is still sending would reset the connection before it has read the answer.
  void reply.removeHeader('connection');
  if (statusCode === 401) void reply.header('www-authenticate', 'Bearer');
  if (statusCode === 503) void reply.header('retry-after', '1');
  const status = reply.request.url.startsWith('/v1/publications/') ? 'FAILED' : 'FAILURE';
  return reply.code(statusCode).send({ responseStatus: status, reason, responseExtraMessage: message });
}
