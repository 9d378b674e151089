import { hostname } from 'node:os';
import { digest } from '../../model/digest.js';
import { type Problem, problemOf, Transient } from '../../model/errors.js';
import { type Plan, PLAN_ANNOTATION } from '../../model/plan.js';
import type { PublisherReport } from '../../model/status.js';
import { abortable, backoff, scoped, sleep } from '../../model/waiting.js';
import { holdDirectory } from '../../store/embedded.js';
import { join, leave, liveMembers } from '../../store/members.js';
import { transitNotes } from '../../store/moves.js';
import { openStore } from '../../store/open.js';
import { Fenced, type Store } from '../../store/store.js';
import { startTransformers } from '../../transform/pool.js';
import { newWakeups, type Pod } from '../flow.js';
import { deepDigest } from '../settings.js';
import { Member } from './member.js';
import { ConnectionMonitor } from './monitor.js';
import { reportFlows, reportOrphans } from './report.js';
import { Witnesses } from './witnesses.js';

export interface PublisherSettings extends Pick<Pod, 'once' | 'only' | 'allowedPaths' | 'log'> {
  stateDir: string;
}

const STARTING = problemOf(new Transient('Starting', 'The store is not open yet.'));

/** A publisher process. It joins the store, and joins it anew whenever the store or its place in it is lost. */
export class Publisher {
  /** A pod's host name is its own; elsewhere several processes may share one. */
  readonly name = process.env.KUBERNETES_SERVICE_HOST ? hostname() : `${hostname()}-${process.pid}`;
  member?: Member;
  /** Why there is no member. */
  notReady = STARTING;
  private readonly connections: ConnectionMonitor;
  private membership?: AbortController;

  constructor(
    public plan: Plan,
    private readonly settings: PublisherSettings,
  ) {
    this.connections = new ConnectionMonitor(settings.allowedPaths);
  }

  /** What keeps this pod from doing any work. */
  get problem(): Problem | undefined {
    return this.member ? this.member.storeProblem : this.notReady;
  }

  apply(plan: Plan): void {
    if (membershipDigest(plan) !== membershipDigest(this.plan)) this.membership?.abort(REPLANNED);
    this.plan = plan;
    this.member?.apply(plan);
    this.connections.apply(plan);
  }

  /** Resolves to the last report when `--once` is done or `signal` aborts. */
  async run(signal: AbortSignal): Promise<PublisherReport | undefined> {
    const { once, log } = this.settings;
    if (!once) this.connections.apply(this.plan);
    try {
      for (let failures = 1; !signal.aborted; failures++) {
        try {
          return await scoped(signal, (scope) => this.takePart((this.membership = scope)));
        } catch (error) {
          if (signal.aborted || error === REPLANNED) continue;
          const { reason, message, stalled } = problemOf(error);
          // A pod that the others took for dead only has to join again.
          this.notReady = error instanceof Fenced ? STARTING : { reason, message, stalled };
          // A pod logs the error and waits for its store to be fixed. A command at a terminal fails with it.
          if (once ? failures > 3 || stalled : stalled && !this.settings.allowedPaths) throw error;
          log.error({ reason }, message);
          await sleep(backoff(failures, 5000), signal).catch(() => undefined);
        }
      }
      return undefined;
    } finally {
      this.connections.stop();
    }
  }

  async report(): Promise<PublisherReport> {
    const { member } = this;
    if (!member) throw new Transient(this.notReady.reason, this.notReady.message);
    const { store, plan } = member.pod;
    const report = await reportStore(store, plan, await liveMembers(store));
    const transits = await transitNotes.all(store.db);
    for (const flow of report.flows) {
      if (flow.holder === this.name) flow.problem = member.flowNamed(flow.name)?.storeProblem ?? flow.problem;
      const transit = transits.get(flow.name);
      if (transit?.isWhole && transit.id === member.moveOf(flow.name)) flow.readyForMove = transit.id;
    }
    return {
      ...report,
      plan: plan.publisher.metadata.annotations?.[PLAN_ANNOTATION],
      storeMark: member.witnesses.mark,
      connections: this.connections.report(),
    };
  }

  private async takePart({ signal }: AbortController): Promise<PublisherReport> {
    const { stateDir, once, only, allowedPaths, log } = this.settings;
    const { state, transformers: threads } = this.plan.publisher.spec;
    const lock = state.postgres ? undefined : holdDirectory(stateDir);
    const transformers = startTransformers(threads);
    transformers.warmUp();
    let store: Store | undefined;
    try {
      store = await abortable(openStore(this.plan, stateDir), signal);
      const id = await join(store, this.name, once);
      const pod = { store, member: id, plan: this.plan, transformers, once, only, allowedPaths, log, ...newWakeups() };
      const witnesses = new Witnesses(pod, stateDir);
      try {
        await abortable(witnesses.consult(), signal);
        this.member = new Member(pod, witnesses, this.connections);
        this.notReady = STARTING;
        // The plan may have changed meanwhile.
        this.member.apply(this.plan);
        log.info({ member: this.name, store: state.postgres ? 'postgres' : 'embedded' }, 'Publisher started');
        await this.member.run(signal);
        return await this.report();
      } finally {
        this.member = undefined;
        await leave(store, id).catch(() => undefined);
        await store.shrink();
      }
    } catch (error) {
      throw store?.classify(error) ?? error;
    } finally {
      await Promise.allSettled([transformers.close(), store?.close()]);
      lock?.release();
    }
  }
}

export async function reportStore(
  store: Store,
  plan: Plan,
  members: { id: string; name: string }[],
): Promise<PublisherReport> {
  return {
    store: store.shared ? 'postgres' : 'embedded',
    members: members.map(({ name }) => name).sort(),
    flows: await reportFlows(store.db, plan, members),
    orphans: await reportOrphans(store.db, plan, members.length > 0),
    connections: [],
  };
}

const REPLANNED = new Error('The store or the number of transformers changed.');

function membershipDigest(plan: Plan): string {
  const { state, transformers } = plan.publisher.spec;
  return digest(transformers, deepDigest(plan, state.postgres ?? {}));
}
