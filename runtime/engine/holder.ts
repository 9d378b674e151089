import { problemOf } from '../errors.js';
import { closeEvent } from '../hub/recording.js';
import { backlog, resetErrors } from '../store/deliveries.js';
import { answerRequest, forgetFlow, openRequests, readFlow, updateFlow } from '../store/flows.js';
import { beginRun, endRun, iso, type Trigger } from '../store/history.js';
import { releaseObjects } from '../store/origins.js';
import { sealOpen } from '../store/outbox.js';
import { tablesOf } from '../store/tables.js';
import { flush } from './capture.js';
import type { Flow } from './flow.js';
import { Observer } from './observer.js';
import { type Holding, read } from './reading.js';
import { nextTime } from './schedule.js';
import { backoff, scoped, sleep, together } from './waiting.js';

/** A deleted flow's slot goes after this long even if its messages have not: they are safe in the store. */
const DRAIN_MS = 20_000;
const RECHECK_MS = 30_000;
const TEND_MS = 3000;

/** All that is done by the one pod that holds a flow's lease. It ends only if the flow has nothing more to do. */
export async function hold(flow: Flow, lease: number, suspended: boolean, signal: AbortSignal): Promise<void> {
  const holding = { flow, lease, signal, observer: new Observer(flow, lease) };
  const { metadata, spec } = flow.manifest;
  if (metadata.deletionTimestamp) return retire(holding);
  if (suspended) {
    await holding.observer.note({ phase: 'Suspended' });
    return flow.pod.once ? undefined : tendSource(holding);
  }
  await holding.observer.note({});
  const runs = (stop: AbortSignal): Promise<void> => {
    if (flow.pod.once) return run({ ...holding, signal: stop }, 'Once');
    return spec.schedule
      ? runOnSchedule({ ...holding, signal: stop })
      : run({ ...holding, signal: stop }, 'Continuous');
  };
  const notify = async (stop: AbortSignal): Promise<void> =>
    (await import('../hub/notifier.js')).notifySubscriber(flow, holding.observer, stop);
  try {
    const tend = (stop: AbortSignal): Promise<void> => tendSource({ ...holding, signal: stop });
    const besides = [...(spec.destination.rest?.notifyUrl ? [notify] : []), ...(flow.pod.once ? [] : [tend])];
    await together(signal, [runs, ...besides]);
  } finally {
    await flow.write((tx) => endRun(tx, flow.name, 'Interrupted'), lease).catch(() => undefined);
  }
}

async function run(holding: Holding, trigger: Trigger): Promise<void> {
  const { flow, lease, observer, signal } = holding;
  const requests = await openRequests(flow.db, flow.name, 'publish');
  await flow.write(async (tx) => {
    await beginRun(tx, flow.name, trigger);
    // An interrupted run may have left its publication open, and no later run will end it.
    if (trigger === 'Continuous' && !flow.manifest.spec.source.rest) await closeEvent(tx, flow.name);
    // Whatever kept messages in Error may have been mended by the restart or the change that led here.
    await resetErrors(tx, flow.name);
  }, lease);
  flow.pod.sealed.ring();
  flow.work.ring();
  let wasRead = await read(holding, trigger === 'Continuous');
  let delivered = await flush(flow, signal);
  // A delivery may have found that the destination lost an object.
  if (wasRead && (await tablesOf(flow.db, flow.name, 'Pending')).some(({ problem }) => problem === null)) {
    wasRead = await read(holding, false);
    delivered = await flush(flow, signal);
  }
  const unfinished = (await tablesOf(flow.db, flow.name)).some(({ phase }) => phase !== 'Live');
  const outcome = wasRead && delivered && !unfinished ? 'Complete' : 'Error';
  await flow.write(async (tx) => {
    await endRun(tx, flow.name, outcome);
    await closeEvent(tx, flow.name, outcome === 'Error');
    await updateFlow(tx, flow.name, { scheduledUntil: Date.now() });
    for (const request of requests) await answerRequest(tx, request, { outcome });
  }, lease);
  flow.pod.published.ring();
  await observer.note({ phase: 'Idle' });
}

async function runOnSchedule(holding: Holding): Promise<never> {
  const { flow, observer, signal } = holding;
  const { schedule, timeZone } = flow.manifest.spec;
  let checkAt = 0;
  let loadsAt = 0;
  let nextRunAt = 0;

  const due = async (): Promise<Trigger | undefined> => {
    const row = await readFlow(flow.db, flow.name);
    nextRunAt = nextTime(schedule, timeZone, Math.min(row.scheduledUntil, Date.now()));
    if ((await openRequests(flow.db, flow.name, 'publish')).length > 0) return 'Request';
    if (nextRunAt <= Date.now()) return 'Schedule';
    if ((await openRequests(flow.db, flow.name, 'verify')).length > 0) return 'Verify';
    const last = await flow.db.selectFrom('runs').select('outcome').where('id', '=', row.run).executeTakeFirst();
    if (last?.outcome === 'Running' || last?.outcome === 'Interrupted') return 'Resume';
    if (performance.now() >= loadsAt && (row.afresh || (await hasLoads(flow)))) return 'Reload';
    if (performance.now() >= checkAt) checkAt = (await check(holding)) ? Infinity : performance.now() + RECHECK_MS;
    await observer.note({ phase: 'Idle', nextRunAt: Number.isFinite(nextRunAt) ? iso(nextRunAt) : undefined });
    return undefined;
  };

  for (;;) {
    const trigger = await flow.work.until(due, signal, () => Math.min(nextRunAt - Date.now(), RECHECK_MS));
    await observer.note({ nextRunAt: undefined });
    await run(holding, trigger);
    checkAt = Infinity;
    loadsAt = observer.problem || (await hasLoads(flow)) ? performance.now() + RECHECK_MS : 0;
  }
}

async function hasLoads(flow: Flow): Promise<boolean> {
  const waiting = await tablesOf(flow.db, flow.name, 'Pending', 'Sweeping');
  return waiting.length > 0 && (await backlog(flow.db, flow.name)).Error === 0;
}

/** Shows what would fail the first run, rather than looking well until then. */
async function check({ flow, observer, signal }: Holding): Promise<boolean> {
  const [error] = await Promise.all([flow.source(), flow.destination()])
    .then(([source]): Promise<unknown[]> => source.check(signal))
    .catch((fault: unknown) => [fault]);
  signal.throwIfAborted();
  await observer.note({ problem: error === undefined ? undefined : problemOf(error) });
  return error === undefined;
}

async function retire({ flow, lease, observer, signal }: Holding): Promise<void> {
  await observer.note({ phase: 'Deleting' });
  await flow.write(async (tx) => {
    await sealOpen(tx, flow.name, 'Flush');
    await closeEvent(tx, flow.name);
    await resetErrors(tx, flow.name);
  }, lease);
  await scoped(signal, (scope) => Promise.race([flush(flow, scope.signal), sleep(DRAIN_MS, scope.signal)]));
  for (let failures = 1; flow.manifest.spec.deletionPolicy === 'Delete'; failures++) {
    try {
      await (await flow.source()).drop?.(signal);
      await flow.write((tx) => forgetFlow(tx, flow.name), lease);
      break;
    } catch (error) {
      signal.throwIfAborted();
      await observer.note({ problem: flow.problemOf(error) });
      await sleep(backoff(failures, 10_000), signal);
    }
  }
  await flow.write((tx) => releaseObjects(tx, flow.name), lease);
  await flush(flow, signal);
  await observer.note({ phase: 'Deleted', problem: undefined });
}

/** Looks after the source while the flow is suspended, between runs or failing. */
async function tendSource({ flow, observer, signal }: Holding): Promise<never> {
  for (;;) {
    await sleep(TEND_MS, signal);
    if (observer.isReading) continue;
    const tending = flow.source().then((source) => source.tend?.(signal));
    const facts = await tending.catch(() => undefined);
    if (facts) await observer.note(facts);
  }
}
