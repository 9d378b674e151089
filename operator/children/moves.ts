import { createHmac, randomBytes } from 'node:crypto';
import type { FlowStatus } from '../../crds/status.js';
import { MOVE_ANNOTATION, type MoveOrder } from '../../runtime/model/move.js';
import { childName, originOf } from '../kube/names.js';
import type { Stored } from '../kube/objects.js';
import { publisherOf } from '../kube/resources.js';
import type { Scope } from '../kube/scope.js';

type Flow = Stored<'PublicationFlow'>;

/** The next operator gives both publishers another token, which costs a move no more than a retry. */
const TOKEN_KEY = randomBytes(32);

export function moveUnderWay({ metadata, status }: Flow): FlowStatus['move'] {
  return status?.move?.generation === metadata.generation && !metadata.deletionTimestamp ? status?.move : undefined;
}

/** The flows that a publisher has or is to copy, as its pods must see them. */
export function plannedFlowsOf({ caches }: Pick<Scope, 'caches'>, namespace: string, publisher: string): Flow[] {
  return caches.PublicationFlow.in(namespace).flatMap((flow) => {
    const owner = publisherOf(flow);
    if (owner === publisher) return asPlanned(flow, publisher);
    const isArriving = flow.spec.publisherRef.name === publisher && moveUnderWay(flow)?.stage === 'Copying';
    const ip = isArriving && caches.Service.get(namespace, childName(owner))?.spec.clusterIP;
    return ip ? asPlanned(flow, publisher, originOf(ip)) : [];
  });
}

function asPlanned(flow: Flow, name: string, from?: string): Flow {
  const { metadata, spec, status } = flow;
  const id = moveUnderWay(flow)?.id;
  // The annotation is ours alone, so one that came with the manifest is replaced.
  if (spec.publisherRef.name === name && !id && !status?.lastMove && !metadata.annotations?.[MOVE_ANNOTATION])
    return flow;
  const move = id ? { id, from, token: createHmac('sha256', TOKEN_KEY).update(id).digest('base64url') } : undefined;
  const order: MoveOrder = { move, completed: status?.lastMove };
  return {
    ...flow,
    metadata: { ...metadata, annotations: { ...metadata.annotations, [MOVE_ANNOTATION]: JSON.stringify(order) } },
    spec: { ...spec, publisherRef: { name }, ...(move && { suspend: true }) },
  };
}
