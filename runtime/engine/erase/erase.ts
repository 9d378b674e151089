import { textOf } from '../../formats/decode/json-scan.js';
import { isHash } from '../../formats/records/pseudonyms.js';
import type { Edit, Properties } from '../../model/erasure.js';
import { Stalled } from '../../model/errors.js';
import { type Column, keyColumnsOf } from '../../model/schema.js';
import { dropBookmarks } from '../../store/bookmarks.js';
import { beginErasure, endErasure } from '../../store/history.js';
import { forgetParts } from '../../store/parts.js';
import { readRemains, saveRemains } from '../../store/remains.js';
import { definitionOf } from '../../store/rows.js';
import { TABLE_AFTER } from '../../store/states.js';
import { updateTable } from '../../store/tables.js';
import { Flow } from '../flow.js';
import { awaitReadable } from '../ranking.js';
import { coWritersOf } from '../sharing.js';
import { eraseFromOutbox } from './outbox.js';
import { columnPasses, isDelete, keyFinder, parseKeys, type Pass, removing } from './passes.js';
import { awaitQuiet, countInSource, type Target, targetOf } from './target.js';
import { eraseFromTopic } from './topics.js';

export interface EraseRequest {
  object: string;
  /** Each is a value, or a JSON array for a key of several columns. */
  keys: string[];
  columns: string[];
  /** If false, nothing is erased and the report says what would be. */
  confirmed: boolean;
}

/** The report never holds a key. */
export interface EraseReport {
  /** Such as `customer: 2 keys`. */
  subject: string;
  done: boolean;
  /** The records that were removed or changed, or that would be. */
  records: { destination: number; topic: number; outbox: number };
  /** Where the values may remain, out of the erasure's reach. */
  notes: string[];
}

interface Surroundings {
  isRunning: () => Promise<boolean>;
  signal: AbortSignal;
}

/** Removes rows or columns from all that a flow has published to an object. It can be repeated after a kill at any point. */
export async function erase(flow: Flow, request: EraseRequest, surroundings: Surroundings): Promise<EraseReport> {
  const { object, keys, columns, confirmed } = request;
  const { store } = flow.pod;
  const destination = await flow.destination();
  if (confirmed) await awaitQuiet(flow, object, surroundings.isRunning, surroundings.signal);
  if (confirmed && destination.readBack) await awaitReadable(flow, destination.readBack, surroundings.signal);
  const target = await targetOf(flow, object);
  const eraser = new Eraser(flow, target, surroundings);
  const passes =
    keys.length > 0 ? await eraser.passesFor(keys) : columnPasses(columns, target.schema, target.published);
  const subject = `${object}: ${keys.length > 0 ? `${keys.length} key${keys.length === 1 ? '' : 's'}` : columns.join(', ')}`;

  const entry = confirmed
    ? await store.write({ flow: flow.name }, (tx) => beginErasure(tx, flow.name, subject))
    : undefined;
  if (confirmed) await forgetComparisons(flow, target);
  const { unread, ...records } = await eraser.run(passes, !confirmed);
  if (entry !== undefined) {
    await forgetComparisons(flow, target);
    for (const row of target.rows.filter((each) => definitionOf(each).compared))
      await (await import('../snapshots/snapshot.js')).compactSnapshot(flow, row, surroundings.signal);
    store.compact();
    await store.write({ flow: flow.name }, async (tx) => {
      const remains = await readRemains(tx, flow.name, object);
      const isErased = ({ name }: Column): boolean =>
        columns.some((column) => column.toLowerCase() === name.toLowerCase());
      await saveRemains(tx, flow.name, { ...remains, columns: remains.columns.filter((column) => !isErased(column)) });
      await endErasure(tx, entry, records.destination + records.topic + records.outbox);
    });
  }
  return { subject, done: confirmed, records, notes: await notesOn(flow, target, request, unread) };
}

class Eraser {
  constructor(
    private readonly flow: Flow,
    private readonly target: Target,
    private readonly surroundings: Surroundings,
  ) {}

  /** Throws `Stalled` if the source still has one of the keys, since the next change or repair would bring its row back. */
  async passesFor(values: string[]): Promise<Pass[]> {
    const { flow, target } = this;
    const { schema } = target;
    const { source } = flow.traits;
    const keys = parseKeys(values, schema);
    const find = keyFinder(schema, keys, flow.context.shaping().hashKey);
    // Only a database can be asked, and only for a clear key. Any other row counts as present until it has a delete.
    const isClear = (key: string[]): boolean =>
      !keyColumnsOf(schema).some(({ hashed }, at) => hashed && isHash(key[at]!));
    const asked = source.replay === 'Loader' ? keys.filter(isClear) : [];
    const inSource = asked.length > 0 ? await countInSource(flow, target, asked, this.surroundings.signal) : 0;
    const mayBeThere = target.rows.length > 0 && !source.beyondErasure && asked.length < keys.length;
    const current = mayBeThere ? [...(await this.currentAmong(find))].filter((at) => !asked.includes(keys[at]!)) : [];
    if (inSource + current.length === 0) return removing(schema, (record) => find(record) !== undefined);
    throw new Stalled(
      'KeyInSource',
      `The source still has ${inSource + current.length} of these keys of ${schema.object}. Delete their rows there first.`,
    );
  }

  async run(passes: Pass[], isTrial: boolean): Promise<EraseReport['records'] & { unread: number }> {
    const { flow, target, surroundings } = this;
    const { schema, renamed } = target;
    const { object } = schema;
    const destination = await flow.destination();
    const records = { destination: 0, topic: 0, outbox: 0, unread: 0 };
    for (const pass of passes) {
      // A destination that cannot erase must still receive the deletes.
      const mustStay = pass.removesDeletes && !destination.erase;
      const inOutbox = await eraseFromOutbox(
        flow,
        { ...pass, ...surroundings, object, renamed, isTrial: isTrial || !!mustStay },
        surroundings.signal,
      );
      const inTopic = await eraseFromTopic(flow, { ...pass, object, isTrial });
      records[mustStay ? 'unread' : 'outbox'] += inOutbox;
      records.topic += inTopic.count;
      records.unread += inTopic.unread;
      records.destination += (await destination.erase?.(schema, { ...pass, isTrial }, surroundings.signal)) ?? 0;
    }
    return records;
  }

  /** The keys whose latest record is no delete. */
  private async currentAmong(find: (record: Properties) => number | undefined): Promise<Set<number>> {
    const { schema } = this.target;
    const latest = new Map<number, { variation: bigint; deleted: boolean }>();
    const edit: Edit = (record) => {
      const at = find(record);
      if (at === undefined) return 'Kept';
      const variation = BigInt(textOf(record.get(schema.recordFields.variation) ?? '0'));
      if (variation >= (latest.get(at)?.variation ?? variation))
        latest.set(at, { variation, deleted: isDelete(record, schema) });
      return 'Kept';
    };
    await this.run([{ edit, columns: [], removesRows: true }], true);
    return new Set([...latest].filter(([, { deleted }]) => !deleted).map(([at]) => at));
  }
}

/** Drops what verifications have stored. It holds keys, and one under way would report the erased rows as missing. */
function forgetComparisons(flow: Flow, { rows, schema }: Target): Promise<void> {
  return flow.pod.store.write({ flow: flow.name }, async (tx) => {
    await forgetParts(tx, { object: schema.object });
    for (const { name } of rows) {
      await dropBookmarks(tx, flow.name, name);
      await updateTable(tx, flow.name, name).set(TABLE_AFTER.Erased).where('phase', '!=', 'Pending').execute();
    }
    await tx
      .deleteFrom('requests')
      .where('flow', '=', flow.name)
      .where('action', '=', 'verify')
      .where('result', 'is not', null)
      .execute();
  });
}

async function notesOn(flow: Flow, { rows }: Target, { keys }: EraseRequest, unread: number): Promise<string[]> {
  const others = rows[0] ? await coWritersOf(flow.db, flow, definitionOf(rows[0])) : [];
  const notes = [
    (await flow.destination()).beyondErasure,
    unread > 0 && `${unread} deletes stay, each with its key alone, until they are delivered. Erase again after that.`,
    keys.length > 0 && flow.traits.source.beyondErasure,
    ...others.map(({ name, gone }) => !gone && `Flow ${name} also writes to this object. Run the erasure for it too.`),
    flow.pod.store.shared &&
      "The log and backups of the store's database keep old values until they are reused or removed.",
  ];
  return notes.filter((note) => typeof note === 'string');
}
