import { z } from 'zod';
import { resourceName } from './fields.js';
import { exactlyOne, namedList, withRules } from './rules.js';

// Only what the restricted Pod Security Standard allows can be written here: no privilege and no host mount.

const strings = z.record(z.string(), z.string());
const asInPod = z.looseObject({});
const volumeName = z
  .string()
  .max(63)
  .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/, 'must be lower-case letters, digits and "-"');
const id = z.int().min(1).max(2_147_483_647);

const amounts = z.record(z.string(), z.union([z.int().min(0), z.string().regex(/^[0-9.]+[a-zA-Z]{0,2}$/)]));
const resources = z.strictObject({
  requests: amounts.optional().describe('Such as `{cpu: 500m, memory: 512Mi}`.'),
  limits: amounts.optional().describe('Such as `{memory: 1Gi}`.'),
});

const variable = z.strictObject({
  name: z.string().min(1).max(253).describe('The name of the variable.'),
  value: z.string().optional().describe('Its value.'),
  valueFrom: asInPod.optional().describe('Where its value comes from, as in a Pod.'),
});

const volumeSources = {
  persistentVolumeClaim: z
    .strictObject({
      claimName: resourceName.describe('The name of the claim.'),
      readOnly: z.boolean().optional().describe('Mount it read-only.'),
    })
    .describe('A PersistentVolumeClaim in this namespace.'),
  emptyDir: asInPod.describe('A directory that lasts as long as the pod, as in a Pod.'),
  configMap: asInPod.describe('A ConfigMap, as in a Pod.'),
  secret: asInPod.describe('A Secret, as in a Pod. Flows cannot read it as files.'),
  csi: asInPod.describe('An inline CSI volume, as in a Pod. Flows cannot read it as files.'),
};

const volume = withRules(
  z
    .strictObject(volumeSources)
    .partial()
    .extend({ name: volumeName.describe('The name that `volumeMounts` uses.') }),
  exactlyOne(Object.keys(volumeSources)),
  { rule: "!self.name.startsWith('sluice-')", message: 'names that start with sluice- are taken', fieldPath: '.name' },
);

const volumeMount = withRules(
  z.strictObject({
    name: volumeName.describe('One of `volumes`.'),
    mountPath: z
      .string()
      .max(512)
      .regex(/^(\/\.?[^/.][^/]*)+\/?$/, 'must be an absolute path without "." or "..", such as /data')
      .describe('Where it appears. Paths of `files` and `sqlite` connections must lie inside such a mount.'),
    subPath: z.string().max(512).optional().describe('Mount only this folder of the volume.'),
    readOnly: z.boolean().optional().describe('Mount it read-only.'),
  }),
  {
    rule: "!self.mountPath.matches('^/(plan|state|tmp|app|proc|sys|dev)(/|$)')",
    message: 'this path is taken: choose another, such as /data',
    fieldPath: '.mountPath',
  },
);

const securityContext = z.strictObject({
  runAsUser: id.optional().describe('The user ID. By default 1000, or on OpenShift the one that it assigns.'),
  runAsGroup: id.optional().describe('The group ID. By default likewise.'),
  fsGroup: id.optional().describe('The group that owns the volumes. By default likewise.'),
  supplementalGroups: z.array(id).max(64).optional().describe('Further group IDs.'),
});

export const pod = withRules(
  z.strictObject({
    labels: strings.optional().describe('Further labels of the pods.'),
    annotations: strings.optional().describe('Further annotations of the pods.'),
    resources: resources.optional().describe('CPU and memory. By default, requests of 100m and 384Mi and no limits.'),
    serviceAccountName: resourceName
      .optional()
      .describe('The service account, for a cloud identity. Its Kubernetes token is never mounted.'),
    imagePullSecrets: z
      .array(z.strictObject({ name: resourceName.describe('The name of a Secret in this namespace.') }))
      .optional()
      .describe("Credentials for the image's registry."),
    securityContext: securityContext.optional().describe('The user and groups of the process. Never root.'),
    nodeSelector: strings.optional().describe('As in a Pod.'),
    affinity: asInPod.optional().describe('As in a Pod.'),
    tolerations: z.array(asInPod).optional().describe('As in a Pod.'),
    topologySpreadConstraints: z.array(asInPod).optional().describe('As in a Pod.'),
    priorityClassName: resourceName.optional().describe('As in a Pod.'),
    env: namedList(variable, 256).optional().describe('Environment variables.'),
    volumes: namedList(volume, 32).optional().describe('Volumes, for `files` and `sqlite` connections.'),
    volumeMounts: z.array(volumeMount).max(32).optional().describe('Where the volumes appear.'),
  }),
  {
    rule: '!has(self.volumeMounts) || self.volumeMounts.all(mount, has(self.volumes) && self.volumes.exists(volume, volume.name == mount.name))',
    message: 'each mount must name one of volumes',
    fieldPath: '.volumeMounts',
  },
);
