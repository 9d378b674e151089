import { isDeepStrictEqual } from 'node:util';
import { millis } from '../../../crds/index.js';
import { moveOrderOf } from '../../model/move.js';
import { abortable, sleep, Task, type Wakeup } from '../../model/waiting.js';
import { resetErrors } from '../../store/deliveries.js';
import { release } from '../../store/members.js';
import { Fenced } from '../../store/store.js';
import { Courier } from '../deliver/delivery.js';
import type { Dispatcher } from '../deliver/dispatcher.js';
import type { Flow } from '../flow.js';
import { takeUpSource } from '../footprint/former-source.js';
import { ChunkReader } from '../load/chunks.js';
import { Observer } from '../observer.js';
import { takeUpAnnotations } from '../run/annotations.js';
import { WHEN_WOKEN } from '../run/jobs.js';
import { hold } from '../run/lease.js';

/** Deliveries under way get this long to finish when their flow stops, which spares the destination duplicates. */
const GRACE_MS = 3000;

/** One flow's tasks in one pod: delivering and loading always, and reading while the pod holds the lease. */
export class FlowWorker {
  /** Set while this pod holds the lease. */
  holding?: { lease: number; task: Task; annotations?: Record<string, string>; resetAt: number };
  /** With `--once`: the flow's run has ended. */
  finished = false;
  private readonly courier: Courier;
  private readonly delivering = new AbortController();
  private readonly loading?: Task;

  constructor(
    readonly flow: Flow,
    readonly suspended: boolean,
    private readonly dispatcher: Dispatcher,
    private readonly tick: Wakeup,
  ) {
    this.courier = new Courier(flow, this.delivering.signal);
    if (suspended) return;
    dispatcher.couriers.set(flow.name, this.courier);
    flow.pod.sealed.wake();
    if (flow.manifest.metadata.deletionTimestamp) return;
    const warn = (error: unknown): void => flow.log.warn(flow.problemOf(error).message);
    const load = (signal: AbortSignal): Promise<void> =>
      ChunkReader.readAll(flow, signal).catch(async (error: unknown) => {
        signal.throwIfAborted();
        warn(error);
        await sleep(1000, signal);
      });
    this.loading = new Task((signal) => flow.work.repeat(() => load(signal), signal, WHEN_WOKEN), warn);
  }

  take(lease: number): void {
    const { flow } = this;
    flow.lastPass = undefined;
    const work = async (signal: AbortSignal): Promise<void> => {
      try {
        const { move } = moveOrderOf(flow.manifest);
        if (move?.from) await (await import('../move/arriving.js')).arrive(flow, lease, move, signal);
        await takeUpSource(flow, lease, signal);
        await takeUpAnnotations(flow, lease);
        await hold(flow, lease, this.suspended, signal);
        this.finished = true;
      } catch (error) {
        if (!(error instanceof Fenced)) await this.giveUp(error, lease, signal);
      } finally {
        this.tick.wake();
      }
    };
    const resetAt = performance.now() + millis(flow.pod.plan.publisher.spec.periodicReset);
    const { annotations } = flow.manifest.metadata;
    this.holding = { lease, annotations, resetAt, task: new Task(work, () => undefined) };
    flow.pod.sealed.wake();
  }

  /** Acts on changed annotations and does the periodic reset, without restarting the reader. */
  async attend(): Promise<void> {
    const { flow, holding } = this;
    if (!holding) return;
    const { annotations } = flow.manifest.metadata;
    if (!isDeepStrictEqual(holding.annotations, annotations)) await takeUpAnnotations(flow, holding.lease);
    holding.annotations = annotations;
    if (this.suspended || flow.pod.once) return;

    if (performance.now() >= holding.resetAt) {
      holding.resetAt = performance.now() + millis(flow.pod.plan.publisher.spec.periodicReset);
      await flow.write((tx) => resetErrors(tx, flow.name));
      flow.pod.sealed.wake();
    }
  }

  /** Stops reading, and then lets another pod have the lease. */
  async letGo(): Promise<void> {
    const { flow, holding } = this;
    if (!holding) return;
    await holding.task.stop();
    await release(flow.pod.store, flow.name, flow.pod.member).catch(() => undefined);
    this.holding = undefined;
  }

  async stop(): Promise<void> {
    const delivered = this.dispatcher.retire(this.courier);
    const graceful = abortable(delivered, AbortSignal.timeout(GRACE_MS)).catch(() => undefined);
    await Promise.all([this.holding?.task.stop(), this.loading?.stop(), graceful]);
    this.delivering.abort();
    await delivered;
    await abortable(this.flow.close(), AbortSignal.timeout(GRACE_MS)).catch(() => undefined);
  }

  /** Reports a failure outside the reader, such as in the store. The lease is taken again after a pause. */
  private async giveUp(error: unknown, lease: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await new Observer(this.flow, lease).note({ problem: this.flow.problemOf(error) });
    if (this.flow.pod.once) this.finished = true;
    else await sleep(3000, signal);
  }
}
