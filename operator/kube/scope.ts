import type { Logger } from 'pino';
import type { Problem } from '../../runtime/model/errors.js';
import type { PublisherReport } from '../../runtime/model/status.js';
import type { Api } from './api.js';
import { Cache } from './cache.js';
import type { KubeObject } from './kinds.js';
import { childName, KEPT_LABEL, MANAGED_BY_LABEL, MANAGER, PUBLISHER_LABEL, shortName, USE_LABEL } from './names.js';
import type { Claim, Pod, Secret, Service, StatefulSet, Stored } from './objects.js';
import { isHeld, publisherOf } from './resources.js';

export interface Settings {
  /** The image of publisher pods. */
  image: string;
  imagePullPolicy?: string;
  /** The cluster chooses the pods' user and groups, as OpenShift does. */
  assignedUser?: boolean;
  /** The operator's own, for its lease and the credentials it keeps for cleanup. */
  namespace: string;
  /** Empty for all. */
  watchNamespaces: string[];
  /** The RoleBinding that gives the operator its rights in each of `watchNamespaces`. */
  roleBinding?: string;
  /** How long a deleted flow may take to deliver and clean up. */
  finalizerTimeoutMs: number;
}

export interface Caches {
  DataPublisher: Cache<Stored<'DataPublisher'>>;
  PublicationFlow: Cache<Stored<'PublicationFlow'>>;
  IngestionConnection: Cache<Stored<'IngestionConnection'>>;
  /** The Secrets that users have labelled for us. */
  usable: Cache<Secret>;
  kept: Cache<Secret>;
  Pod: Cache<Pod>;
  Secret: Cache<Secret>;
  StatefulSet: Cache<StatefulSet>;
  PersistentVolumeClaim: Cache<Claim>;
  Service: Cache<Service>;
  PodDisruptionBudget: Cache<KubeObject>;
}

/** A pod's report, or why it has none: it cannot open its store. */
export interface PodAnswer {
  pod: string;
  uid?: string;
  receivedAt: number;
  report?: PublisherReport;
  problem?: Problem;
}

export type PodReport = PodAnswer & { report: PublisherReport };

/** What all scopes share. */
export interface Operator {
  api: Api;
  log: Logger;
  settings: Settings;
  /** The records of what deleted flows left in their databases. */
  leftovers: Cache<Secret>;
  /** By the name of its record. */
  looks: Map<string, Look>;
}

/** What the operator found at its last look at a leftover. */
export interface Look {
  backlogBytes?: number;
  /** How it came to need watching no more. */
  ending?: string;
}

/** All that reconcilers know of one watched namespace, or of the whole cluster. */
export interface Scope extends Operator {
  caches: Caches;
  /** By `namespace/publisher`. Unset until the pods have been asked once. */
  answers: Map<string, PodAnswer[]>;
}

export function cachesFor(namespace: string | undefined, settings: Settings): Caches {
  const ours = { namespace, labelSelector: `${MANAGED_BY_LABEL}=${MANAGER}` };
  return {
    DataPublisher: new Cache({ kind: 'DataPublisher', namespace }),
    PublicationFlow: new Cache({ kind: 'PublicationFlow', namespace }),
    IngestionConnection: new Cache({ kind: 'IngestionConnection', namespace }),
    usable: new Cache({ kind: 'Secret', namespace, labelSelector: `${USE_LABEL}=true` }),
    kept: new Cache({
      kind: 'Secret',
      namespace: settings.namespace,
      labelSelector: namespace ? `${KEPT_LABEL}=${namespace}` : KEPT_LABEL,
    }),
    Pod: new Cache({ kind: 'Pod', ...ours }),
    Secret: new Cache({ kind: 'Secret', ...ours }),
    StatefulSet: new Cache({ kind: 'StatefulSet', ...ours }),
    PersistentVolumeClaim: new Cache({ kind: 'PersistentVolumeClaim', ...ours }),
    Service: new Cache({ kind: 'Service', ...ours }),
    PodDisruptionBudget: new Cache({ kind: 'PodDisruptionBudget', ...ours }),
  };
}

export function flowsOf({ caches }: Scope, namespace: string, publisher: string): Stored<'PublicationFlow'>[] {
  return caches.PublicationFlow.in(namespace).filter((flow) => publisherOf(flow) === publisher);
}

export function deletedFlowsOf(scope: Scope, namespace: string, publisher: string): Stored<'PublicationFlow'>[] {
  return flowsOf(scope, namespace, publisher).filter((flow) => flow.metadata.deletionTimestamp && isHeld(flow));
}

export function podsOf({ caches }: Scope, namespace: string, publisher: string): Pod[] {
  return caches.Pod.in(namespace).filter(
    ({ metadata }) =>
      metadata.labels?.[PUBLISHER_LABEL] === shortName(publisher) &&
      metadata.ownerReferences?.some(({ name }) => name === childName(publisher)),
  );
}

export function answersOf({ answers }: Scope, namespace: string, publisher: string): PodAnswer[] | undefined {
  return answers.get(`${namespace}/${publisher}`);
}

export function reportsOf(scope: Scope, namespace: string, publisher: string): PodReport[] | undefined {
  return answersOf(scope, namespace, publisher)?.filter((answer): answer is PodReport => answer.report !== undefined);
}

/** Whether a publisher has pods, or will have. */
export function isStaffed({ caches }: Scope, namespace: string, publisher: string): boolean {
  const workload = caches.StatefulSet.get(namespace, childName(publisher));
  return workload !== undefined && !workload.metadata.deletionTimestamp && workload.spec.replicas > 0;
}
