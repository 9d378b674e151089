import type { Cell } from '../../formats/records/cells.js';
import { groupBy } from '../../model/lists.js';
import type { Piece } from '../../model/payload.js';
import type { Column, ColumnType, ObjectSchema } from '../../model/schema.js';

/** The temporary table through which rows reach their table. */
export const STAGE = '_sluice_stage';

/** `Shared` is asked only of a database whose `writers` are `ManyPerTable`. */
export type LockMode = 'Exclusive' | 'Shared';

export type TextRow = (string | null)[];

export interface StoredColumn {
  name: string;
  /** The database's name for the type, or for that of the elements. */
  sql: string;
  /** The nearest of our types; `any` for JSON. */
  type: ColumnType;
  array?: boolean;
  precision?: number;
  /** The digits that a number or a time keeps after the point. Unset where none are lost. */
  scale?: number;
  /** The database computes it. */
  generated: boolean;
  /** NOT NULL, and without a default. */
  required: boolean;
}

export interface StoredTable {
  columns: StoredColumn[];
  /** The columns of each index by which `upsert` can find a row. */
  keys: string[][];
}

/** Pairs a column of the records with the table's column that stores it. */
export interface Binding {
  column: Column;
  stored: StoredColumn;
  /** Its place among a row's cells. */
  cell: number;
}

/** Cells, or the bytes that the dialect's own `batchOf` made of them. It frees those once the database has taken them. */
export type Rows = Cell[][] | Uint8Array;

/** How some records become a batch for one table. Plain data, so that it can cross to a worker thread. */
export interface Recipe {
  pieces: Piece[];
  /** With the rescue column last, if `rescues`. */
  schema: ObjectSchema;
  rescues: boolean;
  bindings: Binding[];
  /** The dialect has `alignKeys`. */
  alignsKeys: boolean;
  /** The table will refuse a key that comes twice, so inserts need not be compared. */
  trustsKeys: boolean;
  /** The object's id among the tombstones. */
  objectId: string;
  /** No tombstone ranks higher. */
  lastDelete?: bigint;
  /** Nothing that ranks lower can arrive later, so a delete below it needs no tombstone. */
  settledBelow?: number;
  /** The rows that a tombstone outranks. Unset until the batch's doubts have been looked up. */
  overtaken?: Set<number>;
}

/** An upsert that a tombstone may outrank. */
export interface Doubt {
  row: number;
  keyId: string;
  variation: bigint;
}

export interface Batch {
  doubts: Doubt[];
  /** Unset while there are doubts, since an outranked row must not be refused for its values. */
  rows?: { deletes?: Rows; tombstones?: Rows; upserts?: Rows };
  /** The highest variation of its deletes. */
  lastDelete?: bigint;
  /** The keys were trusted, so one may come twice. */
  mayRepeatKeys: boolean;
  rescued: number;
}

/** Quoted names and conditions for applying the stage, called `s`, to the table, called `t`. */
export interface Merge {
  table: string;
  columns: string[];
  /** Columns that the records lack. An update resets them to what an insert would give. */
  omitted: string[];
  key: string[];
  /** Key columns that an update sets too, since equal values may be spelled differently. */
  respelled: string[];
  variation: string;
  sameKey: string;
}

/** What a flow would do to a table, beyond reading and writing its rows. */
export interface TableUse {
  name: string;
  exists: boolean;
  /** It needs another column or index, or is new and will follow its source. */
  altered: boolean;
}

/**
 * A connection, and all that differs between databases. Every call has a deadline and throws classified errors. `stage`,
 * `upsert` and `remove` may return before the database has answered, and leave their failure to a later call.
 */
export interface TableDialect {
  readonly engine: string;
  /** Where the tables are. */
  readonly schema: string;
  readonly closed: boolean;
  /** Text of any length. */
  readonly textType: string;

  quote(name: string): string;
  literal(text: string): string;
  /** Quoted, with its schema. */
  table(name: string): string;
  /** Equal for names that the database takes for the same. */
  fold(name: string, of: 'table' | 'column'): string;
  /** The naming rule that this name breaks, if any. */
  nameProblem(name: string, of: 'table' | 'column'): string | undefined;
  /** A text expression that compares by its bytes. */
  exactly(expression: string): string;
  /** `key` holds the key's columns. */
  typeOf(column: Column, key: Column[]): string;
  /** The clauses of CREATE TABLE that let rows be found by their key, where a plain primary key will not do. */
  keyClauses?(key: Column[]): string[];
  /** What to select, and how its text becomes the JSON of a record. */
  reader(binding: Binding): { select: string; json: (text: string) => string };

  /** Tells whether the table's column holds a JSON value as it is. */
  holds(binding: Binding): (json: string) => boolean;

  query(sql: string): Promise<TextRow[]>;
  /** Runs a statement that may change every row of a table, with a deadline of an hour. */
  rewrite(sql: string): Promise<void>;
  /** Streams the rows of a query in bounded memory. */
  scan(sql: string): AsyncIterable<TextRow>;
  /** One transaction that holds the named lock. A failure must close the connection. */
  locked<T>(lock: string, work: () => Promise<T>, mode?: LockMode): Promise<T>;
  /** The statements with which an administrator allows these uses. Throws if nobody could write. Changes nothing. */
  missingRights(uses: TableUse[]): Promise<string[]>;
  createSchema(): Promise<void>;
  describe(table: string): Promise<StoredTable | undefined>;
  /** Lets rows be found by these columns. Throws `Rejected` if that needs them unique and they are not. */
  addKey(table: string, key: StoredColumn[]): Promise<void>;
  /** Changes a column's type, if need be, to one that holds its old values and the new ones. */
  widen(table: string, binding: Binding, key: Column[]): Promise<void>;
  /** Makes a batch in a worker thread, with its rows as the bytes that the database takes. */
  batchOf?(recipe: Recipe): Promise<Batch>;
  /** Within `locked`: fills an empty stage that has the types of the table. Gives its name for a FROM clause. */
  stage(table: string, bindings: Binding[], rows: Rows): Promise<string>;
  /** Respells staged keys as the table has them, where it tells 7 from '7' or '7.0' and the source does not. */
  alignKeys?(table: string, key: Binding[], stage: string): Promise<void>;
  /** A faster way in for rows whose keys are probably new. False, with nothing changed, if the table refuses any. */
  tryInsert?(table: string, bindings: Binding[], rows: Rows): Promise<boolean>;
  /** Both leave alone a row whose variation is higher than the staged one's. */
  upsert(merge: Merge, stage: string): Promise<void>;
  remove(merge: Merge, stage: string): Promise<void>;
  /** Clears deleted values out of the database's files, where Sluice can do that. */
  compact?(): Promise<void>;
  close(): void;
}

export interface Database {
  /** Equal for two connections that plainly lead to the same database. */
  address: string;
  /** How many connections can upsert at a time. */
  writers: 'One' | 'OnePerTable' | 'ManyPerTable';
  /** Aborting `signal` ends whatever the connection is doing. */
  connect: (signal: AbortSignal) => Promise<TableDialect>;
  /** Starts the thread of `batchOf`, ahead of the first batch. */
  warmUp?: () => void;
  /** Connects for a check, where `connect` would create something or need a right. Undefined if nothing exists yet. */
  look?: (signal: AbortSignal) => Promise<TableDialect | undefined>;
}

export const STATEMENT_TIMEOUT_MS = 60_000;
/** Changing a column's type rewrites the table. */
export const REWRITE_TIMEOUT_MS = 3_600_000;

export function addressOf(host: string, port: number, database: string): string {
  return `${/^(localhost|::1)$/.test(host) ? '127.0.0.1' : host.toLowerCase()}:${port}/${database}`;
}

/** Turns rows of (index, column) into the columns of each index. */
export function keysOf(rows: TextRow[]): string[][] {
  return [...groupBy(rows, ([index]) => index).values()].map((parts) => parts.map(([, column]) => column ?? ''));
}

export function nameList(db: TableDialect, columns: { name: string }[]): string {
  return columns.map(({ name }) => db.quote(name)).join(', ');
}
