import type { DataPublisher } from '../../crds/index.js';
import type { PublisherStatus } from '../../crds/status.js';
import type { Problem } from '../../runtime/model/errors.js';
import type { PublisherReport } from '../../runtime/model/status.js';
import type { Storage } from '../children/storage.js';
import { childName, PUBLISHER_LABEL, shortName } from '../kube/names.js';
import type { ContainerState, Pod, StatefulSet } from '../kube/objects.js';
import type { PodAnswer } from '../kube/scope.js';
import { type Verdict, verdictOf } from './conditions.js';
import { roundLag } from './flow.js';

const MAX_ORPHANS = 100;

export interface Observed {
  storage: Storage;
  workload: StatefulSet | undefined;
  pods: Pod[];
  answers: PodAnswer[];
}

export function publisherVerdict({ spec }: DataPublisher, { storage, workload, pods, answers }: Observed): Verdict {
  const { observedGeneration, replicas = 0, readyReplicas = 0, updatedReplicas = 0 } = workload?.status ?? {};
  const current = workload?.spec.replicas === storage.replicas && observedGeneration === workload.metadata.generation;
  const settled = current && [replicas, readyReplicas, updatedReplicas].every((count) => count === storage.replicas);
  if (settled && storage.replicas === 0)
    return { state: 'Ready', reason: 'ScaledToZero', message: 'No pod is wanted.' };

  const trouble = pods.map(troubleOf).find(Boolean);
  if (trouble) return trouble;
  const problem = storeProblemOf(answers);
  if (problem) return verdictOf(problem);
  const detour = detourOf(spec, storage);
  if (detour) return detour;
  if (!settled) {
    const message = `Waiting for the pods of StatefulSet ${workload?.metadata.name ?? ''} to be current and ready.`;
    return { state: 'Progressing', reason: 'Progressing', message };
  }
  if (answers.filter(({ report }) => report).length < replicas) {
    const message = 'Waiting for the pods to report. The operator must be able to reach their port 8080.';
    return { state: 'Progressing', reason: 'AwaitingReport', message };
  }
  return {
    state: 'Ready',
    reason: 'Running',
    message: ['All pods are running.', ...pods.flatMap((pod) => memoryNote(pod) ?? [])].join(' '),
  };
}

/** Why the publisher has another number of pods than its spec asks for. */
function detourOf(spec: DataPublisher['spec'], storage: Storage): Verdict | undefined {
  if (spec.replicas === 0 && storage.replicas > 0) {
    return { state: 'Progressing', reason: 'CleaningUp', message: 'One pod runs until the deleted flows are gone.' };
  }
  if (storage.carryingOver) {
    const message = 'One pod is moving the embedded store into state.postgres. The others start after that.';
    return { state: 'Progressing', reason: 'CarryingOver', message };
  }
  return undefined;
}

/** Why some pod cannot use the store. */
export function storeProblemOf(answers: PodAnswer[]): Problem | undefined {
  return answers.find(({ problem }) => problem && problem.reason !== 'Starting')?.problem;
}

function troubleOf(pod: Pod): Verdict | undefined {
  const { name, namespace } = pod.metadata;
  const unplaced = pod.status?.conditions?.find(({ reason }) => reason === 'Unschedulable');
  if (unplaced) return { state: 'Progressing', reason: 'Unschedulable', message: `Pod ${name}: ${unplaced.message}` };
  const starved = !containerOf(pod)?.state?.running && memoryNote(pod);
  if (starved) return { state: 'Failing', reason: 'OutOfMemory', message: starved };
  const reason = containerOf(pod)?.state?.waiting?.reason;
  if (!reason || reason === 'ContainerCreating' || reason === 'PodInitializing') return undefined;
  return {
    state: 'Failing',
    reason,
    message: `Pod ${name} cannot start. See: kubectl -n ${namespace} describe pod ${name}`,
  };
}

/** A service mesh may have added containers. */
function containerOf({ status }: Pod): { state?: ContainerState; lastState?: ContainerState } | undefined {
  return status?.containerStatuses?.find(({ name }) => name === 'publisher');
}

/** What Node.js prints when it ends itself for a full heap. The kubelet may keep only the end of its stack trace. */
const HEAP_FULL = /heap out of memory|v8::internal::(Heap|Factory)/;

/** Set if the pod's process last ended for lack of memory. */
function memoryNote(pod: Pod): string | undefined {
  const { state, lastState } = containerOf(pod) ?? {};
  const { reason, message = '', finishedAt } = state?.terminated ?? lastState?.terminated ?? {};
  if (reason !== 'OOMKilled' && !HEAP_FULL.test(message)) return undefined;
  return (
    `Pod ${pod.metadata.name} ran out of memory at ${finishedAt}. ` +
    'Raise pod.resources.limits.memory, or lower transformers or microBatchPublishers.'
  );
}

export function publisherFields(
  { metadata }: DataPublisher,
  { storage, workload, answers }: Observed,
  before?: PublisherStatus,
): PublisherStatus {
  const report = answers.find((answer) => answer.report)?.report;
  const flows = report?.flows ?? [];
  return {
    replicas: workload?.status?.replicas ?? 0,
    readyReplicas: workload?.status?.readyReplicas ?? 0,
    selector: `${PUBLISHER_LABEL}=${shortName(metadata.name)}`,
    store: storage.mountsClaim ? 'Embedded' : 'Postgres',
    storeMark: report?.storeMark ?? before?.storeMark,
    service: childName(metadata.name),
    flows: report && flows.length,
    lag: report && roundLag(Math.max(0, ...flows.map(({ lagSeconds = 0 }) => lagSeconds))),
    errors: report && flows.reduce((sum, { outbox }) => sum + outbox.errorMessages, 0),
    orphans: report
      ? orphansOf(report)
      : before?.orphans?.map((orphan) => ({ ...orphan, problem: 'No pod reports on it.' })),
  };
}

/** Without their backlog, which would keep status changing. Pods of an older release report none. */
function orphansOf({ orphans = [] }: Partial<PublisherReport>): PublisherStatus['orphans'] {
  if (orphans.length === 0) return undefined;
  return orphans.slice(0, MAX_ORPHANS).map(({ name, flow, connection, capture, problem }) => ({
    name,
    flow,
    connection,
    capture,
    problem: problem?.message,
  }));
}
