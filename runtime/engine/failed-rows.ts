import { parse } from 'lossless-json';
import { linesOf } from '../payload.js';
import type { Rows, SourceTable } from '../sources/source.js';
import { markFailed } from '../store/deliveries.js';
import { readPayload, remove } from '../store/outbox.js';
import { type MessageRow, parsed } from '../store/rows.js';
import { readTable } from '../store/tables.js';
import type { Capture } from './capture.js';
import { definitionOf } from './loads.js';
import { stage, type Stamped, transform } from './staging.js';

/** Transforms rows again on which an expression failed, once a reset has returned them to Pending. */
export async function retryFailedRows(capture: Capture): Promise<void> {
  const { flow, signal, lease } = capture;
  const query = flow.db.selectFrom('messages').selectAll().where('state', '=', 'Pending').where('flow', '=', flow.name);
  for (const message of await query.where('kind', '=', 'failed').orderBy('id').execute()) {
    const batch = await readAgain(capture, message).catch((error: unknown) => {
      signal.throwIfAborted();
      flow.log.warn({ table: message.table }, flow.problemOf(error).message);
      return undefined;
    });
    if (batch) {
      const outputs = await transform(flow, 'changes', batch);
      await stage(flow, { outputs, lease, after: (tx) => remove(tx, message.id) }, signal);
    } else {
      await capture.write((tx) => markFailed(tx, message.id, { problem: parsed(message.problem)! }));
    }
  }
}

async function readAgain(capture: Capture, message: MessageRow): Promise<Stamped[] | undefined> {
  const { flow, signal } = capture;
  const row = await readTable(flow.db, flow.name, message.table);
  if (!row || row.phase === 'Refused') return undefined;
  const table = definitionOf(row);
  const kept: Buffer[] = [];
  for await (const lines of (await readPayload(flow.db, message.id)).ndjson()) kept.push(lines);

  const { loader } = await flow.source();
  if (!loader?.fetch) {
    const plan = await flow.plan(table);
    // The kept rows lack their excluded columns, which an expression would then take for NULL.
    if (plan.transforms.some((step) => step.excludeColumns?.length)) return undefined;
    const { variation, timestamp, deleted } = plan.recordFields;
    const incoming = { variation, timestamp, deleted: { property: deleted, value: true } };
    const rows: Rows = {
      format: 'json',
      table,
      bytes: Buffer.concat(kept),
      count: message.records,
      open: true,
      incoming,
    };
    return [{ rows, plan, variation: message.variation }];
  }

  const keys = [...linesOf(Buffer.concat(kept))].map((line) => keyOf(table, line));
  let variation = await capture.reserveForReading(2 * keys.length);
  const batch: Stamped[] = [];
  for await (const rows of loader.fetch(table, keys, signal)) {
    batch.push({ rows, plan: await flow.plan(rows.table), variation });
    variation += 2 * rows.count;
  }
  return batch;
}

function keyOf(table: SourceTable, line: Buffer): string[] {
  const record = parse(line.toString(), undefined, (digits) => digits) as Record<string, string | boolean>;
  return table.key.map((column) => String(record[column]));
}
