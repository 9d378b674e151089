import type { IngestionConnection } from '../../../crds/index.js';
import { fellowship } from '../../model/allowance.js';
import type { ConnectionType } from '../../model/connector.js';
import { problemOf } from '../../model/errors.js';
import { isMicroBatched, type Plan } from '../../model/plan.js';
import { referencesOf } from '../../model/references.js';
import { resolverOf } from '../../model/resolver.js';
import type { ServiceCheck } from '../../model/status.js';

const HEALTHY_EVERY_MS = 300_000;
const FAILING_EVERY_MS = 15_000;
const RATIONED_EVERY_MS = 1_800_000;

/** How long a pod waits before it checks a connection again, after so many checks in a row have failed. */
export function pauseAfter({ isRationed }: ConnectionType, failures: number): number {
  if (!isRationed) return failures > 0 ? FAILING_EVERY_MS : HEALTHY_EVERY_MS;
  // Every pod checks, so each does it less often.
  const usual = RATIONED_EVERY_MS * fellowship.pods;
  return failures > 0 ? Math.min(FAILING_EVERY_MS * 2 ** (failures - 1), usual) : usual;
}

export function flowsUsing(plan: Plan, { metadata }: IngestionConnection): Plan['flows'] {
  return plan.flows.filter(({ spec }) => referencesOf(spec).connections.includes(metadata.name));
}

interface CheckOptions {
  allowedPaths?: string[];
  signal: AbortSignal;
  isRoutine?: boolean;
  onTlsFile?: (path: string, text: string) => void;
}

/** Connects to each service of a connection that the plan's flows use. */
export async function checkConnection(
  plan: Plan,
  connection: IngestionConnection,
  { allowedPaths, signal, isRoutine, onTlsFile }: CheckOptions,
): Promise<ServiceCheck[]> {
  const { spec } = connection;
  const own = resolverOf(plan, allowedPaths);
  const tlsFile = (path: string): string => {
    const text = own.tlsFile(path);
    onTlsFile?.(path, text);
    return text;
  };
  const type = plan.connectors.connection(spec);
  const { service } = type;
  const flows = flowsUsing(plan, connection);
  const isRead = flows.some((flow) => referencesOf(flow.spec.source).connections.includes(connection.metadata.name));
  const unbatched = flows.filter((flow) => !isMicroBatched(plan.publisher, flow.spec));
  try {
    return (
      (await type.check(spec, { ...own, tlsFile }, signal, { flows, isRead, unbatched, isRoutine })) ?? [{ service }]
    );
  } catch (error) {
    signal.throwIfAborted();
    return [{ service, problem: problemOf(error) }];
  }
}
