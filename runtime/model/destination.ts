import type { OnWait } from './allowance.js';
import type { Erasure } from './erasure.js';
import type { Payload } from './payload.js';
import type { Column, ObjectSchema } from './schema.js';

/** Sizes are in bytes before compression. A single record that is larger travels alone. */
export interface Limits {
  /** A load fills its messages up to this size. */
  loadMessageBytes: number;
  /** No message of changes grows past this size. */
  changeMessageBytes: number;
  /** When changes are sealed. ByParameters: at `minMessageSize` or `maxDelay`. WhenFull: at the limit or `maxDelay`. */
  sealChanges: 'ByParameters' | 'WhenFull' | 'AtOnce';
}

/** Sealed, and never empty: a retry brings the same bytes under the same id. */
export interface Message {
  /** A UUID. */
  id: string;
  kind: 'load' | 'changes';
  schema: ObjectSchema;
  sealedAt: Date;
  /** For a load: its id, this message's place in it from 1, and on the last message their number. */
  batch?: { id: string; sequence: number; size?: number };
  payload: Payload;
  /** For a destination with `endLoad`: a table of the object is being loaded, and that call is still to come. */
  duringLoad?: boolean;
  /** What can no longer arrive once this delivery has ended. Ask as late as possible, since the answer only improves. */
  settled?: () => Promise<Settled | undefined>;
}

export interface Prepared {
  /** Someone removed the object, and what was delivered to it, so it has been created anew. */
  emptied?: boolean;
  /** Another flow, or this one with another store, wrote to the object first. */
  inherited?: boolean;
  /** The last other store with which the object was filled. */
  predecessor?: string;
  /** The lowest revision whose records outrank those that the object holds. */
  revision?: number;
  /** Columns that it keeps under another name, since it cannot change their type. */
  moved?: [column: string, to: string][];
  /** As in `Receipt`. */
  notices?: string[];
}

export interface Receipt {
  /** The records of which a value did not fit its column, and went into `_rescued`. */
  rescued?: number;
  /** What the owner should know or do. Status shows each until a reset. */
  notices?: string[];
}

/** What can no longer arrive from some flows. */
export interface Settled {
  /** As `namespace/name`. */
  flows: string[];
  /** No record with a lower variation… */
  below: number;
  /** …and no message that was opened before this time. */
  before: number;
}

/** Who is about to write to an object. */
export interface Writer {
  /** As `namespace/name`. */
  flow: string;
  store: string;
  /** The stores of the publishers that the flow has moved from. */
  formerStores?: string[];
  /** Where its rows come from. Unset if it no longer has the table. */
  server?: string;
  /** Tells apart two servers of that name, where the source can. */
  instance?: string;
  movedFrom?: string;
  /** Flows that wrote the same table to the object, and no longer do. */
  replaces: string[];
  /** The flow will reload and sweep the object, so it may take it over from an origin that it had before. */
  mayTakeOver?: boolean;
  /** It has claimed the object since it was last reloaded, so it must not take it back from another store. */
  hasClaimed?: boolean;
  /** Columns that it has published to the object, and that it no longer fills. */
  retired?: string[];
  /** For a destination that follows renames and retypes. Unset if the flow no longer has the table. */
  present?(): Promise<Present>;
  /** For records that keep their source's variations: what shapes them, and how often that has changed. */
  shape: string;
  revision: number;
}

/** An object as the flow publishes it now. A message may be older. */
export interface Present {
  columns: Column[];
  /** For each column, something that stays the same when it is renamed. */
  identities: (string | undefined)[];
  /** As in `Writer`. */
  retired: string[];
  /** The name of that record field. */
  timestamp: string;
  /** The object should hold rows already. */
  wasDelivered: boolean;
}

/** A DuckDB query for an object's current rows, and the local files that it reads. */
export interface CurrentRows {
  select: string;
  paths: string[];
}

/** From NDJSON lines to the same records, in the same order, with their values as the destination would give them back. */
export type Conversion = (lines: Buffer) => Promise<Buffer>;

/** Records that were stored together, and that stay as they are for as long as they are there. */
export interface Part {
  id: string;
  /** Whole NDJSON lines, as in `ReadBack.records`. */
  read(): AsyncIterable<Buffer>;
}

/** Reads an object back, for verification and for finding left-over rows. */
export interface ReadBack {
  /** How long after its delivery a record may still be unreadable. */
  visibilityDelayMs: number;
  /**
   * Whole NDJSON lines in any order, holding at least the highest variation of every key, deletes included, with
   * values as records show them. Memory stays bounded. The caller may free lines that have a buffer to themselves.
   */
  records(schema: ObjectSchema, signal: AbortSignal): AsyncIterable<Buffer>;
  /** The same records, as the parts that count now. The engine then reads each part only once. */
  parts?(schema: ObjectSchema, signal: AbortSignal, since?: number): AsyncIterable<Part>;
  /** For a destination whose calls come out of an allowance: the same, for a reading that nobody asked for. */
  routine?(onWait?: OnWait): ReadBack;
  /** The highest of all records, deletes included, or 0. Records stored before the time `since` may be left out. */
  highestVariation(schema: ObjectSchema, signal: AbortSignal, since?: number): Promise<number>;
  /** Undefined if every value that is delivered comes back as it was sent. */
  conversion?(schema: ObjectSchema, signal: AbortSignal): Promise<Conversion | undefined>;
  /** True if Sluice created the object for this origin and this flow answers for all that have written to it. */
  isOurs(schema: ObjectSchema, signal: AbortSignal): Promise<boolean>;
}

/**
 * Opening a destination dials nothing. Messages arrive concurrently, in any order, and at least once. A destination
 * knows nothing of batching or retries: it throws `Transient`, `Throttled`, `Stalled` or `Rejected`. Every call has
 * its own deadline, and ends soon after `signal` aborts.
 */
export interface Destination {
  /** Tells one place from another, whatever the credentials. When it changes, the flow's tables are loaded again. */
  address: string[];
  limits: Limits;
  /** Consumers count a load's messages, so the one that tells their number goes last. */
  numbersLoads?: boolean;
  /** Its last write of a key wins. It gets one message of an object at a time, with only records that nothing has outranked. */
  ignoresVariations?: boolean;
  /** Throws `Stalled` for names that `prepare` is bound to refuse. Dials nothing. */
  checkNames?(schema: ObjectSchema): void;
  /** What would stop these objects, or unknown ones if there are none, from being written. Changes nothing. */
  check?(schemas: ObjectSchema[], signal: AbortSignal): Promise<unknown[]>;
  /**
   * Registers or creates the object, or adds the columns it lacks; never removes any. Called before the first message
   * of each schema, for empty tables too, and again after a restart or a failure. Throws `Stalled` if the object has
   * another origin, server, key or variation path. An object that all flows share has no `writer`.
   */
  prepare?(schema: ObjectSchema, signal: AbortSignal, writer?: Writer): Promise<Prepared | void>;
  /** Resolves only once the destination has promised to keep every record. Absent for a topic or queue in the store. */
  send?(message: Message, signal: AbortSignal): Promise<Receipt | void>;
  /** Like `send`, for changes of one schema that are waiting together. Together they stay within the limit of one. */
  commit?(messages: Message[], signal: AbortSignal): Promise<Receipt | void>;
  /** Shows readers what it held back `duringLoad`, all at once. `readBack` and `erase` reach those records before that. */
  endLoad?(schema: ObjectSchema, signal: AbortSignal): Promise<void>;
  /** Upkeep that may take long, while deliveries go on. Called by the lease holder, for an object that is not being loaded. */
  tend?(schema: ObjectSchema, signal: AbortSignal): Promise<void>;
  readBack?: ReadBack;
  /** For `sluice query`. It may put files into the folder `scratch`. Undefined if nothing has been delivered. */
  currentRows?(schema: ObjectSchema, scratch: string, signal: AbortSignal): Promise<CurrentRows | undefined>;
  /** For a database: the highest value in any table's column. Null if the table is empty, and undefined if it lacks the column. */
  highestIn?(table: string, column: string, signal: AbortSignal): Promise<string | null | undefined>;
  /** Tells a subscriber of the newest event that it has yet to fetch. */
  notify?(event: number, signal: AbortSignal): Promise<void>;
  /** Removes what it keeps only to guard against late messages, unless other flows write to the object too. */
  maintain?(schema: ObjectSchema, settled: Settled, signal: AbortSignal): Promise<void>;
  /**
   * Applies an erasure to all that it holds of the object, history included, and tells how many records that concerns.
   * It can be repeated after a kill at any point. Absent where what was sent cannot be taken back.
   */
  erase?(schema: ObjectSchema, erasure: Erasure, signal: AbortSignal): Promise<number>;
  /** What `erase` cannot reach, for whoever asked for it. */
  beyondErasure?: string;
  close(): Promise<void>;
}
