import pLimit from 'p-limit';
import { Stalled, Transient } from '../../model/errors.js';
import type { Json } from '../../model/schema.js';
import type {
  Batch,
  Declaration,
  Feed,
  Reload,
  Rows,
  SnapshotRead,
  SourceFacts,
  SourceTable,
} from '../../model/source.js';
import type { TopicReader } from '../../model/topics.js';
import { isUnranked } from '../../model/traits.js';
import { addRequest, recall, remember, updateFlow } from '../../store/flows.js';
import { reclaimOrphan } from '../../store/orphans.js';
import { type Db, type FlowRow, parsed } from '../../store/rows.js';
import { FLOW_AFTER } from '../../store/states.js';
import { requestReload, revisionsOf, tablesOf } from '../../store/tables.js';
import { topicReader } from '../../store/topics.js';
import type { TablePlan } from '../../transform/job.js';
import { withLineage } from '../../transform/lineage.js';
import type { Flow } from '../flow.js';
import { Pipeline } from '../pipeline.js';
import { type Anchor, highestHeld } from '../ranking.js';
import type { Outlet } from '../snapshots/compare.js';
import { bytesInFlight, stage, type Stamped, transform, type Transformed, weightOf } from '../staging.js';
import { Appending } from './appending.js';
import { judge } from './declaration.js';
import { Variations } from './variations.js';

interface Step extends Pick<Batch, 'checkpoint' | 'remember' | 'consumed' | 'writtenAt'> {
  outputs: Transformed[];
  /** A change to the flow's tables, or to a snapshot. */
  store?: (tx: Db, row: FlowRow) => Promise<void>;
}

export interface FeedOptions {
  lease: number;
  row: FlowRow;
  known: SourceTable[];
  scope: AbortController;
  anchor: Anchor;
  wasRepeating: boolean;
  onFacts(facts: SourceFacts): void;
  onRows(): void;
}

/** Gives a reader's rows their variations in the order read, has them transformed, and stages them in that order. */
export class FlowFeed implements Feed {
  readonly signal: AbortSignal;
  readonly storeId: string;
  readonly checkpoint: Json | undefined;
  readonly afresh: boolean;
  readonly topics: TopicReader;
  readonly known: SourceTable[];
  /** When the group that is being staged began to wait for the store. */
  stagingSince?: number;
  /** The tables that have had rows since `watchFailedRows` last cleared this. */
  readonly changed = new Set<string>();
  readonly appending: Appending;
  /** The revision of each table whose records have changed their shape. */
  private revisions = new Map<string, number>();
  private readonly pipeline: Pipeline<Step>;
  private readonly inTurn = pLimit(1);
  private readonly variations: Variations;
  /** The tables whose variations are known to outrank the destination's. */
  private readonly ranked: Set<string>;
  private refused: ReadonlyMap<string, unknown> = new Map();
  /** Keyed by definition and not by name, since rows of an older definition may come after a new one. */
  private readonly verdicts = new WeakMap<SourceTable, SourceTable | Stalled>();

  constructor(
    private readonly flow: Flow,
    private readonly options: FeedOptions,
  ) {
    const { row, scope, known } = options;
    this.signal = scope.signal;
    this.storeId = flow.pod.store.id;
    this.checkpoint = parsed(row.checkpoint);
    this.afresh = row.afresh === 1;
    this.topics = topicReader(flow.db);
    this.known = known.map((table) => withLineage(table));
    this.ranked = new Set(this.afresh ? [] : known.map(({ name }) => name));
    this.variations = new Variations(Math.max(row.variation, options.anchor.floor), () => options.anchor.now());
    const rankAbove = (variation: number): void => this.variations.rankAbove(variation);
    this.appending = new Appending(flow, { ...options, afresh: this.afresh, signal: this.signal, rankAbove });
    this.pipeline = new Pipeline((group) => this.commit(group), bytesInFlight(flow), scope);
  }

  declare(declaration: Declaration): Promise<void> {
    this.logGaps(declaration.reloads);
    return this.pipeline.push(
      this.inTurn(async () => {
        const judged = await judge(this.flow, declaration, this.afresh);
        this.refused = judged.refused;
        for (const [table, verdict] of judged.verdicts) this.verdicts.set(table, verdict);
        this.variations.rankAbove(await this.highestOfNew(declaration.tables));
        const store = async (tx: Db, row: FlowRow): Promise<void> => {
          await judged.store(tx, row);
          this.revisions = await revisionsOf(tx, row.name);
        };
        return { outputs: [], store };
      }),
    );
  }

  stage({ rows = [], reloads = [], voids = [], repeats = [], ...position }: Batch): Promise<void> {
    this.logGaps(reloads);
    if (reloads.length > 0) this.flow.rationing.stir();
    const store = async (tx: Db): Promise<void> => {
      for (const reload of reloads) await requestReload(tx, this.flow.name, reload);
      for (const options of voids) await addRequest(tx, { flow: this.flow.name, action: 'void', options });
    };
    const step = this.inTurn(() => this.stamp(rows, repeats))
      .then((stamped) => transform(this.flow, 'changes', stamped))
      .then((outputs) => ({ ...position, outputs, store: reloads.length + voids.length > 0 ? store : undefined }));
    return this.pipeline.push(step, weightOf(rows));
  }

  async compare(table: SourceTable, read: SnapshotRead): Promise<boolean> {
    const { flow, signal, pipeline } = this;
    const planOf = (shape: SourceTable): Promise<TablePlan> => {
      const verdict = this.verdicts.get(shape) ?? shape;
      return verdict instanceof Stalled ? Promise.reject(verdict) : flow.plan(verdict);
    };
    const queue: Outlet['queue'] = (rows, store, variation) => {
      const outputs = this.inTurn(() => this.stamp(rows, [])).then(async (stamped): Promise<Transformed[]> => {
        // The rows of a refused table are dropped, and its snapshot must not count them as published.
        if (stamped.length < rows.length)
          throw new Transient('TableChanged', `${table.name} was refused while it was read.`);
        if (variation === undefined) return transform(flow, 'changes', stamped);
        const alike = await transform(
          flow,
          'load',
          stamped.map((part) => ({ ...part, variation })),
        );
        return alike.map((output) => ({ ...output, kind: 'changes' }));
      });
      void pipeline.push(
        outputs.then((outputs) => ({ outputs, store })),
        weightOf(rows),
      );
      return pipeline.ready();
    };
    // The variation is stored with the first rows, so a table without differences costs no write.
    const reserve = (): Promise<number> => this.inTurn(() => this.variations.take(1));
    const drained = (): Promise<void> => pipeline.drained();
    const { compare } = await import('../snapshots/compare.js');
    return compare({ flow, lease: this.options.lease, signal, planOf, reserve, queue, drained }, table, read);
  }

  /** The first of `count` variations that rank above all rows given so far and below all later ones. */
  async reserve(count = 1): Promise<number> {
    const first = this.inTurn(() => this.variations.take(count));
    await this.pipeline.push(first.then(() => ({ outputs: [] })));
    return first;
  }

  /** Whatever is stamped or reserved from now on ranks higher, in this reader and the next. */
  async rankAbove(variation: number): Promise<void> {
    if (variation <= this.variations.highest) return;
    const raised = this.inTurn(() => this.variations.rankAbove(variation));
    await this.pipeline.push(raised.then(() => ({ outputs: [] })));
  }

  ready(): Promise<void> {
    return this.pipeline.ready();
  }

  recall(keys: string[]): Promise<Map<string, Json>> {
    return recall(this.flow.db, this.flow.name, keys);
  }

  async highestInDestination(table: string, column: string): Promise<string | null | undefined> {
    return (await this.flow.destination()).highestIn?.(table, column, this.signal);
  }

  async loading(): Promise<string[]> {
    const tables = await tablesOf(this.flow.db, this.flow.name, 'Pending', 'Loading', 'Delivering', 'Sweeping');
    return tables.map(({ name }) => name);
  }

  report(facts: SourceFacts): void {
    this.options.onFacts(facts);
  }

  fail(error: unknown): void {
    this.options.scope.abort(error);
  }

  /** Gaps are logged, since one may be closed before anyone looks at the status. */
  private logGaps(reloads: Reload[] = []): void {
    for (const { table, reason, message, gap } of reloads) if (gap) this.flow.log.warn({ table, reason }, message);
  }

  /** The destination's highest variation for new tables. Only for files and REST calls, which have no load to ask. */
  private async highestOfNew(tables: SourceTable[]): Promise<number> {
    let highest = 0;
    for (const table of isUnranked(this.flow.traits.source) ? tables : []) {
      if (this.ranked.has(table.name) || this.refused.has(table.name)) continue;
      const { schema } = await this.flow.plan(table);
      highest = Math.max(highest, (await highestHeld(this.flow, schema, this.signal)) ?? 0);
      this.ranked.add(table.name);
    }
    return highest;
  }

  private async stamp(batch: Rows[], repeats: string[]): Promise<Stamped[]> {
    for (const table of repeats) this.appending.repeat(table);
    const stamped: Stamped[] = [];
    for (const rows of batch) {
      const table = this.verdicts.get(rows.table) ?? rows.table;
      if (rows.count === 0 || table instanceof Stalled || this.refused.has(table.name)) continue;
      this.changed.add(table.name);
      const plan = await this.flow.plan(table);
      await this.appending.check(plan);
      stamped.push(this.variations.stamp(this.raised(rows), plan));
    }
    return stamped;
  }

  /** A record in a new shape must outrank the same record in the old one. */
  private raised(rows: Rows): Rows {
    const raise = rows.table.bringsVariations && this.revisions.get(rows.table.name);
    return raise && rows.format === 'json' ? { ...rows, incoming: { ...rows.incoming, raise } } : rows;
  }

  private async commit(group: Step[]): Promise<void> {
    const read = group.flatMap((step) => step.outputs);
    for (const step of group) step.outputs = await this.appending.withoutHeld(step.outputs, step);
    const outputs = group.flatMap((step) => step.outputs);
    const checkpoint = group.findLast((step) => step.checkpoint !== undefined)?.checkpoint;
    const after = async (tx: Db, row: FlowRow): Promise<void> => {
      // The lease does not fence off a stopped reader: the next has the same one, and may have read the checkpoint.
      this.signal.throwIfAborted();
      // Another publisher of a topic may have raised it.
      this.variations.rankAbove(row.variation);
      if (checkpoint !== undefined && row.checkpoint === this.options.row.checkpoint) await reclaimOrphan(tx, row);
      await updateFlow(tx, row.name, {
        variation: this.variations.highest,
        ...(checkpoint !== undefined && { checkpoint: JSON.stringify(checkpoint), ...FLOW_AFTER.CheckpointStored }),
      });
      await remember(tx, row.name, new Map(group.flatMap((step) => Object.entries(step.remember ?? {}))));
      await this.appending.store(tx, read);
      for (const step of group) await step.store?.(tx, row);
    };
    const parcels = group.flatMap(({ outputs, consumed }) =>
      consumed ? { outputs, consumed: consumed.event, last: consumed.last } : [],
    );
    await this.options.anchor.keep(this.variations.highest);
    this.stagingSince = performance.now();
    await stage(
      this.flow,
      { outputs, parcels: parcels.length > 0 ? parcels : undefined, lease: this.options.lease, after },
      this.signal,
    );
    this.stagingSince = undefined;
    // `watchFailedRows` may have looked since these rows were stamped, and not yet found their message.
    for (const { kind, table } of outputs) if (kind === 'failed') this.changed.add(table);
    if (group.some((step) => step.store)) this.flow.work.wake();
    if (outputs.length > 0) this.flow.rationing.stir();
    if (outputs.length > 0) this.options.onRows();
  }
}
