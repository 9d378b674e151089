import type { Transform } from '../../crds/index.js';
import type { Piece } from '../model/payload.js';
import type { Column, ObjectSchema, RecordFields } from '../model/schema.js';
import type { Rows, SourceTable } from '../model/source.js';
import type { Fingerprinted, Lines } from './fingerprinting.js';

/** How one shape of one table becomes records. Plain data, so that it can cross to a worker thread. */
export interface TablePlan {
  /** Equal for equal plans. A worker compiles each plan once. */
  id: string;
  table: SourceTable;
  /** Those of the flow that match this table's object, in order. */
  transforms: Transform[];
  recordFields: RecordFields;
  hashKey?: string;
  schema: ObjectSchema;
}

/** A plan as a worker thread gets it. */
export type Shaped = Omit<TablePlan, 'schema'>;

type WithoutTable<T> = T extends unknown ? Omit<T, 'table'> : never;

export interface Job {
  plan: Shaped;
  rows: WithoutTable<Rows>;
  /**
   * A load gives every record this variation, and drops rows that fail the filter. For changes, row i takes
   * `variation + 2i + 1` and the delete of its old key `variation + 2i`; a keyed row that fails the filter is a delete.
   */
  kind: 'load' | 'changes';
  variation: number;
  /** Epoch milliseconds: the timestamp of rows that bring none. */
  readAt: number;
  /**
   * The records are for a comparison, never for delivery. Their pieces hold plain NDJSON, and where the key is hashed
   * each record also gets the clear one, sealed.
   */
  forComparison?: boolean;
  /** Cuts pieces smaller than `PIECE_BYTES`, for a destination with a lower limit. */
  pieceBytes?: number;
}

export interface JobResult {
  /** Each at most `PIECE_BYTES` before compression, unless it is a single record. */
  pieces: Piece[];
  /** How many of the records are deletes. */
  deletes: number;
  /** Epoch milliseconds of the earliest commit, where rows tell it. */
  committedAt?: number;
  /** Columns that `open` rows brought beyond the plan's schema. */
  addedColumns?: Column[];
  /** Rows on which an expression failed, and the keys of a database's rows that are too large or flawed. */
  failed?: {
    /** Under the source's names, without excluded columns, and ending in the record fields. */
    pieces: Piece[];
    /** Why the first of them failed. */
    reason: string;
    /** Names the expression and the kind of fault, never a value. */
    message: string;
    /** The first few keys, which are row values. */
    detail?: string;
  };
}

export interface Transformers {
  readonly threads: number;
  /** Starts the threads ahead of their first jobs. */
  warmUp(): void;
  /** Rejects with a `SluiceError` for rows that cannot be decoded, or that are too large and cannot be read again. */
  run(jobs: Job[]): Promise<JobResult[]>;
  /** Takes `ndjson` away from the caller, if it spans its buffer. */
  fingerprint(lines: Lines): Promise<Fingerprinted>;
  close(): Promise<void>;
}
