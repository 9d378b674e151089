import type { Logger } from 'pino';
import type { PublicationFlow } from '../../crds/index.js';
import type { FlowContext } from '../model/context.js';
import type { Destination } from '../model/destination.js';
import { type Problem, problemOf } from '../model/errors.js';
import { type Plan, traitsOf } from '../model/plan.js';
import type { Source, SourceTable } from '../model/source.js';
import type { FlowTraits } from '../model/traits.js';
import { Wakeup } from '../model/waiting.js';
import { JointWrites } from '../store/joint-writes.js';
import type { Pass } from '../store/progress.js';
import type { Db, FlowRow } from '../store/rows.js';
import type { Store } from '../store/store.js';
import type { TablePlan, Transformers } from '../transform/job.js';
import { planTable } from '../transform/plan.js';
import { flowContext, openDestination, openSource } from './context.js';
import { Rationing } from './rationing.js';
import { assertExpressions, assertSchedules } from './soundness.js';
import { editionOf, type Settings, settingsOf } from './settings.js';

/** What the flows in one process share. */
export interface Pod {
  store: Store;
  member: string;
  plan: Plan;
  transformers: Transformers;
  /** Woken when a message was opened, so that its deadline is watched. */
  opened: Wakeup;
  /** Woken when a message may have become due for delivery. */
  sealed: Wakeup;
  /** Woken when a topic may have something new. */
  published: Wakeup;
  once: boolean;
  /** The flows to run, if not all. The others keep their objects and their share of the store. */
  only?: string[];
  allowedPaths?: string[];
  log: Logger;
}

export function newWakeups(): Pick<Pod, 'opened' | 'sealed' | 'published'> {
  return { opened: new Wakeup(), sealed: new Wakeup(), published: new Wakeup() };
}

/** One version of a flow's spec, as one pod runs it. */
export class Flow {
  readonly name: string;
  /** A digest of the spec. Pods see a change at different times, and compare this to know whether they agree. */
  readonly edition: string;
  readonly traits: FlowTraits;
  readonly context: FlowContext;
  readonly log: Logger;
  /** Woken when the store may hold something to do: a load, a chunk, a request. */
  readonly work = new Wakeup();
  /** Woken when a delivery attempt or the reading of a chunk has ended. */
  readonly progress = new Wakeup();
  readonly rationing: Rationing = new Rationing(this);
  /** For the small writes that each delivery makes. */
  readonly joint: JointWrites = new JointWrites((work) => this.write(work));
  readonly source = lazily(() => openSource(this.pod.plan, this.context));
  readonly destination = lazily(async (): Promise<Destination> => {
    const destination = await openDestination(this.pod.plan, this.context);
    if (!destination.ignoresVariations) return destination;
    const { inKeyOrder } = await import('./key-order.js');
    return inKeyOrder(destination, { flow: this.name, member: this.pod.member, write: (work) => this.write(work) });
  });
  /** Why the last write of the flow's status failed. It is kept in memory, since the store cannot hold it. */
  storeProblem?: Problem;
  /** Set while this pod holds the lease, once its reader has caught up. The member stores it. */
  lastPass?: Pass;
  private readonly plans = new WeakMap<SourceTable, Promise<TablePlan>>();

  constructor(
    readonly pod: Pod,
    /** Replaced in place when only its annotations change. */
    public manifest: PublicationFlow,
  ) {
    this.name = manifest.metadata.name;
    this.edition = editionOf(pod.plan, manifest.spec);
    this.traits = traitsOf(pod.plan, manifest);
    this.context = flowContext(pod.plan, manifest, pod);
    this.log = this.context.log;
  }

  get db(): Db {
    return this.pod.store.db;
  }

  get settings(): Settings {
    return settingsOf(this.pod.plan, this.manifest);
  }

  /** With `lease`, the write succeeds only while this pod is the flow's reader. */
  write<T>(work: (tx: Db, row: FlowRow) => Promise<T>, lease?: number): Promise<T> {
    return this.pod.store.write({ flow: this.name, member: this.pod.member, lease }, work);
  }

  async plan(table: SourceTable): Promise<TablePlan> {
    const plan = this.plans.get(table) ?? planTable(table, this.context.shaping());
    this.plans.set(table, plan);
    return plan;
  }

  /** Opens both sides for reading. Tending a source needs less, and must go on whatever is wrong with the rest. */
  async open(): Promise<Source> {
    assertSchedules(this.manifest);
    await assertExpressions(this.manifest);
    return (await Promise.all([this.source(), this.destination()]))[0];
  }

  problemOf(error: unknown): Problem {
    return problemOf(this.pod.store.classify(error));
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.source.close(), this.destination.close()]);
  }
}

type Lazy<T> = (() => Promise<T>) & { close(): Promise<void> };

/** Opens on first use, and again after opening has failed. */
function lazily<T extends Source | Destination>(open: () => Promise<T>): Lazy<T> {
  let opening: Promise<T> | undefined;
  const get = (): Promise<T> =>
    (opening ??= open().catch((error: unknown) => {
      opening = undefined;
      throw error;
    }));
  return Object.assign(get, { close: async () => (await opening)?.close() });
}
