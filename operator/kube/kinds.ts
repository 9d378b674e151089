import { API_VERSION, KINDS } from '../../crds/index.js';

export interface Metadata {
  name: string;
  namespace: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string; controller?: boolean }[];
}

/** An object as the API server writes it: plain JSON, with times as text. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

const API_KINDS = {
  DataPublisher: [API_VERSION, KINDS.DataPublisher.plural],
  PublicationFlow: [API_VERSION, KINDS.PublicationFlow.plural],
  IngestionConnection: [API_VERSION, KINDS.IngestionConnection.plural],
  Event: ['events.k8s.io/v1', 'events'],
  Lease: ['coordination.k8s.io/v1', 'leases'],
  PersistentVolumeClaim: ['v1', 'persistentvolumeclaims'],
  Pod: ['v1', 'pods'],
  PodDisruptionBudget: ['policy/v1', 'poddisruptionbudgets'],
  RoleBinding: ['rbac.authorization.k8s.io/v1', 'rolebindings'],
  Secret: ['v1', 'secrets'],
  Service: ['v1', 'services'],
  StatefulSet: ['apps/v1', 'statefulsets'],
} as const;

export type ApiKind = keyof typeof API_KINDS;

export function typeOf(kind: ApiKind): { apiVersion: string; kind: ApiKind } {
  return { apiVersion: API_KINDS[kind][0], kind };
}

/** The URL path of a collection or, with a name, of one object. No namespace means all of them. */
export function pathOf(kind: ApiKind, namespace?: string, name?: string): string {
  const [apiVersion, plural] = API_KINDS[kind];
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  const parts = [...(namespace ? ['namespaces', namespace] : []), plural, ...(name ? [name] : [])];
  return [root, ...parts.map(encodeURIComponent)].join('/');
}

export function pathTo({ kind, metadata }: KubeObject): string {
  return pathOf(kind as ApiKind, metadata.namespace, metadata.name);
}

/** Leases and Events want six fractional digits. */
export function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}
