import type { z } from 'zod';
import type { KINDS, Kind } from '../../crds/index.js';
import type { KubeObject } from './kinds.js';

// Of Kubernetes' own kinds, only the fields that the operator reads.

/** One of our resources as the API server holds it: not yet checked, and without the defaults of list items. */
export interface Stored<K extends Kind = Kind> extends KubeObject {
  kind: K;
  spec: NonNullable<z.input<(typeof KINDS)[K]['schema']>['spec']>;
  status?: z.output<(typeof KINDS)[K]['schema']>['status'];
}

export interface Secret extends KubeObject {
  data?: Record<string, string>;
}

export interface Pod extends KubeObject {
  status?: {
    podIP?: string;
    conditions?: { type: string; status: string; reason?: string; message?: string }[];
    containerStatuses?: { name: string; state?: ContainerState; lastState?: ContainerState }[];
  };
}

export interface ContainerState {
  running?: object;
  waiting?: { reason?: string };
  /** `message` is the end of the container's log. */
  terminated?: { reason?: string; message?: string; finishedAt?: string };
}

export function isReady({ status }: Pod): boolean {
  return status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True') ?? false;
}

export interface Service extends KubeObject {
  spec: { clusterIP?: string };
}

export interface StatefulSet extends KubeObject {
  spec: { replicas: number };
  status?: {
    observedGeneration?: number;
    replicas?: number;
    readyReplicas?: number;
    updatedReplicas?: number;
    updateRevision?: string;
  };
}

export interface Claim extends KubeObject {
  spec: { storageClassName?: string; resources: { requests: { storage: string } } };
  status?: { capacity?: { storage?: string } };
}
