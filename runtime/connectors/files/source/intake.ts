import type { FlowContext } from '../../../model/context.js';
import type { Batch, Feed } from '../../../model/source.js';
import type { Delivery } from './deliveries.js';
import type { Arrival, Inbox } from './inbox.js';
import type { Taken } from './ledger.js';
import type { Tables } from './tables.js';

export interface Surroundings {
  context: FlowContext;
  inbox: Inbox;
  feed: Feed;
  tables: Tables;
  /** Waits for room, and queues the batch. */
  stage(batch: Batch): Promise<void>;
}

/** A file that is to be taken. */
export interface Due extends Arrival, Delivery {
  taken?: Taken;
}

/** Takes the files of one object that are due in one round, in the way of its `mode`. */
export interface Intake {
  inOrder(due: Due[]): Due[];
  /** Stages what is new in a file, and returns its entry in the ledger. Throws a `Flaw` for a bad one. */
  take(due: Due): Promise<Taken>;
  close(): void;
}
