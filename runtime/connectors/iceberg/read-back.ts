import { highestAmong } from '../../formats/records/variations.js';
import { assertClaim } from '../../kit/ownership.js';
import { answersForAll } from '../../kit/writers.js';
import type { FlowContext } from '../../model/context.js';
import type { ReadBack } from '../../model/destination.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { TableFile } from './table/folder.js';
import { recordsIn } from './table/records.js';
import type { Table } from './table/table.js';
import { flowsOf, type View } from './table/view.js';

/** Staged rows count, or a sweep would take the rows that they replace for left-over ones. */
export const filesWithRecords = ({ main, staged, key, ledger }: View): TableFile[] => [
  ...main.data,
  ...staged.data,
  ...(key.length > 0 ? ledger : []),
];

export function readBackOf(context: FlowContext, tableOf: (schema: ObjectSchema) => Table): ReadBack {
  async function* records(schema: ObjectSchema, signal: AbortSignal): AsyncGenerator<Buffer> {
    const table = tableOf(schema);
    const view = await table.find(signal);
    for (const file of view ? filesWithRecords(view) : []) {
      const dead = await table.positions.deadRows(view!, [file]);
      yield* recordsIn(view!, file, { schema, skipped: dead.get(file.path) });
    }
  }

  return {
    visibilityDelayMs: 0,
    records,

    async highestVariation(schema, signal) {
      const view = await tableOf(schema).find(signal);
      const highest = (view ? filesWithRecords(view) : []).reduce((all, file) => Math.max(all, file.highest ?? NaN), 0);
      // Another engine may have written a file without statistics.
      return Number.isNaN(highest) ? highestAmong(records(schema, signal), schema) : highest;
    },

    async isOurs(schema, signal) {
      const table = tableOf(schema);
      const view = await table.find(signal);
      if (!view) return false;
      assertClaim(view.claim, schema, table.place);
      return answersForAll(context, schema.object, flowsOf(view), view.claim.writers);
    },
  };
}
