import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Plan } from '../model/plan.js';
import {
  type FlowReport,
  isReady,
  lastDelivery,
  lastProof,
  type OrphanReport,
  type PublisherReport,
} from '../model/status.js';

/** Labels name flows and connections, never tables, so that their number stays bounded. */
export const registry = new Registry();
const registers = [registry];

const records = new Counter({
  name: 'sluice_records_total',
  help: 'Records by stage: staged or delivered.',
  labelNames: ['flow', 'stage'],
  registers,
});
const recordBytes = new Counter({
  name: 'sluice_bytes_total',
  help: 'Bytes of records before compression, by stage: staged or delivered.',
  labelNames: ['flow', 'stage'],
  registers,
});
export const deliveryLag = new Histogram({
  name: 'sluice_delivery_lag_seconds',
  help: 'From the oldest commit in a message of changes to its delivery.',
  labelNames: ['flow'],
  buckets: [0.1, 0.5, 1, 2, 5, 15, 60, 300, 660, 1800, 7200],
  registers,
});
export const messageSize = new Histogram({
  name: 'sluice_message_size_bytes',
  help: 'Size of delivered messages before compression, by why they were sealed.',
  labelNames: ['flow', 'sealed_by'],
  buckets: [1e3, 1e4, 1e5, 1e6, 5e6, 1e7, 5e7],
  registers,
});
export const deliveryFailures = new Counter({
  name: 'sluice_delivery_failures_total',
  help: 'Failed attempts to deliver a message.',
  labelNames: ['flow', 'reason'],
  registers,
});

export function countRecords(flow: string, stage: string, counts: { records: number; bytes: number }): void {
  records.inc({ flow, stage }, counts.records);
  recordBytes.inc({ flow, stage }, counts.bytes);
}

type Reading = (flow: FlowReport) => number | undefined;

const count = (flow: FlowReport, phases: string[]): number =>
  flow.tables.filter((table) => phases.includes(table.phase)).length;
const loadTotal = (flow: FlowReport, field: 'rows' | 'estimatedRows'): number =>
  flow.tables.reduce((sum, table) => sum + (table.load?.[field] ?? 0), 0);

const secondsOf = (time: string | undefined): number | undefined => (time ? Date.parse(time) / 1000 : undefined);

const FLOW_GAUGES: [name: string, help: string, read: Reading][] = [
  ['flow_stalled', '1 while a flow needs someone to act.', (flow) => Number(flow.problem?.stalled ?? false)],
  [
    'flow_lag_seconds',
    'Age of the newest moment up to which the destination is known to be complete.',
    (flow) => flow.lagSeconds,
  ],
  [
    'flow_overdue_seconds',
    'The lag that schedule, polling and maxDelay do not explain.',
    (flow) => flow.overdueSeconds,
  ],
  [
    'flow_last_delivery_timestamp_seconds',
    'When a message was last delivered.',
    (flow) => secondsOf(lastDelivery(flow.tables)),
  ],
  [
    'flow_last_proof_timestamp_seconds',
    'Since when every table has been proven equal.',
    (flow) => secondsOf(lastProof(flow.tables)),
  ],
  ['flow_max_delay_seconds', 'The lag that micro-batching is allowed to add.', (flow) => flow.maxDelaySeconds],
  ['outbox_bytes', 'Bytes that a flow holds in the outbox.', (flow) => flow.outbox.bytes],
  ['outbox_limit_bytes', "A flow's share of the outbox.", (flow) => flow.outbox.limitBytes],
  ['pending_messages', 'Sealed messages waiting for delivery.', (flow) => flow.outbox.pendingMessages],
  ['error_messages', 'Messages in Error.', (flow) => flow.outbox.errorMessages],
  ['open_gaps', 'Tables with an open gap.', (flow) => flow.tables.filter((table) => table.gap).length],
  ['loading_tables', 'Tables not yet loaded.', (flow) => count(flow, ['Pending', 'Loading', 'Delivering', 'Sweeping'])],
  ['load_rows', 'Rows read by the loads under way.', (flow) => loadTotal(flow, 'rows')],
  ['load_estimated_rows', 'Rows expected of the loads under way.', (flow) => loadTotal(flow, 'estimatedRows')],
  ['verify_differences', 'Rows that differed at the last verification.', (flow) => flow.verification?.differences],
  [
    'verify_remaining_differences',
    'Rows that a verification found different, and that are not known to be mended.',
    (flow) => flow.tables.reduce((sum, table) => sum + (table.differences ?? 0), 0),
  ],
  [
    'verify_age_seconds',
    'The longest time that a table has gone without being proven equal to its source.',
    ({ unprovenSince }) => (unprovenSince ? (Date.now() - Date.parse(unprovenSince)) / 1000 : undefined),
  ],
];

const flowGauges = FLOW_GAUGES.map(([name, help, read]) => ({
  gauge: new Gauge({ name: `sluice_${name}`, help, labelNames: ['flow'], registers }),
  read,
}));
const flowReady = new Gauge({
  name: 'sluice_flow_ready',
  help: '1 while a flow is loaded and has nothing wrong, or is suspended.',
  labelNames: ['flow', 'reason'],
  registers,
});

type Backlog = Pick<FlowReport, 'name' | 'backlogBytes' | 'backlogLimitBytes' | 'retainedWalBytes'> & { orphan?: 1 };

/** These are also shown for orphans. */
const BACKLOG_GAUGES: [name: string, help: string, field: Exclude<keyof Backlog, 'name'>][] = [
  ['retained_wal_bytes', "WAL that the source keeps for a flow's slot.", 'retainedWalBytes'],
  ['source_backlog_bytes', 'WAL or change table that waits for a flow in its source.', 'backlogBytes'],
  ['source_backlog_limit_bytes', 'The maxBacklog in force.', 'backlogLimitBytes'],
  ['orphan', '1 while a source holds a slot or triggers that a flow has left behind.', 'orphan'],
];

const backlogGauges = BACKLOG_GAUGES.map(([name, help, field]) => ({
  gauge: new Gauge({ name: `sluice_${name}`, help, labelNames: ['flow'], registers }),
  field,
}));
const connectionHealthy = new Gauge({
  name: 'sluice_connection_healthy',
  help: '1 if the last check of a service passed.',
  labelNames: ['connection', 'service'],
  registers,
});

type Shown = Pick<PublisherReport, 'flows' | 'members' | 'orphans' | 'connections'>;

const NOTHING_KNOWN: Shown = { flows: [], members: [], orphans: [], connections: [] };

/** Each pod shows the gauges of the flows it reads, so that sums over pods count a flow once. */
export function showReport(report: Shown = NOTHING_KNOWN, { name: member, plan }: { name: string; plan: Plan }): void {
  registry.setDefaultLabels({ publisher: plan.publisher.metadata.name });
  const held = report.flows.filter((flow) => flow.holder === member);
  flowReady.reset();
  for (const flow of held)
    flowReady.set({ flow: flow.name, reason: flow.problem?.reason ?? flow.phase }, Number(isReady(flow)));
  for (const { gauge, read } of flowGauges) {
    gauge.reset();
    for (const flow of held) {
      const value = read(flow);
      if (value !== undefined) gauge.set({ flow: flow.name }, value);
    }
  }
  showBacklogs([...held, ...(report.members[0] === member ? report.orphans.map(backlogOf) : [])]);
  connectionHealthy.reset();
  for (const { name, services } of report.connections) {
    for (const { service, problem } of services) connectionHealthy.set({ connection: name, service }, problem ? 0 : 1);
  }
}

function backlogOf({ flow, capture, backlogBytes, backlogLimitBytes }: OrphanReport): Backlog {
  const retainedWalBytes = capture === 'Log' ? backlogBytes : undefined;
  return { name: flow, backlogBytes, backlogLimitBytes, retainedWalBytes, orphan: 1 };
}

/** A flow that was pointed at another database has a backlog in both, and shows the larger. */
function showBacklogs(backlogs: Backlog[]): void {
  const largestLast = backlogs.toSorted((a, b) => (a.backlogBytes ?? 0) - (b.backlogBytes ?? 0));
  for (const { gauge, field } of backlogGauges) {
    gauge.reset();
    for (const { name, [field]: value } of largestLast) if (value !== undefined) gauge.set({ flow: name }, value);
  }
}
