import { beats } from '../../model/beats.js';
import { moveOrderOf } from '../../model/move.js';
import { together } from '../../model/waiting.js';
import { endRun } from '../../store/history.js';
import { sealLeftOpen } from '../../store/outbox.js';
import { notifySubscriber } from '../deliver/notifier.js';
import type { Flow } from '../flow.js';
import { Backlog } from '../footprint/backlog.js';
import { offer } from '../move/leaving.js';
import { type Holding, Observer } from '../observer.js';
import { retire } from './retirement.js';
import { run, runOnSchedule } from './runs.js';

const TEND_MS = 500;
const RESTATE_MS = 2000;

type Job = (holding: Holding) => Promise<unknown>;

/** All that is done by the one pod that holds a flow's lease. It ends only if the flow has nothing more to do. */
export async function hold(flow: Flow, lease: number, suspended: boolean, signal: AbortSignal): Promise<void> {
  const observer = new Observer(flow, lease);
  const holding = { flow, lease, signal, observer };
  const { source, destination } = flow.traits;
  if (flow.manifest.metadata.deletionTimestamp) return retire(holding);
  await observer.note(suspended ? { phase: 'Suspended' } : {});
  const jobs: Job[] = suspended
    ? whileSuspended(flow)
    : [runs, ...(destination.subscriber?.isNotified ? [notifySubscriber] : [])];
  if (!source.footprint) {
    // Only needed without a footprint: a database flow notices a restored store, and reloads.
    await flow.write((tx) => sealLeftOpen(tx, flow.name), lease);
    return perform(holding, flow.pod.once ? jobs : [...jobs, keepStatusStored]);
  }

  const backlog = new Backlog(holding);
  if (flow.pod.once) {
    await perform(holding, jobs);
    if ((suspended || observer.problem) && (await backlog.isExceeded(signal))) await backlog.giveUp();
    return;
  }
  for (;;) {
    await perform(holding, [...jobs, keepStatusStored, tendSource, (scope) => backlog.watch(scope.signal)]);
    if ((await backlog.giveUp()) && !suspended) await backlog.untilRoom();
  }
}

function whileSuspended({ manifest }: Flow): Job[] {
  const { move } = moveOrderOf(manifest);
  return move ? [(holding) => offer(holding, move).then(() => keepStatusStored(holding))] : [];
}

/** The first job to end stops the others. */
async function perform(holding: Holding, jobs: Job[]): Promise<void> {
  const { flow, lease, signal } = holding;
  if (jobs.length === 0) return;
  try {
    await together(
      signal,
      jobs.map((job) => (stop) => job({ ...holding, signal: stop })),
    );
  } finally {
    await flow.write((tx) => endRun(tx, flow.name, 'Interrupted'), lease).catch(() => undefined);
  }
}

/** A change of status that the store refused would otherwise wait for the next, which may never come. */
async function keepStatusStored({ observer, signal }: Holding): Promise<void> {
  for await (const _ of beats(RESTATE_MS, signal)) await observer.note({});
}

function runs(holding: Holding): Promise<void> {
  const { pod, manifest } = holding.flow;
  if (pod.once) return run(holding, 'Once');
  return manifest.spec.schedule ? runOnSchedule(holding) : run(holding, 'Continuous');
}

/** Looks after the source while the flow is suspended, between runs, failing or held up. */
async function tendSource({ flow, observer, signal }: Holding): Promise<void> {
  for await (const _ of beats(TEND_MS, signal)) {
    if (observer.isReading) continue;
    await flow
      .source()
      .then((source) => source.tend?.(signal))
      .catch(() => undefined);
  }
}
