import { endRun } from '../store/history.js';
import type { Flow } from './flow.js';
import { Observer } from './observer.js';
import { type Holding } from './reading.js';
import { retire } from './retirement.js';
import { run, runOnSchedule } from './runs.js';
import { sleep, together } from './waiting.js';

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
  const tasks = [runs, ...(spec.destination.rest?.notifyUrl ? [notify] : []), ...(flow.pod.once ? [] : [tendSource])];
  try {
    await together(
      signal,
      tasks.map((task) => (stop) => task({ ...holding, signal: stop })),
    );
  } finally {
    await flow.write((tx) => endRun(tx, flow.name, 'Interrupted'), lease).catch(() => undefined);
  }
}

function runs(holding: Holding): Promise<void> {
  const { pod, manifest } = holding.flow;
  if (pod.once) return run(holding, 'Once');
  return manifest.spec.schedule ? runOnSchedule(holding) : run(holding, 'Continuous');
}

async function notify({ flow, observer, signal }: Holding): Promise<void> {
  return (await import('../hub/notifier.js')).notifySubscriber(flow, observer, signal);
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
