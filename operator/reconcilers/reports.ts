import { isIPv6 } from 'node:net';
import { Agent, request } from 'undici';
import type { PublisherReport } from '../../runtime/status.js';
import { PORT } from '../children/names.js';
import type { Pod } from '../kube/objects.js';
import type { Pass } from '../queue.js';
import { podsOf, reportsOf, type PodReport, type Scope } from '../scope.js';

const INTERVAL_MS = 2000;
const DEADLINE_MS = 5000;
/** A pod that is too busy to answer once or twice is not yet down. */
const PATIENCE_MS = 20_000;

const dispatcher = new Agent({ maxResponseSize: 64 * 2 ** 20 });

/** Asks a publisher's pods for their status, and hands the old and the new answers to `changed`. */
export async function pollReports(
  scope: Scope,
  namespace: string,
  name: string,
  changed: (before: PodReport[] | undefined, after: PodReport[]) => void,
): Promise<Pass> {
  const key = `${namespace}/${name}`;
  if (!scope.caches.DataPublisher.get(namespace, name)) {
    scope.reports.delete(key);
    return undefined;
  }
  const before = reportsOf(scope, namespace, name);
  const answers = podsOf(scope, namespace, name).map(
    async (pod) =>
      (await ask(pod)) ??
      before?.find(({ uid, receivedAt }) => uid === pod.metadata.uid && performance.now() - receivedAt < PATIENCE_MS),
  );
  const after = (await Promise.all(answers)).filter((answer) => answer !== undefined);
  scope.reports.set(key, after);
  changed(before, after);
  return { againInMs: INTERVAL_MS };
}

async function ask({ metadata, status }: Pod): Promise<PodReport | undefined> {
  if (!status?.podIP) return undefined;
  const host = isIPv6(status.podIP) ? `[${status.podIP}]` : status.podIP;
  try {
    const signal = AbortSignal.timeout(DEADLINE_MS);
    const { statusCode, body } = await request(`http://${host}:${PORT}/status`, { dispatcher, signal });
    const report = (await body.json()) as PublisherReport;
    return statusCode === 200
      ? { pod: metadata.name, uid: metadata.uid, receivedAt: performance.now(), report }
      : undefined;
  } catch {
    // The publisher's Ready condition says which pods do not answer.
    return undefined;
  }
}
