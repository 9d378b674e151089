import { Gauge } from 'prom-client';
import { leftoverIn } from './cleanup/leftovers.js';
import { registers } from './kube/metrics.js';
import { publisherOf } from './kube/resources.js';
import type { Operator, Scope } from './kube/scope.js';
import { conditionOf } from './status/conditions.js';

// Prometheus sets `namespace` to that of the operator's pod, so the resource's goes by another name.
const labelNames = ['kind', 'resource_namespace', 'name', 'publisher', 'reason'];

const resourceReady = new Gauge({
  name: 'sluice_resource_ready',
  help: '1 while the Ready condition of a resource is True.',
  labelNames,
  registers,
});
const resourceStalled = new Gauge({
  name: 'sluice_resource_stalled',
  help: '1 while the Stalled condition of a resource is True.',
  labelNames,
  registers,
});

const leftoverLabels = ['resource_namespace', 'name', 'cause', 'secret'];

const leftBehind = new Gauge({
  name: 'sluice_left_behind',
  help: '1 for each deleted flow whose slot or triggers have not been seen to be gone.',
  labelNames: leftoverLabels,
  registers,
});
const leftBehindBytes = new Gauge({
  name: 'sluice_left_behind_bytes',
  help: 'The backlog that they keep in the database, where the operator can reach it.',
  labelNames: leftoverLabels,
  registers,
});

export function showConditions(scopes: Scope[]): void {
  resourceReady.reset();
  resourceStalled.reset();
  for (const { caches } of scopes) {
    for (const stored of [
      ...caches.DataPublisher.all(),
      ...caches.PublicationFlow.all(),
      ...caches.IngestionConnection.all(),
    ]) {
      const {
        kind,
        metadata: { namespace, name },
      } = stored;
      const { status, reason = '' } = conditionOf(stored, 'Ready') ?? {};
      const publisher = stored.kind === 'PublicationFlow' ? publisherOf(stored) : kind === 'DataPublisher' ? name : '';
      const labels = { kind, resource_namespace: namespace, name, publisher, reason };
      resourceReady.set(labels, Number(status === 'True'));
      resourceStalled.set(labels, Number(conditionOf(stored, 'Stalled')?.status === 'True'));
    }
  }
}

export function showLeftovers({ leftovers, looks }: Operator): void {
  leftBehind.reset();
  leftBehindBytes.reset();
  for (const record of leftovers.all()) {
    const { namespace, flow, cause } = leftoverIn(record);
    const labels = { resource_namespace: namespace, name: flow, cause, secret: record.metadata.name };
    leftBehind.set(labels, 1);
    const bytes = looks.get(labels.secret)?.backlogBytes;
    if (bytes !== undefined) leftBehindBytes.set(labels, bytes);
  }
}
