import { z } from 'zod';
import { USUAL_TRANSFORMERS } from './defaults.js';
import { postgresDatabase } from './database.js';
import { duration, positiveDuration, quantity, resourceName } from './fields.js';
import { pod } from './pod.js';
import { namedList, withRules } from './rules.js';

const microBatching = z.strictObject({
  enabled: z
    .boolean()
    .default(true)
    .describe('Gather changes per table. If false, each transaction is sent by itself.'),
  maxDelay: duration.default('10m').describe('A message is sealed once its oldest change has waited this long.'),
  minMessageSize: quantity.prefault('5M').describe('A message is sealed once it is this large, before compression.'),
});

const state = z.strictObject({
  size: quantity.prefault('10Gi').describe('The size of the volume. The outbox is bounded to fit it.'),
  storageClassName: resourceName.optional().describe("The class of a new volume. By default, the cluster's."),
  postgres: postgresDatabase.optional().describe('A store that several pods share, in place of the embedded one.'),
});

const topic = z.strictObject({
  name: resourceName.describe('The name that flows publish and subscribe to.'),
  retention: positiveDuration.default('7d').describe('How long published data is kept.'),
});

export const publisherSpec = withRules(
  z.strictObject({
    replicas: z.int().min(0).max(1000).default(1).describe('The number of pods. Above 1 it needs `state.postgres`.'),
    transformers: z
      .int()
      .min(1)
      .max(256)
      .default(USUAL_TRANSFORMERS)
      .describe('Worker threads in each pod that turn rows into records.'),
    microBatchPublishers: z.int().min(1).max(1024).default(4).describe('Deliveries in flight from each pod.'),
    microBatching: microBatching.prefault({}).describe('When the changes to a table become a message.'),
    periodicReset: positiveDuration.default('30m').describe('Messages in Error go back to Pending this often.'),
    state: state.prefault({}).describe('The store: checkpoints, undelivered messages, topics and history.'),
    topics: namedList(topic, 1000).default([]).describe('Topics kept in the store.'),
    pod: pod.prefault({}).describe('Settings of the pods. They have no effect outside a cluster.'),
  }),
  {
    rule: 'self.replicas <= 1 || has(self.state.postgres)',
    message: 'more than one replica needs a shared store: set state.postgres.urlSecretRef',
    fieldPath: '.replicas',
  },
);
