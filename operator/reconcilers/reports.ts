import { isDeepStrictEqual } from 'node:util';
import { Agent, request } from 'undici';
import type { Problem } from '../../runtime/model/errors.js';
import type { PublisherReport } from '../../runtime/model/status.js';
import { originOf } from '../kube/names.js';
import type { Pod } from '../kube/objects.js';
import type { Pass } from '../kube/queue.js';
import {
  answersOf,
  deletedFlowsOf,
  type PodAnswer,
  type PodReport,
  podsOf,
  reportsOf,
  type Scope,
} from '../kube/scope.js';
import { steady } from '../status/flow.js';

const INTERVAL_MS = 2000;
const DEADLINE_MS = 5000;
/** A pod that is too busy to answer once or twice is not yet down. */
const PATIENCE_MS = 20_000;

const dispatcher = new Agent({ maxResponseSize: 64 * 2 ** 20 });

/** Asks a publisher's pods for their status, and calls `changed` with the earlier reports if any answer is new. */
export async function pollReports(
  scope: Scope,
  namespace: string,
  name: string,
  changed: (before: PodReport[] | undefined) => void,
): Promise<Pass> {
  const key = `${namespace}/${name}`;
  if (!scope.caches.DataPublisher.get(namespace, name) && deletedFlowsOf(scope, namespace, name).length === 0) {
    scope.answers.delete(key);
    return undefined;
  }
  const before = answersOf(scope, namespace, name);
  const reportsBefore = reportsOf(scope, namespace, name);
  const asked = podsOf(scope, namespace, name).map(
    async (pod) =>
      (await ask(pod)) ??
      before?.find(({ uid, receivedAt }) => uid === pod.metadata.uid && performance.now() - receivedAt < PATIENCE_MS),
  );
  const after = (await Promise.all(asked)).filter((answer) => answer !== undefined);
  scope.answers.set(key, after);
  if (!isDeepStrictEqual(before?.map(contentOf), after.map(contentOf))) changed(reportsBefore);
  return { againInMs: INTERVAL_MS };
}

function contentOf({ uid, report, problem }: PodAnswer): unknown {
  return [uid, report && { ...report, flows: report.flows.map(steady) }, problem];
}

async function ask({ metadata, status }: Pod): Promise<PodAnswer | undefined> {
  if (!status?.podIP) return undefined;
  try {
    const signal = AbortSignal.timeout(DEADLINE_MS);
    const { statusCode, body } = await request(`${originOf(status.podIP)}/status`, { dispatcher, signal });
    const content = (await body.json()) as Partial<PublisherReport & Problem>;
    const answer = { pod: metadata.name, uid: metadata.uid, receivedAt: performance.now() };
    if (statusCode === 200) return { ...answer, report: content as PublisherReport };
    return content.reason ? { ...answer, problem: content as Problem } : undefined;
  } catch {
    // The publisher's Ready condition tells of pods that do not answer.
    return undefined;
  }
}
