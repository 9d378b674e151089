import { millis, type PublicationFlow } from '../../crds/index.js';
import { publisherOf } from '../../operator/kube/resources.js';
import type { Problem } from '../../runtime/model/errors.js';
import type { FlowReport } from '../../runtime/model/status.js';
import type { FlowView } from './target.js';

/** Why the operator says that a flow is not Ready. */
export function problemIn({ status }: PublicationFlow, { onlyStalled = false } = {}): Problem | undefined {
  const conditions = status?.conditions ?? [];
  const ready = conditions.find(({ type }) => type === 'Ready');
  const stalled = conditions.some((condition) => condition.type === 'Stalled' && condition.status === 'True');
  if (ready?.status !== 'False' || (onlyStalled && !stalled)) return undefined;
  return { reason: ready.reason, message: ready.message, stalled };
}

/** A pod's report is newer and has more. But only the operator knows of moves, and of what kept a flow from the pod. */
export function viewOf(flow: PublicationFlow, report: FlowReport | undefined): FlowView {
  const told = problemIn(flow);
  if (report) {
    const isMoving = publisherOf(flow) !== flow.spec.publisherRef.name;
    const knowsBetter = isMoving || (told?.stalled && report.problem?.stalled);
    return { ...report, problem: knowsBetter ? told : report.problem };
  }
  const { phase = 'Unknown', holder, warnings, lag, errors, lastRun, nextRunAt, tables = [] } = flow.status ?? {};
  return {
    name: flow.metadata.name,
    phase,
    // Starting and loading are phases, and no faults.
    problem: told?.reason === phase ? undefined : told,
    warnings,
    holder,
    lagSeconds: lag === undefined ? undefined : millis(lag) / 1000,
    abandonedObjects: flow.status?.abandonedObjects,
    unlistedTables: flow.status?.unlistedTables,
    outbox: { errorMessages: errors },
    lastRun,
    nextRunAt,
    tables: tables.map(({ loadedRows: rows, estimatedRows, problem, ...table }) => ({
      ...table,
      load: rows === undefined ? undefined : { rows, estimatedRows },
      problem: problem === undefined ? undefined : { reason: 'Refused', message: problem, stalled: true },
    })),
  };
}
