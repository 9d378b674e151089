import { millis } from '../../../crds/index.js';
import type { Problem } from '../../model/errors.js';
import { groupBy } from '../../model/lists.js';
import { referencesOf } from '../../model/references.js';
import { backoff } from '../../model/waiting.js';
import { failedDeliveries, type FailedDelivery, retryNow } from '../../store/deliveries.js';
import { parsed } from '../../store/rows.js';
import { QUICK_ATTEMPTS } from '../deliver/delivery.js';
import type { Flow, Pod } from '../flow.js';
import type { ConnectionMonitor } from './monitor.js';

/** A check that passes disproves these. Any other failure counts as the connection's only if the check failed too. */
const OF_THE_NETWORK = ['Unreachable', 'ConnectionLost', 'Timeout', 'DnsFailed'];
const FIRST_PAUSE_MS = 5000;

interface Outage {
  /** On the monotonic clock. Only a check that began after this counts. */
  since: number;
  /** Some check has failed since the last retry. */
  wasDown: boolean;
  retries: number;
}

/** Sends the messages that failed on a connection again as soon as that connection passes a check. */
export class Recovery {
  private readonly outages = new Map<string, Outage>();

  constructor(
    private readonly pod: Pod,
    private readonly connections: ConnectionMonitor,
  ) {}

  async attend(held: Flow[]): Promise<void> {
    const failed = groupBy((await failedDeliveries(this.pod.store.db)).filter(isUnrejected), ({ flow }) => flow);
    for (const name of this.outages.keys()) if (!failed.has(name)) this.outages.delete(name);
    for (const flow of held) if (failed.has(flow.name)) await this.recover(flow, failed.get(flow.name)!);
  }

  private async recover(flow: Flow, failed: FailedDelivery[]): Promise<void> {
    if (!failed.some(({ state }) => state === 'Error')) return;
    const outage = this.outages.get(flow.name) ?? { since: performance.now(), wasDown: false, retries: 0 };
    this.outages.set(flow.name, outage);
    const { connections } = referencesOf(flow.manifest.spec.destination);
    const problems = this.connections.problemsSince(connections, outage.since);
    if (problems?.length) outage.wasDown = true;
    if (!problems || problems.length > 0) return;

    const due = failed.filter((each) => each.state === 'Error' && (outage.wasDown || isOfNetwork(each)));
    if (due.length === 0) return;
    if (outage.wasDown) outage.retries = 0;
    // A check may pass where deliveries still fail, and then must not have them sent over and over.
    const pauseMs = backoff(++outage.retries, millis(this.pod.plan.publisher.spec.periodicReset), FIRST_PAUSE_MS);
    await flow.write((tx) => retryNow(tx, due));
    Object.assign(outage, { since: performance.now() + pauseMs, wasDown: false });
    flow.log.info('The destination passes its check, so the messages that failed on its connection are sent again');
    this.pod.sealed.wake();
  }
}

const isOfNetwork = ({ problem }: FailedDelivery): boolean => OF_THE_NETWORK.includes(parsed<Problem>(problem)!.reason);

/** A rejected message goes into Error at its first attempt, and is not stalled. */
function isUnrejected({ problem, attempts }: FailedDelivery): boolean {
  return parsed<Problem>(problem)!.stalled || attempts >= QUICK_ATTEMPTS;
}
