import { textOf } from '../../formats/decode/json-scan.js';
import { editLines, propertiesOf } from '../../formats/records/properties.js';
import { SEALED } from '../../formats/records/pseudonyms.js';
import { beats } from '../../model/beats.js';
import { type Problem, SluiceError } from '../../model/errors.js';
import { sourceNameOf } from '../../model/fields.js';
import { groupBy } from '../../model/lists.js';
import { linesOf, Payload } from '../../model/payload.js';
import type { Loader, Rows, SourceTable } from '../../model/source.js';
import { sleep } from '../../model/waiting.js';
import { markFailed } from '../../store/deliveries.js';
import { readPayload, remove } from '../../store/outbox.js';
import { type Db, definitionOf, type MessageRow, parsed } from '../../store/rows.js';
import { readTable } from '../../store/tables.js';
import type { TablePlan } from '../../transform/job.js';
import { layoutOf } from '../../transform/layout.js';
import { columnsReadBy, widen } from '../../transform/plan.js';
import type { Capture } from '../capture/capture.js';
import type { Flow } from '../flow.js';
import { keyIn, unsealed } from '../sealed-keys.js';
import { stage, transform, type Transformed } from '../staging.js';
import { keysAtOnce, loaderOf } from './loader.js';

const WATCH_MS = 2000;
/** Reading failed rows again takes at most this share of the time. */
const WATCHING_SHARE = 0.05;

class Incomplete extends SluiceError {}

/** Time spent reading rows. Waiting for capture or the store is no burden on the source, and does not count. */
type Spent = { ms: number };

/** Transforms failed rows again, once a reset has returned them to Pending. */
export async function retryFailedRows(capture: Capture): Promise<void> {
  await retry(capture, await failedMessages(capture.flow, 'Pending'));
}

/** Reads a database's failed rows again after their table has changed, which may have corrected or deleted them. */
export async function watchFailedRows(capture: Capture, signal: AbortSignal): Promise<void> {
  const { flow, feed } = capture;
  if (!(await fetcherOf(flow))) return sleep(Infinity, signal);
  let restsUntil = 0;
  for await (const _ of beats(WATCH_MS, signal)) {
    if (feed.changed.size === 0 || performance.now() < restsUntil) continue;
    const changed = new Set(feed.changed);
    feed.changed.clear();
    const messages = (await failedMessages(flow, 'Error')).filter(({ table }) => changed.has(table));
    const spent = { ms: 0 };
    await retry(capture, messages, spent);
    restsUntil = performance.now() + spent.ms / WATCHING_SHARE;
  }
}

async function fetcherOf(flow: Flow): Promise<Required<Loader> | undefined> {
  const loader = (await flow.source()).loader && (await loaderOf(flow));
  return loader?.fetch && (loader as Required<Loader>);
}

function failedMessages(flow: Flow, state: MessageRow['state']): Promise<MessageRow[]> {
  const query = flow.db.selectFrom('messages').selectAll().where('state', '=', state).where('flow', '=', flow.name);
  return query.where('kind', '=', 'failed').orderBy('id').execute();
}

async function retry(capture: Capture, messages: MessageRow[], spent: Spent = { ms: 0 }): Promise<void> {
  const { flow, signal, lease } = capture;
  if (messages.length === 0) return;
  const rowsAtOnce = (await fetcherOf(flow)) ? keysAtOnce(flow) : 1;
  for (const group of groupsOf(messages, rowsAtOnce)) {
    let problem: Problem | undefined;
    const outputs = await readAgain(capture, group, spent).catch((error: unknown) => {
      signal.throwIfAborted();
      if (error instanceof Incomplete) problem = flow.problemOf(error);
      flow.log.warn({ table: group[0]!.table }, flow.problemOf(error).message);
      return undefined;
    });
    if (outputs) {
      const after = async (tx: Db): Promise<void> => {
        for (const { id } of group) await remove(tx, id);
      };
      await stage(flow, { outputs, lease, after }, signal);
    } else {
      await capture.write(async (tx) => {
        for (const { id, detail, problem: before } of group)
          await markFailed(tx, id, { problem: problem ?? parsed<Problem>(before)!, detail: detail ?? undefined });
      });
    }
  }
}

/** Messages are read again together, so that a row that failed twice is kept once. */
function* groupsOf(messages: MessageRow[], rows: number): Generator<MessageRow[]> {
  for (const ofTable of groupBy(messages, ({ table }) => table).values()) {
    while (ofTable.length > 0) {
      let count = 0;
      for (let taken = 0; count < ofTable.length && taken < rows; count++) taken += ofTable[count]!.records;
      yield ofTable.splice(0, count);
    }
  }
}

/** Returns the outputs that replace these messages, or undefined if the messages stay. */
async function readAgain(capture: Capture, messages: MessageRow[], spent: Spent): Promise<Transformed[] | undefined> {
  const { flow } = capture;
  const row = await readTable(flow.db, flow.name, messages[0]!.table);
  if (!row || row.phase === 'Refused') return undefined;
  const table = definitionOf(row);
  const chunks: Buffer[] = [];
  for (const { id } of messages)
    for await (const lines of (await readPayload(flow.db, id)).ndjson()) chunks.push(lines);
  // A reload or a person has removed them meanwhile.
  if (chunks.length === 0) return undefined;
  const kept = withClearValues(await flow.plan(table), Buffer.concat(chunks));

  const loader = await fetcherOf(flow);
  if (!loader) return transformAgain(flow, table, messages[0]!, kept);
  const keys = [...linesOf(kept)].map((line) => keyIn(table, line.toString()));
  const distinct = [...new Map(keys.map((key) => [JSON.stringify(key), key])).values()];
  const variation = await capture.reserveForReading(2 * distinct.length);
  const started = performance.now();
  const failed = await publishAgain(capture, loader, { table, messages, keys: distinct }, variation).finally(
    () => (spent.ms += performance.now() - started),
  );
  const isAsBefore =
    new Payload(failed.flatMap(({ pieces }) => pieces)).records === keys.length &&
    failed.every(({ problem }) => messages.some((message) => message.problem === problem));
  return isAsBefore ? undefined : failed;
}

function withClearValues(plan: TablePlan, rows: Buffer): Buffer {
  if (!rows.includes(SEALED)) return rows;
  return editLines(rows, (record) => {
    if (!record.has(SEALED)) return 'Kept';
    const clear = unsealed(plan, textOf(record.get(SEALED)!));
    if (clear === undefined) {
      throw new Incomplete(
        'HashKeyChanged',
        `These rows of ${plan.table.name} were kept under another hash key. Publish them again, then discard this message.`,
      );
    }
    for (const [name, json] of propertiesOf(Buffer.from(clear))) record.set(name, json);
    record.delete(SEALED);
    return 'Changed';
  }).lines;
}

/** Stages the rows with these keys as they are now, and returns those that still fail. */
async function publishAgain(
  capture: Capture,
  loader: Required<Loader>,
  { table, messages, keys }: { table: SourceTable; messages: MessageRow[]; keys: string[][] },
  firstVariation: number,
): Promise<Transformed[]> {
  const { flow, lease, signal } = capture;
  const failed: Transformed[] = [];
  let variation = firstVariation;
  for await (const rows of loader.fetch(table, keys, signal)) {
    const all = await transform(flow, 'changes', [{ rows, plan: await flow.plan(rows.table), variation }]);
    variation += 2 * rows.count;
    failed.push(...all.filter(({ kind }) => kind === 'failed'));
    const outputs = all.filter(({ kind }) => kind !== 'failed');
    // Only while a failed message is left do newer deletes keep the tombstones that outrank these rows.
    const before = async (tx: Db): Promise<Transformed[]> => ((await hasAny(tx, messages)) ? outputs : []);
    if (outputs.length > 0) await stage(flow, { outputs, lease, before }, signal);
  }
  return failed;
}

async function hasAny(db: Db, messages: MessageRow[]): Promise<boolean> {
  for (const { id } of messages)
    if (await db.selectFrom('messages').select('id').where('id', '=', id).executeTakeFirst()) return true;
  return false;
}

/** Transforms the rows as they were stored, for a source that cannot read them again. */
async function transformAgain(
  flow: Flow,
  table: SourceTable,
  message: MessageRow,
  bytes: Buffer,
): Promise<Transformed[]> {
  const plan = await flow.plan(table);
  await checkComplete(plan, bytes);
  const { variation, timestamp, deleted } = plan.recordFields;
  const incoming = { variation, timestamp, deleted: { property: deleted, value: true } };
  const rows: Rows = { format: 'json', table, bytes, count: message.records, open: true, incoming };
  return transform(flow, 'changes', [{ rows, plan, variation: message.variation }]);
}

/** Throws if an expression reads an excluded column that the stored rows lack, since it would see NULL. */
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
