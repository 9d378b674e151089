import { isDeepStrictEqual } from 'node:util';
import { leftoverIn } from './cleanup/leftovers.js';
import type { KubeObject } from './kube/kinds.js';
import { KEPT_LABEL } from './kube/names.js';
import type { Stored } from './kube/objects.js';
import { Queue, type Reconciler } from './kube/queue.js';
import { isHeld, manifestOf, publisherOf } from './kube/resources.js';
import { flowsOf, type Operator, type PodReport, reportsOf, type Scope } from './kube/scope.js';
import { reconcileConnection } from './reconcilers/connection.js';
import { finalizeFlow } from './reconcilers/deletion.js';
import { reconcileFlow } from './reconcilers/flow.js';
import { reconcileLeftover } from './reconcilers/leftover.js';
import { reconcileNamespace } from './reconcilers/namespace.js';
import { reconcilePublisher } from './reconcilers/publisher.js';
import { pollReports } from './reconcilers/reports.js';
import { reportOn, steady } from './status/flow.js';

/** Resources come in bursts, and one plan can serve them all. */
const BURST_MS = 300;

/** Leftovers have one controller for all scopes, since they outlive their namespaces. */
export async function startLeftovers(operator: Operator, scopes: Scope[], signal: AbortSignal): Promise<void> {
  const { api, log, leftovers } = operator;
  await leftovers.start(api, log, signal);
  const queue = new Queue('leftover', (_, name) => reconcileLeftover(operator, scopes, name), {
    workers: 4,
    log,
    signal,
  });
  leftovers.subscribe(({ metadata }) => queue.add(metadata.namespace, metadata.name));
}

/** Fills the caches of a scope, then says which change wakes which controller. */
export async function startControllers(scope: Scope, signal: AbortSignal): Promise<void> {
  const { api, caches, log } = scope;
  await Promise.all(
    Object.values(caches).map(async (cache: Scope['caches']['PodDisruptionBudget']) => cache.start(api, log, signal)),
  );

  const queue = (
    name: string,
    workers: number,
    reconcile: (scope: Scope, ...key: Parameters<Reconciler>) => ReturnType<Reconciler>,
  ): Queue => new Queue(name, async (...key) => reconcile(scope, ...key), { workers, log, signal });
  const publishers = queue('publisher', 4, reconcilePublisher);
  const flows = queue('flow', 8, reconcileFlow);
  const deletions = queue('deletion', 8, finalizeFlow);
  const connections = queue('connection', 4, reconcileConnection);
  const namespaces = queue('namespace', 2, reconcileNamespace);
  const reports = queue('reports', 32, async (_, namespace, name) =>
    pollReports(scope, namespace, name, (before) => reported(namespace, name, before)),
  );

  const wake = (controller: Queue, objects: KubeObject[], afterMs = BURST_MS): void => {
    for (const { metadata } of objects) controller.add(metadata.namespace, metadata.name, afterMs);
  };
  const wakeFlows = (objects: Stored[], afterMs = BURST_MS): void => {
    for (const flow of objects) wake(flow.metadata.deletionTimestamp ? deletions : flows, [flow], afterMs);
  };
  const wakePublishers = (namespace: string): void => {
    wake(publishers, caches.DataPublisher.in(namespace));
    for (const flow of caches.PublicationFlow.in(namespace)) {
      if (flow.metadata.deletionTimestamp) publishers.add(namespace, publisherOf(flow), BURST_MS);
    }
  };
  const wakeNeighbours = (namespace: string): void => {
    wakePublishers(namespace);
    wake(connections, caches.IngestionConnection.in(namespace));
    namespaces.add(namespace, '', BURST_MS);
  };

  function reported(namespace: string, name: string, before: PodReport[] | undefined): void {
    const after = reportsOf(scope, namespace, name)!;
    const differs = (part: (reports: PodReport[]) => unknown): boolean =>
      !before || !isDeepStrictEqual(part(before), part(after));
    publishers.add(namespace, name);
    wakeFlows(
      flowsOf(scope, namespace, name).filter((flow) =>
        differs((all) => [all.length, steady(reportOn(flow, all) ?? {})]),
      ),
      0,
    );
    if (differs((all) => all.map(({ report }) => report.connections))) {
      wake(connections, caches.IngestionConnection.in(namespace), 0);
      namespaces.add(namespace, '');
    }
  }

  caches.PublicationFlow.subscribe((flow, before) => {
    wakeFlows([flow], 0);
    if (!meansMore(flow, before) && isDeepStrictEqual(placeOf(flow), placeOf(before!))) return;
    wakeNeighbours(flow.metadata.namespace);
    if (flow.metadata.deletionTimestamp) reports.add(flow.metadata.namespace, publisherOf(flow));
  });
  caches.DataPublisher.subscribe((publisher, before) => {
    const { namespace, name } = publisher.metadata;
    publishers.add(namespace, name);
    if (!before) reports.add(namespace, name);
    if (meansMore(publisher, before)) wakeNeighbours(namespace);
    wakeFlows(flowsOf(scope, namespace, name));
  });
  const referenceChanged = (namespace: string): void => {
    wakeNeighbours(namespace);
    wakeFlows(caches.PublicationFlow.in(namespace));
  };
  caches.IngestionConnection.subscribe((connection, before) => {
    wake(connections, [connection], 0);
    if (meansMore(connection, before)) referenceChanged(connection.metadata.namespace);
  });
  caches.usable.subscribe(({ metadata }) => referenceChanged(metadata.namespace));
  caches.kept.subscribe(({ metadata }) => namespaces.add(metadata.labels![KEPT_LABEL]!, ''));
  scope.leftovers.subscribe((record) => wakePublishers(leftoverIn(record).namespace));
  for (const kind of [
    'Pod',
    'Secret',
    'StatefulSet',
    'PersistentVolumeClaim',
    'Service',
    'PodDisruptionBudget',
  ] as const) {
    caches[kind].subscribe(({ metadata }) => wakePublishers(metadata.namespace));
  }
}

/** The part of a flow's status that plans follow. */
function placeOf(flow: Stored<'PublicationFlow'>): unknown {
  return [publisherOf(flow), flow.status?.move];
}

/** Whether a change is more than one of status, which concerns no other resource. */
function meansMore(object: Stored, before: Stored | undefined): boolean {
  return !before || isHeld(object) !== isHeld(before) || !isDeepStrictEqual(manifestOf(object), manifestOf(before));
}
