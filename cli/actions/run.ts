import { loadPlan } from '../../runtime/plan/plan.js';
import { runPublisher } from '../../runtime/publisher.js';
import { FAILED, stopSignal } from '../terminal/exit.js';
import { type Address, allowedPathsOf, type TargetOptions } from '../terminal/options.js';
import { loadsOf, openDisplay } from '../terminal/progress.js';
import { limitGarbage, optimizeLater } from './tuning.js';

interface RunOptions extends TargetOptions {
  filename: string[];
  state: string;
  once?: boolean;
  listen?: Address;
  logLevel: string;
}

const LINGER_MS = 1000;

export async function run(options: RunOptions): Promise<void> {
  limitGarbage();
  optimizeLater();
  const display = openDisplay(options.logLevel);
  try {
    const undone = await runPublisher({
      load: () => loadPlan(options.filename, options),
      watch: options.filename,
      stateDir: options.state,
      once: options.once ?? false,
      listen: options.listen,
      allowedPaths: allowedPathsOf(options),
      log: display.log,
      signal: stopSignal(),
      onReport: display.onTerminal ? (report) => display.show(loadsOf(report)) : undefined,
    });
    for (const fault of undone) display.log.error(fault);
    if (undone.length > 0) process.exitCode = FAILED;
  } finally {
    display.close();
    // All is stored by now. A connection or timer that was left behind must not keep the process from ending.
    setTimeout(() => process.exit(), LINGER_MS).unref();
  }
}
