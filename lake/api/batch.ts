import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { contentOfZlib } from '../model/content.js';
import { valid } from '../model/errors.js';
import { objectName, thirdPartyLogicalId } from '../model/names.js';
import type { Services } from './services.js';
import { partsOf, recordsIn, required } from './uploads.js';

const MAX_REQUEST_BYTES = 100_000_000;
const MAX_INFLATED_BYTES = 250_000_000;

const count = z
  .string()
  .regex(/^\d{1,15}$/, 'must be a whole number')
  .transform(Number);
const upload = z.object({
  dl_document_name: objectName,
  dl_from_logical_id: thirdPartyLogicalId,
  dl_instance_count: count.optional(),
  decompressed_size: count.optional(),
  dl_source_publication_date: z.iso.datetime({ offset: true }).transform(Date.parse).optional(),
  dl_header_accounting_entity: z.string().max(250).optional(),
  dl_batch_id: z.string().max(250).optional(),
  dl_archived: z.stringbool().optional(),
});

export async function batchRoutes(app: FastifyInstance, { catalog, objects, rates }: Services): Promise<void> {
  app.get('/ping', async () => 'OK');

  app.post('/dataobjects', { onRequest: rates.perMinute(200) }, async (request, reply) => {
    const parts = await partsOf(request, MAX_REQUEST_BYTES);
    const fields = valid(
      upload,
      Object.fromEntries(upload.keyof().options.map((name) => [name, parts.get(name)?.toString()])),
    );
    const content = await contentOfZlib(required(parts, 'file'), MAX_INFLATED_BYTES);
    const id = objects.add({
      name: fields.dl_document_name,
      sender: fields.dl_from_logical_id,
      channel: 'batch',
      content,
      records: fields.dl_instance_count ?? (await recordsIn(content, catalog.get(fields.dl_document_name))),
      published: fields.dl_source_publication_date,
      batchId: fields.dl_batch_id,
      accountingEntity: fields.dl_header_accounting_entity,
      archived: fields.dl_archived,
    });
    return reply.code(201).send({ dl_id: id });
  });
}
