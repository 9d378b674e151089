import { groupBy } from '../../runtime/model/lists.js';
import { sizeText } from '../../runtime/model/size.js';
import { isReady, lastDelivery, lastProof, type OrphanReport } from '../../runtime/model/status.js';
import type { FlowView, StatusView } from '../targets/target.js';
import { count, relative, some, span, table, unlistedNote } from '../terminal/format.js';

/** With more tables than this and no flow named, those that are well are left out. */
const MAX_TABLES = 50;
/** A flow that is no later than this is in time. */
const LATE_SECONDS = 60;

/** Glance: a line for each flow. Brief: also their tables, unless there are many. */
export type Detail = 'Glance' | 'Brief' | 'Whole';

/** Worst first. */
const STATES = ['Stalled', 'Failing', 'Late', 'Pending', 'Suspended', 'Ready'] as const;

function stateOf(flow: FlowView): (typeof STATES)[number] {
  const { problem, phase, overdueSeconds = 0 } = flow;
  if (problem) return problem.stalled ? 'Stalled' : problem.reason === 'Moving' ? 'Pending' : 'Failing';
  if (!isReady(flow)) return 'Pending';
  return phase === 'Suspended' ? phase : overdueSeconds > LATE_SECONDS ? 'Late' : 'Ready';
}

const idOf = ({ namespace, name }: FlowView): string => (namespace ? `${namespace}/${name}` : name);

/** Flows that are equally well keep their order, so that a watched table stands still. */
function worstFirst(a: FlowView, b: FlowView): number {
  const minutesLate = ({ overdueSeconds = 0 }: FlowView): number => Math.floor(overdueSeconds / LATE_SECONDS);
  const byState = STATES.indexOf(stateOf(a)) - STATES.indexOf(stateOf(b));
  return byState || minutesLate(b) - minutesLate(a) || idOf(a).localeCompare(idOf(b));
}

type Column = [header: string, cell: (flow: FlowView) => string | number | undefined];

const size = (bytes: number | undefined): string | undefined => (bytes === undefined ? undefined : sizeText(bytes));

const GLANCE: Column[] = [
  ['FLOW', ({ name }) => name],
  ['STATE', stateOf],
  ['REASON', ({ problem, phase }) => problem?.reason ?? phase],
  ['LAG', ({ lagSeconds }) => (lagSeconds === undefined ? undefined : span(lagSeconds))],
  ['BACKLOG', ({ backlogBytes }) => size(backlogBytes)],
  ['ERRORS', ({ outbox }) => outbox?.errorMessages],
  ['LAST DELIVERY', ({ tables }) => relative(lastDelivery(tables))],
  ['LAST PROOF', ({ tables }) => relative(lastProof(tables))],
];

const MORE: Column[] = [
  ['OUTBOX', ({ outbox }) => size(outbox?.bytes)],
  ['PENDING', ({ outbox }) => outbox?.pendingMessages],
  ['LAST RUN', ({ lastRun }) => lastRun && `${lastRun.outcome}, ${relative(lastRun.endedAt ?? lastRun.startedAt)}`],
  ['NEXT RUN', ({ nextRunAt }) => relative(nextRunAt)],
];

export function describeStatus({ members, flows: unsorted, orphans }: StatusView, detail: Detail): string {
  if (unsorted.length === 0) return ['There are no flows.', ...orphans.map(noteOn)].join('\n');
  const flows = unsorted.toSorted(worstFirst);
  const isGlance = detail === 'Glance';
  const columns = [...GLANCE, ...(isGlance ? [] : MORE)];
  if (flows[0]!.namespace) columns.unshift(['NAMESPACE', ({ namespace }) => namespace]);
  const tables = isGlance ? [] : flows.flatMap((flow) => flow.tables.map((each) => ({ ...each, flow: flow.name })));
  const shown =
    detail === 'Whole' || tables.length <= MAX_TABLES
      ? tables
      : tables.filter(({ phase, gap, differences }) => phase !== 'Live' || gap || differences);
  const notes = [
    ...notesOf(flows, isGlance),
    ...orphans.map(noteOn),
    shown.length < tables.length &&
      `${count(tables.length - shown.length, 'live table')} not shown. Name a flow to see them.`,
    members.length === 0 && 'No publisher is running.',
  ];
  return [
    table(
      columns.map(([header]) => header),
      flows.map((flow) => columns.map(([, cell]) => cell(flow))),
    ),
    shown.length > 0 &&
      table(
        ['FLOW', 'TABLE', 'OBJECT', 'PHASE', 'LOADED', 'DELIVERED', 'LAST PUBLISHED', 'PROVEN EQUAL', 'GAP'],
        shown.map(({ flow, name, object, phase, load, deliveredRecords, lastPublishedAt, provenAt, gap }) => [
          flow,
          name,
          object,
          phase,
          load?.estimatedRows ? `${count(load.rows)} of about ${count(load.estimatedRows)}` : load?.rows,
          deliveredRecords,
          relative(lastPublishedAt),
          relative(provenAt),
          gap?.reason,
        ]),
      ),
    notes.filter(Boolean).join('\n'),
  ]
    .filter(Boolean)
    .join('\n\n');
}

/** A note that several flows share, as those of one server do, is printed once. */
function notesOf(flows: FlowView[], isGlance: boolean): string[] {
  const from = (notes: (flow: FlowView) => string[]): { flow: string; note: string }[] =>
    flows.flatMap((flow) => [...new Set(notes(flow))].map((note) => ({ flow: idOf(flow), note })));
  const all = [
    ...from(({ problem }) => (problem ? [`${problem.reason}: ${problem.message}`] : [])),
    ...from(({ warnings = [] }) => warnings),
    ...(isGlance ? [] : from(detailsOf)),
  ];
  return [...groupBy(all, ({ note }) => note)].map(([note, of]) => `${some(of.map(({ flow }) => flow))}: ${note}`);
}

function noteOn({ name, flow, connection, capture, backlogBytes, problem }: OrphanReport): string {
  const what = `${capture === 'Log' ? 'replication slot' : 'triggers'} ${name}`;
  const holding = backlogBytes === undefined ? '' : `, with a backlog of ${sizeText(backlogBytes)}`;
  const advice = problem?.message ?? `Remove that with: sluice orphans --drop ${name}`;
  return `${flow}: Orphan: It left the ${what} in the database of ${connection}${holding}. ${advice}`;
}

function detailsOf(flow: FlowView): string[] {
  const { name, problem, verification, tables, abandonedObjects, unlistedTables } = flow;
  const ofTables = tables.flatMap((each) => {
    const messages = [each.problem?.message, each.gap?.message].filter(
      (message) => message && !problem?.message.includes(message),
    );
    if (each.excludedColumns) messages.push(`Left out for their type: ${each.excludedColumns.join(', ')}.`);
    if (each.historyColumns)
      messages.push(
        `Only in history: ${some(each.historyColumns)}. To remove those values, run: sluice erase ${name} ${each.object} --column NAME`,
      );
    if (each.rescuedRecords)
      messages.push(`In ${count(each.rescuedRecords, 'record')}, a value did not fit its column and is in _rescued.`);
    return messages.map((message) => `${each.name}: ${message}`);
  });
  const repaired = verification?.repaired ? `, ${count(verification.repaired)} repaired` : '';
  const verified =
    verification?.problem?.message ?? `${count(verification?.differences ?? 0, 'difference')}${repaired}.`;
  return [
    ...(unlistedTables ? [unlistedNote(unlistedTables)] : []),
    ...(abandonedObjects
      ? [
          `Still in the destination, though their tables are gone: ${some(abandonedObjects)}. To dismiss this, run: sluice reset ${name}`,
        ]
      : []),
    ...ofTables,
    ...(verification ? [`Verified ${relative(verification.endedAt)}: ${verified}`] : []),
  ];
}
