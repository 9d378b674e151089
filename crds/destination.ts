import { z } from 'zod';
import { connectionRef, duration, httpUrl, identifier, logicalId, quantity, secretRef, topicRef } from './fields.js';
import { httpDestination } from './http-sides.js';
import { oneOf, withRules } from './rules.js';

const method = z.enum(['DataLakeIngestion', 'IonMessaging']);

const infor = withRules(
  z.strictObject({
    connectionRef: connectionRef.describe('An `infor` connection.'),
    initialLoad: method.default('DataLakeIngestion').describe('How loads travel.'),
    changes: method
      .optional()
      .describe('How changes travel. By default as loads do, but through IonMessaging if micro-batching is off.'),
    streaming: z
      .enum(['Auto', 'Always', 'Never'])
      .default('Auto')
      .describe('When changes use streaming ingestion. Auto streams a message that would take at most about 10 s.'),
    loadMessageSize: quantity
      .optional()
      .describe("The size of a load's messages before compression. By default, the most that the service takes."),
  }),
  {
    rule: "!has(self.changes) || self.changes != 'DataLakeIngestion' || self.initialLoad == 'DataLakeIngestion'",
    message: 'changes: DataLakeIngestion needs initialLoad: DataLakeIngestion; set that, or set changes: IonMessaging',
    fieldPath: '.changes',
  },
);

const kinesis = z.strictObject({
  connectionRef: connectionRef.describe('A `kinesis` connection.'),
  logicalId: logicalId.describe('The `fromLogicalId` of every document.'),
  localLogicalId: logicalId.default('lid://default').describe('The `toLogicalId` of every document.'),
  properties: z
    .record(z.string(), z.string())
    .default({})
    .describe('Further `additionalProperties` of every document, such as `accountingEntity` or `custom_plant`.'),
});

const files = z.strictObject({
  connectionRef: connectionRef.describe('A `files` or `s3` connection.'),
  format: z.enum(['Ndjson', 'Csv', 'Parquet']).default('Ndjson').describe('The format of the files.'),
  compression: z.enum(['Gzip', 'None']).default('Gzip').describe('How the files are compressed.'),
  escapeFormulas: z
    .boolean()
    .optional()
    .describe('For `Csv`: put an apostrophe before text that a spreadsheet would take for a formula.'),
});

const iceberg = withRules(
  z.strictObject({
    connectionRef: connectionRef.describe('A `files` or `s3` connection, which holds the tables.'),
    catalogRef: connectionRef.optional().describe('An `icebergCatalog` connection. Without it, a table is its folder.'),
    namespace: identifier
      .optional()
      .describe("The tables' namespace in the catalog, with dots between its levels. By default, `default`."),
    deletes: z
      .enum(['Position', 'Rewrite'])
      .default('Position')
      .describe(
        'Position writes delete files. Rewrite replaces data files instead, for readers that apply no deletes.',
      ),
    snapshotRetention: duration.default('7d').describe('How far back in time a table can be read.'),
  }),
  {
    rule: 'has(self.catalogRef) || !has(self.__namespace__)',
    message: 'namespace needs a catalogRef',
    fieldPath: '.namespace',
  },
);

const database = z.strictObject({
  connectionRef: connectionRef.describe('A `postgres`, `mysql` or `sqlite` connection.'),
  schema: identifier.optional().describe("The schema of the tables. By default, the connection's."),
});

const rest = z.strictObject({
  tokenSecretRef: secretRef.describe('The bearer token that the subscriber must present.'),
  notifyUrl: httpUrl.optional().describe('Called when data is ready.'),
  signingSecretRef: secretRef.optional().describe('The key that signs the calls to `notifyUrl`.'),
});

export const destination = oneOf({
  infor: infor.describe('An Infor Data Lake.'),
  kinesis: kinesis.describe('ION documents in a Kinesis data stream.'),
  files: files.describe('A file for each message, in a directory or a bucket.'),
  iceberg: iceberg.describe('An Apache Iceberg table for each object, holding its current state.'),
  database: database.describe('A table for each object, holding its current state.'),
  http: httpDestination.describe("Arrays of records posted to a URL, or each row written to an application's API."),
  topic: topicRef.describe('A publication to a topic.'),
  rest: rest.describe('Rows fetched with `POST /v1/subscriptions/{flow}/data`.'),
});
