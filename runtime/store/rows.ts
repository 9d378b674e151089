import { type Kysely, type Selectable, sql } from 'kysely';
import { slices } from '../model/lists.js';
import type { Piece } from '../model/payload.js';
import type { SourceTable } from '../model/source.js';
import type { TableReport } from '../model/status.js';
import type { Count, Flag, FlowState, TableState } from './states.js';

type JsonText = string;

export interface Tables {
  store: { id: string; version: number; moved: Flag; lastEvent: Count };
  members: { id: string; name: string; runsOnce: number; expiresAt: number };
  flows: FlowsTable;
  orphans: OrphanRow;
  tables: TablesTable;
  remains: { flow: string; object: string; body: JsonText };
  bookmarks: { flow: string; table: string; place: JsonText };
  fingerprints: { flow: string; table: string; block: number; data: Uint8Array };
  snapshots: SnapshotBlock;
  parts: PartRow;
  /** The variation is text, since one that a source brought may need all 64 bits. */
  written: { flow: string; object: string; key: string; variation: string; claimedBy: string | null };
  schemas: { id: string; body: JsonText };
  origins: { address: string; object: string; flow: string; origin: string; former: Flag };
  chunks: ChunksTable;
  messages: MessagesTable;
  pieces: PiecesTable;
  ledger: { flow: string; key: string; value: JsonText };
  runs: { id: string; flow: string; trigger: string; startedAt: number; endedAt: number | null; outcome: string };
  runTables: RunTablesTable;
  requests: RequestsTable;
  topics: { name: string; bytes: number; expired: JsonText };
  events: EventRow;
  entries: Omit<PiecesTable, 'message'> & { event: number; object: string; schemaId: string };
  receipts: { flow: string; key: string; digest: string; event: number; rows: number; at: number };
}

interface FlowsTable extends FlowState {
  name: string;
  holder: string | null;
  /** The fencing token: it grows whenever the holder changes. */
  lease: Count;
  /** The edition of the last pod that held the lease. A pod with another edition neither loads nor delivers. */
  edition: string | null;
  /** The `spec.source` that the checkpoint belongs to. */
  source: JsonText | null;
  /** The flow's namespace under that source. It is part of the footprint's name. */
  namespace: string | null;
  checkpoint: JsonText | null;
  /** No variation above this has been stored. */
  variation: Count;
  suspended: Flag;
  outboxBytes: Count;
  loadBytes: Count;
  run: string | null;
  /** Scheduled times up to here have had their run. */
  scheduledUntil: number;
  observation: JsonText | null;
  handled: JsonText;
  verification: JsonText | null;
  /** Where the scheduled verifications stand. */
  rounds: JsonText | null;
  /** Which tables of its database it has seen. */
  census: JsonText | null;
}

/** A footprint that one of this store's flows left in a database, and that no flow reads any more. */
export interface OrphanRow {
  name: string;
  connection: string;
  flow: string;
  namespace: string;
  /** The `FootprintPlace` and the checkpoint that the flow had last. */
  source: JsonText;
  checkpoint: JsonText;
  /** What the last look at it found. */
  reading: JsonText | null;
}

interface TablesTable extends TableState {
  flow: string;
  name: string;
  definition: JsonText | null;
  /** See `Recipe`. */
  address: string | null;
  shape: string | null;
  schemaId: string | null;
  loadable: Flag;
  phase: TableReport['phase'];
  problem: JsonText | null;
  gap: JsonText | null;
  /** Only a load or repair with a higher variation closes the gap. */
  gapVariation: Count;
  /** The variation of the load under way, or of the last one. */
  load: number | null;
  /** For a table that is not loaded: how often the shape of its records has changed. */
  revision: Count;
  loadRows: Count;
  loadEstimate: number | null;
  loadMessages: Count;
  deliveredRecords: Count;
  /** Since the last load began. */
  rescuedRecords: Count;
  /** The destination was last told that nothing below this variation can still arrive. */
  prunedBelow: Count;
  lastPublishedAt: number | null;
  /** When the last verification began that ended with the table equal to its source. */
  provenAt: number | null;
  /** The differences that the last verification left. */
  differences: Count;
  /** Due: the scheduled verification under way has yet to compare it. Unknown: the last one came to no result. */
  verdict: 'Due' | 'Unknown' | null;
}

/** Part of the log of what was published of a compared table. */
export interface SnapshotBlock {
  flow: string;
  table: string;
  block: number;
  /** A digest of what its keys mean. */
  keying: string;
  /** A digest of the load, or of the recipe, under which its rows were published. */
  basis: string;
  entries: number;
  data: Uint8Array;
}

/** What is handed out to one member at a time, and tried again after a failure. */
interface Claimable {
  claimedBy: string | null;
  attempts: Count;
  notBefore: Count;
}

interface ChunksTable extends Claimable {
  id: string;
  flow: string;
  table: string;
  load: number;
  rest: JsonText;
}

export type SealReason = 'Size' | 'Delay' | 'Limit' | 'Arrival' | 'LoadEnd' | 'Flush' | 'Schema' | 'OutboxFull';

interface MessagesTable extends Claimable {
  id: string;
  flow: string;
  table: string;
  /** `failed` holds rows on which an expression failed. It is never delivered: its rows are transformed again. */
  kind: 'load' | 'changes' | 'failed';
  schemaId: string;
  state: 'Open' | 'Pending' | 'Error';
  records: number;
  bytes: number;
  storedBytes: number;
  /** The lowest variation of its records. For a load it is the load's. */
  variation: number;
  /** The variation of the last rows added. */
  lastVariation: number;
  /** The variation of a reload that brings all that this message would. */
  supersededBy: number | null;
  /** How many of its rows were sent alone and refused. The next attempt tries others. */
  refusedRows: number;
  /** 1 if it is the rest of a rejected message of which the destination took a row. */
  partlyTaken: number;
  sequence: number | null;
  batchSize: number | null;
  committedAt: number;
  openedAt: number;
  sealedAt: number | null;
  sealedBy: SealReason | null;
  problem: JsonText | null;
  detail: string | null;
}

interface PiecesTable extends Piece {
  message: string;
  /** How many of the message's records come before this piece. */
  position: number;
}

interface RunTablesTable {
  run: string;
  table: string;
  startedAt: number;
  endedAt: number;
  records: number;
  deletes: number;
  bytes: number;
}

interface RequestsTable {
  id: string;
  flow: string;
  action: 'publish' | 'verify' | 'void';
  /** The annotation that asked for it, if one did. */
  token: string | null;
  options: JsonText;
  progress: JsonText | null;
  result: JsonText | null;
}

/** One publication or consumption. */
export interface EventRow {
  id: number;
  flow: string;
  type: 'Publication' | 'Subscription' | 'Aggregated Subscription';
  status: 'Processing' | 'Delayed' | 'Complete' | 'Error';
  /** Where its rows are kept, if they did not go to the outbox. */
  topic: string | null;
  /** Its order among the topic's events, given when it closes. */
  place: number | null;
  /** Rows are still being added. A flow has at most one such event. */
  open: number;
  closesAt: number | null;
  startedAt: number;
  endedAt: number | null;
  rows: number;
  failedRows: number;
  storedBytes: number;
  /** The publication that its rows were read from. */
  consumed: number | null;
  /** The event under whose id a REST subscriber got it. */
  servedAs: number | null;
  firstVariation: number | null;
  lastVariation: number | null;
}

/** What a verification found in one part of an object. */
export interface PartRow {
  flow: string;
  object: string;
  /** The table for which it was read, and with which it is forgotten. */
  table: string;
  /** Stands for the destination and the part. */
  id: string;
  /** Stands for how the fingerprints were made. */
  basis: string;
  /** As text, since the destination may hold any number. */
  highest: string;
  /** What the row takes in the store. */
  bytes: number;
  data: Uint8Array;
}

/** A connection or a transaction. */
export type Db = Kysely<Tables>;
export type FlowRow = Selectable<FlowsTable>;
export type TableRow = Selectable<TablesTable>;
export type ChunkRow = Selectable<ChunksTable>;
export type MessageRow = Selectable<MessagesTable>;
export type PieceRow = Selectable<PiecesTable>;
export type RequestRow = Selectable<RequestsTable>;

export function definitionOf(table: TableRow): SourceTable {
  return JSON.parse(table.definition as string) as SourceTable;
}

export function parsed<T>(text: JsonText | null | undefined): T | undefined {
  return text === null || text === undefined ? undefined : (JSON.parse(text) as T);
}

/** For frequent inserts. SQLite keeps a prepared statement for each number of rows, and a long one takes megabytes. */
export const ROWS_PER_INSERT = 50;

/** Inserts rows, and of those that exist already updates only the `changing` columns. */
export async function upsertById(
  tx: Db,
  table: 'messages' | 'events',
  rows: (MessageRow | EventRow)[],
  changing: string[],
): Promise<void> {
  const update = Object.fromEntries(changing.map((column) => [column, sql.ref(`excluded.${column}`)]));
  for (const some of slices(rows, ROWS_PER_INSERT)) {
    await tx
      .insertInto(table)
      .values(some)
      .onConflict((conflict) => conflict.column('id').doUpdateSet(update))
      .execute();
  }
}
