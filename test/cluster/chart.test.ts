import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { missingFields } from '../../operator/kube/schema-check.js';
import type { TestDatabase } from '../support/postgres.js';
import { publisher, scratchDirectory, sluice } from '../support/sluice.js';
import {
  allowed,
  api,
  execute,
  helmApply,
  helmUpgrade,
  KUBECONFIG,
  kubectl,
  leader,
  OPERATOR,
  SYSTEM,
} from './support/cluster.js';
import { leftoversOf, removalIn } from './support/leftovers.js';
import {
  expectReady,
  lakeFlow,
  lakeManifests,
  postgresConnection,
  slotsOf,
  tableSql,
  urlSecret,
  useWorld,
} from './support/world.js';

const world = useWorld('chart');
let kept: TestDatabase;
const CRD = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions/datapublishers.sluice.dev';

const uninstall = () => execute('helm', ['uninstall', 'sluice', '-n', SYSTEM, '--cascade=foreground', '--wait']);

async function render(values: object, ...flags: string[]) {
  const args = ['template', 'sluice', 'charts/sluice', '--kube-version=1.34.0', '--set=crds.install=false', '-f', '-'];
  return parseAllDocuments(await execute('helm', [...args, ...flags], JSON.stringify(values))).map((document) =>
    document.toJS(),
  );
}

test('a misspelt value is refused', async () => {
  await expect(render({ watchNamespace: ['a'] })).rejects.toThrow(/watchNamespace/);
});

test('the optional parts render, and a NetworkPolicy without peers admits no one else', async () => {
  const objects = await render({
    networkPolicy: { enabled: true, metricsFrom: [], restFrom: [] },
    podMonitor: { enabled: true },
    prometheusRule: { enabled: true, runbookUrl: 'https://docs.example/runbook' },
    dashboard: { enabled: true },
  });
  const ofKind = (kind: string) => objects.filter((object) => object?.kind === kind);
  expect(ofKind('NetworkPolicy').map(({ spec }) => spec.ingress?.[0].from.length)).toEqual([undefined, 2]);
  expect(ofKind('PodMonitor')[0].spec.podMetricsEndpoints).toMatchObject([{ port: 'http' }]);
  expect(ofKind('PrometheusRule')[0].spec.groups[0].rules[0].annotations).toEqual({
    summary: expect.stringContaining('{{ $labels.flow }}'),
    runbook_url: 'https://docs.example/runbook#sluiceflowstalled',
  });
  expect(JSON.parse(ofKind('ConfigMap')[0].data['sluice.json']).title).toBe('Sluice');
});

test('on OpenShift no pod names a user or group, and the operator is told the same', async () => {
  const objects = await render({ lake: { enabled: true } }, '--api-versions=security.openshift.io/v1');
  const pods = objects.flatMap((object) => object?.spec?.template?.spec ?? []);
  const restricted = { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } };
  expect(pods.map(({ securityContext }) => securityContext)).toEqual([restricted, restricted, restricted]);
  expect(pods.flatMap(({ containers }) => containers[0].args)).toContain('--assigned-user');
});

test('the alerts fire and stay quiet as their cases say', async () => {
  expect(await execute('promtool', ['test', 'rules', 'test/cluster/alerts.yaml'])).toContain('SUCCESS');
});

test('an uninstall is refused while there are flows, with their names and a way back that works', async () => {
  const { namespace } = world;
  await namespace.apply(lakeFlow('in-the-way'));
  const refusal = await uninstall().catch((error: Error) => error.message);
  expect(refusal).toContain('sluice-delete-flows-first');
  expect(await leader()).toBeDefined();
  const said = await kubectl('-n', SYSTEM, 'logs', 'job/sluice-delete-flows-first');
  expect(said).toContain(`PublicationFlow ${namespace.name}/in-the-way`);
  await execute('helm', /helm (rollback .+)/.exec(said)![1].split(' '));
  expect(await execute('helm', ['status', 'sluice', '-n', SYSTEM])).toContain('STATUS: deployed');

  const guard = ['uninstall-guard', '--release=other', '--revision=1', '--watch-namespace=default'];
  expect(await sluice(guard, { env: { KUBECONFIG } })).toMatchObject({ code: 0 });
  await namespace.delete('PublicationFlow', 'in-the-way');
});

test('CRDs survive an uninstall; the operator names what an outdated one lacks, and an upgrade mends it', async () => {
  const { namespace } = world;
  await namespace.apply(publisher({ replicas: 0 }));
  await expectReady(namespace, 'DataPublisher', 'main');
  await uninstall();
  await namespace.kubectl('delete', 'datapublisher', 'main', '--timeout=30s');
  expect((await api.get<any>(CRD)).metadata.deletionTimestamp).toBeUndefined();

  const older = scratchDirectory();
  cpSync('charts/sluice', older, { recursive: true });
  const file = join(older, 'files/crds/sluice.dev_datapublishers.yaml');
  writeFileSync(file, readFileSync(file, 'utf8').replace('storageClassName:', 'somethingElse:'));
  await helmApply(older);
  await expect
    .poll(() => kubectl('-n', SYSTEM, 'logs', 'deployment/sluice-operator'), { interval: 2000 })
    .toContain('lack DataPublisher.spec.state.storageClassName');

  await helmUpgrade({ watchNamespaces: [world.namespace.name] });
  expect(await missingFields(api)).toEqual([]);
});

test('an operator with a list of namespaces has rights in those alone', async () => {
  const { name } = world.namespace;
  expect(await allowed(OPERATOR, 'list', '/secrets', name)).toBe(true);
  for (const namespace of [undefined, 'default']) {
    expect(await allowed(OPERATOR, 'list', '/secrets', namespace)).toBe(false);
    expect(await allowed(OPERATOR, 'create', 'apps/statefulsets', namespace)).toBe(false);
  }
});

test('such a namespace can be deleted with no slot left, though that deletes the rights too', async () => {
  const { namespace, postgres, door, lake } = world;
  const database = await postgres.createDatabase(tableSql('invoice'));
  kept = await postgres.createDatabase(tableSql('kept'));
  await namespace.apply(
    publisher(),
    ...lakeManifests(lake),
    lakeFlow('invoice'),
    lakeFlow('kept', { deletionPolicy: 'Retain' }),
    postgresConnection('kept'),
    urlSecret('kept', door.route(kept.url)),
    postgresConnection('invoice'),
    urlSecret('invoice', door.route(database.url)),
  );
  for (const name of ['invoice', 'kept']) await expectReady(namespace, 'PublicationFlow', name);
  expect((await leader()).spec.containers[0].args).toContain(`--watch-namespace=${namespace.name}`);
  await namespace.remove();
  await expect.poll(namespace.exists).toBe(false);
  expect(await slotsOf(database)).toEqual([]);
});

test('what a flow left outlives its namespace and the operator, and ends when the SQL of its Event has been run', async ({
  onTestFinished,
}) => {
  onTestFinished(() => helmUpgrade(), 300_000);
  const { namespace } = world;
  const { name } = (await leader()).metadata;
  await kubectl('-n', SYSTEM, 'delete', 'pod', name);
  await expect
    .poll(() => leftoversOf(namespace, 'sluice_left_behind_bytes'))
    .toMatchObject({ kept: { cause: 'Retained' } });

  const [{ note }] = await namespace.events('Retained');
  for (const statement of await removalIn(note)) await kept.query(statement);
  await expect.poll(() => leftoversOf(namespace)).toEqual({});
});
