import type { OnWait } from '../../model/allowance.js';
import { digest } from '../../model/digest.js';
import { groupBy } from '../../model/lists.js';
import type { VerificationSummary } from '../../model/status.js';
import { dropBookmarks } from '../../store/bookmarks.js';
import { readFlow, updateFlow } from '../../store/flows.js';
import { type Db, definitionOf, parsed, type TableRow } from '../../store/rows.js';
import { changeTable } from '../../store/tables.js';
import { dueTables, hasTables, markDue, type Scope } from '../../store/verdicts.js';
import type { Capture } from '../capture/capture.js';
import type { Flow } from '../flow.js';
import { type Policy, policyOf } from '../policy.js';
import { nextTime } from '../schedule.js';
import { Pace } from './pace.js';
import { blank, endedWith, NOTHING, type TableVerification, totalOf, type Totals } from './result.js';

const HOUR_MS = 3_600_000;
const WEEK_MS = 168 * HOUR_MS;
/** Tables are compared in batches of about this size, each with one wait for the destination. */
const BATCH = { rows: 1_000_000, tables: 200 };

/** A round is one scheduled verification. Its state is in the store, so that any pod goes on with it. */
interface Rounds {
  /** When the last round over all tables began, or else when the flow was first seen. */
  since: number;
  isFirst?: boolean;
  /** The rounds since then, each over the tables that were not proven equal. */
  retries: number;
  /** Set while a round is under way. */
  totals?: Totals;
}

export const isUnderWay = (rounds: string | null): boolean => parsed<Rounds>(rounds)?.totals !== undefined;

export type Due = Scope | 'UnderWay';

/** The round that is due now, if any, and when the next one over all tables is. */
export async function nextRound(flow: Flow, lease: number): Promise<{ due?: Due; at: number }> {
  const policy = policyOf(flow);
  const row = await readFlow(flow.db, flow.name);
  let rounds = parsed<Rounds>(row.rounds);
  if (!policy) {
    if (rounds) await flow.write((tx) => forgetRounds(tx, flow), lease);
    return { at: Infinity };
  }
  // A time in the future shows that the clock was set back.
  if (!rounds || rounds.since > Date.now()) {
    const fresh = (rounds = { ...(rounds ?? { isFirst: true, retries: 0 }), since: Date.now() });
    await flow.write((tx) => save(tx, flow, fresh), lease);
  }
  const at = regularTime(flow, policy, rounds);
  if (rounds.totals) return { due: 'UnderWay', at };
  if (at <= Date.now()) return { due: 'All', at };
  // A flow with its own verify.schedule reads the source only at those times, so it gets no retries.
  const mayRetry = !policy.schedule && hasRested(rounds, parsed(row.verification));
  return { due: mayRetry && (await hasTables(flow.db, flow.name, 'Unproven')) ? 'Unproven' : undefined, at };
}

/** When the next round is due. An offset for each flow spreads first rounds over half a week, later ones over hours. */
function regularTime({ manifest, context }: Flow, { schedule }: Policy, { since, isFirst }: Rounds): number {
  if (schedule) return nextTime(schedule, manifest.spec.timeZone, since);
  const fraction = Buffer.from(digest(context.flowId), 'base64url').readUInt32BE() / 2 ** 32;
  return since + WEEK_MS - Math.round(fraction * (isFirst ? WEEK_MS / 2 : 6 * HOUR_MS));
}

function hasRested({ retries }: Rounds, last: VerificationSummary | undefined): boolean {
  const rested = last ? Date.now() - Date.parse(last.endedAt) : Infinity;
  return rested < 0 || rested >= Math.min(2 ** retries, 24) * HOUR_MS;
}

export interface Turn {
  /** Aborting it stops the round at once. */
  signal: AbortSignal;
  /** Called whenever progress has been stored. */
  onSaved: () => void;
  onWait?: OnWait;
}

/** Begins the round if it has not begun, and takes it one batch further. Returns whether more is left. */
export async function advanceRound(capture: Capture, due: Due, turn: Turn): Promise<boolean> {
  const { flow } = capture;
  if (due !== 'UnderWay') {
    if (!(await hasTables(flow.db, flow.name, due)) && due !== 'All') return false;
    await beginRound(capture, due);
  }
  const waiting = await dueTables(flow.db, flow.name);
  const batch = batchOf(waiting);
  const results = batch.length > 0 ? await flow.rationing.inTurn(() => verifyBatch(capture, batch, turn), turn) : [];
  const isLast = batch.length === waiting.length;
  const totals = await capture.write(async (tx, row) => {
    for (const { name, problem, remaining } of results) {
      await changeTable(tx, flow.name, name, { verdict: problem || remaining > 0 ? 'Unknown' : null });
      if (!problem) await dropBookmarks(tx, flow.name, name);
    }
    const rounds = parsed<Rounds>(row.rounds)!;
    const sum = totalOf([rounds.totals!, ...results]);
    await save(tx, flow, { ...rounds, totals: isLast ? undefined : sum });
    if (isLast) await updateFlow(tx, flow.name, { verification: JSON.stringify(endedWith(sum)) });
    return sum;
  });
  if (isLast) logVerification(flow, endedWith(totals));
  else turn.onSaved();
  return !isLast;
}

export function logVerification(flow: Flow, summary: VerificationSummary): void {
  flow.log[summary.differences > 0 || summary.problem ? 'warn' : 'info'](summary, 'Verified');
}

function beginRound(capture: Capture, scope: Scope): Promise<void> {
  const { flow } = capture;
  flow.log.info({ tables: scope }, 'Verifying');
  return capture.write(async (tx, row) => {
    const last = parsed<Rounds>(row.rounds)!;
    const rounds = scope === 'All' ? { since: Date.now(), retries: 0 } : { ...last, retries: last.retries + 1 };
    await save(tx, flow, { ...rounds, totals: NOTHING });
    await markDue(tx, flow.name, scope);
  });
}

/** Tables that share an object stay together, so that it is read back once. */
function batchOf(waiting: TableRow[]): TableRow[] {
  const batch: TableRow[] = [];
  let rows = 0;
  for (const sharing of groupBy(waiting, (table) => definitionOf(table).object).values()) {
    if (rows >= BATCH.rows || batch.length >= BATCH.tables) break;
    batch.push(...sharing);
    for (const { loadRows } of sharing) rows += loadRows;
  }
  return batch;
}

async function verifyBatch(
  capture: Capture,
  batch: TableRow[],
  { signal, onSaved, onWait }: Turn,
): Promise<TableVerification[]> {
  const { flow } = capture;
  const { verify } = await import('./verify.js');
  const pace = Pace.of(flow.traits.source.footprint!.connectionRef.name);
  const scheduled = { tables: new Set(batch.map(({ name }) => name)), pace, onSaved, onWait };
  const { repair } = policyOf(flow)!;
  return verify({ flow, capture, repair, scheduled, signal, onProgress: () => undefined }).catch((error: unknown) => {
    signal.throwIfAborted();
    return batch.map((table) => ({ ...blank(table), problem: flow.problemOf(error) }));
  });
}

function save(tx: Db, flow: Flow, rounds: Rounds): Promise<void> {
  return updateFlow(tx, flow.name, { rounds: JSON.stringify(rounds) });
}

async function forgetRounds(tx: Db, flow: Flow): Promise<void> {
  await updateFlow(tx, flow.name, { rounds: null });
  await dropBookmarks(tx, flow.name);
}
