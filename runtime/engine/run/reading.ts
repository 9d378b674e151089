import { PositionGivenUp, PositionLost, type Problem } from '../../model/errors.js';
import type { Reader } from '../../model/source.js';
import { abortable, backoff, scoped, sleep } from '../../model/waiting.js';
import { answerRequest, openRequests, startAfresh, updateFlow } from '../../store/flows.js';
import { reclaimOrphan } from '../../store/orphans.js';
import { definitionOf } from '../../store/rows.js';
import { FLOW_AFTER } from '../../store/states.js';
import { Fenced } from '../../store/store.js';
import { openGap, tablesOf } from '../../store/tables.js';
import { wasRepeating } from '../capture/appending.js';
import { Capture } from '../capture/capture.js';
import { FlowFeed } from '../capture/feed.js';
import type { Holding } from '../observer.js';
import { anchorOf } from '../ranking.js';
import { verificationOf } from '../verify/result.js';
import { finishUp, keepUp } from './jobs.js';

/** A run that ends gives up after this many readers have failed. */
const RUN_ATTEMPTS = 4;
const LONGEST_PAUSE_MS = 10_000;
const CLOSE_TIMEOUT_MS = 3000;

/** Restarts the reader until it succeeds, which a continuous one never does. False if a run that ends gave up. */
export async function read(holding: Holding, continuous: boolean): Promise<boolean> {
  const { flow, observer, signal } = holding;
  for (let failures = 1, pauseMs = 0; ; failures++) {
    let caughtUpAt = Infinity;
    try {
      await readOnce(holding, continuous, () => (caughtUpAt = performance.now()));
      return true;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof Fenced) throw error;
      // A reader that worked for longer than the last pause has met a new failure, so the backoff starts over.
      if (continuous && performance.now() - caughtUpAt > pauseMs) failures = 1;
      if (error instanceof PositionLost) await losePosition(holding, error);
      const problem = flow.problemOf(error);
      await observer.note({ problem });
      if (problem.stalled || failures >= RUN_ATTEMPTS) await refuseRequests(holding, problem, continuous);
      if (!continuous && (problem.stalled || failures >= RUN_ATTEMPTS)) return false;
      pauseMs = backoff(problem.stalled ? failures + 3 : failures, LONGEST_PAUSE_MS);
      await (continuous ? flow.rationing.recover(pauseMs, signal) : sleep(pauseMs, signal));
    }
  }
}

function readOnce(
  { flow, lease, observer, signal }: Holding,
  continuous: boolean,
  onCaughtUp: () => void,
): Promise<void> {
  return scoped(signal, async (scope) => {
    const [source] = await Promise.all([flow.source(), flow.destination()]);
    // Under the lease, so that a pod that has lost it does not disturb the source.
    const { row, tables } = await flow.write(
      async (tx, row) => ({ row, tables: await tablesOf(tx, flow.name) }),
      lease,
    );
    const running = (): Promise<void> => observer.note({ phase: 'Running', problem: undefined });
    const feed = new FlowFeed(flow, {
      lease,
      row,
      scope,
      anchor: await anchorOf(flow, row, scope.signal),
      wasRepeating: await wasRepeating(flow.db, flow.name),
      known: tables.filter(({ phase }) => phase !== 'Refused').map(definitionOf),
      onFacts: (facts) => void observer.note(facts),
      onRows() {
        observer.stagedAt = performance.now();
        if (!scope.signal.aborted) void running();
      },
    });
    observer.feed = feed;
    const starting = source.start(feed);
    try {
      const reader = await abortable(starting, scope.signal);
      const capture = new Capture(flow, lease, feed, reader);
      await (continuous ? flow.rationing.routinely(() => capture.catchUp()) : capture.catchUp());
      // The checkpoint works, so a requested reload need not start afresh.
      await capture.write(async (tx) => {
        await updateFlow(tx, flow.name, FLOW_AFTER.PositionProved);
        await reclaimOrphan(tx, row);
      });
      await running();
      onCaughtUp();
      await (continuous ? keepUp(capture, reader.pollIntervalMs) : finishUp(capture));
    } catch (error) {
      throw scope.signal.aborted ? scope.signal.reason : error;
    } finally {
      scope.abort();
      await close(starting);
      feed.appending.close();
      observer.feed = undefined;
    }
  });
}

async function close(starting: Promise<Reader>): Promise<void> {
  const closing = starting.then((reader) => reader.close());
  await abortable(closing, AbortSignal.timeout(CLOSE_TIMEOUT_MS)).catch(() => undefined);
}

/** Fails open requests, so that no command waits for a broken source. A run that ends answers `publish` itself. */
async function refuseRequests({ flow, lease }: Holding, problem: Problem, continuous: boolean): Promise<void> {
  for (const request of continuous ? await openRequests(flow.db, flow.name, 'publish') : []) {
    await flow.write((tx) => answerRequest(tx, request, { outcome: 'Error' }), lease);
  }
  for (const request of await openRequests(flow.db, flow.name, 'verify')) {
    await flow.write((tx) => answerRequest(tx, request, verificationOf([], problem)), lease);
  }
}

/** Opens a gap on every table. Starts afresh only if the owner agreed, by a reload or by `onGap`. */
async function losePosition({ flow, lease }: Holding, error: PositionLost): Promise<void> {
  const { reason, message } = error;
  const isAutomatic = flow.manifest.spec.onGap === 'Reload' || error instanceof PositionGivenUp;
  const restarted = await flow.write(async (tx, row) => {
    for (const { name } of await tablesOf(tx, flow.name)) await openGap(tx, flow.name, name, { reason, message });
    const allowed = row.mayRestart === 1 || (isAutomatic && !row.afresh);
    if (allowed) await startAfresh(tx, flow.name);
    return allowed;
  }, lease);
  if (!restarted) return;
  flow.log.warn({ reason }, 'The position in the source is lost, so everything is read again');
  throw new Fenced();
}
