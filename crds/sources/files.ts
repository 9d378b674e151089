import { z } from 'zod';
import { MAX_TABLES, connectionRef, duration, text } from '../fields.js';
import { namedList } from '../rules.js';
import { object } from './object.js';

export const files = z.strictObject({
  connectionRef: connectionRef.describe('A `files` or `s3` connection.'),
  objects: namedList(
    z.strictObject({ ...object, pattern: text.describe('The files that hold its rows, such as `invoice*.csv`.') }),
    MAX_TABLES,
  )
    .min(1)
    .describe('The objects to read.'),
  settleTime: duration.default('5s').describe('How long a file in a directory must be left alone before it is taken.'),
});
