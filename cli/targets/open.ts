import { BadInput, stopSignal } from '../terminal/exit.js';
import type { TargetOptions } from '../terminal/options.js';
import { openDisplay } from '../terminal/progress.js';
import type { Session, Target } from './target.js';

export async function withTarget<T>(options: TargetOptions, work: (target: Target) => Promise<T>): Promise<T> {
  const { filename, state } = options;
  if (state && !filename) throw new BadInput('--state needs the manifests too: add -f FILE.');
  return inSession(async (session) => {
    const target = filename
      ? await (await import('./local.js')).LocalTarget.open(filename, options, session)
      : await (await import('./cluster.js')).ClusterTarget.open(options, session);
    try {
      return await work(target);
    } finally {
      await target.close();
    }
  });
}

/** Runs `work` on every namespace of a cluster that has flows. */
export function withEveryNamespace<T>(options: TargetOptions, work: (targets: Target[]) => Promise<T>): Promise<T> {
  return inSession(async (session) => {
    const { ClusterTarget } = await import('./cluster.js');
    return work(await ClusterTarget.openAll(options, session));
  });
}

async function inSession<T>(work: (session: Session) => Promise<T>): Promise<T> {
  const display = openDisplay();
  try {
    return await work({ display, signal: stopSignal() });
  } finally {
    display.close();
  }
}
