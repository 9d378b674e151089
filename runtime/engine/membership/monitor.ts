import type { IngestionConnection } from '../../../crds/index.js';
import { digest } from '../../model/digest.js';
import type { Problem } from '../../model/errors.js';
import type { Plan } from '../../model/plan.js';
import type { ConnectionReport } from '../../model/status.js';
import { sleep, Task, together, Wakeup } from '../../model/waiting.js';
import { tokenOf } from '../../store/flows.js';
import { deepDigest } from '../settings.js';
import { certificatesIn } from './certificates.js';
import { checkConnection, flowsUsing, pauseAfter, shortestPauseAfter } from './checks.js';

/** Checks each connection when it changes, when its annotation asks, when a flow doubts it, and periodically. */
export class ConnectionMonitor {
  private readonly watched = new Map<string, { version: string; task: Task }>();
  private readonly reports = new Map<string, ConnectionReport>();
  /** On the monotonic clock: when each connection's last check began, and from when a flow needs one. */
  private readonly checkedAt = new Map<string, number>();
  private readonly wantedAt = new Map<string, number>();
  private readonly doubted = new Wakeup();

  constructor(private readonly allowedPaths?: string[]) {}

  report(): ConnectionReport[] {
    return [...this.reports.values()];
  }

  /** What checks that began after `since` have found, if there are such. It asks for more until they pass. */
  problemsSince(connections: string[], since: number): Problem[] | undefined {
    if (performance.now() < since) return undefined;
    const found = connections.map((name) => {
      const isChecked = (this.checkedAt.get(name) ?? -Infinity) >= since;
      const problems = isChecked ? this.reports.get(name)!.services.flatMap(({ problem }) => problem ?? []) : undefined;
      if (problems?.length !== 0) this.wantedAt.set(name, performance.now());
      return problems;
    });
    this.doubted.wake();
    return found.every((problems) => problems !== undefined) ? found.flat() : undefined;
  }

  apply(plan: Plan): void {
    const planned = new Set(plan.connections.map(({ metadata }) => metadata.name));
    for (const name of this.watched.keys()) {
      if (planned.has(name)) continue;
      void this.watched.get(name)!.task.stop();
      for (const known of [this.watched, this.reports, this.checkedAt, this.wantedAt]) known.delete(name);
    }
    for (const connection of plan.connections) {
      const { name, generation } = connection.metadata;
      const uses = flowsUsing(plan, connection).map(({ spec }) => spec);
      const version = digest(generation, tokenOf(connection, 'check'), deepDigest(plan, connection.spec), uses);
      if (this.watched.get(name)?.version === version) continue;
      void this.watched.get(name)?.task.stop();
      this.watched.set(name, {
        version,
        task: new Task(
          (signal) => this.watch(plan, connection, signal),
          () => undefined,
        ),
      });
    }
  }

  stop(): void {
    for (const { task } of this.watched.values()) void task.stop();
  }

  private async watch(plan: Plan, connection: IngestionConnection, signal: AbortSignal): Promise<never> {
    const { name, generation } = connection.metadata;
    for (let isRoutine = false, failures = 0; ; isRoutine = true) {
      const startedAt = performance.now();
      let tlsFiles: ConnectionReport['tlsFiles'];
      const onTlsFile = (path: string, text: string): void => {
        tlsFiles = { ...tlsFiles, [path]: certificatesIn(text) };
      };
      const services = await checkConnection(plan, connection, {
        allowedPaths: this.allowedPaths,
        signal,
        isRoutine,
        onTlsFile,
      });
      signal.throwIfAborted();
      const handledCheck = tokenOf(connection, 'check');
      this.reports.set(name, {
        name,
        generation,
        checkedAt: new Date().toISOString(),
        handledCheck,
        services,
        tlsFiles,
      });
      this.checkedAt.set(name, startedAt);
      failures = services.some(({ problem }) => problem) ? failures + 1 : 0;
      const type = plan.connectors.connection(connection.spec);
      const shortestMs = shortestPauseAfter(type, failures);
      await sleep(shortestMs, signal);
      const isWanted = async (): Promise<boolean> => (this.wantedAt.get(name) ?? -Infinity) > startedAt;
      await together(signal, [
        (stop) => sleep(pauseAfter(type, failures) - shortestMs, stop),
        (stop) => this.doubted.until(isWanted, stop, Infinity),
      ]);
    }
  }
}
