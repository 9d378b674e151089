import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { dataPublisher } from '../../crds/index.js';
import { renderPlan } from '../../operator/children/plan.js';
import { CARRIED_OVER, storageOf } from '../../operator/children/storage.js';
import { outdatedAndUnready, statefulSet } from '../../operator/children/workload.js';
import { childName, FINALIZER } from '../../operator/kube/names.js';
import { publisherFields } from '../../operator/status/publisher.js';
import { withheldFlows } from '../../runtime/model/move.js';
import { loadPlan } from '../../runtime/plan/plan.js';
import { connection, flow, publisher, scratchDirectory } from '../support/sluice.js';

const parsed = (spec = {}) => dataPublisher.parse(publisher(spec, { uid: 'one' }));
const shared = { postgres: { urlSecretRef: { name: 'state', key: 'url' } } };

describe('pods', () => {
  const templateOf = (spec = {}) =>
    (statefulSet(parsed(spec), { image: 'sluice', replicas: 1, mountsClaim: true }).spec as any).template;

  test.each([
    { microBatching: { maxDelay: '1m' } },
    { microBatching: { minMessageSize: '1M' } },
    { microBatching: { enabled: false } },
    { transformers: 3 },
    { microBatchPublishers: 1 },
    { pod: { env: [{ name: 'TZ', value: 'UTC' }] } },
  ])('restart for %j', (spec) => expect(templateOf(spec)).not.toEqual(templateOf()));

  test.each([{ replicas: 0 }, { periodicReset: '1m' }, { topics: [{ name: 'a' }] }, { state: { size: '20Gi' } }])(
    'do not restart for %j',
    (spec) => expect(templateOf(spec)).toEqual(templateOf()),
  );

  test('let flows use data volumes, but none that holds or contains credentials or the store', () => {
    const volumes = [
      { name: 'data', persistentVolumeClaim: { claimName: 'erp' } },
      { name: 'store', persistentVolumeClaim: { claimName: 'sluice-main' } },
      { name: 'outer', emptyDir: {} },
      { name: 'keys', secret: { secretName: 'keys' } },
    ];
    const paths = { data: '/data', store: '/store', outer: '/outer', keys: '/outer/keys' };
    const volumeMounts = Object.entries(paths).map(([name, mountPath]) => ({ name, mountPath }));
    const { args } = templateOf({ pod: { volumes, volumeMounts } }).spec.containers[0];
    expect(args.slice(args.indexOf('--confine'))).toEqual(['--confine', '--allow-path', '/data']);
  });

  test('name no user or group where the cluster assigns them', () => {
    const { spec } = statefulSet(parsed(), { image: 'sluice', replicas: 1, mountsClaim: true, assignedUser: true });
    expect(JSON.stringify(spec)).not.toMatch(/"(runAsUser|runAsGroup|fsGroup)"/);
    expect(templateOf().spec.securityContext).toMatchObject({ runAsUser: 1000, fsGroup: 1000 });
  });

  test('are replaced by the operator only if they are outdated and not ready', () => {
    const pod = (revision: string, status: string): any => ({
      metadata: { labels: { 'controller-revision-hash': revision } },
      status: { conditions: [{ type: 'Ready', status }] },
    });
    const pods = [pod('old', 'False'), pod('old', 'True'), pod('new', 'False')];
    const workload = (generation: number): any => ({
      metadata: { generation },
      status: { observedGeneration: 2, updateRevision: 'new' },
    });
    expect(outdatedAndUnready(workload(2), pods)).toEqual([pods[0]]);
    expect(outdatedAndUnready(workload(3), pods)).toEqual([]);
  });

  test('get valid and distinct names, whatever their publisher is called', () => {
    const names = ['1st', 'a.b', 'a-b', 'a'.repeat(253), 'a'.repeat(252)].map(childName);
    for (const name of names) expect(name).toMatch(/^[a-z][-a-z0-9]{0,50}[a-z0-9]$/);
    expect(new Set(names).size).toBe(names.length);
  });
});

describe('the volume', () => {
  const claim = (storage: string, annotations = {}): any => ({
    metadata: { annotations },
    spec: { resources: { requests: { storage } } },
    status: { capacity: { storage } },
  });

  test('stays with one pod until what it holds is carried over', () => {
    const moving = parsed({ replicas: 3, state: shared });
    expect(storageOf(moving, claim('10Gi'))).toMatchObject({ mountsClaim: true, replicas: 1 });
    expect(storageOf(moving, claim('10Gi', { [CARRIED_OVER]: 'true' }))).toMatchObject({
      mountsClaim: false,
      replicas: 3,
    });
    expect(storageOf(moving, undefined)).toMatchObject({ mountsClaim: false, replicas: 3 });
  });

  test('bounds the outbox until it has really grown, and is never asked to shrink', () => {
    expect(storageOf(parsed({ state: { size: '20Gi' } }), claim('10Gi'))).toMatchObject({
      request: '20Gi',
      usable: '10Gi',
    });
    expect(storageOf(parsed({ state: { size: '5Gi' } }), claim('10Gi'))).toMatchObject({
      request: '10Gi',
      usable: '5Gi',
    });
  });
});

describe('the plan', () => {
  const namespace = 'default';
  const EMPTY = { connection: () => undefined, secret: () => undefined };
  const shelf = (url: string, resourceVersion = '1'): any => ({
    connection: (name: string) =>
      connection(name, { postgres: { urlSecretRef: { name: 'erp', key: 'url' } } }, { namespace }),
    secret: (name: string) => ({
      metadata: { name, resourceVersion },
      data: { url: btoa(url), other: btoa('unnamed') },
    }),
  });
  const flowOf = (name: string, metadata = {}, spec = {}) =>
    flow(
      name,
      {
        source: { database: { connectionRef: { name: 'erp' }, tables: [{ name }] } },
        destination: { topic: { name: 'a' } },
        ...spec,
      },
      { namespace, finalizers: [FINALIZER], ...metadata },
    );
  const render = (flows: any[], live = shelf('live'), kept = shelf('kept')) =>
    renderPlan({ publisher: parsed(), flows, onlyChecked: [], stateSize: '1Gi', live, kept });

  function read({ secret }: ReturnType<typeof render>) {
    const file = join(scratchDirectory(), 'plan.yaml');
    writeFileSync(file, secret.data!['plan.yaml'], 'base64');
    return loadPlan([file]);
  }

  test('gives the runtime its flows, their actions and only the Secret keys that they name', async () => {
    const annotations = {
      'sluice.dev/reload': 'a: "b"\n---\n\u2028é',
      'kubectl.kubernetes.io/last-applied-configuration': '{}',
    };
    const rendered = render([flowOf('invoice', { annotations, generation: 4 })]);
    const plan = await read(rendered);
    expect(plan.secrets).toEqual({ erp: { url: 'live' } });
    expect(plan.flows[0].metadata.annotations).toEqual({ 'sluice.dev/reload': annotations['sluice.dev/reload'] });
    expect(plan.flows[0].metadata.generation).toBe(4);
    expect(plan.publisher.metadata.annotations).toEqual({ 'sluice.dev/plan': rendered.id });
  });

  test('hands the last mark of the store to pods that start, and is no new plan for those that run', async () => {
    const observed = (answers: object[]): any => ({ storage: {}, answers });
    const reported = publisherFields(parsed(), observed([{ report: { flows: [], storeMark: 'pod.7' } }]));
    const { storeMark } = publisherFields(parsed(), observed([]), reported);
    const input = { publisher: parsed(), flows: [], onlyChecked: [], stateSize: '1Gi', live: EMPTY, kept: EMPTY };
    const marked = renderPlan({ ...input, storeMark });
    expect((await read(marked)).publisher.metadata).toMatchObject({
      uid: 'one',
      annotations: { 'sluice.dev/plan': renderPlan(input).id, 'sluice.dev/store-mark': 'pod.7' },
    });
  });

  test('leaves out a flow that is invalid or has no finalizer yet, and runs the others', async () => {
    const plan = await read(
      render([flowOf('new', { finalizers: [] }), flowOf('bad', {}, { schedule: 'x' }), flowOf('good')]),
    );
    expect(plan.flows.map(({ metadata }) => metadata.name)).toEqual(['good']);
  });

  test('names an invalid flow that the publisher has run, so that its state is kept', async () => {
    const bad = { ...flowOf('bad', {}, { schedule: 'x' }), status: { publisher: 'main' } };
    const rendered = render([bad, flowOf('good')]);
    expect(withheldFlows((await read(rendered)).publisher)).toEqual(['bad']);
    expect(rendered.id).not.toBe(render([flowOf('good')]).id);
  });

  test('holds kept credentials only for a deleted flow', async () => {
    expect((await read(render([flowOf('a')], EMPTY))).secrets).toEqual({});
    const deleted = flowOf('a', { deletionTimestamp: '2026-01-02T03:04:05Z' });
    expect((await read(render([deleted], EMPTY))).secrets).toEqual({ erp: { url: 'kept' } });
    expect((await read(render([deleted]))).secrets).toEqual({ erp: { url: 'live' } });
  });

  test('holds recorded credentials for an orphan, but never where a live flow could use them', async () => {
    const ofOrphans = [{ connection: 'erp', recorded: shelf('recorded') }];
    const input = { publisher: parsed(), onlyChecked: [], ofOrphans, stateSize: '1Gi', live: EMPTY, kept: EMPTY };
    expect((await read(renderPlan({ ...input, flows: [] }))).secrets).toEqual({ erp: { url: 'recorded' } });
    expect((await read(renderPlan({ ...input, flows: [flowOf('a') as any] }))).secrets).toEqual({});
  });

  test("has an id that follows a Secret's version and tells nothing of its value", () => {
    const idOf = (url: string, version: string) => render([flowOf('a')], shelf(url, version)).id;
    expect(idOf('one', '1')).toBe(idOf('two', '1'));
    expect(idOf('one', '1')).not.toBe(idOf('one', '2'));
  });

  test('is refused with the fix when a Secret cannot hold it', () => {
    expect(() => render([flowOf('a')], shelf('x'.repeat(2 ** 20)))).toThrow(/Move some flows to another publisher/);
  });
});
