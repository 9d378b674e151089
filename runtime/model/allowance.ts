import { sleep } from './waiting.js';

const DAY_MS = 86_400_000;
/** A twentieth of a day's calls may be made at once… */
const BURST_MS = DAY_MS / 20;
/** …so the rest come at a lower rate, which also leaves room for the work under way when the allowance runs out. */
const STEADY_PART = 0.9;

/** How many pods the publisher has now. They share each rate of a tenant equally. */
export const fellowship = { pods: 1 };

/** The rate of one pod, in calls a second, by service. */
type Rates = () => Record<string, number>;

/**
 * What a publisher has used of one tenant's calls. Each routine call, one that Sluice makes of its own accord, adds
 * its part of a day to a debt that time pays off. The engine adds up the debts of all pods in the store.
 */
export class Allowance {
  static readonly all = new Map<string, Allowance>();
  /** This pod's calls of every kind, by service. */
  readonly calls = new Map<string, { routine: number; other: number }>();
  /** The debt that other pods do not know of yet. */
  unsharedMs = 0;
  /** The limits, for metrics. */
  limits?: { dailyCalls: number; rates: Rates };
  /** The highest `dailyCalls` that this pod has seen, or 0. */
  mostCalls = 0;
  private paidAt = 0;

  static of(tenant: string): Allowance {
    const name = tenant.toUpperCase();
    if (!this.all.has(name)) this.all.set(name, new Allowance());
    return this.all.get(name)!;
  }

  get debtMs(): number {
    return Math.max(0, this.paidAt - performance.now());
  }

  set debtMs(ms: number) {
    this.paidAt = performance.now() + ms;
  }

  /** How long routine work must wait now. */
  get waitMs(): number {
    return Math.max(0, this.debtMs - BURST_MS);
  }

  /** A raised `dailyCalls` also holds for the calls that are not paid off yet. */
  allow(dailyCalls: number, rates: Rates): void {
    this.limits = { dailyCalls, rates };
    if (dailyCalls <= this.mostCalls) return;
    this.debtMs *= this.mostCalls / dailyCalls;
    this.unsharedMs *= this.mostCalls / dailyCalls;
    this.mostCalls = dailyCalls;
  }

  /** Counts a call. `dailyCalls` is given for a routine one. */
  count(service: string, dailyCalls?: number): void {
    if (!this.calls.has(service)) this.calls.set(service, { routine: 0, other: 0 });
    this.calls.get(service)![dailyCalls ? 'routine' : 'other']++;
    if (!dailyCalls) return;
    const ms = DAY_MS / (dailyCalls * STEADY_PART);
    this.debtMs += ms;
    this.unsharedMs += ms;
  }
}

/** Told how long a routine call is about to wait for the allowance. */
export type OnWait = (ms: number) => void;

/** Tells the routine calls of one source, destination or check from those that someone asked for. */
export class Meter {
  /** How many routine calls it has counted. */
  calls = 0;
  private underWay = 0;
  private allowance?: Allowance;

  /** With `onWait`, every call is a routine one, and waits for its turn. */
  constructor(
    readonly dailyCalls: number,
    private readonly onWait?: OnWait,
  ) {}

  get waitMs(): number {
    return this.allowance?.waitMs ?? 0;
  }

  /** Counts the calls during `work` as routine. They are not held up, so wait for `waitMs` first. */
  async routinely<T>(work: () => Promise<T>): Promise<T> {
    this.underWay++;
    try {
      return await work();
    } finally {
      this.underWay--;
    }
  }

  async turn(allowance: Allowance, signal: AbortSignal): Promise<void> {
    this.allowance = allowance;
    const { waitMs } = allowance;
    if (!this.onWait || waitMs === 0) return;
    this.onWait(waitMs);
    await sleep(waitMs, signal);
  }

  count(allowance: Allowance, service: string, bringsRows = false): void {
    const isRoutine = this.onWait !== undefined || (this.underWay > 0 && !bringsRows);
    if (isRoutine) this.calls++;
    allowance.count(service, isRoutine ? this.dailyCalls : undefined);
  }
}
