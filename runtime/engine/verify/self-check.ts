import { sleep, together } from '../../model/waiting.js';
import { openRequests, readFlow } from '../../store/flows.js';
import { tablesOf } from '../../store/tables.js';
import { hasTables } from '../../store/verdicts.js';
import type { Capture } from '../capture/capture.js';
import type { Flow } from '../flow.js';
import type { TableRetries } from '../load/loads.js';
import { policyOf } from '../policy.js';
import { nextTime } from '../schedule.js';
import { isLoading } from './audits.js';
import { advanceRound, type Due, nextRound } from './rounds.js';

/** How soon a clock that has jumped is noticed. */
const LOOK_MS = 15_000;
const SHORTEST_TURN_MS = 10_000;
const USUAL_TURN_MS = 60_000;
/** How long a run waits for an allowance to permit one call. */
const LONGEST_WAIT_MS = 60_000;

/** Carries out a continuous flow's scheduled verifications, beside all else that it does. */
export async function verifyOnSchedule(capture: Capture, retries: TableRetries, signal: AbortSignal): Promise<never> {
  for (;;) {
    const { due, at } = await nextRound(capture.flow, capture.lease);
    if (!due) await sleep(policyOf(capture.flow) ? untilLook(at) : Infinity, signal);
    else if (await isLoading(capture, retries)) await sleep(1000, signal);
    else await advanceRound(capture, due, { signal, onSaved: () => undefined });
  }
}

const untilLook = (at: number): number => Math.min(Math.max(at - Date.now(), 1), LOOK_MS);

/** The round for a run that ends. With `--once` differences fail the run, so differing tables are checked again. */
export async function roundOfRun({ flow, lease }: Capture): Promise<Due | undefined> {
  const { due } = await nextRound(flow, lease);
  if (due || !flow.pod.once || !policyOf(flow)) return due;
  return (await hasTables(flow.db, flow.name, 'Differing')) ? 'Differing' : undefined;
}

/** Works on a round until it ends, time or an allowance runs out, or other work is requested. The next run goes on. */
export async function takeTurn(capture: Capture, due: Due): Promise<void> {
  const { flow } = capture;
  const served = new Set((await openRequests(flow.db, flow.name, 'publish')).map(({ id }) => id));
  const endsAt = performance.now() + (await turnMs(flow, served.size > 0));
  const timeIsUp = new AbortController();
  const onWait = (ms: number): void => {
    if (ms > LONGEST_WAIT_MS || performance.now() + ms > endsAt) timeIsUp.abort();
  };
  const onSaved = (): void => onWait(0);
  const work = async (signal: AbortSignal): Promise<void> => {
    for (let next = due; await advanceRound(capture, next, { signal, onSaved, onWait }); next = 'UnderWay')
      signal.throwIfAborted();
  };
  const reloads = (await tablesOf(flow.db, flow.name, 'Pending')).length;
  const isWanted = async (): Promise<boolean> =>
    (await openRequests(flow.db, flow.name, 'verify')).length > 0 ||
    (await openRequests(flow.db, flow.name, 'publish')).some(({ id }) => !served.has(id)) ||
    (await tablesOf(flow.db, flow.name, 'Pending')).length > reloads;
  await together(AbortSignal.any([capture.signal, timeIsUp.signal]), [
    work,
    (signal) => flow.work.until(isWanted, signal),
  ]).catch((error: unknown) => {
    if (error !== timeIsUp.signal.reason) throw error;
  });
}

/** How long a run may verify. A flow that runs rarely gets longer, so that a large source is still finished. */
async function turnMs(flow: Flow, isAwaited: boolean): Promise<number> {
  const { schedule, timeZone } = flow.manifest.spec;
  const idleMs = Date.now() - (await readFlow(flow.db, flow.name)).scheduledUntil;
  const share = isAwaited ? USUAL_TURN_MS : Math.max(idleMs / 10, USUAL_TURN_MS);
  if (flow.pod.once) return share;
  const untilNextRun = Math.max(nextTime(schedule, timeZone, Date.now()) - Date.now(), SHORTEST_TURN_MS);
  return policyOf(flow)?.schedule && !isAwaited ? untilNextRun : Math.min(share, untilNextRun);
}
