import type { IngestionConnection } from '../../../crds/index.js';
import { problemOf } from '../../model/errors.js';
import { isMicroBatched, type Plan } from '../../model/plan.js';
import { referencesOf } from '../../model/references.js';
import { resolverOf } from '../../model/resolver.js';
import type { ServiceCheck } from '../../model/status.js';

export function flowsUsing(plan: Plan, { metadata }: IngestionConnection): Plan['flows'] {
  return plan.flows.filter(({ spec }) => referencesOf(spec).connections.includes(metadata.name));
}

interface CheckOptions {
  allowedPaths?: string[];
  signal: AbortSignal;
  onTlsFile?: (path: string, text: string) => void;
}

/** Connects to each service of a connection that the plan's flows use. */
export async function checkConnection(
  plan: Plan,
  connection: IngestionConnection,
  { allowedPaths, signal, onTlsFile }: CheckOptions,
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
    return (await type.check(spec, { ...own, tlsFile }, signal, { flows, isRead, unbatched })) ?? [{ service }];
  } catch (error) {
    signal.throwIfAborted();
    return [{ service, problem: problemOf(error) }];
  }
}
