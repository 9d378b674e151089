import type { DataPublisher } from '../../crds/index.js';
import type { PublisherStatus } from '../../crds/status.js';
import type { PublisherReport } from '../../runtime/model/status.js';
import type { Storage } from '../children/storage.js';
import { childName, PUBLISHER_LABEL, shortName } from '../kube/names.js';
import type { Pod, StatefulSet } from '../kube/objects.js';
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
  const problem = answers.find((answer) => answer.problem && answer.problem.reason !== 'Starting')?.problem;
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
  return { state: 'Ready', reason: 'Running', message: 'All pods are running.' };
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

function troubleOf({ metadata: { name, namespace }, status }: Pod): Verdict | undefined {
  const unplaced = status?.conditions?.find(({ reason }) => reason === 'Unschedulable');
  if (unplaced) return { state: 'Progressing', reason: 'Unschedulable', message: `Pod ${name}: ${unplaced.message}` };
  const reason = status?.containerStatuses?.[0]?.state?.waiting?.reason;
  if (!reason || reason === 'ContainerCreating' || reason === 'PodInitializing') return undefined;
  return {
    state: 'Failing',
    reason,
    message: `Pod ${name} cannot start. See: kubectl -n ${namespace} describe pod ${name}`,
  };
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
    flows: flows.length,
    lag: roundLag(Math.max(0, ...flows.map(({ lagSeconds }) => lagSeconds))),
    errors: flows.reduce((sum, { outbox }) => sum + outbox.errorMessages, 0),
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
