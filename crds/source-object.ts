import { z } from 'zod';
import { MAX_COLUMNS, columnNames, identifier } from './fields.js';
import { namedList, type Rule } from './rules.js';

const column = z.strictObject({
  name: identifier.describe('The name of the column.'),
  type: z
    .enum(['boolean', 'integer', 'decimal', 'float', 'text', 'date', 'timestamp', 'instant', 'binary', 'any'])
    .default('text')
    .describe('A `timestamp` has no zone, an `instant` is UTC, `binary` is Base64, and `any` is any JSON value.'),
  precision: z.int().min(1).max(1000).optional().describe('The total digits of a decimal.'),
  scale: z.int().min(0).max(1000).optional().describe('The fractional digits of a decimal.'),
});
export type DeclaredColumn = z.output<typeof column>;

export const object = {
  name: identifier.describe('The name of the object.'),
  key: columnNames.optional().describe('The columns that identify a row. An object without a key is only appended to.'),
  columns: namedList(column, MAX_COLUMNS).optional().describe('Names and types of columns.'),
};

/** For an object of a source that has either rows in its own form, or documents. */
export const documentFormat = z.enum(['Document']).optional();

export const DOCUMENTS_HAVE_NO_COLUMNS: Rule = {
  rule: "!has(self.format) || self.format != 'Document' || !has(self.key) && !has(self.columns)",
  message: 'format: Document takes neither key nor columns',
  fieldPath: '.format',
};
