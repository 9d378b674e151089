import { z } from 'zod';
import { MAX_DEPTH } from '../connectors/hub/body.js';
import { MAX_BODY_BYTES } from '../model/limits.js';
import { consumeRequest } from './consuming.js';

export const MAX_KEY_LENGTH = 255;

export const eventsQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  before: z.coerce.number().int().optional(),
});

const short = z.string().min(1).max(512).optional();
export const documentQuery = z.object({ object: short, name: short });

const rows = z.array(z.looseObject({}));
const digits = z.string().regex(/^\d+$/);

const failure = z.object({
  responseStatus: z.enum(['FAILED', 'FAILURE']),
  reason: z.string(),
  responseExtraMessage: z.string().describe('The cause and the fix.'),
});

const published = z.object({
  responseStatus: z.literal('SUCCESS'),
  eventId: digits,
  statsTotalRows: digits,
  statsSuccessRows: digits,
});

const consumed = z
  .object({
    responseStatus: z.enum(['SUCCESS', 'FAILURE']).describe('FAILURE if no data is waiting.'),
    responseExtraMessage: z.string(),
    responseType: z.literal('application/json'),
    aggregatedEventId: digits.optional().describe('Send it as `ackEventId` once the rows are safe.'),
    statsSuccessRows: digits.optional(),
  })
  .catchall(rows);

const started = z.object({
  responseStatus: z.literal('SUCCESS'),
  eventId: digits.optional().describe('For a scheduled flow into a topic: the event of the run.'),
});

const event = z.object({
  eventId: digits,
  eventType: z.enum(['Publication', 'Subscription', 'Aggregated Subscription']),
  eventStatus: z.enum(['Processing', 'Delayed', 'Complete', 'Error']),
  topicName: z.string().optional(),
  publicationName: z.string().optional(),
  subscriptionName: z.string().optional(),
  eventStartTimeLong: z.int(),
  eventEndTimeLong: z.int().optional(),
  referencedEventsList: z.string().describe('The consumed publications, separated by commas.'),
  isFinal: z.boolean(),
  isError: z.boolean(),
  sourceSuccessRows: z.int(),
  sourceFailedRows: z.int(),
  targetSuccessRows: z.int(),
  targetFailedRows: z.int(),
});
const success = { responseCode: z.literal('SUCCESS') };

function json(description: string, schema: z.ZodType): object {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: 'input' });
  return { description, content: { 'application/json': { schema: rest } } };
}

const REFUSALS = {
  400: `The request is malformed, or nested more than ${MAX_DEPTH} levels deep.`,
  401: 'There is no such flow or event, or the token is not its own.',
  404: 'The event was not served to this subscriber, or has expired.',
  409: 'The Idempotency-Key came with another body before.',
  413: `The body is larger than ${MAX_BODY_BYTES} bytes.`,
  503: 'The store is full or unavailable, or the flow is not running. Try again.',
};

function refusals(...codes: (keyof typeof REFUSALS)[]): object {
  return Object.fromEntries(codes.map((code) => [code, json(REFUSALS[code], failure)]));
}

const parameter = (name: string, place: string, description: string, schema: object = { type: 'string' }): object => ({
  name,
  in: place,
  required: place === 'path',
  description,
  schema,
});
const flow = parameter('flow', 'path', 'The name of the PublicationFlow.');

const start = {
  post: {
    summary: "Starts a run. It takes the token in the flow's `spec.tokenSecretRef`.",
    parameters: [flow],
    responses: { 202: json('The run is asked for.', started), ...refusals(401, 503) },
  },
};

export const openApi = {
  openapi: '3.1.0',
  info: { title: 'Sluice publications and subscriptions', version: 'v1' },
  security: [{ flowToken: [] }],
  components: { securitySchemes: { flowToken: { type: 'http', scheme: 'bearer' } } },
  paths: {
    '/v1/publications/{flow}/data': {
      post: {
        summary: 'Publishes rows, all or none, or one document. A row with `"_deleted": true` is a delete.',
        parameters: [
          flow,
          parameter(
            'object',
            'query',
            'The object with `format: Document` that the body is for, unless it is the only object.',
          ),
          parameter('name', 'query', "The document's name, such as that of its file."),
          parameter('Idempotency-Key', 'header', 'Makes a retry safe for 24 hours.', {
            type: 'string',
            maxLength: MAX_KEY_LENGTH,
          }),
        ],
        requestBody: json('Rows under the names of their objects.', z.record(z.string(), rows)),
        responses: { 200: json('The rows are synced to the store.', published), ...refusals(400, 401, 409, 413, 503) },
      },
    },
    '/v1/subscriptions/{flow}/data': {
      post: {
        summary: 'Fetches rows. The same event is served again until a request acknowledges it.',
        parameters: [flow],
        requestBody: json('What to fetch, and what to acknowledge.', consumeRequest),
        responses: {
          200: json('Records under the names of their objects.', consumed),
          ...refusals(400, 401, 404, 413, 503),
        },
      },
    },
    '/v1/publications/{flow}/start': start,
    '/v1/subscriptions/{flow}/start': start,
    '/v1/flows/{flow}/events': {
      get: {
        summary: "Lists a flow's events, newest first.",
        parameters: [
          flow,
          parameter('limit', 'query', 'At most 1000; 100 by default.', { type: 'integer' }),
          parameter('before', 'query', 'Only events with a lower id.', { type: 'integer' }),
        ],
        responses: {
          200: json('The events.', z.object({ ...success, events: z.array(event) })),
          ...refusals(400, 401, 503),
        },
      },
    },
    '/v1/events/{id}': {
      get: {
        summary: 'Reads one event, with a token of its flow.',
        parameters: [parameter('id', 'path', 'The id of the event.')],
        responses: { 200: json('The event.', event.extend(success)), ...refusals(401, 503) },
      },
    },
  },
};
