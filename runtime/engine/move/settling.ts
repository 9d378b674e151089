import { moveOrderOf, withheldFlows } from '../../model/move.js';
import { liveMembers } from '../../store/members.js';
import { eraseFlow, transitNotes } from '../../store/moves.js';
import type { Db } from '../../store/rows.js';
import type { Flow, Pod } from '../flow.js';

// A move goes: the old publisher stops and offers the flow, the new one copies it, and the operator declares the move
// completed. Only then does the new one run it. A move that is called off before that leaves the old one as it was.

/** Acts on a move that has ended. Call it while taking the lease, so that no pod delivers from a useless copy. */
export async function settleMove(tx: Db, flow: Flow): Promise<void> {
  const { move, completed } = moveOrderOf(flow.manifest);
  const transit = await transitNotes.get(tx, flow.name);
  if (!transit || transit.id === move?.id) return;
  const isUseless = move?.from !== undefined || (transit.isArriving && transit.id !== completed);
  await (isUseless ? eraseFlow(tx, flow.name) : transitNotes.delete(tx, flow.name));
}

/** Removes the flows that were in transit and have left the plan, since another publisher has them. */
export async function forgetMoved(pod: Pod): Promise<void> {
  const { store, member } = pod;
  const isOurs = (flow: string): boolean =>
    pod.plan.flows.some(({ metadata }) => metadata.name === flow) || withheldFlows(pod.plan.publisher).includes(flow);
  for (const flow of (await transitNotes.all(store.db)).keys()) {
    if (isOurs(flow)) continue;
    const members = await liveMembers(store);
    await store.write({ flow, member }, async (tx, { holder }) => {
      // A pod that holds it may have a newer plan.
      const isHeld = holder !== null && (holder === member || members.some(({ id }) => id === holder));
      if (!isHeld && !isOurs(flow) && (await transitNotes.get(tx, flow))) await eraseFlow(tx, flow);
    });
  }
}
