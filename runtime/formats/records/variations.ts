import type { ObjectSchema } from '../../model/schema.js';
import { textOf } from './cells.js';
import { rowsOf } from './grid.js';

/** For a destination that can tell its highest variation only by reading every record. */
export async function highestAmong(records: AsyncIterable<Buffer>, { recordFields }: ObjectSchema): Promise<number> {
  let highest = 0;
  for await (const lines of records) {
    for (const [variation] of rowsOf(lines, [{ name: recordFields.variation, type: 'integer' }]))
      highest = Math.max(highest, Number(textOf(variation ?? '0')) || 0);
  }
  return highest;
}
