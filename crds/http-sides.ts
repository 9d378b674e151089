import { z } from 'zod';
import {
  MAX_TABLES,
  connectionRef,
  duration,
  identifier,
  positiveDuration,
  quantity,
  secretRef,
  text,
} from './fields.js';
import { headers } from './http.js';
import { exactlyOne, namedList, withRules } from './rules.js';
import { object } from './source-object.js';

const path = text.regex(/^[/?][^#]*$/, 'must start with / and be written as in a URL, such as /contacts?active=true');

const paging = withRules(
  z.strictObject({
    next: identifier.optional().describe("The field of a reply that holds the next page's URL, such as `links.next`."),
    token: z
      .strictObject({
        field: identifier.describe("The field of a reply that holds the next page's token."),
        parameter: identifier.describe('The query parameter that takes it.'),
      })
      .optional()
      .describe('Each reply has a token for the next page.'),
    offset: identifier.optional().describe('The query parameter for the number of records to skip, such as `$skip`.'),
    page: identifier.optional().describe('The query parameter for the number of the page.'),
    firstPage: z.int().min(0).max(1).optional().describe('The number of the first page: by default 1.'),
  }),
  exactlyOne(['next', 'token', 'offset', 'page']),
);

const cursor = withRules(
  z.strictObject({
    field: identifier.optional().describe('The field of a record that grows with every change: a time or a number.'),
    parameter: identifier.optional().describe('The query parameter that asks for records from a value on.'),
    value: text
      .regex(/\{cursor\}/, 'must hold {cursor}')
      .optional()
      .describe("The parameter's value, such as `modifiedAt ge {cursor}`. By default `{cursor}`."),
    overlap: duration.optional().describe('How far back each read begins, to find late records: by default `5m`.'),
    delta: z.boolean().optional().describe('Ask an OData service for delta links, in place of a `field`.'),
    completeEvery: positiveDuration
      .optional()
      .describe('How often everything is read, which finds deletes: by default `24h`.'),
  }),
  {
    rule: 'has(self.field) == has(self.parameter) && has(self.field) != (has(self.delta) && self.delta)',
    message: 'set field and parameter, or else delta: true',
  },
);

const list = withRules(
  z.strictObject({
    ...object,
    key: object.key.describe('The fields that identify a record. Only a list of one page can do without.'),
    path: path.describe("What follows the connection's URL, with any query, such as `/contacts?limit=500`."),
    headers: headers.optional().describe('Further headers of its calls. Put nothing secret here.'),
    records: identifier
      .optional()
      .describe("The field of a reply that holds the records, such as `data.items`. By default the reply, or OData's."),
    paging: paging.optional().describe('How to get the next page. By default, by `Link` headers and OData next links.'),
    ownLinks: z
      .boolean()
      .optional()
      .describe('Take only the query of next and delta links, for a server behind a gateway that it does not know of.'),
    cursor: cursor.optional().describe('How to read only what has changed.'),
  }),
  { rule: '!has(self.cursor) || has(self.key) && size(self.key) > 0', message: 'a cursor needs a key' },
);
export type HttpList = z.output<typeof list>;

export const httpSource = z.strictObject({
  connectionRef: connectionRef.describe('An `http` connection, or an `infor` one for the APIs behind its gateway.'),
  interval: positiveDuration.default('5m').describe('The pause between reads of a flow without a `schedule`.'),
  maxReplySize: quantity.default('16Mi').describe('A larger reply is refused. At most `64Mi`.'),
  objects: namedList(list, MAX_TABLES).min(1).describe('The lists to read.'),
});

const METHOD = 'The HTTP method.';
const rowPath = path.describe(
  "What follows the connection's URL. It may use `{object}`, `{key}` and the key's columns, as `{id}`.",
);

export const httpDestination = withRules(
  z.strictObject({
    connectionRef: connectionRef.describe('An `http` connection, or an `infor` one for the APIs behind its gateway.'),
    path: path
      .optional()
      .describe("Where arrays of records are posted, after the connection's URL. It may use `{object}`."),
    headers: headers.optional().describe('Further headers of its calls. Put nothing secret here.'),
    signingSecretRef: secretRef.optional().describe('The key that signs each call.'),
    maxRequestSize: quantity.default('1M').describe('The largest array to post. A larger record goes alone.'),
    maxRecords: z.int().min(1).optional().describe('The most records in one array.'),
    upsert: z
      .strictObject({ method: z.enum(['PUT', 'PATCH', 'POST']).default('PUT').describe(METHOD), path: rowPath })
      .optional()
      .describe('The call that writes one row, in place of posting arrays.'),
    create: z
      .strictObject({ method: z.enum(['POST', 'PUT']).default('POST').describe(METHOD), path: rowPath })
      .optional()
      .describe('The call that adds a row for which `upsert` got 404.'),
    delete: z
      .strictObject({
        method: z.enum(['DELETE', 'POST', 'PATCH', 'PUT']).default('DELETE').describe(METHOD),
        path: rowPath,
        body: text.optional().describe('JSON to send, for an application that only marks its rows as deleted.'),
      })
      .optional()
      .describe('The call that deletes one row.'),
    concurrency: z
      .int()
      .min(1)
      .max(64)
      .default(4)
      .describe('With `upsert`: how many rows of an object are written at once.'),
  }),
  { rule: 'has(self.upsert) == has(self.delete)', message: 'set both upsert and delete, or neither' },
  { rule: 'has(self.upsert) || !has(self.create)', message: 'create needs upsert', fieldPath: '.create' },
  {
    rule: '!has(self.upsert) || !has(self.path) && !has(self.maxRecords)',
    message: 'path and maxRecords are for posting arrays; remove them, or remove upsert and delete',
  },
);
export type HttpDestination = z.output<typeof httpDestination>;
