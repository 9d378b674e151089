import { randomUUID } from 'node:crypto';
import type { FlowStatus } from '../../crds/status.js';
import { connectors } from '../../runtime/connectors/index.js';
import { traitsOf } from '../../runtime/model/plan.js';
import { hasEvents } from '../../runtime/model/traits.js';
import { moveUnderWay } from '../children/moves.js';
import type { Stored } from '../kube/objects.js';
import { check } from '../kube/resources.js';
import { podsOf, reportsOf, type Scope } from '../kube/scope.js';
import { type Verdict, verdictOf } from '../status/conditions.js';
import { reportOn } from '../status/flow.js';

type Flow = Stored<'PublicationFlow'>;

export interface MoveStep {
  placement: Pick<FlowStatus, 'publisher' | 'move' | 'lastMove'>;
  verdict: Verdict;
}

/**
 * The next step for a flow whose spec names another publisher than `from`, which has it. Status holds the stage, and
 * the plans follow from that. So a flow never runs in two publishers, whenever an operator or a pod restarts.
 */
export function nextMoveStep(scope: Scope, flow: Flow, from: string): MoveStep {
  const { namespace, generation } = flow.metadata;
  const to = flow.spec.publisherRef.name;
  const moving = (detail: string): Verdict => ({
    state: 'Progressing',
    reason: 'Moving',
    message: `Moving from DataPublisher ${from} to ${to}. ${detail}`,
  });
  if (!scope.caches.DataPublisher.get(namespace, from) || !canTakeState(flow))
    return { placement: {}, verdict: moving('Its state cannot come along.') };

  const staying = { publisher: from, lastMove: flow.status?.lastMove };
  const { problem: invalid } = check(flow);
  if (invalid) return { placement: staying, verdict: verdictOf(invalid) };
  const target = scope.caches.DataPublisher.get(namespace, to);
  if (!target) {
    const message = `There is no DataPublisher ${to} in this namespace. Create it. The flow stays with ${from} meanwhile.`;
    return { placement: staying, verdict: { state: 'Stalled', reason: 'PublisherNotFound', message } };
  }
  if (target.spec.replicas === 0 || reportsOf(scope, namespace, to)?.length === 0)
    return { placement: staying, verdict: moving(`It stays with ${from} until ${to} runs.`) };

  const move = moveUnderWay(flow) ?? { id: randomUUID(), generation: generation!, stage: 'Stopping' };
  const acting = move.stage === 'Stopping' ? from : to;
  const reports = reportsOf(scope, namespace, acting) ?? [];
  const pods = podsOf(scope, namespace, acting);
  const isDone = pods.every(({ metadata }) => {
    const own = reports.filter(({ uid }) => uid === metadata.uid);
    return reportOn(flow, own)?.readyForMove === move.id;
  });
  if (pods.length > 0 && isDone) {
    return acting === to
      ? { placement: { publisher: to, lastMove: move.id }, verdict: moving('Its state has arrived.') }
      : { placement: { ...staying, move: { ...move, stage: 'Copying' } }, verdict: moving(COPYING) };
  }
  const { problem, readyForMove } = reportOn(flow, reports) ?? {};
  const stopping = `Every pod of ${from} must run, and stop the flow. If they cannot, delete ${from} and reload the flow.`;
  return {
    placement: { ...staying, move },
    verdict: problem && !readyForMove ? verdictOf(problem) : moving(acting === to ? COPYING : stopping),
  };
}

const COPYING = 'Its state is being copied.';

/** Topics and the events of the REST API belong to a publisher, and their numbers mean nothing to another. */
function canTakeState(flow: Flow): boolean {
  const { resource } = check(flow);
  return !resource || !hasEvents(traitsOf({ connectors }, resource));
}
