import type { Meter } from './allowance.js';
import type { SluiceError } from './errors.js';
import type { BinlogRows, MysqlRows } from './mysql-rows.js';
import type { Column, Json } from './schema.js';
import type { TopicReader } from './topics.js';
import type { Voiding } from './void-marker.js';

/**
 * A source table in the shape that it had when some rows were read. Never mutate it: the engine keeps one plan per
 * object identity, so reuse the same object until the shape changes.
 */
export interface SourceTable {
  /** Unique in the flow, and the name that status and `sluice reload` use: `sales.invoice`. */
  name: string;
  object: string;
  /** See `ObjectSchema.origin`. It names no host, so that it survives a migration. */
  origin: string;
  /** Tells apart two servers whose tables have the same origin, such as `host:port`. */
  server?: string;
  /** Tells apart two servers of one name, by something that the server itself gives. */
  instance?: string;
  /** In the order of the rows' cells. */
  columns: SourceColumn[];
  key: string[];
  /** Numbers that stay with the table and with each of `columns` through a rename, where the source has such. */
  identity?: { table: number; columns: number[] };
  /** A wildcard or a relation chose it. The manifest does not name it. */
  matched?: boolean;
  /** What became of the columns that transforms name. The engine sets it. */
  lineage?: Lineage;
  /** A text column with one value for the whole table (`schemaColumn`). It leads the record and the key. */
  constant?: { name: string; value: string };
  /** Further columns may turn up later, so transforms may name columns that it lacks. */
  open?: boolean;
  /** See `ObjectSchema.documents`. */
  documents?: true;
  /** Capture brings all its rows, though the source has a `Loader` for other tables. */
  captureOnly?: boolean;
  /**
   * Its source can only show its whole state, which `Feed.compare` holds against a snapshot. `Pages` may shift while they
   * are read: a key may then come twice, and is deleted only if two reads in a row lack it.
   */
  compared?: 'AtOnce' | 'Pages';
  /** For a compared table of `CopyRows` or `ValueRows`: its first column is the key `_key`, which its rows come without. */
  derivesKey?: boolean;
  /** Its rows come with their variations. The engine raises them by one each time the records' shape changes. */
  bringsVariations?: boolean;
  /** The column that tells when each row reached the source. */
  arrivalColumn?: string;
  /** A digest of the settings by which the source turns what it reads into rows, such as declared types. */
  settings?: string;
  /** What the source wants to know again when it next starts or loads: OIDs, partitions, column defaults. */
  memo?: Json;
}

export interface Lineage {
  /** Columns that were renamed while excluded or hashed, each with the name that the transforms have for it. */
  renamed: [now: string, was: string][];
  /** Names of columns that the table once had, which therefore are no misspellings. */
  gone: string[];
}

export interface SourceColumn extends Column {
  /** Left out by `excludeColumnTypes`. Rows still have a cell for it, which may be null whatever the value. */
  excluded?: boolean;
  /** It is `excluded` because a record field takes its place, so nothing is missing. */
  replaced?: boolean;
}

/** Rows of one table, oldest first, about a megabyte at most unless a single row is larger. */
export type Rows =
  | CopyRows
  | PgOutputRows
  | ValueRows
  | PackedRows
  | JsonRows
  | (RowsOf & MysqlRows)
  | (RowsOf & BinlogRows);

interface RowsOf {
  table: SourceTable;
  count: number;
}

/** Whole lines of PostgreSQL's COPY text format, under ISO dates, UTC and hex bytea. */
export interface CopyRows extends RowsOf {
  format: 'copy';
  /** Handed over to a worker thread when it spans its whole ArrayBuffer, so the source must not use it again. */
  bytes: Uint8Array;
}

/**
 * Entries of: int64 commit time (microseconds since 2000), int32 length, then one Insert, Update or Delete message
 * of pgoutput version 1 with text values. A new tuple may hold an unchanged TOAST cell only if the message has a full
 * old tuple. An update whose old key differs gives a delete and then the new row.
 */
export interface PgOutputRows extends RowsOf {
  format: 'pgoutput';
  /** Their whole buffer goes to another thread, so nothing else may use it. */
  bytes: Uint8Array;
}

/**
 * Cells as text: `true`, `12.50`, `2026-01-02`, `2026-01-02 03:04:05.678` (or with `T`; an instant is UTC), Base64,
 * and JSON text for `any`. Where `native.engine` is postgres, cells are in PostgreSQL's own text form instead. Text
 * that does not fit its column's type is published as a string.
 */
export interface ValueRows extends RowsOf {
  format: 'values';
  rows: (string | null)[][];
  /** Indexes of the rows that are deletes. Only their key cells are read. */
  deletes?: number[];
}

/** The cells of `ValueRows`, without deletes, as one text. It crosses to a worker thread many times faster. */
export interface PackedRows extends RowsOf {
  format: 'packed';
  /** One character stands between any two cells. */
  text: string;
  /** Of each cell, row by row, and -1 for a null. */
  lengths: Int32Array;
}

/** One JSON object a line, `count` lines. Values are passed on byte for byte; an absent property is null. */
export interface JsonRows extends RowsOf {
  format: 'json';
  /** Handed over as those of `CopyRows` are. */
  bytes: Uint8Array;
  /** Publish properties that `table.columns` lacks as further columns of type `any`. */
  open?: boolean;
  /** Properties that are read into the record fields, and are no columns. */
  incoming?: {
    /** A 64-bit integer or a datetime, passed on exactly. Only for `topic` and keyed `dataLake` sources. */
    variation?: string;
    /** Added to each such variation. The engine sets it. */
    raise?: number;
    timestamp?: string;
    deleted?: { property: string; value: string | number | boolean };
  };
  /** JSON text by column name, the same for each of these rows (`dlDocumentDate`). */
  added?: Record<string, string>;
  /** The source has made sure that each line is a JSON object in UTF-8. */
  checked?: boolean;
}

export type SnapshotRows = CopyRows | ValueRows | JsonRows;

/** The ways to read a compared table. Each ends only at the true end of the read, and throws otherwise. */
export interface SnapshotRead {
  /** All its rows. Their `table` may have more columns than the one that is compared. */
  whole(): AsyncIterable<SnapshotRows>;
  /** At least the rows that have changed since the last comparison. It is used in place of `whole` where that is safe. */
  changes?(): AsyncIterable<SnapshotRows>;
}

/** Why a table must be read again. */
export interface Reload {
  table: string;
  reason: string;
  message: string;
  /** Changes may have gone unseen. Status shows a gap until the table is reloaded and its left-over rows are deleted. */
  gap: boolean;
  /** A refresh, which is skipped while the table's last load is still under way. */
  routine?: boolean;
}

/**
 * The ledger key of `Owed`: the tables that have missed changes, and whose reload the source is putting off. Status
 * shows a gap for each. It is no stored gap, which would keep a reload that is under way from being swept.
 */
export const OWED_KEY = 'reloads owed';
export type Owed = [table: string, gap: { reason: string; message: string; since: string }][];

export interface Batch {
  rows?: Rows[];
  /** Where to go on from. Stored in the transaction that stores these rows, and never before earlier ones. Keep it small. */
  checkpoint?: Json;
  /** For a topic's subscriber: the publication that the rows are from, and whether they end it. */
  consumed?: { event: number; last: boolean };
  /** For a topic's subscriber: what the markers among these rows declare void. */
  voids?: Voiding[];
  /** Tables that the source now reads from their beginning, until it has caught up. Some rows may have come before. */
  repeats?: string[];
  /** For rows from a file: when it was last written, in milliseconds. */
  writtenAt?: number;
  /** Entries for the flow's ledger, stored in the same transaction. Null removes one. */
  remember?: Record<string, Json>;
  reloads?: Reload[];
}

export interface Declaration {
  /** Every table that the flow publishes now. With a `Loader`, those that are new, or were refused before, get loaded. */
  tables: SourceTable[];
  /** Tables that match the flow and cannot be published. They stall the flow's status and hold up nothing. */
  refused?: { table: string; error: SluiceError }[];
  /** A database's other tables in the same schemas, but for those that the flow excludes. */
  unlisted?: string[];
  /** Stored together with the tables' new memos. */
  reloads?: Reload[];
}

/** The engine's side of capture. Calls take effect in the order they were made. */
export interface Feed {
  /** Aborted when the reader must stop. Every pending and later call then rejects. */
  signal: AbortSignal;
  /** Differs for each store ever created. */
  storeId: string;
  /** The last checkpoint stored before this start; undefined on the first. */
  checkpoint: Json | undefined;
  /** After `PositionLost`, a reload was asked for: there is no checkpoint, and any position in the source may be replaced. */
  afresh: boolean;
  topics: TopicReader;
  /** The tables of the last stored declaration. */
  known: SourceTable[];
  /** The stored ledger entries among `keys`. The ledger is for what is too large for a checkpoint, and is emptied with it. */
  recall(keys: string[]): Promise<Map<string, Json>>;
  /** See `Destination.highestIn`. For a source that goes on from where another tool stopped. */
  highestInDestination(table: string, column: string): Promise<string | null | undefined>;
  /** The tables whose load or sweep is still to be finished. A reload would make it begin again. */
  loading?(): Promise<string[]>;
  /** Resolves once stored. Call it before a table's first rows, and only once its changes are being captured. */
  declare(declaration: Declaration): Promise<void>;
  /** Resolves when there is room for another batch. It may wait for hours while the outbox is full. */
  ready(): Promise<void>;
  /**
   * Queues a batch and resolves once it, and all before it, are synced to the store. Only then may its position be
   * confirmed. To keep the transformers busy, await `ready()` between batches rather than this.
   */
  stage(batch: Batch): Promise<void>;
  /**
   * Reads a declared, compared table, and stages the rows that differ from its snapshot. After a whole read, it also stages
   * deletes of the keys that were missing. Resolves to true once that is stored, and to false if the table is refused or
   * being loaded. If the read fails, it deletes nothing: a table with a `Loader` shows the problem, and any other throws it.
   */
  compare(table: SourceTable, read: SnapshotRead): Promise<boolean>;
  /** Facts for status and metrics. */
  report(facts: SourceFacts): void;
  /** Ends this reader for a fault found in the background. The engine starts another after a pause. */
  fail(error: unknown): void;
}

export interface SourceFacts {
  /** For a reader that knows it anyway: see `Footprint.backlogBytes`. */
  backlogBytes?: number;
  /** Shown in status, such as an uncapped slot or a deprecated function. */
  warnings?: string[];
}

/** A flow's one reader. A continuous flow keeps it; a scheduled flow has one for each run. */
export interface Reader {
  /**
   * Resolves once everything committed before the call is staged. A run makes several calls, which never overlap.
   * A reader that looks for changes of schema only now and then does so at once if `thorough` is set.
   */
  catchUp(thorough?: boolean): Promise<void>;
  /** A continuous flow calls `catchUp` this often. Unset for a reader that stages changes as they come. */
  pollIntervalMs?: number;
  /**
   * For such a reader: as `catchUp`, but it only watches. It changes nothing in the source and may overlap any other
   * call. The flow's lag is measured with it.
   */
  follow?(): Promise<void>;
  /** Resolves once every transaction handed to the feed so far is visible to new queries. */
  awaitVisible?(): Promise<void>;
  close(): Promise<void>;
}

export interface LoadStep {
  rows?: Rows;
  /** Set where the chunk can be resumed: a chunk that stands for all that comes after these rows. */
  rest?: Json;
}

/**
 * Reads tables as they are now, with no lock and no long snapshot. Any pod may call it, with or without a reader.
 * A compared table is the exception: it is one chunk, `{}`, read in one go, and the engine supplies `fetch`.
 */
export interface Loader {
  /** Cuts a table into at most a few hundred chunks that can be read independently. */
  split(table: SourceTable, signal: AbortSignal): Promise<{ chunks: Json[]; estimatedRows?: number }>;
  /** Ends only at the true end of the chunk. Throws `ChunksVoid` if the table must be split anew. */
  read(table: SourceTable, chunk: Json, signal: AbortSignal): AsyncIterable<LoadStep>;
  /**
   * The present rows with these keys; nothing for those that are gone. Each key follows `table.key`, its values as
   * records show them, with numbers and booleans as text.
   */
  fetch?(table: SourceTable, keys: string[][], signal: AbortSignal): AsyncIterable<Rows>;
}

export class ChunksVoid extends Error {}

/** Opening a source dials nothing. It knows nothing of batching or retries: it throws, and is started again. */
export interface Source {
  start(feed: Feed): Promise<Reader>;
  /** Absent where capture itself brings all the data. */
  loader?: Loader;
  /** Everything that would keep the flow or one of its tables from being published. Changes nothing. */
  check(signal: AbortSignal): Promise<SluiceError[]>;
  /**
   * For a database: the tables that would be published and refused, whatever the server still lacks, and the risks
   * that `sluice check` and `sluice init` warn of. Changes nothing.
   */
  survey?(signal: AbortSignal): Promise<Declaration & { warnings?: string[] }>;
  /** The database's time in milliseconds. For a destination that cannot be read back, variations follow it. */
  clock?(signal: AbortSignal): Promise<number>;
  /** For a source whose calls come out of an allowance. The engine then polls it less often while nothing comes. */
  meter?: Meter;
  /** The calls of a poll that finds nothing, if the source spaces out its other calls itself. */
  pollCalls?: number;
  /** It cannot notice a lost or restored store. So variations always follow `clock`, and even a first load is swept. */
  traceless?: boolean;
  /** Also for such a destination: an upper bound of the variations so far, kept in the source. It is 0 if unset. */
  highWaterMark?: {
    read(signal: AbortSignal): Promise<number>;
    write(variation: number, signal: AbortSignal): Promise<void>;
  };
  /** Called twice a second while the flow is not reading, so that its footprint does not harm the source. */
  tend?(signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
}
