import type { Problem } from './errors.js';

/** One-off actions. In a manifest each is the annotation `sluice.dev/<action>`, holding a token. */
export const ACTIONS = ['publish', 'reload', 'reset', 'verify'] as const;
export type Action = (typeof ACTIONS)[number];

/** What a pod answers on `GET /status`. It holds no row value and no secret. Times are ISO 8601. */
export interface PublisherReport {
  /** `postgres` only once whatever the embedded store held has been carried over. */
  store: 'embedded' | 'postgres';
  /** The `sluice.dev/plan` annotation of the DataPublisher in the plan that this pod last applied. */
  plan?: string;
  /** The newest mark that this pod has seen in the store. A store that lacks it later was lost or restored. */
  storeMark?: string;
  /** Live pods on this store. Each of them reports every flow. */
  members: string[];
  flows: FlowReport[];
  /** What flows that were renamed, removed or pointed elsewhere still have in their sources. */
  orphans: OrphanReport[];
  /** The connections, as this pod found them. */
  connections: ConnectionReport[];
}

export interface FlowReport {
  name: string;
  /** The `metadata.uid` and `metadata.generation` that the rest of this report speaks of. */
  uid?: string;
  generation?: number;
  /**
   * Starting: no reader has run with this spec yet. Loading: some table is not yet loaded and delivered. Idle: waits
   * for its schedule or a request. Deleting and Deleted: after `metadata.deletionTimestamp` appeared in the plan.
   */
  phase: 'Starting' | 'Loading' | 'Running' | 'Idle' | 'Suspended' | 'Deleting' | 'Deleted';
  /** The worst thing wrong now: the reader's fault, a refused table, a full outbox, messages in Error or an open gap. */
  problem?: Problem;
  warnings: string[];
  /** A deleted flow has removed what it created in its source. */
  sourceCleaned?: boolean;
  /** The id of the move to another publisher for which this pod and its store have done their part. */
  readyForMove?: string;
  /** The pod that reads this flow. */
  holder?: string;
  /** The age of the newest moment up to which the destination is known to be complete. */
  lagSeconds?: number;
  /** The part of the lag that schedule, polling and `maxDelay` do not explain. */
  overdueSeconds?: number;
  maxDelaySeconds: number;
  outbox: { bytes: number; limitBytes: number; full: boolean; pendingMessages: number; errorMessages: number };
  /** What waits in a source database, as WAL or in a change table, and the `maxBacklog` in force. */
  backlogBytes?: number;
  backlogLimitBytes?: number;
  retainedWalBytes?: number;
  lastRun?: { trigger: string; startedAt: string; endedAt?: string; outcome: string };
  nextRunAt?: string;
  verification?: VerificationSummary;
  /** For a flow that verifies itself: the longest time that one of its tables has gone without being proven equal. */
  unprovenSince?: string;
  /** Objects that keep their rows in the destination although their table is gone. */
  abandonedObjects?: string[];
  /** Tables that have appeared in the source since the flow began, and that no flow of this publisher lists. */
  unlistedTables?: string[];
  /** The annotation tokens already carried out. */
  handled: Partial<Record<Action, string>>;
  tables: TableReport[];
}

export function isReady({ phase, problem }: { phase: string; problem?: Problem }): boolean {
  return !problem && ['Running', 'Idle', 'Suspended'].includes(phase);
}

type Dated = Pick<TableReport, 'lastPublishedAt' | 'provenAt'>;

export function lastDelivery(tables: Dated[]): string | undefined {
  return tables
    .flatMap(({ lastPublishedAt }) => lastPublishedAt ?? [])
    .sort()
    .at(-1);
}

/** Since when every table has been proven equal. */
export function lastProof(tables: Dated[]): string | undefined {
  return tables.map(({ provenAt = '' }) => provenAt).sort()[0] || undefined;
}

export interface OrphanReport extends Pick<FlowReport, 'backlogBytes' | 'backlogLimitBytes'> {
  /** As `sluice orphans --drop` takes it. */
  name: string;
  flow: string;
  connection: string;
  capture: 'Log' | 'Triggers';
  /** Why its database cannot be looked at. */
  problem?: Problem;
}

export interface VerificationSummary {
  endedAt: string;
  rows: number;
  missing: number;
  different: number;
  leftOver: number;
  /** The sum of the three. */
  differences: number;
  repaired: number;
  /** The differences that were still there at the end. */
  remaining: number;
  /** Why it could not be carried out. */
  problem?: Problem;
}

export interface TableReport {
  name: string;
  object?: string;
  /** Pending: waits for its load. Delivering: all read. Sweeping: left-over rows are being deleted. */
  phase: 'Pending' | 'Loading' | 'Delivering' | 'Sweeping' | 'Live' | 'Refused';
  load?: { rows: number; estimatedRows?: number };
  gap?: { reason: string; message: string; since: string };
  /** Why the table is refused. */
  problem?: Problem;
  excludedColumns?: string[];
  /** Columns that are no longer published as they were, and whose earlier values may remain in history. */
  historyColumns?: string[];
  deliveredRecords: number;
  /** How many records since the last load had a value that did not fit its column and went into `_rescued`. */
  rescuedRecords?: number;
  lastPublishedAt?: string;
  /** When a verification last found it equal to its source. */
  provenAt?: string;
  /** How many differences a verification left that are not known to be gone. */
  differences?: number;
}

export interface ConnectionReport {
  name: string;
  generation?: number;
  checkedAt: string;
  /** The `sluice.dev/check` token that this check answers. */
  handledCheck?: string;
  /** One for each service in use: `Catalog`, `BatchIngestion`, `StreamingIngestion`, `Messaging`, `Database`… */
  services: ServiceCheck[];
  /** The certificates in the files that its URL names, by path. The operator needs them once the pods are gone. */
  tlsFiles?: Record<string, string>;
}

export interface ServiceCheck {
  service: string;
  problem?: Problem;
}
