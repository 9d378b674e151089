import multipart from '@fastify/multipart';
import websocket from '@fastify/websocket';
import Fastify, { type FastifyBaseLogger, type FastifyError, type FastifyInstance } from 'fastify';
import { batchRoutes } from './api/batch.js';
import { catalogRoutes } from './api/catalog.js';
import { compassRoutes } from './api/compass.js';
import { messagingRoutes } from './api/messaging.js';
import { oauth2Routes } from './api/oauth2.js';
import { retrievalRoutes } from './api/retrieval.js';
import type { Services } from './api/services.js';
import { MAX_MESSAGE_BYTES, streamingRoutes } from './api/streaming.js';
import { TENANT } from './auth/credentials.js';
import { OAuth1Verifier } from './auth/oauth1.js';
import { Refusal } from './model/errors.js';
import { pageRoutes } from './page/routes.js';

export interface ServerOptions {
  /** Where clients reach the lake, if not at the address it listens on. */
  publicUrl?: string;
  /** PEM. With it the lake serves HTTPS and WSS. */
  tls?: { cert: string; key: string };
  /** Told of the lake's own faults, never of requests. */
  logger?: FastifyBaseLogger;
}

type Routes = (app: FastifyInstance, services: Services) => Promise<void>;

/** Under `/{tenant}`, with a bearer token. */
const GATEWAY: Record<string, Routes> = {
  '/IONSERVICES/datacatalog/v1': catalogRoutes,
  '/DATAFABRIC/datacatalog/v1': catalogRoutes,
  '/DATAFABRIC/ingestion/v1': batchRoutes,
  '/DATAFABRIC/streaming/v1': streamingRoutes,
  '/IONSERVICES/api/ion/messaging/service': (app, services) => messagingRoutes(app, services, false),
  '/IONSERVICES/datalakeapi/v1': (app, services) => retrievalRoutes(app, services, 'v1'),
  '/DATAFABRIC/datalake/v2': (app, services) => retrievalRoutes(app, services, 'v2'),
  '/DATAFABRIC/compass/v2': compassRoutes,
};

/** At the root, signed with OAuth 1.0a. */
const ON_PREMISES: Record<string, Routes> = {
  '/datacatalog/v1': catalogRoutes,
  '/api/ion/messaging/service': (app, services) => messagingRoutes(app, services, true),
};

export async function createServer(services: Services, options: ServerOptions): Promise<FastifyInstance> {
  const app: FastifyInstance = Fastify({
    https: options.tls ?? null,
    loggerInstance: options.logger?.child({}, { level: 'error' }),
    forceCloseConnections: true,
    requestTimeout: 10 * 60_000,
    routerOptions: {
      ignoreTrailingSlash: true,
      ignoreDuplicateSlashes: true,
      caseSensitive: false,
      maxParamLength: 250,
    },
  });
  // No such call has a body. Clients send their usual Content-Type all the same, which would have one parsed.
  for (const method of ['PUT', 'DELETE']) app.addHttpMethod(method, { hasBody: false, overrideExisting: true });
  await app.register(multipart);
  await app.register(websocket, {
    options: { maxPayload: MAX_MESSAGE_BYTES },
    // `ws` has already closed the socket with the code that fits; the default handler would cut that short.
    errorHandler: () => {},
    preClose: async () => app.websocketServer.clients.forEach((socket) => socket.terminate()),
  });
  app.addHook('onRequest', async (_, reply) => {
    reply.headers({ 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' });
  });
  answerErrors(app);

  function mount(base: string, table: Record<string, Routes>, authenticate: (app: FastifyInstance) => void): void {
    for (const [path, routes] of Object.entries(table)) {
      app.register(
        async (scope) => {
          authenticate(scope);
          await routes(scope, services);
        },
        { prefix: base + path },
      );
    }
  }

  const oauth1 = new OAuth1Verifier(services.credentials.oauth1);
  app.register((scope) => oauth2Routes(scope, services), { prefix: `/${TENANT}/as` });
  app.register((scope) => pageRoutes(scope, services));
  mount(`/${TENANT}`, GATEWAY, (scope) =>
    scope.addHook('onRequest', async ({ headers }) => services.tokens.verify(headers.authorization)),
  );
  mount('', ON_PREMISES, (scope) =>
    scope.addHook('onRequest', async ({ method, protocol, host, url, headers }) => {
      // Behind a proxy the request no longer shows the scheme that the client signed.
      const isPublic = options.publicUrl && new URL(options.publicUrl).host === host;
      const signed = `${isPublic ? options.publicUrl : `${protocol}://${host}`}${url}`;
      if (!URL.canParse(signed)) throw new Refusal(400, 'The Host header is not valid');
      oauth1.verify(method, new URL(signed), headers.authorization);
    }),
  );
  return app;
}

function answerErrors(app: FastifyInstance): void {
  app.setNotFoundHandler(async ({ method, url }) => {
    throw new Refusal(404, `The lake has no ${method} ${url.split('?')[0]}; its tenant is ${TENANT}`);
  });
  app.setErrorHandler(async (error: FastifyError, request, reply) => {
    const code = error.statusCode ?? 500;
    if (code >= 500) request.log.error(error);
    if (error instanceof Refusal) reply.headers(error.headers);
    const message = code === 500 ? `The lake failed: ${error.code ?? error.name}` : error.message;
    // A client that is still sending must get to read the answer, which closing the connection would discard.
    reply.removeHeader('connection').code(code).type('application/json');
    return code === 401 ? { error: message } : { status: 'ERROR', code, errors: [{ message }] };
  });
}
