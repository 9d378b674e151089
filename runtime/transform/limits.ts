import { Stalled } from '../errors.js';

/** As many as MySQL allows, which is more than PostgreSQL and SQLite do. */
export const MAX_COLUMNS = 4096;

/** Of one line of NDJSON, before compression. */
export const MAX_RECORD_BYTES = 64 * 2 ** 20;

export function rowTooLarge(table: string): Stalled {
  return new Stalled(
    'RowTooLarge',
    `A row of ${table} gives a record of more than ${MAX_RECORD_BYTES / 2 ** 20} MiB. ` +
      'Leave its largest column out with excludeColumns',
  );
}
