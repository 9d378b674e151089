import type { DataPublisher } from '../../crds/index.js';
import { type KubeObject, type Metadata, typeOf } from '../kube/kinds.js';
import { isReady, type Pod, type StatefulSet } from '../kube/objects.js';
import { childName, digest, MANAGED_BY_LABEL, MANAGER, PORT, PUBLISHER_LABEL, shortName } from '../kube/names.js';

type Child = KubeObject & { spec: object };

export interface Placement {
  image: string;
  imagePullPolicy?: string;
  assignedUser?: boolean;
  replicas: number;
  /** The pod has the volume of the embedded store. Otherwise it has only scratch space. */
  mountsClaim: boolean;
}

const NODE_USER = { runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 };

export function selectorOf({ metadata }: DataPublisher): Record<string, string> {
  return { [PUBLISHER_LABEL]: shortName(metadata.name) };
}

/** No label of the publisher is copied: GitOps tools would take the children for theirs, and prune them. */
function labelsOf(publisher: DataPublisher): Record<string, string> {
  return {
    'app.kubernetes.io/name': 'sluice',
    'app.kubernetes.io/component': 'publisher',
    [MANAGED_BY_LABEL]: MANAGER,
    ...selectorOf(publisher),
  };
}

export function childMetadata(publisher: DataPublisher): Metadata {
  const { apiVersion, kind, metadata } = publisher;
  return {
    name: childName(metadata.name),
    namespace: metadata.namespace,
    labels: labelsOf(publisher),
    ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid!, controller: true }],
  };
}

/** It has no owner, so it outlives the publisher, and a new one of the same name takes it up. */
export function claim(publisher: DataPublisher, storage: string, storageClassName: string | undefined): Child {
  return {
    ...typeOf('PersistentVolumeClaim'),
    metadata: { ...childMetadata(publisher), ownerReferences: undefined },
    spec: { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage } } },
  };
}

export function service(publisher: DataPublisher): Child {
  return {
    ...typeOf('Service'),
    metadata: childMetadata(publisher),
    spec: {
      selector: selectorOf(publisher),
      ports: [{ name: 'http', port: PORT, targetPort: 'http', protocol: 'TCP' }],
    },
  };
}

export function disruptionBudget(publisher: DataPublisher): Child {
  return {
    ...typeOf('PodDisruptionBudget'),
    metadata: childMetadata(publisher),
    spec: {
      maxUnavailable: 1,
      unhealthyPodEvictionPolicy: 'AlwaysAllow',
      selector: { matchLabels: selectorOf(publisher) },
    },
  };
}

/** A StatefulSet never starts a pod before the one it replaces has ended, so two cannot share the embedded store. */
export function statefulSet(publisher: DataPublisher, placement: Placement): Child {
  const { pod, microBatching, transformers, microBatchPublishers, state } = publisher.spec;
  const parameters = digest([microBatching, transformers, microBatchPublishers, Boolean(state.postgres)]);
  return {
    ...typeOf('StatefulSet'),
    metadata: childMetadata(publisher),
    spec: {
      replicas: placement.replicas,
      serviceName: childName(publisher.metadata.name),
      // In order, a pod that cannot start would hold up the very change that mends it.
      podManagementPolicy: 'Parallel',
      revisionHistoryLimit: 2,
      selector: { matchLabels: selectorOf(publisher) },
      template: {
        metadata: {
          labels: { ...pod.labels, ...labelsOf(publisher) },
          annotations: { ...pod.annotations, 'sluice.dev/parameters': parameters },
        },
        spec: podSpec(publisher, placement),
      },
    },
  };
}

/**
 * The pods of an earlier template that do no work. Kubernetes 1.35 waits for such a pod to become ready before it
 * replaces any, and other versions may wait for one before they replace the next.
 */
export function outdatedAndUnready({ metadata, status }: StatefulSet, pods: Pod[]): Pod[] {
  if (!status?.updateRevision || status.observedGeneration !== metadata.generation) return [];
  return pods.filter((pod) => {
    const { labels, deletionTimestamp } = pod.metadata;
    return labels?.['controller-revision-hash'] !== status.updateRevision && !isReady(pod) && !deletionTimestamp;
  });
}

function podSpec(publisher: DataPublisher, placement: Placement): object {
  const { pod } = publisher.spec;
  const name = childName(publisher.metadata.name);
  const spread = { maxSkew: 1, topologyKey: 'kubernetes.io/hostname', whenUnsatisfiable: 'ScheduleAnyway' };
  return {
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    terminationGracePeriodSeconds: 20,
    serviceAccountName: pod.serviceAccountName,
    imagePullSecrets: pod.imagePullSecrets,
    nodeSelector: pod.nodeSelector,
    affinity: pod.affinity,
    tolerations: pod.tolerations,
    priorityClassName: pod.priorityClassName,
    topologySpreadConstraints: pod.topologySpreadConstraints ?? [
      { ...spread, labelSelector: { matchLabels: selectorOf(publisher) } },
    ],
    securityContext: {
      ...(!placement.assignedUser && NODE_USER),
      ...pod.securityContext,
      fsGroupChangePolicy: 'OnRootMismatch',
      runAsNonRoot: true,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    containers: [container(publisher, placement)],
    volumes: [
      { name: 'sluice-plan', secret: { secretName: name, defaultMode: 0o440 } },
      // Two names, since server-side apply cannot always turn one kind of volume into another.
      placement.mountsClaim
        ? { name: 'sluice-state', persistentVolumeClaim: { claimName: name } }
        : { name: 'sluice-scratch', emptyDir: {} },
      { name: 'sluice-tmp', emptyDir: {} },
      ...(pod.volumes ?? []),
    ],
  };
}

function container(publisher: DataPublisher, { image, imagePullPolicy, mountsClaim }: Placement): object {
  const { env, resources, volumeMounts = [] } = publisher.spec.pod;
  const probe = (path: string): object => ({ httpGet: { path, port: 'http' }, timeoutSeconds: 10 });
  const allowed = dataPaths(publisher).flatMap((path) => ['--allow-path', path]);
  return {
    name: 'publisher',
    image,
    imagePullPolicy,
    args: ['run', '-f', '/plan', '--state', '/state', '--listen', `0.0.0.0:${PORT}`, '--confine', ...allowed],
    ports: [{ name: 'http', containerPort: PORT, protocol: 'TCP' }],
    env,
    resources: resources ?? { requests: { cpu: '100m', memory: '384Mi' } },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    startupProbe: { ...probe('/healthz'), periodSeconds: 2, failureThreshold: 300 },
    livenessProbe: { ...probe('/healthz'), periodSeconds: 10, failureThreshold: 6 },
    readinessProbe: { ...probe('/readyz'), periodSeconds: 3 },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: [
      { name: 'sluice-plan', mountPath: '/plan', readOnly: true },
      { name: mountsClaim ? 'sluice-state' : 'sluice-scratch', mountPath: '/state' },
      { name: 'sluice-tmp', mountPath: '/tmp' },
      ...volumeMounts,
    ],
  };
}

/** The mounts that flows may read and write: none that holds credentials or a publisher's store, or has one inside. */
function dataPaths(publisher: DataPublisher): string[] {
  const { volumes = [], volumeMounts = [] } = publisher.spec.pod;
  const ownClaim = childName(publisher.metadata.name);
  const closed = volumes
    .filter(({ secret, csi, persistentVolumeClaim }) => secret ?? csi ?? persistentVolumeClaim?.claimName === ownClaim)
    .map(({ name }) => name);
  const folder = (path: string): string => path.replace(/\/?$/, '/');
  const closedPaths = volumeMounts
    .filter(({ name }) => closed.includes(name))
    .map(({ mountPath }) => folder(mountPath));
  return volumeMounts
    .map(({ mountPath }) => mountPath)
    .filter((path) => !closedPaths.some((closedPath) => closedPath.startsWith(folder(path))));
}
