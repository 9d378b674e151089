import { GROUP, type PublicationFlow } from '../../crds/index.js';

export const MOVE_ANNOTATION = `${GROUP}/move`;

/** One attempt to take a flow's state to another publisher. Both have the flow suspended meanwhile. */
export interface Move {
  id: string;
  /** The two publishers know each other by it. */
  token: string;
  /** Only for the publisher that gets the flow: the URL of the one that has it. */
  from?: string;
}

/** What the operator tells a publisher about a flow's moves. */
export interface MoveOrder {
  move?: Move;
  /** The id of the last move that was completed. A copy from any other is out of date. */
  completed?: string;
}

export function moveOrderOf({ metadata }: PublicationFlow): MoveOrder {
  return JSON.parse(metadata.annotations?.[MOVE_ANNOTATION] ?? '{}') as MoveOrder;
}
