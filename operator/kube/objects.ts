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
    containerStatuses?: { state?: { waiting?: { reason?: string; message?: string } } }[];
  };
}

export interface StatefulSet extends KubeObject {
  spec: { replicas: number };
  status?: { observedGeneration?: number; replicas?: number; readyReplicas?: number; updatedReplicas?: number };
}

export interface Claim extends KubeObject {
  spec: { storageClassName?: string; resources: { requests: { storage: string } } };
  status?: { capacity?: { storage?: string } };
}
