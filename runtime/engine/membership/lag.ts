import type { PublicationFlow } from '../../../crds/index.js';
import type { FlowReport } from '../../model/status.js';
import type { Progress } from '../../store/progress.js';
import { nextTime } from '../schedule.js';

/** Of the changes that are staged and not yet delivered. Both are Infinity if there are none. */
export interface Waiting {
  committedAt: number;
  stagedAt: number;
}

/** Lag counts from the last moment up to which the destination is known to be complete, so it grows if anything stops. */
export function lagOf(
  { spec }: PublicationFlow,
  progress: Progress | undefined,
  waiting: Waiting,
  maxDelayMs: number,
): Pick<FlowReport, 'lagSeconds' | 'overdueSeconds'> {
  if (!progress) return {};
  const { wholeAt, cycleMs = 0 } = progress;
  const secondsSince = (time: number): number => Math.max(0, Date.now() - time) / 1000;
  const nextRead = (spec.schedule ? nextRun(spec, wholeAt) : wholeAt) + cycleMs;
  // Between its runs or polls, a flow is meant to leave changes in the source.
  const nextDelivery = spec.schedule || cycleMs > 0 ? waiting.stagedAt : waiting.committedAt;
  return {
    lagSeconds: secondsSince(Math.min(wholeAt, waiting.committedAt)),
    overdueSeconds: secondsSince(Math.min(nextRead, nextDelivery) + maxDelayMs),
  };
}

function nextRun({ schedule, timeZone }: PublicationFlow['spec'], after: number): number {
  try {
    return nextTime(schedule, timeZone, after);
  } catch {
    // A schedule that is not valid excuses nothing.
    return after;
  }
}
