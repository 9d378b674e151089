import { untilBeat } from '../../model/beats.js';
import { sleep, together } from '../../model/waiting.js';
import { answerRequest, openRequests } from '../../store/flows.js';
import { owesReloads } from '../../store/owed.js';
import type { TableRow } from '../../store/rows.js';
import { tablesOf } from '../../store/tables.js';
import type { Capture } from '../capture/capture.js';
import { pruneDestination } from '../deliver/pruning.js';
import { tendDestination } from '../deliver/tending.js';
import { hasChunks } from '../load/chunks.js';
import { retryFailedRows, watchFailedRows } from '../load/failed-rows.js';
import { beginLoads, TableRetries } from '../load/loads.js';
import { isHeldUp, isLoading, obeyMarkers, sweepTables, verifyRequested } from '../verify/audits.js';
import { roundOfRun, takeTurn, verifyOnSchedule } from '../verify/self-check.js';

/** How long a job sleeps if not woken. The member wakes a flow that has work, so this is only a safety net. */
export const WHEN_WOKEN = 60_000;
const FOLLOW_MS = 2000;

/** What a continuous flow does beside capturing. It never ends. */
export function keepUp(capture: Capture, pollIntervalMs: number | undefined): Promise<void> {
  const { flow } = capture;
  const retries = new TableRetries(capture);
  let pruneAt = 0;
  const audits = async (): Promise<void> => {
    await sweepTables(capture, retries);
    await obeyMarkers(capture);
    await verifyRequested(capture, retries);
    if (performance.now() < pruneAt) return;
    await pruneDestination(flow, capture.lease, capture.signal);
    pruneAt = performance.now() + WHEN_WOKEN / 2;
  };
  const loads = async (): Promise<void> => {
    await beginLoads(capture, retries);
    await retryFailedRows(capture);
  };
  const poll = async (signal: AbortSignal): Promise<never> => {
    if (flow.traits.source.topic) return flow.pod.published.repeat(() => capture.catchUp(), signal, pollIntervalMs);
    for (;;) {
      await capture.pause(await flow.rationing.pauseMs(pollIntervalMs ?? untilBeat(FOLLOW_MS)), signal);
      await flow.rationing.routinely(() => (pollIntervalMs === undefined ? capture.follow() : capture.catchUp()));
    }
  };
  // Failing the feed stops the other jobs even in the middle of a step.
  const job = (work: (signal: AbortSignal) => Promise<unknown>) => (signal: AbortSignal) =>
    work(signal).catch((error: unknown) => {
      capture.feed.fail(error);
      throw error;
    });
  const whenWoken = (work: () => Promise<unknown>) => (signal: AbortSignal) =>
    flow.work.repeat(work, signal, WHEN_WOKEN);
  const failedRows = (signal: AbortSignal): Promise<void> => watchFailedRows(capture, signal);
  const selfCheck = (signal: AbortSignal): Promise<never> => verifyOnSchedule(capture, retries, signal);
  const tend = async (signal: AbortSignal): Promise<never> => {
    for (;;) {
      await sleep(WHEN_WOKEN / 2, signal);
      await tendDestination(flow, signal);
    }
  };
  const jobs = [
    poll,
    tend,
    failedRows,
    selfCheck,
    whenWoken(loads),
    whenWoken(() => publishNow(capture)),
    whenWoken(audits),
  ];
  return together(capture.signal, jobs.map(job));
}

async function publishNow(capture: Capture): Promise<void> {
  const requests = await openRequests(capture.flow.db, capture.flow.name, 'publish');
  if (requests.length === 0) return;
  await capture.catchUp(true);
  const reloaded = await awaitReloads(capture);
  const { delivered } = await capture.settle();
  const isUnread = (await tablesOf(capture.flow.db, capture.flow.name, 'Live')).some(({ problem }) => problem !== null);
  const outcome = delivered && reloaded && !isUnread ? 'Complete' : 'Error';
  await capture.write(async (tx) => {
    for (const request of requests) await answerRequest(tx, request, { outcome });
  });
}

/** Waits for the reloads that are closing a gap now. False if one of them cannot go on. */
async function awaitReloads({ flow, signal }: Capture): Promise<boolean> {
  const gaps = new Map((await unfinished(flow)).flatMap(({ name, gap }) => (gap === null ? [] : [[name, gap]])));
  while (gaps.size > 0) {
    const open = (await unfinished(flow)).filter(({ name, gap }) => gaps.get(name) === gap);
    if (open.length === 0) break;
    for (const table of open) if (table.problem !== null || (await isHeldUp(flow, table))) return false;
    await sleep(100, signal);
  }
  return true;
}

function unfinished(flow: Capture['flow']): Promise<TableRow[]> {
  return tablesOf(flow.db, flow.name, 'Pending', 'Loading', 'Delivering', 'Sweeping');
}

async function finishLoads(capture: Capture, retries: TableRetries): Promise<void> {
  const { flow, signal } = capture;
  for (let more = (await unfinished(flow)).length > 0; more;) {
    await beginLoads(capture, retries);
    await flow.progress.until(async () => !(await hasChunks(flow)), signal);
    await capture.settle();
    await sweepTables(capture, retries);
    more = await isLoading(capture, retries);
    if (more) await sleep(100, signal);
  }
}

/** What a run that ends does after its first catch-up: every load, sweep and verification that can be finished. */
export async function finishUp(capture: Capture): Promise<void> {
  const { flow } = capture;
  const retries = new TableRetries(capture);
  await retryFailedRows(capture);
  await finishLoads(capture, retries);
  // Only once, since a busy source may owe another after each.
  if (await owesReloads(flow.db, flow.name)) {
    await capture.catchUp(true);
    await finishLoads(capture, retries);
  }
  await obeyMarkers(capture);
  const round = await roundOfRun(capture);
  await verifyRequested(capture, retries);
  if (!round) return;
  await takeTurn(capture, round);
  // The run counts for the scheduled times that have passed meanwhile.
  await capture.catchUp();
  await verifyRequested(capture, retries);
}
