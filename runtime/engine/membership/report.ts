import type { PublicationFlow } from '../../../crds/index.js';
import type { Problem } from '../../model/errors.js';
import { groupBy } from '../../model/lists.js';
import { type Plan, traitsOf } from '../../model/plan.js';
import type { Column } from '../../model/schema.js';
import type { Owed, SourceTable } from '../../model/source.js';
import type { FlowReport, OrphanReport, TableReport } from '../../model/status.js';
import type { Observation } from '../../store/flows.js';
import { iso, unfinishedErasures } from '../../store/history.js';
import { flowGaps } from '../../store/notes.js';
import { orphansOf } from '../../store/orphans.js';
import { owedBy } from '../../store/owed.js';
import { isQueue, queueOf, topicOf } from '../../store/queues.js';
import type { Remains } from '../../store/remains.js';
import { type Db, type FlowRow, type MessageRow, parsed, type TableRow } from '../../store/rows.js';
import type { Census } from '../capture/vetting.js';
import { backlogWarning } from '../footprint/backlog.js';
import { formerFlowProblem, isFormer } from '../former-flows.js';
import { policyOf } from '../policy.js';
import { settingsOf } from '../settings.js';
import { isFull } from '../staging.js';

interface Tally extends Pick<MessageRow, 'flow' | 'state' | 'kind' | 'problem'> {
  count: number;
  oldest: number;
}

interface Stored {
  row: FlowRow | undefined;
  tables: TableRow[];
  tallies: Tally[];
  /** What the flow's topic holds, and since when a REST subscriber has left something unacknowledged. */
  topic?: { name: string; bytes: number; waitingSince: number | null };
  remains: Remains[];
  /** New tables in the flow's database that no flow publishes. */
  unlisted: string[];
  /** A gap of all its tables. */
  gap?: TableReport['gap'];
  owed: Owed;
  warnings: string[];
  holder?: string;
  lastRun?: FlowReport['lastRun'];
}

const UNDER_WAY: TableReport['phase'][] = ['Pending', 'Loading', 'Delivering', 'Sweeping'];

/** Everything comes from the store, so that any pod, and a command with no pod running, gives the same answer. */
export async function reportFlows(db: Db, plan: Plan, members: { id: string; name: string }[]): Promise<FlowReport[]> {
  // Read flows before tables. Otherwise a flow could look loaded while its tables are missing from the report.
  const rows = new Map((await db.selectFrom('flows').selectAll().execute()).map((row) => [row.name, row]));
  // Likewise, a reload that is owed must not be missed just as it begins.
  const owed = await owedBy(db, [...rows.keys()]);
  const tables = byFlow(await db.selectFrom('tables').selectAll().orderBy('name').execute());
  const tallies = byFlow(
    await db
      .selectFrom('messages')
      .select(({ fn }) => [fn.countAll<number>().as('count'), fn.min<number>('committedAt').as('oldest')])
      .select(['flow', 'state', 'kind', 'problem'])
      .groupBy(['flow', 'state', 'kind', 'problem'])
      .execute(),
  );
  const runs = byFlow(
    await db.selectFrom('runs').innerJoin('flows', 'flows.run', 'runs.id').selectAll('runs').execute(),
  );
  const topics = await db
    .selectFrom('topics')
    .select(['name', 'bytes'])
    .select((eb) =>
      eb
        .selectFrom('events')
        .select('startedAt')
        .whereRef('topic', '=', 'topics.name')
        .where('status', '=', 'Delayed')
        .orderBy('place')
        .limit(1)
        .as('waitingSince'),
    )
    .execute();

  const remains = byFlow(await db.selectFrom('remains').selectAll().orderBy('object').execute());
  const erasures = byFlow(await unfinishedErasures(db));
  const gapsOfFlows = await flowGaps.all(db);
  const published = new Set([...tables.values()].flat().map(({ name }) => name));
  const waiting = topics.filter(({ waitingSince }) => waitingSince !== null);

  return plan.flows.map((flow) => {
    const { name } = flow.metadata;
    const hasFormer =
      [...tallies.keys()].some((owner) => isFormer(owner, name)) ||
      waiting.some((topic) => isFormer(topic.name, queueOf(name)));
    const ownTopic = topicOf(traitsOf(plan, flow));
    const [run] = runs.get(name) ?? [];
    return reportFlow(plan, flow, {
      row: rows.get(name),
      tables: tables.get(name) ?? [],
      tallies: tallies.get(name) ?? [],
      topic: topics.find((topic) => topic.name === ownTopic),
      remains: (remains.get(name) ?? []).map(({ body }) => parsed<Remains>(body)!),
      unlisted: parsed<Census>(rows.get(name)?.census)?.unlisted.filter((table) => !published.has(table)) ?? [],
      gap: gapsOfFlows.get(name),
      owed: owed.get(name) ?? [],
      warnings: [
        ...(hasFormer ? [formerFlowProblem(name).message] : []),
        ...(erasures.get(name) ?? []).map(
          ({ subject }) => `The erasure of ${subject} has not finished. If its command was stopped, run it again.`,
        ),
      ],
      holder: members.find(({ id }) => id === rows.get(name)?.holder)?.name,
      lastRun: run && {
        trigger: run.trigger,
        outcome: run.outcome,
        startedAt: iso(run.startedAt),
        endedAt: iso(run.endedAt),
      },
    });
  });
}

function columnsInHistory(
  { updatesInPlace, keepsSnapshots }: ReturnType<typeof traitsOf>['destination'],
  remains: Remains[],
): Map<string, Column[]> {
  return new Map(updatesInPlace && !keepsSnapshots ? [] : remains.map(({ object, columns }) => [object, columns]));
}

function reportFlow(
  plan: Plan,
  flow: PublicationFlow,
  { row, tallies, topic, holder, lastRun, ...stored }: Stored,
): FlowReport {
  const { maxDelayMs, outboxBytes } = settingsOf(plan, flow);
  const { notifyFailure, unreadLog, ...observation } = parsed<Observation>(row?.observation) ?? { phase: 'Starting' };
  const traits = traitsOf(plan, flow);
  const inHistory = columnsInHistory(traits.destination, stored.remains);
  const owed = new Map(stored.owed);
  const reported = stored.tables.map((table) => reportTable(table, inHistory, stored.gap));
  const tables = reported.map((table) => ({ ...table, gap: table.gap ?? owed.get(table.name) }));
  const abandoned = stored.remains
    .filter(({ departed }) => departed && !departed.acknowledged)
    .map(({ object }) => object);
  const oldest = Math.min(
    topic?.waitingSince ?? Infinity,
    ...tallies.filter(({ kind }) => kind === 'changes').map((tally) => tally.oldest),
  );
  const outbox = reportOutbox({ row, tallies, topic }, outboxBytes);
  const loading =
    ['Running', 'Idle'].includes(observation.phase) && tables.some(({ phase }) => UNDER_WAY.includes(phase));
  const problems = [
    observation.problem,
    ...tableProblems(tables),
    ...outboxProblems(outbox, tallies),
    ...gaps(reported),
    ...awaitedReloads(tables, owed),
    ...differences(flow, tables),
  ];
  return {
    name: flow.metadata.name,
    ...observation,
    ...(unreadLog && { backlogBytes: unreadLog.bytes }),
    retainedWalBytes: traits.source.footprint?.capture === 'Log' ? observation.backlogBytes : undefined,
    warnings: [
      backlogWarnings(observation),
      unreadLog?.warning ?? [],
      observation.warnings ?? [],
      notifyFailure ?? [],
      stored.warnings,
      renameWarnings(stored),
      stored.remains.flatMap(({ notices = [] }) => notices),
    ].flat(),
    phase: loading ? 'Loading' : observation.phase,
    problem: problems.find((problem) => problem?.stalled) ?? problems.find(Boolean),
    holder,
    lagSeconds: Math.max(0, Date.now() - oldest) / 1000,
    maxDelaySeconds: maxDelayMs / 1000,
    outbox,
    lastRun,
    verification: parsed(row?.verification),
    unprovenSince: policyOf({ manifest: flow, traits }) && unprovenSince(stored.tables),
    abandonedObjects: ifAny(abandoned),
    unlistedTables: ifAny(stored.unlisted),
    handled: parsed(row?.handled) ?? {},
    tables,
  };
}

const ifAny = <T>(items: T[] | undefined): T[] | undefined => (items?.length ? items : undefined);

function renameWarnings({ tables, remains }: Pick<Stored, 'tables' | 'remains'>): string[] {
  const followed = tables.flatMap(({ name, definition }) => {
    // Parsing every definition once more would double the cost of a report.
    const renamed = definition?.includes('"lineage"') ? parsed<SourceTable>(definition)!.lineage?.renamed : [];
    return (renamed ?? []).map(
      ([now, was]) =>
        `${now} of ${name} was ${was}, and is held back as that. Add it to the transforms, since only the store knows.`,
    );
  });
  const moved = remains.flatMap(({ object, moved = [] }) =>
    moved.map(
      ([column, to]) => `${column} of ${object} has changed its type, so the destination now has its values in ${to}.`,
    ),
  );
  return [...followed, ...moved];
}

function backlogWarnings({ backlogBytes = 0, backlogLimitBytes = Infinity }: Observation): string[] {
  return backlogBytes > backlogLimitBytes / 2 ? [backlogWarning(backlogBytes, backlogLimitBytes)] : [];
}

/** Sizes are shown only while a publisher runs, since they go stale otherwise. */
export async function reportOrphans(db: Db, plan: Plan, isRunning: boolean): Promise<OrphanReport[]> {
  return (await orphansOf(db, plan)).map(({ name, flow, source, reading }) => ({
    name,
    flow,
    connection: source.connectionRef.name,
    capture: source.capture,
    ...(isRunning ? reading : { problem: reading?.problem }),
  }));
}

function reportOutbox(
  { row, tallies, topic }: Pick<Stored, 'row' | 'tallies' | 'topic'>,
  outboxBytes: number,
): FlowReport['outbox'] {
  const count = (state: MessageRow['state']): number =>
    tallies.reduce((sum, tally) => sum + (tally.state === state ? tally.count : 0), 0);
  // A subscriber's acknowledged events are removed when room is needed, so they do not count.
  const inTopic = topic && (!isQueue(topic.name) || topic.waitingSince) ? topic.bytes : 0;
  return {
    bytes: Math.max(row?.outboxBytes ?? 0, inTopic),
    limitBytes: outboxBytes,
    full: inTopic >= outboxBytes || (row !== undefined && isFull(row, outboxBytes, true)),
    pendingMessages: count('Pending'),
    errorMessages: count('Error'),
  };
}

function reportTable(row: TableRow, inHistory: Map<string, Column[]>, flowGap: TableReport['gap']): TableReport {
  const gap = parsed<TableReport['gap']>(row.gap);
  const definition = parsed<SourceTable>(row.definition);
  const excluded = definition?.columns.filter((each) => each.excluded && !each.replaced).map(({ name }) => name);
  const reading = row.phase === 'Loading' || row.phase === 'Delivering';
  return {
    name: row.name,
    object: definition?.object,
    phase: row.phase,
    load: reading ? { rows: row.loadRows, estimatedRows: row.loadEstimate ?? undefined } : undefined,
    // One reset may dismiss both, so neither may hide the other.
    gap: gap && flowGap ? { ...gap, message: `${flowGap.message}. Also: ${gap.message}` } : (gap ?? flowGap),
    problem: parsed(row.problem),
    excludedColumns: ifAny(excluded),
    historyColumns: ifAny(definition && inHistory.get(definition.object)?.map(({ name }) => name)),
    deliveredRecords: row.deliveredRecords,
    rescuedRecords: row.rescuedRecords || undefined,
    lastPublishedAt: iso(row.lastPublishedAt),
    provenAt: iso(row.provenAt),
    differences: row.differences || undefined,
  };
}

function tableProblems(tables: TableReport[]): Problem[] {
  return tables.flatMap(({ name, problem }) => {
    if (!problem) return [];
    return { ...problem, message: problem.message.includes(name) ? problem.message : `${name}: ${problem.message}` };
  });
}

function outboxProblems({ full, errorMessages }: FlowReport['outbox'], tallies: Tally[]): Problem[] {
  const inError = `${errorMessages} message${errorMessages === 1 ? ' is' : 's are'} in Error`;
  const problems = tallies
    .filter(({ state }) => state === 'Error')
    .map((tally) => parsed<Problem>(tally.problem)!)
    .map((problem) => ({ ...problem, message: `${inError}: ${problem.message}` }));
  if (!full) return problems;
  const cause =
    problems[0]?.message ?? 'It goes on as data is delivered or expires; a larger state.size gives more room.';
  return [
    { reason: 'OutboxFull', message: `The outbox is full, so reading is paused. ${cause}`, stalled: false },
    ...problems,
  ];
}

/** A gap stalls the flow only if no reload of its table is under way. */
function gaps(tables: TableReport[]): Problem[] {
  return tables.flatMap(({ name, gap, phase }) =>
    gap ? { reason: gap.reason, message: `${name} has a gap: ${gap.message}`, stalled: phase === 'Live' } : [],
  );
}

/** These gaps close by themselves, so they stall nothing. */
function awaitedReloads(tables: TableReport[], owed: Map<string, Owed[number][1]>): Problem[] {
  return tables.flatMap(({ name }) => {
    const gap = owed.get(name);
    return gap
      ? { reason: gap.reason, message: `${name} has a gap until its next reload: ${gap.message}`, stalled: false }
      : [];
  });
}

/** Differences stall the flow only if no reload of their table is under way. */
function differences({ metadata }: PublicationFlow, tables: TableReport[]): Problem[] {
  return tables.flatMap(({ name, phase, differences: rows }) => {
    if (!rows) return [];
    const message = `${name} differs from its source in ${rows} row${rows === 1 ? '' : 's'}. To see and mend them, run: sluice verify ${metadata.name} --repair`;
    return { reason: 'Differences', message, stalled: phase === 'Live' };
  });
}

/** A table that was never proven equal counts from its load, whose variation is the clock in microseconds. */
function unprovenSince(tables: TableRow[]): string | undefined {
  const times = tables.flatMap(({ phase, provenAt, load }) =>
    phase === 'Refused' || load === null ? [] : (provenAt ?? load / 1000),
  );
  return times.length > 0 ? iso(Math.min(Date.now(), ...times)) : undefined;
}

function byFlow<T extends { flow: string }>(rows: T[]): Map<string, T[]> {
  return groupBy(rows, ({ flow }) => flow);
}

/** What keeps `--once` from calling a flow done. */
export function unfinished({ name, phase, problem, outbox }: FlowReport): string[] {
  if (phase === 'Suspended' || phase === 'Deleted') return [];
  if (problem) return [`${name}: ${problem.message}`];
  if (phase !== 'Idle' || outbox.pendingMessages > 0) return [`${name}: stopped before everything was delivered.`];
  return [];
}
