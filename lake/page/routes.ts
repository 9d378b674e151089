import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import type { Services } from '../api/services.js';
import { sameLogin, sameSecret } from '../auth/credentials.js';
import { bearerOf } from '../auth/tokens.js';
import { Refusal, valid } from '../model/errors.js';
import { Counts } from './counts.js';
import { overviewOf } from './overview.js';
import { queryRoutes } from './queries.js';

const SESSION_MS = 12 * 3_600_000;

/** What `build.js` makes of the folder `browser`. None of it tells anything about the lake, so it needs no login. */
const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/page/main.js', 'main.js', 'text/javascript'],
  ['/page/style.css', 'style.css', 'text/css'],
] as const;

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  'img-src data:',
  "form-action 'none'",
  "frame-ancestors 'none'",
  "base-uri 'none'",
].join('; ');

const login = z.object({ id: z.string(), secret: z.string() });

/** The page sends its token in a header. A cookie would also go to every other port of the host. */
export async function pageRoutes(app: FastifyInstance, services: Services): Promise<void> {
  const { credentials, jobs, pageKey, streamed, tokens } = services;
  const counts = new Counts(jobs);
  app.addHook('onClose', async () => counts.close());

  for (const [path, file, type] of FILES) {
    app.get(path, async (_, reply) =>
      reply
        .type(`${type}; charset=utf-8`)
        .headers({ 'content-security-policy': POLICY, 'referrer-policy': 'no-referrer' })
        .send(await readFile(createRequire(import.meta.url).resolve(`#page/${file}`))),
    );
  }

  app.post('/page/session', async ({ body }) => {
    const given = valid(login, body);
    if (![credentials.account, credentials.client].some((known) => sameLogin(given, known)))
      throw new Refusal(401, "These keys are not this lake's. Copy saak and sask from its .ionapi file.");
    return { token: tokens.issue('page', SESSION_MS) };
  });

  await app.register(
    async (scope) => {
      scope.addHook('onRequest', async ({ headers }) => {
        const token = bearerOf(headers.authorization);
        if (!sameSecret(token, pageKey) && !tokens.isValid('page', token))
          throw new Refusal(401, 'The link or the login has expired. Log in again.');
        streamed.reveal();
      });
      scope.delete('/session', async ({ headers }) => tokens.revoke(bearerOf(headers.authorization)));
      scope.get('/overview', async () => overviewOf(services, counts));
      await queryRoutes(scope, services);
    },
    { prefix: '/page' },
  );
}
