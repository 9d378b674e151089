import { sql } from 'kysely';
import type { PublicationFlow } from '../../../crds/index.js';
import { untilBeat } from '../../model/beats.js';
import { digest } from '../../model/digest.js';
import { type Problem, problemOf, Transient } from '../../model/errors.js';
import { moveOrderOf } from '../../model/move.js';
import { type Plan, traitsOf } from '../../model/plan.js';
import type { FlowTraits } from '../../model/traits.js';
import { together, Wakeup } from '../../model/waiting.js';
import { isDue } from '../../store/deliveries.js';
import { registerFlows } from '../../store/flows.js';
import { acquire, freeFor, heartbeat, liveMembers, release } from '../../store/members.js';
import { forgetAdopted } from '../../store/orphans.js';
import { keepProgress } from '../../store/progress.js';
import type { FlowRow } from '../../store/rows.js';
import { storeFailure } from '../../store/shared.js';
import { Fenced } from '../../store/store.js';
import { sealOverdue } from '../deliver/deadlines.js';
import { Dispatcher } from '../deliver/dispatcher.js';
import { pruneSchemas } from '../deliver/pruning.js';
import { forgetOldEvents, keepTopics } from '../deliver/topics.js';
import { Flow, type Pod } from '../flow.js';
import { tendOrphans } from '../footprint/orphans.js';
import { separateNamesakes } from '../former-flows.js';
import { forgetMoved, settleMove } from '../move/settling.js';
import { deepDigest } from '../settings.js';
import { isPublisherAwaited } from '../verify/co-publishers.js';
import { shareAllowances } from './allowances.js';
import type { ConnectionMonitor } from './monitor.js';
import { Recovery } from './recovery.js';
import type { Witnesses } from './witnesses.js';
import { FlowWorker } from './worker.js';

/** How soon a pod notices what a command or another pod wrote to the store. */
const TICK_MS = 1000;
const HEARTBEAT_MS = 3000;
/** A shared store that has taken no heartbeat for this long counts as down, though no call has failed yet. */
const SILENCE_MS = 10_000;
const PROGRESS_MS = 2000;
const ORPHANS_MS = 5000;
const TIDY_MS = 30_000;
const SCHEMAS_MS = 3_600_000;
const FURTHER_ROUNDS = 4;

type Lease = Pick<FlowRow, 'name' | 'holder' | 'lease' | 'suspended'>;

/** One pod's part in a publisher: it keeps a worker for each planned flow, and its fair share of their leases. */
export class Member {
  private readonly workers = new Map<string, { worker: FlowWorker; version: string }>();
  /** Flows whose worker is stopping or releasing its lease. That runs in the background, so that others go on. */
  private readonly changing = new Map<string, Promise<void>>();
  private readonly dispatcher: Dispatcher;
  private readonly recovery: Recovery;
  private readonly tick = new Wakeup();
  private lastBeat: { at: number; problem?: Problem } = { at: performance.now() };
  private versions = new Map<string, string>();
  private registered?: Plan;
  private furtherRounds = 0;

  constructor(
    readonly pod: Pod,
    readonly witnesses: Witnesses,
    connections: ConnectionMonitor,
  ) {
    this.dispatcher = new Dispatcher(pod);
    this.recovery = new Recovery(pod, connections);
  }

  /** Why a shared store cannot be used now. */
  get storeProblem(): Problem | undefined {
    const { at, problem } = this.lastBeat;
    const isSilent = this.pod.store.shared && performance.now() - at > SILENCE_MS;
    return problem ?? (isSilent ? problemOf(storeFailure(new Transient('Timeout', 'It does not answer.'))) : undefined);
  }

  apply(plan: Plan): void {
    this.pod.plan = plan;
    this.tick.wake();
  }

  flowNamed(name: string): Flow | undefined {
    const worker = this.workers.get(name)?.worker;
    return worker && !worker.suspended ? worker.flow : undefined;
  }

  /** The move that this pod's worker of a flow knows of. Any earlier worker has stopped by then. */
  moveOf(name: string): string | undefined {
    const flow = this.workers.get(name)?.worker.flow;
    return flow && moveOrderOf(flow.manifest).move?.id;
  }

  /** Ends when every flow has had its run (`--once`), and throws once `signal` aborts or the others expel this pod. */
  async run(signal: AbortSignal): Promise<void> {
    const { pod } = this;
    let deadline = Infinity;
    const every =
      (wakeup: Wakeup, ms: number | (() => number), work: (stop: AbortSignal) => Promise<unknown>) =>
      (stop: AbortSignal) =>
        wakeup.repeat(
          () => work(stop).catch((error: unknown) => stop.aborted || this.warn(error)),
          stop,
          typeof ms === 'number' ? () => untilBeat(ms) : ms,
        );
    const watchDeadlines = async (): Promise<void> => {
      deadline = Infinity;
      deadline = await sealOverdue(pod, (name) => this.flowNamed(name));
    };
    const beat = (stop: AbortSignal): Promise<never> => new Wakeup().repeat(() => this.beat(), stop, HEARTBEAT_MS);
    try {
      await together(signal, [
        async (stop) => {
          await this.tick.until(
            () => this.reconcile().catch((error: unknown) => this.warn(error)),
            stop,
            () => untilBeat(TICK_MS),
          );
          await tendOrphans(pod, stop);
        },
        every(pod.sealed, TICK_MS, () => this.dispatcher.dispatch()),
        every(pod.opened, () => Math.min(deadline - Date.now(), untilBeat(TICK_MS)), watchDeadlines),
        every(new Wakeup(), TICK_MS / 2, () => keepTopics(pod)),
        every(new Wakeup(), TICK_MS, () => this.witnesses.keep()),
        every(new Wakeup(), HEARTBEAT_MS, () => shareAllowances(pod.store)),
        every(new Wakeup(), TIDY_MS, () => forgetOldEvents(pod).then(() => pod.store.shrink())),
        every(new Wakeup(), SCHEMAS_MS, () => pruneSchemas(pod.store)),
        every(new Wakeup(), PROGRESS_MS, () => this.keepProgress()),
        every(new Wakeup(), ORPHANS_MS, () => forgetMoved(pod)),
        ...(pod.once ? [] : [every(new Wakeup(), ORPHANS_MS, (stop) => tendOrphans(pod, stop))]),
        ...(pod.once ? [] : [every(new Wakeup(), PROGRESS_MS, () => this.recovery.attend(this.held(false)))]),
        ...(pod.store.shared ? [beat] : []),
      ]);
    } finally {
      await Promise.all([...this.changing.values(), ...[...this.workers.values()].map(({ worker }) => worker.stop())]);
      await this.witnesses.keep().catch((error: unknown) => this.warn(error));
      await shareAllowances(pod.store).catch(() => undefined);
    }
  }

  private async beat(): Promise<void> {
    try {
      await heartbeat(this.pod.store, this.pod.member);
      this.lastBeat = { at: performance.now() };
    } catch (error) {
      if (error instanceof Fenced) throw error;
      this.lastBeat.problem = problemOf(error);
      this.warn(error);
    }
  }

  private held(evenIfSuspended: boolean): Flow[] {
    const workers = [...this.workers.values()].map(({ worker }) => worker);
    return workers
      .filter(({ holding, suspended }) => holding && (evenIfSuspended || !suspended))
      .map(({ flow }) => flow);
  }

  private async keepProgress(): Promise<void> {
    const flows = this.held(true).filter(({ manifest }) => !moveOrderOf(manifest).move);
    const passes = new Map(flows.map(({ name, lastPass }) => [name, lastPass]));
    if (passes.size > 0) await this.pod.store.transaction((tx) => keepProgress(tx, passes));
  }

  /** True once `--once` has nothing left to do. */
  private async reconcile(): Promise<boolean> {
    const { plan, store, once } = this.pod;
    const flows = this.chosen(plan.flows);
    if (this.registered !== plan) {
      await store.transaction((tx) => registerFlows(tx, plan.flows).then(() => forgetAdopted(tx, plan)));
      this.versions = new Map(flows.map((flow) => [flow.metadata.name, workerDigest(plan, flow)]));
      this.registered = plan;
    }
    const rows = await store.db.selectFrom('flows').select(['name', 'holder', 'lease', 'suspended']).execute();
    const leases = new Map(rows.map((row) => [row.name, row]));
    for (const name of this.workers.keys()) if (!this.versions.has(name)) this.remove(name);
    for (const flow of flows) this.keep(flow, leases.get(flow.metadata.name)!);
    await this.balance(leases);
    for (const { worker } of this.workers.values()) await worker.attend().catch((error: unknown) => this.warn(error));
    await this.wakeBusyFlows();
    const finished = once && flows.every(({ metadata }) => this.workers.get(metadata.name)?.worker.finished);
    return finished && !(await this.runTopicsAgain());
  }

  /** With `--once`, restarts the flows on topics if one waits for a finished flow to reload a table. */
  private async runTopicsAgain(): Promise<boolean> {
    if (this.furtherRounds++ >= FURTHER_ROUNDS || !(await isPublisherAwaited(this.pod.store.db))) return false;
    for (const { name, source, destination } of this.traits()) if (source.topic ?? destination.topic) this.remove(name);
    return true;
  }

  private chosen(flows: PublicationFlow[]): PublicationFlow[] {
    return flows.filter(({ metadata }) => this.pod.only?.includes(metadata.name) ?? true);
  }

  private keep(manifest: PublicationFlow, row: Lease): void {
    const { name, deletionTimestamp } = manifest.metadata;
    if (this.changing.has(name)) return;
    const suspended = !deletionTimestamp && (manifest.spec.suspend || row.suspended === 1);
    const version = `${this.versions.get(name)} ${suspended}`;
    const present = this.workers.get(name);
    if (!present) {
      const worker = new FlowWorker(new Flow(this.pod, manifest), suspended, this.dispatcher, this.tick);
      this.workers.set(name, { worker, version });
    } else if (present.version === version) {
      present.worker.flow.manifest = manifest;
    } else {
      this.remove(name);
    }
  }

  private remove(name: string): void {
    const { worker } = this.workers.get(name)!;
    this.workers.delete(name);
    const stopped = Promise.resolve(this.changing.get(name)).then(() => worker.stop());
    this.change(
      name,
      stopped.then(() => worker.letGo()),
    );
  }

  private change(name: string, work: Promise<void>): void {
    const done = work.finally(() => {
      if (this.changing.get(name) === done) this.changing.delete(name);
      this.tick.wake();
    });
    this.changing.set(name, done);
  }

  private async balance(leases: Map<string, Lease>): Promise<void> {
    const { store, member, plan, once } = this.pod;
    const live = store.shared ? await liveMembers(store) : [{ id: member, runsOnce: Number(once) }];
    const members = live.map(({ id }) => id);
    const share = once ? Infinity : shareOf(member, live, plan.flows.length);
    const settled = [...this.workers].filter(([name]) => !this.changing.has(name));
    let held = 0;
    for (const [name, { worker }] of settled) {
      if (!worker.holding) continue;
      const broken = worker.holding.task.ended && !worker.finished;
      if (broken || leases.get(name)!.lease !== worker.holding.lease || held >= share)
        this.change(name, worker.letGo());
      else held++;
    }
    for (const [name, { worker }] of settled) {
      const { holder } = leases.get(name)!;
      if (worker.holding) continue;
      // A store failure left this pod named as the holder. No other pod can take the lease until it is released.
      if (held >= share && holder === member) await release(store, name, member);
      if (held >= share || (holder !== member && members.includes(holder!))) continue;
      if (once && this.awaitsPublishers(worker.flow.traits)) continue;
      const { flow } = worker;
      const lease = await acquire(store, name, member, flow.edition, async (tx, row) => {
        await settleMove(tx, flow);
        await separateNamesakes(tx, row, flow);
      });
      if (lease === undefined) continue;
      worker.take(lease);
      held++;
    }
  }

  /** With `--once`, a subscriber runs after the flows that feed its topic, unless it feeds them in turn. */
  private awaitsPublishers(subscriber: FlowTraits): boolean {
    const all = this.traits();
    const feeding = ({ source }: FlowTraits): FlowTraits[] =>
      all.filter(({ destination }) => source.topic && destination.topic === source.topic);
    const upstream = new Set(feeding(subscriber));
    for (const flow of upstream) for (const further of feeding(flow)) upstream.add(further);
    const names = [...upstream].map(({ name }) => name);
    return !names.includes(subscriber.name) && names.some((name) => !this.workers.get(name)?.worker.finished);
  }

  private traits(): FlowTraits[] {
    return this.chosen(this.pod.plan.flows).map((flow) => traitsOf(this.pod.plan, flow));
  }

  private async wakeBusyFlows(): Promise<void> {
    const { rows } = await sql<{ flow: string }>`
      select flow from tables where phase in ('Pending', 'Sweeping')
      union select flow from requests where result is null
      union select flow from messages where state = 'Pending' and kind = 'failed'
      union select flow from chunks where ${isDue()} and ${freeFor(this.pod.member, 'claimedBy')}
    `.execute(this.pod.store.db);
    for (const { flow } of rows) this.flowNamed(flow)?.work.wake();
  }

  private warn(error: unknown): undefined {
    const { reason, message } = problemOf(this.pod.store.classify(error));
    this.pod.log.warn({ reason }, message);
    return undefined;
  }
}

function shareOf(member: string, live: { id: string; runsOnce: number }[], flows: number): number {
  // A pod with --once ends only when it has run every flow, so the others give up theirs meanwhile.
  if (live.some(({ runsOnce }) => runsOnce)) return 0;
  const place = live.findIndex(({ id }) => id === member);
  return Math.floor(flows / live.length) + (place < flows % live.length ? 1 : 0);
}

/** A flow is restarted when this changes, and for nothing else. */
function workerDigest(plan: Plan, flow: PublicationFlow): string {
  const { metadata, spec } = flow;
  const { source, destination } = traitsOf(plan, flow);
  const { uid, generation, deletionTimestamp } = metadata;
  const topics = plan.publisher.spec.topics
    .map(({ name }) => name)
    .filter((name) => [source.topic, destination.topic].includes(name));
  return digest(
    uid,
    generation,
    deletionTimestamp,
    moveOrderOf(flow),
    deepDigest(plan, spec),
    plan.publisher.spec.microBatching.enabled,
    topics,
  );
}
