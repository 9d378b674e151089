import type { PublicationFlow } from '../../../../crds/index.js';
import type { FlowContext } from '../../../model/context.js';
import type { Batch, Feed, SourceTable } from '../../../model/source.js';
import type { Tenant } from '../client/tenant.js';

export type DataLakeSpec = NonNullable<PublicationFlow['spec']['source']['dataLake']>;
export type LakeObject = DataLakeSpec['objects'][number];

export interface Setting {
  context: FlowContext;
  spec: DataLakeSpec;
  tenant: Tenant;
  object: LakeObject;
}

/** One round over all the objects of a flow. */
export interface Pass {
  feed: Feed;
  signal: AbortSignal;
  /** The flow has been reloaded at least once, so `adopt` no longer applies. */
  reloaded: boolean;
  /** Declares the table first if its shape is new. Resolves when there is room for more. */
  stage(table: SourceTable, batch: Batch): Promise<void>;
}

/** The data objects that an input reads. */
export interface Selection {
  filter: string;
  /** The name that they all have, unless the flow's own filter decides that. */
  name?: string;
}

/** Reads one of a flow's objects, for at least as long as one reader lives. */
export interface Input {
  readonly name: string;
  /** What its last read found worth a warning. */
  readonly warning?: string;
  /** Absent or undefined for one that must be read to learn whether it has anything new. */
  selection?(): Selection | undefined;
  /** The table as it is now. `last` is how it was last declared. */
  survey(pass: Pass, last: SourceTable | undefined): Promise<SourceTable>;
  /** Stages what is new. Follows each survey that succeeded. Nothing older than the date `newFrom` has appeared. */
  read(pass: Pass, table: SourceTable, newFrom: number): Promise<void>;
}
