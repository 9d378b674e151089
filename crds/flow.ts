import { z } from 'zod';
import { destination } from './destination.js';
import {
  MAX_TABLES,
  columnNames,
  cronOrManual,
  cronOrNever,
  duration,
  identifier,
  quantity,
  resourceName,
  secretRef,
  text,
} from './fields.js';
import { withRules } from './rules.js';
import { source } from './source.js';

const transform = z.strictObject({
  object: identifier.describe('The object to transform, or a pattern such as `*`.'),
  filter: text.optional().describe('CEL over `row`. Only rows for which it is true are published.'),
  calculatedFields: z.record(z.string(), text).optional().describe('Columns to add, each with its CEL over `row`.'),
  includeColumns: columnNames.min(1).optional().describe('The only columns to publish, so that a new one stays out.'),
  excludeColumns: columnNames.optional().describe('Columns to leave out of records, the store and logs.'),
  hashColumns: columnNames.optional().describe('Columns to publish as the HMAC-SHA256 of their values.'),
  publishColumns: columnNames
    .optional()
    .describe('Columns to publish as they are, although they may once have been excluded or hashed ones.'),
  rename: z.record(z.string(), identifier).optional().describe('New names of columns, by their old names.'),
});
export type Transform = z.output<typeof transform>;

const recordFields = withRules(
  z.strictObject({
    variation: identifier.default('_variation').describe('The version of a row. The highest is current.'),
    timestamp: identifier.default('_timestamp').describe('The commit time where known, else when the row was read.'),
    deleted: identifier.default('_deleted').describe('True in the record of a delete.'),
  }),
  {
    rule: 'self.variation != self.timestamp && self.variation != self.deleted && self.timestamp != self.deleted',
    message: 'the three record fields need different names',
  },
);

const microBatching = z.strictObject({
  enabled: z.boolean().optional().describe('Gather changes per table. If false, each transaction is sent by itself.'),
  maxDelay: duration.optional().describe('A message is sealed once its oldest change has waited this long.'),
  minMessageSize: quantity.optional().describe('A message is sealed once it is this large, before compression.'),
});

const verify = z.strictObject({
  schedule: cronOrNever
    .optional()
    .describe('When to compare the destination with the source: a cron expression, or `Never`. Without it, weekly.'),
  repair: z
    .boolean()
    .optional()
    .describe('Publish the differences that are found. True by default, unless `schedule` is set.'),
});

export const flowSpec = withRules(
  z.strictObject({
    publisherRef: z
      .strictObject({ name: resourceName.describe('The name of a DataPublisher in this namespace.') })
      .describe('The publisher that runs this flow.'),
    suspend: z.boolean().default(false).describe('Pause the flow. It goes on later from where it stopped.'),
    schedule: cronOrManual
      .optional()
      .describe('A cron expression, or `Manual` to run on request. Without it, the flow runs continuously.'),
    timeZone: z
      .string()
      .max(64)
      .regex(/^[A-Za-z][-+/\w]*$/, 'must be an IANA time zone, such as Europe/Amsterdam')
      .default('UTC')
      .describe('The IANA time zone of the schedules.'),
    microBatching: microBatching.optional().describe("Overrides the publisher's parameters, without a restart."),
    recordFields: recordFields.prefault({}).describe('The names of the three fields that end every record.'),
    deletionPolicy: z
      .enum(['Delete', 'Retain'])
      .default('Delete')
      .describe("What becomes of the flow's slot, publication and triggers when it is deleted."),
    onGap: z
      .enum(['Stall', 'Reload'])
      .default('Stall')
      .describe('After a lost slot or store: wait for `sluice reload`, or read everything again at once.'),
    movedFrom: z
      .string()
      .min(1)
      .max(4096)
      .optional()
      .describe(
        'Take over the objects that were filled from this server, as `ObjectConflict` names it, when the source has moved.',
      ),
    verify: verify
      .optional()
      .describe('Scheduled verification. A flow that can be verified is by default, weekly and with repair.'),
    tokenSecretRef: secretRef.optional().describe('A bearer token for starting runs and reading events over REST.'),
    hashKeySecretRef: secretRef.optional().describe('The key for `hashColumns`.'),
    source: source.describe('Where rows come from. Set exactly one key.'),
    transforms: z.array(transform).max(MAX_TABLES).default([]).describe('Applied in this order.'),
    destination: destination.describe('Where records go. Set exactly one key.'),
  }),
  {
    rule: '!(has(self.source.topic) && has(self.destination.topic)) || self.source.topic.name != self.destination.topic.name',
    message: 'a flow cannot publish to the topic that it subscribes to',
    fieldPath: '.destination',
  },
  {
    rule: "!has(self.verify) || has(self.verify.schedule) && self.verify.schedule == 'Never' || (has(self.source.database) || has(self.source.http)) && (has(self.destination.infor) || has(self.destination.files) || has(self.destination.iceberg) || has(self.destination.database))",
    message: 'verify needs a database or http source, and an infor, files, iceberg or database destination',
    fieldPath: '.verify',
  },
  {
    rule: 'has(self.hashKeySecretRef) || self.transforms.all(transform, !has(transform.hashColumns))',
    message: 'hashColumns needs a key; set hashKeySecretRef',
    fieldPath: '.hashKeySecretRef',
  },
  {
    rule: '!has(self.source.dataLake) || has(self.destination.database) || self.source.dataLake.objects.all(object, !has(object.adopt) || !object.adopt)',
    message: 'adopt needs a database destination',
    fieldPath: '.destination',
  },
  ...['files', 'rest', 'dataLake'].map((kind) => ({
    rule: `has(self.destination.infor) || has(self.destination.kinesis) || has(self.destination.files) || has(self.destination.topic) || !has(self.source.${kind}) || self.source.${kind}.objects.all(object, !has(object.format) || object.format != 'Document')`,
    message: 'format: Document needs an infor, kinesis, files or topic destination',
    fieldPath: '.destination',
  })),
);
