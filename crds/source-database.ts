import { z } from 'zod';
import { MAX_TABLES, columnNames, connectionRef, identifier, positiveDuration, quantity } from './fields.js';
import { namedList, withRules } from './rules.js';

const table = z.strictObject({
  name: identifier.describe('The table, with or without its schema. `*` is a wildcard, and matches later tables too.'),
  objectName: identifier
    .default('{table}')
    .describe('The name in the destination. It may use `{table}` and `{schema}`.'),
  schemaColumn: identifier
    .optional()
    .describe("A column to add that holds the schema's name and joins the key, so that schemas can share an object."),
  query: z
    .string()
    .min(1)
    .max(100_000)
    .optional()
    .describe('One SELECT, whose result is published under `name`. Compare only.'),
  key: columnNames
    .min(1)
    .optional()
    .describe('The columns that identify a row. By default, the primary key. With neither, Compare adds `_key`.'),
  cursor: identifier
    .optional()
    .describe('A column that the application moves forward on every write, so that triggers log less. Triggers only.'),
  includeRelated: z.boolean().default(false).describe('Also publish the tables that foreign keys link to this one.'),
});

export const database = withRules(
  z.strictObject({
    connectionRef: connectionRef.describe('A `postgres`, `mysql` or `sqlite` connection.'),
    capture: z
      .enum(['Log', 'Triggers', 'Compare'])
      .default('Log')
      .describe(
        "Log reads PostgreSQL's write-ahead log or MySQL's binlog. Triggers adds triggers, and works on every database. Compare needs only SELECT, and takes views and queries too.",
      ),
    publication: z
      .string()
      .min(1)
      .max(63)
      .optional()
      .describe(
        'A publication that you have made, which Sluice reads and never alters. The role then need not own the tables. Log only.',
      ),
    tables: namedList(table, MAX_TABLES).min(1).describe('The tables to publish.'),
    excludeTables: z
      .array(identifier)
      .max(MAX_TABLES)
      .default([])
      .describe('Names or patterns of tables to leave out.'),
    excludeColumnTypes: z
      .array(z.enum(['Bit', 'Geometry', 'LongText', 'Binary']))
      .default([])
      .describe('Kinds of column to leave out of schemas and records.'),
    maxBacklog: quantity
      .optional()
      .describe(
        'The WAL or change table that the flow may leave unread. Past it, that is given up and the tables are reloaded. By default the larger of `10Gi` and the size of the tables.',
      ),
    uploadLimit: z
      .int()
      .min(1)
      .max(1_000_000)
      .optional()
      .describe('Records read and staged at a time: by default 1000, or 2000 when streaming. Triggers only.'),
    interval: positiveDuration
      .optional()
      .describe('The pause between comparisons of a flow without a `schedule`: by default `5m`. Compare only.'),
    timeout: positiveDuration
      .optional()
      .describe('How long one table, view or query may take to read: by default `15m`. Compare only.'),
  }),
  {
    rule: "self.capture == 'Compare' || self.tables.all(table, !has(table.query))",
    message: 'a query needs capture: Compare',
    fieldPath: '.tables',
  },
  {
    rule: 'self.tables.all(table, !has(table.query) || !has(table.schemaColumn))',
    message: 'a query has no schema for schemaColumn; select that column in the query',
    fieldPath: '.tables',
  },
  {
    rule: "self.capture == 'Compare' || !has(self.interval) && !has(self.timeout)",
    message: 'interval and timeout need capture: Compare',
    fieldPath: '.capture',
  },
  {
    rule: "self.capture != 'Compare' || !has(self.maxBacklog)",
    message: 'capture: Compare keeps no backlog; remove maxBacklog',
    fieldPath: '.maxBacklog',
  },
  {
    rule: "self.capture == 'Triggers' || self.tables.all(table, !has(table.cursor))",
    message: 'a cursor needs capture: Triggers',
    fieldPath: '.tables',
  },
  {
    rule: "self.capture == 'Triggers' || !has(self.uploadLimit)",
    message: 'uploadLimit needs capture: Triggers',
    fieldPath: '.uploadLimit',
  },
  {
    rule: "self.capture == 'Log' || !has(self.publication)",
    message: 'publication needs capture: Log',
    fieldPath: '.publication',
  },
);
