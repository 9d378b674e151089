import { createRequire } from 'node:module';
import { Ajv } from 'ajv';
import type { FastifyInstance } from 'fastify';
import { parse } from 'lossless-json';
import { z } from 'zod';
import { parseJson, Refusal, valid } from '../model/errors.js';
import { objectName, stepsOf } from '../model/names.js';
import { isDocumentType } from '../store/catalog.js';
import type { Services } from './services.js';

const DRAFT_06 = 'http://json-schema.org/draft-06/schema';
const ajv = new Ajv({ meta: false, strict: false, validateSchema: false, validateFormats: false });
ajv.addMetaSchema(createRequire(import.meta.url)('ajv/dist/refs/json-schema-draft-06.json') as object);

const path = z.string().refine((text) => stepsOf(text).length > 0, "must be a JSON path such as $['id']");
const indicator = z.strictObject({ path, value: z.union([z.string(), z.boolean(), z.number()]) });
const registration = z.object({
  name: objectName,
  type: z.enum(['JSON', 'DSV', 'BOD', 'ANY']),
  schema: z
    .looseObject({
      $schema: z
        .string()
        .regex(/^https?:\/\/json-schema\.org\/draft-06\/schema#?$/, `must be ${DRAFT_06}#`)
        .optional(),
      dialect: z
        .object({
          separator: z.string().min(1),
          enclosingCharacter: z.string(),
          skipLines: z.int().min(0),
          headerLine: z.int().min(0),
        })
        .partial()
        .optional(),
    })
    .nullish(),
  properties: z
    .strictObject({
      IdentifierPaths: z.array(path),
      VariationPath: path,
      TimestampPath: path,
      DeleteIndicator: indicator,
      ArchiveIndicator: indicator,
      AdditionalProperties: z.looseObject({}),
    })
    .partial()
    .nullish(),
});
const listing = z.object({ name: z.string().max(250).optional(), type: z.string().optional() });

interface Named {
  Params: { name: string };
}

export async function catalogRoutes(app: FastifyInstance, { catalog, credentials }: Services): Promise<void> {
  // Bodies stay text, because a `maximum` can have more digits than a double holds.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', { parseAs: 'string', bodyLimit: 5_000_000 }, (_, text, done) =>
    done(null, text),
  );

  function register(body: string, implied: object): object {
    const { name, type, schema } = valid(registration, {
      ...implied,
      ...(parseJson(body, 'The body', approximately) as object),
    });
    if (schema) checkSchema(schema);
    else if (!isDocumentType(type)) throw new Refusal(400, `schema: an object of the type ${type} needs one`);
    const existing = catalog.get(name);
    if (existing && existing.type !== type) throw new Refusal(400, `${name} is already registered as ${existing.type}`);
    catalog.put(name, type, body);
    return { name, type };
  }

  app.get('/status/ping', async () => ({ status: 'OK' }));
  app.post<{ Body?: string }>('/object', async ({ body = '' }) => register(body, {}));
  app.post<{ Body?: string }>('/document/json', async ({ body = '' }) => register(body, { type: 'JSON' }));

  app.get('/object/list', async ({ query }) => {
    const wanted = valid(listing, query);
    const objects = catalog
      .list(wanted.name || '*')
      .filter(({ type }) => type === (wanted.type?.toUpperCase() || type))
      .map(({ name, type, subType, lastUpdatedOn }) => ({
        name,
        type,
        subType,
        lastUpdatedBy: credentials.client.id,
        lastUpdatedOn,
      }));
    return { objects, count: objects.length };
  });

  for (const half of [undefined, 'schema', 'properties']) {
    app.get<Named>(`/object/:name/${half ?? ''}`, async ({ params: { name } }, reply) => {
      const entry = catalog.get(name);
      if (!entry) throw unknownObject(name);
      return reply.type('application/json').send(catalog.verbatim(entry, half ? `$.${half}` : '$'));
    });
  }

  app.delete<Named>('/object/:name', async ({ params: { name } }) => {
    if (!catalog.remove(name)) throw unknownObject(name);
    return { name };
  });
}

/** A `multipleOf` too small for a double is still above zero. */
function approximately(json: string): unknown {
  return parse(json, null, (digits) => Number(digits) || (/^0\.0*[1-9]|^[1-9]/.test(digits) ? Number.MIN_VALUE : 0));
}

function unknownObject(name: string): Refusal {
  return new Refusal(404, `${name} is not in the Data Catalog`);
}

const MAX_DEPTH = 100;

function checkSchema(schema: object): void {
  checkKeywords(schema, 'schema', 0);
  if (!ajv.validate(DRAFT_06, schema)) throw new Refusal(400, ajv.errorsText(ajv.errors, { dataVar: 'schema' }));
}

/** The Catalog takes less than draft-06 allows. */
function checkKeywords(schema: unknown, place: string, depth: number): void {
  if (typeof schema !== 'object' || schema === null) return;
  if (depth > MAX_DEPTH) throw new Refusal(400, `schema: nests deeper than ${MAX_DEPTH} levels`);
  const { anyOf, oneOf } = schema as Record<string, unknown>;
  if (Array.isArray(anyOf)) throw new Refusal(400, `${place}: anyOf is not supported`);
  if (Array.isArray(oneOf) && oneOf.filter((variant?: { type?: unknown }) => variant?.type !== 'null').length > 1) {
    throw new Refusal(400, `${place}: oneOf may only add null to one type`);
  }
  for (const [key, child] of Object.entries(schema)) checkKeywords(child, `${place}/${key}`, depth + 1);
}
