import type { IngestionConnection } from '../../../crds/index.js';
import { digest } from '../../model/digest.js';
import type { Plan } from '../../model/plan.js';
import type { ConnectionReport } from '../../model/status.js';
import { sleep, Task } from '../../model/waiting.js';
import { tokenOf } from '../../store/flows.js';
import { deepDigest } from '../settings.js';
import { certificatesIn } from './certificates.js';
import { checkConnection, flowsUsing, pauseAfter } from './checks.js';

/** Checks each connection when it changes, when its annotation asks, and periodically. */
export class ConnectionMonitor {
  private readonly watched = new Map<string, { version: string; task: Task }>();
  private readonly reports = new Map<string, ConnectionReport>();

  constructor(private readonly allowedPaths?: string[]) {}

  report(): ConnectionReport[] {
    return [...this.reports.values()];
  }

  apply(plan: Plan): void {
    const planned = new Set(plan.connections.map(({ metadata }) => metadata.name));
    for (const name of this.watched.keys()) {
      if (planned.has(name)) continue;
      void this.watched.get(name)!.task.stop();
      this.watched.delete(name);
      this.reports.delete(name);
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
      failures = services.some(({ problem }) => problem) ? failures + 1 : 0;
      await sleep(pauseAfter(plan.connectors.connection(connection.spec), failures), signal);
    }
  }
}
