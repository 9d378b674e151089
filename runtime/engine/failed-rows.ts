import { parse } from 'lossless-json';
import { type Problem, SluiceError } from '../errors.js';
import { linesOf } from '../payload.js';
import type { Rows, SourceTable } from '../sources/source.js';
import { markFailed } from '../store/deliveries.js';
import { readPayload, remove } from '../store/outbox.js';
import { type MessageRow, parsed } from '../store/rows.js';
import { readTable } from '../store/tables.js';
import { sourceNameOf } from '../transform/fields.js';
import type { TablePlan } from '../transform/job.js';
import { layoutOf } from '../transform/layout.js';
import { columnsReadBy, widen } from '../transform/plan.js';
import type { Capture } from './capture.js';
import { definitionOf } from './loads.js';
import { stage, type Stamped, transform } from './staging.js';

class Incomplete extends SluiceError {}

/** Transforms rows again on which an expression failed, once a reset has returned them to Pending. */
export async function retryFailedRows(capture: Capture): Promise<void> {
  const { flow, signal, lease } = capture;
  const query = flow.db.selectFrom('messages').selectAll().where('state', '=', 'Pending').where('flow', '=', flow.name);
  for (const message of await query.where('kind', '=', 'failed').orderBy('id').execute()) {
    let problem = parsed<Problem>(message.problem)!;
    const batch = await readAgain(capture, message).catch((error: unknown) => {
      signal.throwIfAborted();
      if (error instanceof Incomplete) problem = flow.problemOf(error);
      flow.log.warn({ table: message.table }, flow.problemOf(error).message);
      return undefined;
    });
    if (batch) {
      const outputs = await transform(flow, 'changes', batch);
      await stage(flow, { outputs, lease, after: (tx) => remove(tx, message.id) }, signal);
    } else {
      await capture.write((tx) => markFailed(tx, message.id, { problem }));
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
    await checkComplete(plan, kept[0]!);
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

/** Kept rows lack their excluded columns, which an expression would take for NULL. They all have the same columns. */
async function checkComplete(plan: TablePlan, rows: Buffer): Promise<void> {
  const kept = JSON.parse(rows.toString('utf8', 0, rows.indexOf('\n'))) as object;
  const absent = [...new Set(await columnsReadBy(plan.transforms))].filter((name) => !Object.hasOwn(kept, name));
  const undeclared = absent.filter((name) => !plan.table.columns.some((column) => column.name === name));
  const widened = widen(plan, undeclared);
  const published = (await layoutOf(widened)).columns.map((field) => sourceNameOf(widened.table, field));
  const lost = absent.find((name) => !undeclared.includes(name) || !published.includes(name));
  if (lost === undefined) return;
  throw new Incomplete(
    'ColumnNotKept',
    `These rows of ${plan.table.name} were kept without the excluded column ${lost}, which an expression reads. ` +
      'Publish them again, then discard this message.',
  );
}

function keyOf(table: SourceTable, line: Buffer): string[] {
  const record = parse(line.toString(), undefined, (digits) => digits) as Record<string, string | boolean>;
  return table.key.map((column) => String(record[column]));
}
