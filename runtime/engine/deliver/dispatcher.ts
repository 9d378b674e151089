import { claimMessage, type Due, dueAfter, dueMessages } from '../../store/deliveries.js';
import type { MessageRow } from '../../store/rows.js';
import type { Pod } from '../flow.js';
import type { Courier } from './delivery.js';

/** After this long, a delivery no longer blocks a flow that has no delivery under way. */
const STUCK_MS = 5000;
const MOST_IN_COMMIT = 1000;

interface Delivery {
  courier: Courier;
  /** The ids of the messages that have joined the first. */
  joined: string[];
  startedAt: number;
  done: Promise<void>;
}

/** Shares the pod's `microBatchPublishers` among its flows. The flow with the fewest deliveries goes next. */
export class Dispatcher {
  readonly couriers = new Map<string, Courier>();
  private readonly inFlight = new Map<string, Delivery>();

  constructor(private readonly pod: Pod) {}

  /** Starts as many deliveries as there is room for. */
  async dispatch(): Promise<void> {
    const { store, member } = this.pod;
    while (this.hasRoomFor(0)) {
      const due = await dueMessages(store.db, member, this.busy());
      const [next] = due
        .filter((message) => this.courierFor(message))
        .map((message) => ({ ...message, busy: this.of(message.flow).length }))
        .sort((a, b) => a.busy - b.busy);
      if (!next || !this.hasRoomFor(next.busy)) return;
      const message = await claimMessage(store, next.id, member);
      const courier = this.courierFor(next);
      if (!message || !courier) return this.pod.sealed.wake();
      // Another delivery may have gathered it meanwhile.
      if (this.busy().includes(message.id)) continue;
      const joined: string[] = [];
      const done = courier.flow.joint
        .during(() => courier.deliver(message, (bytes) => this.gather(message, bytes, joined)))
        .then(
          () => this.end(message.id, courier),
          (error: unknown) => {
            // The message stays Pending. A store that cannot be written must not turn that into a busy loop.
            courier.pausedUntil = performance.now() + 2000;
            courier.flow.log.warn(courier.flow.problemOf(error).message);
            this.end(message.id, courier);
          },
        );
      this.inFlight.set(message.id, { courier, joined, startedAt: performance.now(), done });
    }
  }

  /** Starts no more deliveries for the flow, and resolves when those under way have ended. */
  async retire(courier: Courier): Promise<void> {
    if (this.couriers.get(courier.flow.name) === courier) this.couriers.delete(courier.flow.name);
    await Promise.all(this.of(courier.flow.name).map(({ done }) => done));
  }

  /** Takes the messages that follow `first` without a break. Out of their order, they would cost a destination more. */
  private async gather(first: MessageRow, bytes: number, joined: string[]): Promise<MessageRow[]> {
    const { store, member } = this.pod;
    const due = await dueAfter(store.db, first, member, MOST_IN_COMMIT);
    const busy = new Set(this.busy());
    let room = bytes;
    for (const each of due) {
      if (busy.has(each.id) || (room -= each.bytes) < 0) break;
      joined.push(each.id);
    }
    const claimed: MessageRow[] = [];
    for (const id of joined) claimed.push(...[(await claimMessage(store, id, member)) ?? []].flat());
    return claimed;
  }

  private busy(): string[] {
    return [...this.inFlight].flatMap(([id, { joined }]) => [id, ...joined]);
  }

  private courierFor({ flow, edition }: Due): Courier | undefined {
    const courier = this.couriers.get(flow);
    return courier?.flow.edition === edition && courier.pausedUntil <= performance.now() ? courier : undefined;
  }

  private of(flow: string): Delivery[] {
    return [...this.inFlight.values()].filter(({ courier }) => courier.flow.name === flow);
  }

  private hasRoomFor(alreadyBusy: number): boolean {
    const recent = performance.now() - STUCK_MS;
    const counted = [...this.inFlight.values()].filter(({ startedAt }) => alreadyBusy > 0 || startedAt > recent);
    return counted.length < this.pod.plan.publisher.spec.microBatchPublishers;
  }

  private end(id: string, { flow }: Courier): void {
    this.inFlight.delete(id);
    flow.progress.wake();
    this.pod.sealed.wake();
  }
}
