import type { ReadBack } from '../model/destination.js';
import { Stalled, Transient } from '../model/errors.js';
import type { ObjectSchema } from '../model/schema.js';
import { isUnranked } from '../model/traits.js';
import { sleep } from '../model/waiting.js';
import { updateFlow } from '../store/flows.js';
import type { FlowRow, MessageRow, TableRow } from '../store/rows.js';
import { openGap } from '../store/tables.js';
import type { Flow } from './flow.js';
import { highestIn } from './parts.js';

/** The year 2255 in microseconds. Variations are doubles, which lose precision a little above this. */
const HIGHEST_VARIATION = 9e15;

/** Ten minutes in microseconds. The source's high-water mark is set this far ahead, so that it is seldom written. */
const MARK_LEAD = 600_000_000;

/** Clocks that differ by less are taken to agree. */
const CLOCK_SKEW_MS = 60_000;

export const canOutrank = (variation: number): boolean => variation < HIGHEST_VARIATION;

/**
 * The highest variation that the destination holds of an object. It may lie in the future, as when an earlier store ran
 * under a clock that was ahead. Undefined if the destination cannot tell now, which must not keep rows from being staged.
 */
export async function highestHeld(
  flow: Flow,
  schema: ObjectSchema,
  signal: AbortSignal,
  since?: number,
): Promise<number | undefined> {
  const { readBack } = await flow.destination();
  if (!readBack || schema.key.length === 0) return 0;
  const highest = await highestIn({ flow, readBack, signal }, schema, since).catch((error: unknown) => {
    signal.throwIfAborted();
    const { reason, message, stalled } = flow.problemOf(error);
    flow.log.debug({ object: schema.object, reason }, message);
    return stalled ? 0 : undefined;
  });
  if (canOutrank(highest ?? 0)) return highest;
  throw new Stalled(
    'VariationTooHigh',
    `${schema.object} holds records whose ${schema.recordFields.variation} is above ${HIGHEST_VARIATION}, so it would ignore their changes. Remove them in the destination.`,
  );
}

/**
 * Files and REST calls are staged even if the destination cannot be asked, and under a store that may have been restored.
 * So before a table's first delivery, this looks for records from the future that would outrank its rows.
 */
export async function checkRank(
  flow: Flow,
  { table, message, schema }: { table: TableRow; message: MessageRow; schema: ObjectSchema },
  signal: AbortSignal,
): Promise<void> {
  const { source } = flow.traits;
  if (!isUnranked(source)) return;
  const since = table.lastPublishedAt ? Math.min(table.lastPublishedAt, Date.now()) - CLOCK_SKEW_MS : undefined;
  const highest = await highestHeld(flow, schema, signal, since);
  if (highest === undefined) throw new Transient('Unreadable', `${schema.object} cannot be read back just now.`);
  const future = (Date.now() + CLOCK_SKEW_MS) * 1000;
  if (highest <= future || highest <= message.variation) return;
  await flow.write(async (tx, row) => {
    // The flow's own variations are already ahead of the clock, and cover those records.
    if (message.variation > future && highest <= row.variation) return;
    await updateFlow(tx, flow.name, { variation: Math.max(highest, row.variation) });
    const fix = source.replay === 'Never' ? 'Publish those rows again, then run' : 'Run';
    await openGap(tx, flow.name, table.name, {
      reason: 'Outranked',
      message: `${schema.object} holds records from a clock that was ahead, which outrank the rows taken until now. ${fix}: sluice reload ${flow.name}`,
    });
  });
}

/** The lower bounds of a reader's variations. */
export interface Anchor {
  /** Variations begin above this. */
  floor: number;
  /** The clock in milliseconds. No variation is lower than this time in microseconds. */
  now(): number;
  /** Raises the source's high-water mark. Await it before storing variations up to this one. */
  keep(variation: number): Promise<void>;
}

/** If the destination cannot be read back, the source tells a new store how high the variations were. */
export async function anchorOf(flow: Flow, row: FlowRow, signal: AbortSignal): Promise<Anchor> {
  const anchor: Anchor = { floor: 0, now: () => Date.now(), keep: () => Promise.resolve() };
  const source = await flow.source();
  if ((await flow.destination()).readBack && !source.traceless) return anchor;
  const { highWaterMark } = source;
  if (source.clock) {
    const offset = (await source.clock(signal)) - performance.now();
    anchor.now = () => Math.floor(offset + performance.now());
  }
  if (highWaterMark) {
    if (row.checkpoint === null) anchor.floor = await highWaterMark.read(signal);
    let marked = Math.max(row.variation, anchor.floor);
    anchor.keep = async (variation) => {
      if (variation <= marked) return;
      await highWaterMark.write(variation + MARK_LEAD, signal);
      marked = variation + MARK_LEAD;
    };
  }
  return anchor;
}

/** Waits until what was delivered last can be read back. */
export async function awaitReadable(flow: Flow, { visibilityDelayMs }: ReadBack, signal: AbortSignal): Promise<void> {
  const { last } = await flow.db
    .selectFrom('tables')
    .select(({ fn }) => fn.max<number | null>('lastPublishedAt').as('last'))
    .where('flow', '=', flow.name)
    .executeTakeFirstOrThrow();
  const wait = Math.min((last ?? 0) + visibilityDelayMs - Date.now(), visibilityDelayMs);
  if (wait > 10_000)
    flow.log.info(`Waiting ${Math.ceil(wait / 1000)} s until what was delivered can be read (visibilityDelay)`);
  if (wait > 0) await sleep(wait, signal);
}
