import { millis } from '../../../crds/units.js';
import type { Settled } from '../../model/destination.js';
import { openRequests } from '../../store/flows.js';
import { definitionOf, type MessageRow, type TableRow } from '../../store/rows.js';
import { readTable } from '../../store/tables.js';
import type { Flow } from '../flow.js';
import { coWritersOf, flowIdOf } from '../sharing.js';
import { isUnderWay } from '../verify/rounds.js';

/** A frozen pod, or a store that is restored and cannot reload, may deliver an old message again for this long. */
const GRACE_MS = millis('7d');

export const graceMsOf = ({ traits, pod }: Flow): number =>
  traits.source.replay === 'Loader' && !pod.store.shared ? 0 : GRACE_MS;

/** What can no longer arrive after these messages of one table, which are sent together and then marked together. */
export async function settledAfter(flow: Flow, messages: MessageRow[]): Promise<Settled | undefined> {
  if (graceMsOf(flow) > 0) return undefined;
  // Earlier messages that wait to be marked would count as still to come, and every delete would need a tombstone.
  await flow.joint.flush();
  const { table, schemaId } = messages[0]!;
  const row = await readTable(flow.db, flow.name, table);
  if (row?.phase !== 'Live' || row.schemaId !== schemaId) return undefined;
  return settledOf(flow, row, messages);
}

/**
 * What can no longer arrive in a table's object, apart from some messages. Undefined during a verification, which needs
 * tombstones to recognise newer deletes.
 */
export async function settledOf(flow: Flow, row: TableRow, apartFrom: MessageRow[] = []): Promise<Settled | undefined> {
  const { db, traits } = flow;
  const table = definitionOf(row);
  // A lake may show a record of any age for the first time.
  if (traits.source.bringsVariations && !traits.source.topic && table.key.length > 0) return undefined;
  const writers = [flow.name, ...(await coWritersOf(db, flow, table)).map(({ name }) => name)];
  const graceMs = graceMsOf(flow);
  const before = Date.now() - graceMs;
  // Rows move from flows to chunks to messages. Reading in the same order misses none that move meanwhile.
  const all = await db.selectFrom('flows').select(['name', 'variation', 'rounds']).execute();
  const own = all.filter(({ name }) => writers.includes(name));
  for (const { name, rounds } of own)
    if (isUnderWay(rounds) || (await openRequests(db, name, 'verify')).length > 0) return undefined;
  // A subscriber passes on the variations of other flows.
  const variationSources = traits.source.topic ? all.map(({ name }) => name) : writers;
  const loads = await db
    .selectFrom('chunks')
    .select(({ fn }) => fn.min<number | null>('load').as('lowest'))
    .where('flow', 'in', variationSources)
    .executeTakeFirstOrThrow();
  const ignored = apartFrom.map(({ id }) => id);
  const messages = await db
    .selectFrom('messages')
    .select(({ fn }) => [
      fn.min<number | null>('variation').as('lowest'),
      fn.min<number | null>('openedAt').as('oldest'),
    ])
    .where('flow', 'in', variationSources)
    .$if(ignored.length > 0, (query) => query.where('id', 'not in', ignored))
    .executeTakeFirstOrThrow();
  const given = graceMs > 0 ? before * 1000 : Math.min(...own.map(({ variation }) => variation + 1));
  return {
    below: Math.min(given, loads.lowest ?? Infinity, messages.lowest ?? Infinity),
    before: Math.min(before, messages.oldest ?? Infinity),
    flows: writers.map((name) => flowIdOf(flow, name)),
  };
}
