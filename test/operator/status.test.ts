import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { flowStatus } from '../../crds/status.js';
import { conditionsOf } from '../../operator/status/conditions.js';
import { assessChecks } from '../../operator/status/connection.js';
import { publisherVerdict } from '../../operator/status/publisher.js';
import { flowFields, flowVerdict, reportOn, roundLag } from '../../operator/status/flow.js';

const stored = (conditions?: object[]): any => ({ metadata: { uid: 'one', generation: 2 }, status: { conditions } });
const report = (fields = {}): any => ({
  uid: 'one',
  generation: 2,
  phase: 'Running',
  warnings: [],
  lagSeconds: 0,
  outbox: { errorMessages: 0 },
  handled: {},
  tables: [],
  ...fields,
});
const problem = (stalled: boolean) => ({ reason: 'Cause', message: 'The fix.', stalled });

test.each([
  [{ phase: 'Running' }, ['Ready=True']],
  [{ phase: 'Suspended' }, ['Ready=True']],
  [{ phase: 'Loading' }, ['Ready=False', 'Reconciling=True']],
  [{ problem: problem(false) }, ['Ready=False', 'Reconciling=True']],
  [{ problem: problem(true) }, ['Ready=False', 'Stalled=True']],
])('a flow with %j has the conditions that kstatus expects', (fields, expected) => {
  const conditions = conditionsOf(stored(), flowVerdict(report(fields)));
  expect(conditions.map(({ type, status }) => `${type}=${status}`)).toEqual(expected);
  expect(conditions.every(({ observedGeneration }) => observedGeneration === 2)).toBe(true);
});

test('a transition time moves only when the status does', () => {
  const lastTransitionTime = '2020-01-01T00:00:00Z';
  const before = stored([{ type: 'Ready', status: 'True', reason: 'Running', lastTransitionTime }]);
  expect(conditionsOf(before, flowVerdict(report({ phase: 'Idle' })))[0]).toMatchObject({ lastTransitionTime });
  expect(conditionsOf(before, flowVerdict(report({ phase: 'Loading' })))[0]).not.toMatchObject({ lastTransitionTime });
});

test('a report on an older generation, or on an earlier flow of that name, is not believed', () => {
  const from = (flow: object): any => [{ pod: 'a', report: { flows: [flow] } }];
  expect(reportOn(stored(), from(report()))).toBeDefined();
  expect(reportOn(stored(), from(report({ generation: 1 })))).toBeUndefined();
  expect(reportOn(stored(), from(report({ uid: 'other' })))).toBeUndefined();
});

test('the status of 2,000 tables stays small, counts them all and shows the troubled ones first', () => {
  const gap = { reason: 'Truncated', message: 'x'.repeat(5000), since: '2026-01-02T03:04:05Z' };
  const tables = Array.from({ length: 2000 }, (_, n) => ({
    name: `t${1000 + n}`,
    phase: 'Live',
    gap: n >= 1800 ? gap : undefined,
  }));
  const fields = flowStatus.parse(flowFields(report({ tables })));
  expect(fields).toMatchObject({ tableCounts: { Live: 2000 }, openGaps: 200, omittedTables: 1900 });
  expect(fields.tables!.every((table) => table.gap)).toBe(true);
  expect(JSON.stringify(fields).length).toBeLessThan(100_000);
});

test('a batch that waits ten minutes changes the lag in status only a few times', () => {
  expect([...new Set(Array.from({ length: 600 }, (_, seconds) => roundLag(seconds)))]).toEqual([
    '0s',
    '30s',
    '1m',
    '5m',
  ]);
});

test('a service is healthy only if every pod finds it so, and a check is handled once all have made it', () => {
  const check = (handledCheck: string, failure?: object): any => ({
    handledCheck,
    services: [{ service: 'Catalog', problem: failure }, { service: 'BatchIngestion' }],
  });
  const { verdict, findings, fields } = assessChecks([check('new'), check('old', problem(true))], 'new');
  expect(verdict.state).toBe('Stalled');
  expect(findings!.map(({ type, status }) => `${type}=${status}`)).toEqual(['BatchIngestion=True', 'Catalog=False']);
  expect(fields).toBeUndefined();
  expect(assessChecks([check('new'), check('new')], 'new').fields).toEqual({ handled: { check: 'new' } });
});

test('a pod that the kernel killed for memory says so, also once it runs again', () => {
  const lastState = { terminated: { reason: 'OOMKilled', finishedAt: '2026-01-02T03:04:05Z' } };
  const verdictWith = (state: object) => {
    const containerStatuses = [{ name: 'proxy' }, { name: 'publisher', state, lastState }];
    const pod = {
      metadata: { name: 'p' },
      status: { containerStatuses },
    };
    const workload = {
      metadata: {},
      spec: { replicas: 1 },
      status: { replicas: 1, readyReplicas: 1, updatedReplicas: 1 },
    };
    const observed = { storage: { replicas: 1 }, workload, pods: [pod], answers: [{ report: {} }] };
    return publisherVerdict({ spec: {} } as any, observed as any);
  };
  const message = expect.stringMatching(/Pod p ran out of memory at 2026.*limits\.memory/);
  expect(verdictWith({ waiting: { reason: 'CrashLoopBackOff' } })).toEqual({
    state: 'Failing',
    reason: 'OutOfMemory',
    message,
  });
  expect(verdictWith({ running: {} })).toEqual({ state: 'Ready', reason: 'Running', message });
});

test('every alert has a runbook entry and a promtool case', () => {
  const { groups } = parse(readFileSync('charts/sluice/files/alerts.yaml', 'utf8'));
  for (const { alert } of groups[0].rules) {
    expect(readFileSync('docs/runbook.md', 'utf8')).toContain(`## ${alert}\n`);
    expect(readFileSync('test/cluster/alerts.yaml', 'utf8')).toContain(`alertname: ${alert}\n`);
  }
});
