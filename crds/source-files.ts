import { z } from 'zod';
import { MAX_TABLES, connectionRef, duration, identifier, text } from './fields.js';
import { namedList, withRules } from './rules.js';
import { DOCUMENTS_HAVE_NO_COLUMNS, object } from './source-object.js';

const fileObject = withRules(
  z.strictObject({
    ...object,
    pattern: text.describe('The files that hold its rows, such as `invoice*.csv`.'),
    format: z
      .enum(['Csv', 'Json', 'Xml', 'Xlsx', 'Document'])
      .optional()
      .describe('By default, what a file shows itself to be. A `Document` travels byte for byte.'),
    mode: z
      .enum(['Merge', 'Replace'])
      .optional()
      .describe('With `Merge`, the default, each file adds and changes rows. With `Replace`, the newest is the table.'),
    orderBy: z
      .enum(['Time', 'Name'])
      .optional()
      .describe('Which of two files is the newer: by default the one written last, or the one whose name sorts last.'),
    encoding: identifier.optional().describe('Such as `windows-1252`. By default UTF-8, or what the file declares.'),
    delimiter: z
      .string()
      .max(8)
      .regex(/^[^\r\n]+$/, 'must be 1 to 8 characters on one line')
      .optional()
      .describe('What stands between the values of a CSV file. By default, found from its first rows.'),
    quote: z
      .string()
      .max(4)
      .regex(/^(None|[!-~]?)$/, 'must be one character, or None')
      .optional()
      .describe('The character that encloses values in a CSV file, or `None`. By default `"`.'),
    header: z
      .boolean()
      .optional()
      .describe('Whether a table begins with its column names. If not, `columns` names them in order.'),
    totalRow: z.boolean().optional().describe('Whether the last row of a table holds totals, and is left out.'),
    decimalMark: z.enum(['.', ',']).optional().describe('For declared numbers. By default, what their values show.'),
    dateFormat: z
      .string()
      .max(32)
      .regex(/^((YYYY|yyyy|YY|yy|MMM|MM|M|DD|dd|D|d)[-./, ]{0,2}){3}$/, 'must be a date pattern such as DD/MM/YYYY')
      .optional()
      .describe('For declared dates and times, such as `DD/MM/YYYY`. By default, what their values show.'),
    nullValues: z
      .array(identifier)
      .max(100)
      .optional()
      .describe('Values that stand for null, such as `NULL` or `n/a`.'),
    sheet: identifier.optional().describe('The name of the sheet to read in a workbook.'),
    rowPath: text
      .optional()
      .describe('Where the rows are: an XML element such as `DataArea/ItemMaster`, or a JSON property such as `data`.'),
  }),
  DOCUMENTS_HAVE_NO_COLUMNS,
  {
    rule: "!has(self.format) || self.format != 'Xml' || has(self.rowPath)",
    message: 'format: Xml needs rowPath, the element that is a row',
    fieldPath: '.rowPath',
  },
  {
    rule: "!has(self.format) || self.format != 'Document' || !has(self.mode) || self.mode != 'Replace'",
    message: 'documents replace nothing; remove mode',
    fieldPath: '.mode',
  },
);

export const files = z.strictObject({
  connectionRef: connectionRef.describe('A `files` or `s3` connection.'),
  objects: namedList(fileObject, MAX_TABLES).min(1).describe('The objects to read.'),
  settleTime: duration.default('5s').describe('How long a file in a directory must be left alone before it is taken.'),
});
