import { BadInput, stopSignal } from '../terminal/exit.js';
import type { TargetOptions } from '../terminal/options.js';
import { openDisplay } from '../terminal/progress.js';
import type { Target } from './target.js';

export async function withTarget<T>(options: TargetOptions, work: (target: Target) => Promise<T>): Promise<T> {
  const { filename, state } = options;
  if (state && !filename) throw new BadInput('--state needs the manifests too: add -f FILE.');
  const session = { display: openDisplay(), signal: stopSignal() };
  const target = filename
    ? await (await import('./local.js')).LocalTarget.open(filename, options, session)
    : await (await import('./cluster.js')).ClusterTarget.open(options, session);
  try {
    return await work(target);
  } finally {
    session.display.close();
    await target.close();
  }
}

/** Runs `work` on every namespace of a cluster that has flows. */
export async function withEveryNamespace<T>(
  options: TargetOptions,
  work: (targets: Target[]) => Promise<T>,
): Promise<T> {
  const session = { display: openDisplay(), signal: stopSignal() };
  try {
    return await work(await (await import('./cluster.js')).ClusterTarget.openAll(options, session));
  } finally {
    session.display.close();
  }
}
