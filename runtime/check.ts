import type { Logger } from 'pino';
import { checkConnection } from './connections/checks.js';
import { openDestination } from './destinations/open.js';
import { type Problem, problemOf } from './errors.js';
import { flowContext } from './plan/context.js';
import type { Plan } from './plan/plan.js';
import { openSource } from './sources/open.js';
import type { ServiceCheck } from './status.js';

export interface CheckOptions {
  log: Logger;
  signal: AbortSignal;
  allowedPaths?: string[];
}

export interface CheckReport {
  connections: { name: string; services: ServiceCheck[] }[];
  flows: { name: string; problems: Problem[] }[];
}

/** Runs every connection's check and every source's. It changes nothing, and needs no store. */
export async function checkPlan(plan: Plan, options: CheckOptions): Promise<CheckReport> {
  const connections = plan.connections.map(async (connection) => ({
    name: connection.metadata.name,
    services: await checkConnection(plan, connection, options),
  }));
  const flows: CheckReport['flows'] = [];
  for (const flow of plan.flows) {
    const context = flowContext(plan, flow, options);
    const checkSource = async (): Promise<unknown[]> => {
      const source = await openSource(context);
      return source.check(options.signal).finally(() => source.close());
    };
    const errors = await checkSource().catch((error: unknown) => [error]);
    await openDestination(context).then(
      (destination) => destination.close(),
      (error: unknown) => errors.push(error),
    );
    flows.push({ name: flow.metadata.name, problems: errors.map(problemOf) });
  }
  return { connections: await Promise.all(connections), flows };
}
