import type { ConnectionKind, Resolver } from './context.js';
import type { Json } from './schema.js';

export type CaptureKind = 'Log' | 'Triggers';

/** Where a flow leaves a footprint, and how far its backlog may grow. */
export interface FootprintPlace {
  capture: CaptureKind;
  connectionRef: { name: string };
  maxBacklog?: string;
}

export interface FootprintType {
  nameOf(flowId: string, capture: CaptureKind): string;
  /** The captures that can leave one in a connection of this kind. */
  capturesIn(kind: ConnectionKind): CaptureKind[];
  /** Whether the flow that stored this checkpoint added nothing to its database. */
  leavesNone(capture: CaptureKind, checkpoint: Json): boolean;
  /** SQL that removes one, for someone who has no Sluice at hand, by the kinds of connection that may hold it. */
  removals(flowId: string, capture: CaptureKind): [ConnectionKind, string][];
  using<T>(resolver: Resolver, place: FootprintPlace, work: (footprints: Footprints) => Promise<T>): Promise<T>;
}

/** All that one flow has added to a database: a slot and its publication, or triggers and their tables. */
export interface Footprint {
  /** Follows from the flow's id and the capture alone, and begins the name of each object. */
  name: string;
  capture: CaptureKind;
  /** `namespace/name`, where the database tells it. */
  flowId?: string;
  /** Its existing database objects, described for people: `replication slot sluice_…`, `6 triggers`. */
  objects: string[];
  /** The WAL that its slot retains, or roughly the size of the unread entries of its change table. */
  backlogBytes: number;
  /** A session is known to be reading it now. */
  inUse: boolean;
  /** Whether it was read past our checkpoint, which means that a flow with another store now uses it. */
  isTakenOver(checkpoint: Json): boolean;
}

/** What a flow has yet to read of a log that the server keeps by its own rules, whoever reads it. */
export interface UnreadLog {
  bytes: number;
  /** Set once the server is about to remove some of it. */
  warning?: string;
}

/** The footprints of one capture in one database. It needs that database's connection and nothing else. */
export interface Footprints {
  /** The footprints of all flows, whoever runs them, or only the one of this name. Changes nothing, and is cheap. */
  list(signal: AbortSignal, name?: string): Promise<Footprint[]>;
  /** Removes a footprint, first stopping its backlog from growing. Returns what it removed, and can be repeated. */
  drop(name: string, signal: AbortSignal): Promise<string[]>;
  /** What the server says that these tables of a flow take on disk, together. Those that are gone count as empty. */
  tableBytes(tables: string[], signal: AbortSignal): Promise<number>;
  /** For a capture that leaves nothing behind, and so has no backlog to give up. Undefined if it cannot be told. */
  unread?(checkpoint: Json, signal: AbortSignal): Promise<UnreadLog | undefined>;
  close(): Promise<void>;
}
