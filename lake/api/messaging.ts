import { randomBytes } from 'node:crypto';
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { TENANT } from '../auth/credentials.js';
import { contentOfPlain, contentOfZlib } from '../model/content.js';
import { parseJson, Refusal, valid } from '../model/errors.js';
import { logicalId, objectName } from '../model/names.js';
import type { Services } from './services.js';
import { partsOf, recordsIn, required } from './uploads.js';

const MAX_DOCUMENT_BYTES = 5_000_000;
/** Leaves room for the parameters, and for JSON escapes or Base64 around a document. */
const MAX_REQUEST_BYTES = 3 * MAX_DOCUMENT_BYTES;

const count = z.union([
  z.int().min(0),
  z
    .string()
    .regex(/^\d{1,19}$/)
    .transform(Number),
]);
const characterSet = z.string().regex(/^utf-?8$/i, 'must be UTF-8');
const headers = z.object({
  documentName: objectName,
  fromLogicalId: logicalId,
  toLogicalId: z.union([z.literal('lid://default'), logicalId], 'must be lid://default or a logical ID'),
  messageId: z.string().max(250).optional(),
  accountingEntity: z.string().max(250).optional(),
  instances: count.optional(),
  batchId: z.string().max(250).optional(),
  batchSequence: count.optional(),
  batchSize: count.optional(),
});
const parameters = headers.extend({ encoding: z.enum(['NONE', 'DEFLATE']), characterSet });
const envelope = headers.extend({
  document: z.object({ value: z.string(), encoding: z.enum(['NONE', 'BASE64']), characterSet }),
});

/** ION Messaging Service, as if one ION flow led every document of the Catalog to the lake. */
export async function messagingRoutes(app: FastifyInstance, services: Services, needsTenant: boolean): Promise<void> {
  const { catalog, credentials, objects } = services;

  app.addHook('onRequest', async ({ method, headers: { 'x-tenantid': tenant, 'x-clientid': client } }) => {
    if (needsTenant && method === 'POST' && !tenant) throw new Refusal(400, 'The header X-TenantId is missing');
    if (tenant && String(tenant).toUpperCase() !== TENANT) throw new Refusal(403, `X-TenantId must be ${TENANT}`);
    if (client && client !== credentials.client.id) throw new Refusal(403, 'X-ClientId is not that of this client');
  });

  async function deliver(message: z.output<typeof headers>, document: Buffer, deflated: boolean): Promise<void> {
    const definition = catalog.get(message.documentName);
    if (!definition) throw new Refusal(412, `${message.documentName} is not in the Data Catalog; register it first`);
    const content = await (deflated ? contentOfZlib : contentOfPlain)(document, MAX_DOCUMENT_BYTES);
    objects.add({
      name: message.documentName,
      sender: message.fromLogicalId,
      channel: 'messaging',
      content,
      records: message.instances ?? (await recordsIn(content, definition)),
      messageId: madeUnique(message.messageId),
      batchId: message.batchId,
      accountingEntity: message.accountingEntity,
    });
  }

  app.get('/ping', async () => ({ status: 'OK', code: 200 }));
  app.get('/versions', async () => ({ supportedVersions: ['v2', 'v3'] }));

  for (const [version, code] of Object.entries({ v2: 201, v3: 202 })) {
    app.post(`/${version}/multipartMessage`, async (request, reply) => {
      const parts = await partsOf(request, MAX_REQUEST_BYTES);
      const message = valid(parameters, parseJson(required(parts, 'ParameterRequest').toString(), 'ParameterRequest'));
      await deliver(message, required(parts, 'MessagePayload'), message.encoding === 'DEFLATE');
      return reply.code(code).send({ status: 'OK', code, message: 'accepted' });
    });
  }

  app.post('/v2/message', { bodyLimit: MAX_REQUEST_BYTES }, async ({ body }, reply) => {
    const { document, ...message } = valid(envelope, body);
    await deliver(message, Buffer.from(document.value, document.encoding === 'BASE64' ? 'base64' : 'utf8'), false);
    return reply.code(201).send({ status: 'OK', code: 201, message: 'accepted' });
  });
}

/** ION drops no repeated message: it gives each a suffix of its own. */
function madeUnique(messageId?: string): string {
  const suffix = randomBytes(16).toString('hex');
  return messageId ? `${messageId.slice(0, 128)}:-ION-:${suffix}` : suffix;
}
