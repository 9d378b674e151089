import type { FlowStatus, TableStatus } from '../../crds/status.js';
import type { FlowReport, TableReport } from '../../runtime/model/status.js';
import type { Stored } from '../kube/objects.js';
import type { PodReport } from '../kube/scope.js';
import { type Verdict, verdictOf } from './conditions.js';

const MAX_TABLES = 100;
const MAX_WARNINGS = 20;
const MAX_TEXT = 500;

const LAG_STEPS = {
  '1d': 86_400,
  '6h': 21_600,
  '1h': 3600,
  '30m': 1800,
  '15m': 900,
  '10m': 600,
  '5m': 300,
  '1m': 60,
  // A healthy flow stays below this.
  '30s': 30,
};

/** In a few steps, so that a batch that waits for its time does not keep status changing. Metrics have the figure. */
export function roundLag(seconds: number | undefined): string | undefined {
  if (seconds === undefined) return undefined;
  return Object.entries(LAG_STEPS).find(([, step]) => seconds >= step)?.[0] ?? '0s';
}

/** A report without the figures that differ at each look, for telling whether anything has happened. */
export function steady<T extends Pick<FlowReport, 'lagSeconds' | 'overdueSeconds'>>(flow: T): object {
  return { ...flow, lagSeconds: roundLag(flow.lagSeconds), overdueSeconds: undefined };
}

/** What the pods say of this very generation of a flow, by preference the pod that reads it. */
export function reportOn({ metadata }: Stored, reports: PodReport[]): FlowReport | undefined {
  const told = reports.flatMap(({ pod, report }) =>
    report.flows
      .filter(({ uid, generation }) => uid === metadata.uid && generation === metadata.generation)
      .map((flow) => ({ pod, flow })),
  );
  return (told.find(({ pod, flow }) => flow.holder === pod) ?? told[0])?.flow;
}

const BY_PHASE: Record<FlowReport['phase'], [Verdict['state'], string]> = {
  Starting: ['Progressing', 'The flow is starting.'],
  Loading: ['Progressing', 'Tables are being loaded.'],
  Running: ['Ready', 'Changes are being published.'],
  Idle: ['Ready', 'The flow waits for its schedule or a request.'],
  Suspended: ['Ready', 'The flow is suspended.'],
  Deleting: ['Progressing', 'What is staged is being delivered.'],
  Deleted: ['Progressing', 'The flow has been cleaned up.'],
};

export function flowVerdict({ phase, problem }: FlowReport): Verdict {
  const [state, message] = BY_PHASE[phase];
  return problem ? verdictOf(problem) : { state, reason: phase, message };
}

export function flowFields(report: FlowReport): FlowStatus {
  const { phase, holder, handled, lastRun, nextRunAt, verification, tables, warnings } = report;
  const tableCounts: Record<string, number> = {};
  for (const table of tables) tableCounts[table.phase] = (tableCounts[table.phase] ?? 0) + 1;
  return {
    phase,
    holder,
    handled,
    lastRun,
    nextRunAt,
    lag: roundLag(report.lagSeconds),
    errors: report.outbox.errorMessages,
    warnings: warnings.slice(0, MAX_WARNINGS).map((warning) => warning.slice(0, MAX_TEXT)),
    abandonedObjects: report.abandonedObjects?.slice(0, MAX_TABLES),
    unlistedTables: report.unlistedTables?.slice(0, MAX_TABLES),
    verification: verification && { ...verification, problem: verification.problem?.message },
    tableCounts,
    openGaps: tables.filter(({ gap }) => gap).length,
    tables: tables
      .toSorted((a, b) => urgency(b) - urgency(a) || a.name.localeCompare(b.name))
      .slice(0, MAX_TABLES)
      .map(tableStatus),
    omittedTables: Math.max(tables.length - MAX_TABLES, 0) || undefined,
  };
}

/** What stays true of the last status while no pod reports. Where the flow is placed is for the caller to say. */
export function unreportedFields({ status = {} }: Stored<'PublicationFlow'>): FlowStatus {
  const { phase: _phase, holder: _holder, lag: _lag, errors: _errors, nextRunAt: _next, ...lasting } = status;
  return { ...lasting, publisher: undefined, move: undefined, lastMove: undefined };
}

function urgency({ gap, differences, phase }: TableReport): number {
  if (gap ?? differences ?? phase === 'Refused') return 3;
  return phase === 'Live' ? 0 : phase === 'Pending' ? 1 : 2;
}

function tableStatus(table: TableReport): TableStatus {
  const { name, object, phase, load, gap, problem, lastPublishedAt, provenAt, differences } = table;
  return {
    name,
    object,
    phase,
    loadedRows: load?.rows,
    estimatedRows: load?.estimatedRows && Math.round(load.estimatedRows),
    gap: gap && { reason: gap.reason, message: gap.message.slice(0, MAX_TEXT), since: gap.since },
    problem: problem?.message.slice(0, MAX_TEXT),
    lastPublishedAt,
    provenAt,
    differences,
    rescuedRecords: table.rescuedRecords,
    historyColumns: table.historyColumns?.slice(0, MAX_WARNINGS),
  };
}
