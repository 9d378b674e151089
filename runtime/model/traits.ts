import type { Resolver } from './context.js';
import type { FootprintPlace } from './footprint.js';
import type { TableChoice } from './table-names.js';

/** What the engine knows of a flow's two sides without opening them. It reads no connector's spec. */
export interface FlowTraits {
  name: string;
  source: SourceTraits;
  destination: DestinationTraits;
}

export interface SourceTraits {
  /** A checkpoint means nothing to a source of another kind. */
  kind: string;
  /** How its rows are read again: by a `Loader`, by the source itself after a change, only on a reload, or never. */
  replay: 'Loader' | 'Itself' | 'OnReload' | 'Never';
  /** It has compared tables. If it has a `Loader`, all are. */
  compares?: boolean;
  /** Its objects, where the manifest lists them all. */
  objects?: string[];
  /** Those of them that the manifest gives as documents. */
  documents?: string[];
  /** Where the manifest chooses among a database's tables. */
  choice?: TableChoice;
  footprint?: FootprintPlace;
  /** The topic that it subscribes to. */
  topic?: string;
  /** Callers post its rows to any pod. Their requests within this time make one event. */
  groupingTime?: string;
  /** Rows with a key come with their variations. */
  bringsVariations?: boolean;
  /** Its settings that shape records. A change reloads the tables. */
  shape?: unknown;
  /** Advice for whoever erases a key, from a source that cannot tell whether it still has the key. */
  beyondErasure?: string;
}

export interface DestinationTraits {
  /** It has a `readBack`. */
  readsBack?: boolean;
  /** It takes objects of documents, byte for byte. A rule in `crds/flow.ts` names these destinations too. */
  takesDocuments?: boolean;
  /** It keeps rows and no versions, so a row that it gives back is there whatever delete ranks above it. */
  updatesInPlace?: boolean;
  /** It does, but readers can still reach its earlier states. */
  keepsSnapshots?: boolean;
  /** Set if the destination is a topic: its name. */
  topic?: string;
  /** A subscriber fetches its records from a queue in the store, and may want to hear of new ones. */
  subscriber?: { isNotified: boolean };
  /** Its settings that shape what is stored. A change reloads the tables. */
  shape?: unknown;
  /** How many records a source should read at a time, if more than usual. */
  batchRecords?(resolver: Resolver): number | undefined;
}

export function hasEvents({ source, destination }: FlowTraits): boolean {
  return [source.topic, source.groupingTime, destination.topic, destination.subscriber].some(Boolean);
}

/** Whether staged rows may exist nowhere else, because a REST caller has dropped them or a topic's data expires. */
export const hasOnlyCopy = ({ replay }: SourceTraits): boolean => replay === 'Never' || replay === 'OnReload';

/** Whether Sluice gives its rows variations without a load, which would look at the destination's highest first. */
export const isUnranked = (source: SourceTraits): boolean => source.replay !== 'Loader' && !source.bringsVariations;
