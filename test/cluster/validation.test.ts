import { expect, test } from 'vitest';
import { pathOf } from '../../operator/kube/kinds.js';
import { INVALID_MANIFESTS, VALID_MANIFESTS } from '../support/invalid-manifests.js';
import { publisher } from '../support/sluice.js';
import { api, execute, kubectl } from './support/cluster.js';

/** As `kubectl apply --dry-run=server` does it. */
const tryOut = (body: any) =>
  api.call('POST', pathOf(body.kind, 'default'), { body, query: { dryRun: 'All', fieldValidation: 'Strict' } });

test('the API server takes what sluice validate takes', async () => {
  for (const manifest of VALID_MANIFESTS)
    await expect(tryOut(manifest)).resolves.toMatchObject({ kind: manifest.kind });
});

test.each(INVALID_MANIFESTS)('the API server refuses $name, and names the field', async ({ manifest, field }) => {
  await expect(tryOut(manifest)).rejects.toThrow(field);
});

test.each([
  ['a host mount', { volumes: [{ name: 'host', hostPath: { path: '/' } }] }, 'hostPath'],
  ['a privileged pod', { securityContext: { privileged: true } }, 'privileged'],
  ['the host network', { hostNetwork: true }, 'hostNetwork'],
  ['root', { securityContext: { runAsUser: 0 } }, 'runAsUser'],
  [
    'a mount over the store',
    { volumes: [{ name: 'a', emptyDir: {} }], volumeMounts: [{ name: 'a', mountPath: '/state/a' }] },
    'mountPath',
  ],
  ['a mount of nothing', { volumeMounts: [{ name: 'a', mountPath: '/data' }] }, 'volumeMounts'],
])('the API server refuses %s', async (_, pod, field) => {
  await expect(tryOut(publisher({ pod }))).rejects.toThrow(field);
});

test('the Kustomize example builds into resources that the API server takes', async () => {
  const built = (await kubectl('kustomize', 'examples/gitops/kustomize')).replaceAll(
    'namespace: erp',
    'namespace: default',
  );
  expect(built).toContain('replicas: 3');
  expect(await execute('kubectl', ['apply', '--dry-run=server', '-f', '-'], built)).toMatch(/^(.+ created .+\n){4}$/);
});
