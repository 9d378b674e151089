import { liveShelf, References, stalled } from '../children/references.js';
import type { Stored } from '../kube/objects.js';
import type { Pass } from '../kube/queue.js';
import { check, publisherOf, setHeld } from '../kube/resources.js';
import { answersOf, type PodAnswer, reportsOf, type Scope } from '../kube/scope.js';
import { conditionOf, type Verdict, verdictOf } from '../status/conditions.js';
import { flowFields, flowVerdict, reportOn, unreportedFields } from '../status/flow.js';
import { storeProblemOf } from '../status/publisher.js';
import { writeStatus } from '../status/write.js';
import { nextMoveStep } from './move.js';

const MOVE_LOOK_MS = 1000;

export async function reconcileFlow(scope: Scope, namespace: string, name: string): Promise<Pass> {
  const { api, caches } = scope;
  const found = caches.PublicationFlow.get(namespace, name);
  if (!found || found.metadata.deletionTimestamp) return undefined;
  const owner = publisherOf(found);
  const publisher = caches.DataPublisher.get(namespace, owner);
  // A pod that is recalled for deleted flows does not run the others.
  const reports = publisher && publisher.spec.replicas !== 0 ? reportsOf(scope, namespace, owner) : [];
  if (!reports) return undefined;

  // A flow that no publisher ever ran has nothing to clean up, and so cannot make the operator dial anything.
  const flow = publisher && !check(found).problem ? await setHeld(api, found, true, caches.PublicationFlow) : found;
  const report = reportOn(flow, reports);
  const fields = report ? flowFields(report) : unreportedFields(flow);
  if (owner !== flow.spec.publisherRef.name) {
    const { placement, verdict } = nextMoveStep(scope, flow, owner);
    await writeStatus(scope, flow, { verdict, fields: { ...fields, ...placement } });
    return { againInMs: MOVE_LOOK_MS };
  }

  const problem =
    check(flow).problem ??
    (publisher
      ? undefined
      : stalled('PublisherNotFound', `There is no DataPublisher ${owner} in this namespace. Create it.`)) ??
    new References(namespace).add(flow.spec, liveShelf(caches, namespace));
  const answers = answersOf(scope, namespace, owner) ?? [];
  const verdict = problem ? verdictOf(problem) : report ? flowVerdict(report) : unreported(publisher!, answers);
  const placement = { publisher: report ? owner : flow.status?.publisher, lastMove: flow.status?.lastMove };
  return writeStatus(scope, flow, { verdict, fields: { ...fields, ...placement } });
}

function unreported(publisher: Stored<'DataPublisher'>, answers: PodAnswer[]): Verdict {
  const { name } = publisher.metadata;
  if (publisher.spec.replicas === 0) {
    return {
      state: 'Stalled',
      reason: 'PublisherScaledToZero',
      message: `DataPublisher ${name} has no pods. Scale it up.`,
    };
  }
  if (answers.some(({ report }) => report) && !conditionOf(publisher, 'Stalled')) {
    return { state: 'Progressing', reason: 'Starting', message: 'The flow is starting.' };
  }
  const problem = storeProblemOf(answers);
  if (problem) return verdictOf({ ...problem, message: `DataPublisher ${name}: ${problem.message}` });
  const ready = conditionOf(publisher, 'Ready');
  const cause = ready?.status === 'False' ? ` ${ready.reason}: ${ready.message}` : '';
  return { state: 'Progressing', reason: 'PublisherNotReady', message: `Waiting for DataPublisher ${name}.${cause}` };
}
