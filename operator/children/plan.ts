import type { DataPublisher } from '../../crds/index.js';
import { type Problem, Stalled } from '../../runtime/model/errors.js';
import { WITHHELD_ANNOTATION } from '../../runtime/model/move.js';
import { PLAN_ANNOTATION, STORE_MARK_ANNOTATION } from '../../runtime/model/plan.js';
import { typeOf } from '../kube/kinds.js';
import { digest } from '../kube/names.js';
import type { Secret, Stored } from '../kube/objects.js';
import { check, isHeld, manifestOf } from '../kube/resources.js';
import { References, type Shelf } from './references.js';
import { childMetadata } from './workload.js';

const MAX_SECRET_BYTES = 2 ** 20;

export interface PlanInput {
  publisher: DataPublisher;
  flows: Stored<'PublicationFlow'>[];
  /** Connections that no flow uses, and that this publisher is to check. */
  onlyChecked: string[];
  /** The connections of what former flows left, so that the pods can measure, bound and drop it. */
  ofOrphans?: { connection: string; recorded?: Shelf }[];
  /** The pods are there only for deleted flows. */
  suspendOthers?: boolean;
  /** What the outbox must fit in. */
  stateSize: string;
  /** What the pods last reported of their store. */
  storeMark?: string;
  live: Shelf;
  kept: Shelf;
}

export interface RenderedPlan {
  secret: Secret;
  /** Pods echo it once they run this plan. */
  id: string;
  /** Something that the publisher itself names is missing. */
  problem?: Problem;
}

export function renderPlan(input: PlanInput): RenderedPlan {
  const { publisher, flows, onlyChecked, ofOrphans = [], suspendOthers, stateSize, storeMark, live, kept } = input;
  const { name, namespace, uid, deletionTimestamp } = publisher.metadata;
  const {
    pod: _pod,
    replicas: _replicas,
    ...spec
  } = { ...publisher.spec, state: { ...publisher.spec.state, size: stateSize } };
  // A flow creates nothing in a database before its finalizer is there to remove it.
  const canRun = (flow: Stored<'PublicationFlow'>): boolean => isHeld(flow) && !check(flow).problem;
  const runnable = flows
    .filter(canRun)
    .map(manifestOf)
    .map((flow) => (suspendOthers ? { ...flow, spec: { ...flow.spec, suspend: true } } : flow));
  // Pods would otherwise take such a flow for one that has moved away, and erase its state.
  const withheld = flows.filter((flow) => flow.status?.publisher && !canRun(flow)).map(({ metadata }) => metadata.name);

  const references = new References(namespace);
  const shelves = (deleted: unknown): Shelf[] => (deleted ? [live, kept] : [live]);
  const problem = references.add(spec, ...shelves(deletionTimestamp));
  const lacks = runnable.map((flow) => references.add(flow.spec, ...shelves(flow.metadata.deletionTimestamp)));
  for (const connection of onlyChecked) lacks.push(references.addConnection(connection, live));
  // A recorded connection or Secret must not stand in for one that was taken away from something else.
  const isComplete = !problem && !lacks.some(Boolean);
  for (const { connection, recorded } of ofOrphans)
    references.addConnection(connection, ...(recorded && isComplete ? [live, recorded] : [live]));

  // The id is no secret, so versions stand in for values: a hash of a weak password gives it away.
  const versions = [...references.secrets.values()].map(({ metadata }) => metadata);
  const id = digest([spec, runnable, [...references.connections.values()], versions, ...withheld]);
  // The mark is no part of the id: only a pod that starts needs it, so those that run are not nudged.
  const annotations = {
    [PLAN_ANNOTATION]: id,
    [STORE_MARK_ANNOTATION]: storeMark,
    [WITHHELD_ANNOTATION]: withheld.join(',') || undefined,
  };
  const head = {
    ...typeOf('DataPublisher'),
    metadata: { name, namespace, uid, annotations },
    spec,
  };

  const text = Buffer.from([head, ...runnable, ...references.manifests].map(asDocument).join(''));
  if (text.length > MAX_SECRET_BYTES) {
    throw new Stalled(
      'PlanTooLarge',
      `Its flows, connections and Secret keys come to ${text.length} bytes, and a Secret holds 1 MiB. Move some flows to another publisher.`,
    );
  }
  const secret = {
    ...typeOf('Secret'),
    metadata: childMetadata(publisher),
    data: { 'plan.yaml': text.toString('base64') },
  };
  return { secret, id, problem };
}

function asDocument(manifest: object): string {
  return `---\n${JSON.stringify(manifest)}\n`;
}
