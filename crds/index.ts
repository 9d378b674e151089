import { z } from 'zod';
import { connectionSpec } from './connection.js';
import { resourceName } from './fields.js';
import { flowSpec } from './flow.js';
import { publisherSpec } from './publisher.js';
import { connectionStatus, flowStatus, publisherStatus } from './status.js';

export type { ConnectionSpec } from './connection.js';
export type { SecretRef } from './fields.js';
export type { Transform } from './flow.js';
export type { HttpAccess, HttpAuthentication, HttpTransport } from './http.js';
export type { DeclaredColumn } from './source-object.js';
export type { HttpDestination, HttpList } from './http-sides.js';
export { bytes, millis } from './units.js';

export const GROUP = 'sluice.dev';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${GROUP}/${VERSION}`;

const strings = z.record(z.string(), z.string());
const setByKubernetes = z.unknown().optional();

export const metadata = z.strictObject({
  name: resourceName,
  namespace: resourceName.default('default'),
  labels: strings.optional(),
  annotations: strings.optional(),
  uid: z.string().optional(),
  generation: z.int().optional(),
  resourceVersion: z.string().optional(),
  creationTimestamp: z.string().optional(),
  deletionTimestamp: z.string().optional(),
  finalizers: z.array(z.string()).optional(),
  deletionGracePeriodSeconds: setByKubernetes,
  generateName: setByKubernetes,
  managedFields: setByKubernetes,
  ownerReferences: setByKubernetes,
  selfLink: setByKubernetes,
});

const head = { apiVersion: z.literal(API_VERSION), metadata };

// A status is the operator's own note. One that it cannot read is as good as none.

export const dataPublisher = z
  .strictObject({
    ...head,
    kind: z.literal('DataPublisher'),
    spec: publisherSpec.prefault({}).describe('The size of the pool, and how it batches.'),
    status: publisherStatus.optional().catch(undefined).describe('What the operator last saw.'),
  })
  .describe('A pool of publisher pods that runs flows.');

const publicationFlow = z
  .strictObject({
    ...head,
    kind: z.literal('PublicationFlow'),
    spec: flowSpec.describe('What is published, where to, and when.'),
    status: flowStatus.optional().catch(undefined).describe('What the operator last saw.'),
  })
  .describe('One source, published to one destination.');

const ingestionConnection = z
  .strictObject({
    ...head,
    kind: z.literal('IngestionConnection'),
    spec: connectionSpec.describe('The system. Set exactly one key.'),
    status: connectionStatus.optional().catch(undefined).describe('What the last check found.'),
  })
  .describe('One outside system, and the credentials for it.');

export type DataPublisher = z.output<typeof dataPublisher>;
export type PublicationFlow = z.output<typeof publicationFlow>;
export type IngestionConnection = z.output<typeof ingestionConnection>;

export const KINDS = {
  DataPublisher: { schema: dataPublisher, plural: 'datapublishers', shortNames: ['dpub'] },
  PublicationFlow: { schema: publicationFlow, plural: 'publicationflows', shortNames: ['pflow'] },
  IngestionConnection: { schema: ingestionConnection, plural: 'ingestionconnections', shortNames: ['iconn'] },
};
export type Kind = keyof typeof KINDS;
