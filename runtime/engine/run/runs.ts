import { problemOf } from '../../model/errors.js';
import { backlog, resetErrors } from '../../store/deliveries.js';
import { answerRequest, openRequests, readFlow, updateFlow } from '../../store/flows.js';
import { beginRun, endRun, iso, type Trigger } from '../../store/history.js';
import { owesReloads } from '../../store/owed.js';
import { closeEvent } from '../../store/recording.js';
import type { FlowRow } from '../../store/rows.js';
import { tablesOf } from '../../store/tables.js';
import { flush } from '../capture/capture.js';
import { pruneDestination } from '../deliver/pruning.js';
import { tendDestination } from '../deliver/tending.js';
import type { Flow } from '../flow.js';
import type { Holding } from '../observer.js';
import { policyOf } from '../policy.js';
import { nextTime } from '../schedule.js';
import { isHeldUp } from '../verify/audits.js';
import { nextRound } from '../verify/rounds.js';
import { read } from './reading.js';

const RECHECK_MS = 30_000;

/** Reads, delivers and records one run. A continuous one never ends. */
export async function run(holding: Holding, trigger: Trigger): Promise<void> {
  const { flow, lease, observer, signal } = holding;
  const requests = await openRequests(flow.db, flow.name, 'publish');
  await flow.write(async (tx) => {
    await beginRun(tx, flow.name, trigger);
    // An interrupted run may have left its publication open, and no later run will end it.
    if (trigger === 'Continuous' && !flow.traits.source.groupingTime) await closeEvent(tx, flow.name);
    // Whatever kept messages in Error may have been mended by the restart or the change that led here.
    await resetErrors(tx, flow.name);
  }, lease);
  flow.pod.sealed.wake();
  flow.work.wake();
  let wasRead = await read(holding, trigger === 'Continuous');
  let delivered = await flush(flow, signal);
  // A delivery may have found that the destination lost an object.
  if (wasRead && (await tablesOf(flow.db, flow.name, 'Pending')).some(({ problem }) => problem === null)) {
    wasRead = await read(holding, false);
    delivered = await flush(flow, signal);
  }
  await pruneDestination(flow, lease, signal);
  await tendDestination(flow, signal);
  const unfinished = (await tablesOf(flow.db, flow.name)).some(
    ({ phase, problem }) => phase !== 'Live' || problem !== null,
  );
  const isStale = await owesReloads(flow.db, flow.name);
  const outcome = wasRead && delivered && !unfinished && !isStale ? 'Complete' : 'Error';
  await flow.write(async (tx) => {
    await endRun(tx, flow.name, outcome);
    await closeEvent(tx, flow.name, { failed: outcome === 'Error' });
    await updateFlow(tx, flow.name, { scheduledUntil: Date.now() });
    for (const request of requests) await answerRequest(tx, request, { outcome });
  }, lease);
  flow.pod.published.wake();
  await observer.note({ phase: 'Idle' });
}

export async function runOnSchedule(holding: Holding): Promise<never> {
  const { flow, observer, signal } = holding;
  const { schedule, timeZone } = flow.manifest.spec;
  let checkAt = 0;
  let loadsAt = 0;
  let nextRunAt = 0;
  let verifyAt = Infinity;

  const retryAt = async (): Promise<number> => performance.now() + (await flow.rationing.pauseMs(RECHECK_MS));
  const due = async (): Promise<Trigger | undefined> => {
    const row = await readFlow(flow.db, flow.name);
    nextRunAt = nextTime(schedule, timeZone, await scheduledUntil(holding, row));
    if ((await openRequests(flow.db, flow.name, 'publish')).length > 0) return 'Request';
    if (nextRunAt <= Date.now()) return 'Schedule';
    if ((await openRequests(flow.db, flow.name, 'verify')).length > 0) return 'Verify';
    const last = await flow.db.selectFrom('runs').select('outcome').where('id', '=', row.run).executeTakeFirst();
    if (last?.outcome === 'Running' || last?.outcome === 'Interrupted') return 'Resume';
    if (performance.now() >= loadsAt && (row.afresh || (await hasLoads(flow)))) return 'Reload';
    verifyAt = await nextVerifyRun(holding);
    if (verifyAt <= Date.now() && performance.now() >= loadsAt) return 'Verify';
    if (performance.now() >= checkAt)
      checkAt = (await flow.rationing.routinely(() => check(holding))) ? Infinity : await retryAt();
    await observer.note({ phase: 'Idle', nextRunAt: Number.isFinite(nextRunAt) ? iso(nextRunAt) : undefined });
    return undefined;
  };

  const patienceMs = (): number => {
    const untilVerify = Math.max(verifyAt - Date.now(), loadsAt - performance.now());
    return Math.min(nextRunAt - Date.now(), untilVerify, RECHECK_MS);
  };

  for (;;) {
    const trigger = await flow.work.until(due, signal, patienceMs);
    await observer.note({ nextRunAt: undefined });
    const isRetry = trigger === 'Reload' && loadsAt > 0;
    await (isRetry ? flow.rationing.routinely(() => run(holding, trigger)) : run(holding, trigger));
    checkAt = Infinity;
    loadsAt = observer.problem || (await hasLoads(flow)) ? await retryAt() : 0;
  }
}

/** After the clock was set back, the schedule goes on from the present. */
async function scheduledUntil({ flow, lease }: Holding, row: FlowRow): Promise<number> {
  const now = Date.now();
  if (row.scheduledUntil <= now) return row.scheduledUntil;
  await flow.write((tx) => updateFlow(tx, flow.name, { scheduledUntil: now }), lease);
  return now;
}

/** When to start a run for verifying. Only verify.schedule starts one; the weekly round waits for the next run. */
async function nextVerifyRun({ flow, lease }: Holding): Promise<number> {
  const { due, at } = await nextRound(flow, lease);
  if (!policyOf(flow)?.schedule) return Infinity;
  return due ? 0 : at;
}

async function hasLoads(flow: Flow): Promise<boolean> {
  const waiting = await tablesOf(flow.db, flow.name, 'Pending', 'Sweeping');
  if (waiting.length === 0 || (await backlog(flow.db, flow.name)).Error > 0) return false;
  for (const table of waiting) if (!(await isHeldUp(flow, table))) return true;
  return false;
}

/** Checks the source ahead of the first run, so that the status shows a problem early. */
async function check({ flow, observer, signal }: Holding): Promise<boolean> {
  const [error] = await Promise.all([flow.source(), flow.destination()])
    .then(([source]): Promise<unknown[]> => source.check(signal))
    .catch((fault: unknown) => [fault]);
  signal.throwIfAborted();
  await observer.note({ problem: error === undefined ? undefined : problemOf(error) });
  return error === undefined;
}
