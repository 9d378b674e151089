import { z } from 'zod';
import { mysqlDatabase, postgresDatabase } from './database.js';
import { duration, httpUrl, logicalId, secretRef, text, webSocketUrl } from './fields.js';
import { atMostOne, httpAuthentication, httpConnection, httpTransport } from './http.js';
import { oneOf, withRules, type Rule } from './rules.js';

const aws = {
  region: text.optional().describe("The AWS region. By default, that of the pod's environment."),
  endpoint: httpUrl
    .optional()
    .describe("The URL of a compatible service or a private endpoint. By default, AWS's own."),
  accessKeyIdSecretRef: secretRef.optional().describe("The access key ID. Without it, the pod's AWS identity is used."),
  secretAccessKeySecretRef: secretRef.optional().describe('The secret access key.'),
};

const bothAwsKeys: Rule = {
  rule: 'has(self.accessKeyIdSecretRef) == has(self.secretAccessKeySecretRef)',
  message: 'set both accessKeyIdSecretRef and secretAccessKeySecretRef, or neither',
};

const oauth1 = z
  .strictObject({
    consumerKeySecretRef: secretRef.describe('The consumer key.'),
    secretKeySecretRef: secretRef.describe('The secret key.'),
    signatureMethod: z.enum(['HMAC-SHA256', 'HMAC-SHA1']).default('HMAC-SHA256').describe('How requests are signed.'),
  })
  .optional()
  .describe('Use OAuth 1.0a for this service, in place of OAuth 2.0.');

const ownIonApi = secretRef.optional().describe("An .ionapi file for this service, in place of the connection's.");

const oneAuthentication: Rule = {
  rule: '!(has(self.oauth1) && has(self.ionApiSecretRef))',
  message: 'set oauth1 or ionApiSecretRef, not both',
};

const messaging = z.strictObject({
  url: httpUrl.optional().describe('The IMS endpoint without `/service/`. By default, derived from the .ionapi file.'),
  logicalId: logicalId.optional().describe("The logical ID of the IMS connection point. By default, the connection's."),
  localLogicalId: logicalId.default('lid://default').describe('The logical ID that messages are addressed to.'),
  oauth1,
  ionApiSecretRef: ownIonApi,
});

const catalog = z.strictObject({
  url: httpUrl
    .optional()
    .describe('Such as `https://HOST/datacatalog/v1/document/json`. By default, derived from the .ionapi file.'),
  oauth1,
  ionApiSecretRef: ownIonApi,
});

const ingestionAuthentication = {
  ionApiSecretRef: ownIonApi,
  // The field exists so that the refusal can say why.
  oauth1: oauth1.describe('Refused: this service needs OAuth 2.0.'),
};

const onlyOauth2: Rule = {
  rule: '!has(self.oauth1)',
  message: 'batch and streaming ingestion need OAuth 2.0: remove oauth1, and set ionApiSecretRef',
};

const batchIngestion = z.strictObject({
  url: httpUrl.optional().describe('The Batch Ingestion endpoint. By default, derived from the .ionapi file.'),
  ...ingestionAuthentication,
});

const streamingIngestion = z.strictObject({
  url: webSocketUrl.describe('The WebSocket URL. It cannot be derived.'),
  ...ingestionAuthentication,
});

const SERVICES = ['messaging', 'catalog', 'batchIngestion', 'streamingIngestion'];
const anyServiceHas = (field: string, services: string[]): string =>
  services.map((service) => `has(self.${service}) && has(self.${service}.${field})`).join(' || ');

const infor = withRules(
  z.strictObject({
    ionApiSecretRef: secretRef
      .optional()
      .describe('The .ionapi file: OAuth 2.0 credentials, tenant and URLs. Not needed with `oauth1` and `tenantId`.'),
    logicalId: logicalId.describe('The logical ID that data is sent from, such as `lid://acme.erp.prod`.'),
    tenantId: text.optional().describe('The tenant. By default, that of the .ionapi file.'),
    caSecretRef: secretRef.optional().describe('PEM certificates of a private certificate authority to trust.'),
    proxyUrl: httpUrl.optional().describe('An HTTP proxy for every call to Infor.'),
    visibilityDelay: duration
      .optional()
      .describe(
        'How long after its delivery a record may still be unreadable. Verification and repair wait that long.',
      ),
    dailyCalls: z
      .int()
      .min(100)
      .max(100_000_000)
      .default(25_000)
      .describe('The most calls a day that a publisher makes of its own accord: polls, checks and verification.'),
    messaging: withRules(messaging, oneAuthentication).optional().describe('The ION Messaging Service (IMS).'),
    catalog: withRules(catalog, oneAuthentication).optional().describe('The Data Catalog.'),
    batchIngestion: withRules(batchIngestion, onlyOauth2).optional().describe('Data Lake Batch Ingestion.'),
    streamingIngestion: withRules(streamingIngestion, onlyOauth2)
      .optional()
      .describe('Data Lake Streaming Ingestion. Without it, changes use batch ingestion.'),
  }),
  {
    rule: [
      'has(self.ionApiSecretRef)',
      anyServiceHas('ionApiSecretRef', SERVICES),
      `has(self.tenantId) && (${anyServiceHas('oauth1', ['messaging', 'catalog'])})`,
    ].join(' || '),
    message: 'set ionApiSecretRef, or else tenantId and the oauth1 keys of messaging and catalog',
  },
);

const sigv4 = z.strictObject({
  service: text.default('glue').describe('The service to sign for: `glue`, `s3tables` or `s3`.'),
  region: aws.region,
  accessKeyIdSecretRef: aws.accessKeyIdSecretRef,
  secretAccessKeySecretRef: aws.secretAccessKeySecretRef,
});

const icebergCatalog = withRules(
  z.strictObject({
    url: httpUrl.describe('The URL of the catalog, without `/v1`.'),
    warehouse: text.optional().describe('The warehouse to ask it for, if it has several.'),
    tokenSecretRef: httpAuthentication.tokenSecretRef,
    oauth2: httpAuthentication.oauth2,
    sigv4: withRules(sigv4, bothAwsKeys).optional().describe("Sign requests with AWS's Signature Version 4."),
    ...httpTransport,
  }),
  atMostOne(['tokenSecretRef', 'oauth2', 'sigv4']),
);

export const connectionSpec = oneOf({
  postgres: postgresDatabase.describe('A PostgreSQL database.'),
  mysql: mysqlDatabase.describe('A MySQL or MariaDB database.'),
  sqlite: z
    .strictObject({ path: text.describe("The database file. In a cluster, inside a volume of the publisher's `pod`.") })
    .describe('A SQLite database.'),
  files: z
    .strictObject({ path: text.describe("The directory. In a cluster, inside a volume of the publisher's `pod`.") })
    .describe('A directory.'),
  s3: withRules(
    z.strictObject({
      bucket: text.describe('The bucket.'),
      prefix: z.string().max(1024).optional().describe('The folder inside the bucket.'),
      ...aws,
    }),
    bothAwsKeys,
  ).describe('Amazon S3 or compatible storage.'),
  icebergCatalog: icebergCatalog.describe('An Apache Iceberg REST catalog.'),
  kinesis: withRules(
    z.strictObject({ stream: text.describe('The name of the stream.'), ...aws }),
    bothAwsKeys,
  ).describe('An Amazon Kinesis data stream.'),
  http: httpConnection.describe('A REST or OData application.'),
  infor: infor.describe('An Infor OS tenant: its Data Lake, Data Catalog and ION Messaging Service.'),
});
export type ConnectionSpec = z.output<typeof connectionSpec>;
