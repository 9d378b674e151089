import { type DataPublisher, GROUP, type PublicationFlow } from '../../crds/index.js';

export const MOVE_ANNOTATION = `${GROUP}/move`;
export const WITHHELD_ANNOTATION = `${GROUP}/withheld-flows`;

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

/** The flows that are still the publisher's, though its plan leaves them out because they cannot run. */
export function withheldFlows({ metadata }: DataPublisher): string[] {
  return metadata.annotations?.[WITHHELD_ANNOTATION]?.split(',') ?? [];
}
