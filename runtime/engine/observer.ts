import type { Problem } from '../model/errors.js';
import { type Observation, updateFlow } from '../store/flows.js';
import type { Flow } from './flow.js';

/** A reader that has waited this long for room in the outbox counts as not reading. */
const HELD_UP_MS = 1000;
/** A flow that staged rows within this time does not count as stuck, even if it has just failed. */
const STANDSTILL_MS = 5000;

/** Stores the status that only the pod with the lease knows, whenever it changes. */
export class Observer {
  /** The reader's feed, while a reader runs. */
  feed?: { stagingSince?: number };
  stagedAt = -Infinity;
  private observation: Observation;
  private stored = '';

  constructor(
    private readonly flow: Flow,
    private readonly lease: number,
  ) {
    const { uid, generation } = flow.manifest.metadata;
    this.observation = { uid, generation, phase: 'Starting' };
  }

  get problem(): Problem | undefined {
    return this.observation.problem;
  }

  get isReading(): boolean {
    return this.observation.phase === 'Running' && this.feed !== undefined && !this.problem && !this.isHeldUp;
  }

  /** Whether the flow is suspended, failing or out of room. Starting or waiting for the next run does not count. */
  get isStuck(): boolean {
    const cannotRead = this.observation.phase === 'Suspended' || this.problem !== undefined || this.isHeldUp;
    return cannotRead && performance.now() - this.stagedAt > STANDSTILL_MS;
  }

  private get isHeldUp(): boolean {
    return performance.now() - (this.feed?.stagingSince ?? Infinity) > HELD_UP_MS;
  }

  /** Updates the status. It never throws: a change that could not be stored is written by the next call. */
  async note(changes: Partial<Observation>): Promise<void> {
    const { flow } = this;
    const { problem, phase } = changes;
    if (problem && problem.message !== this.problem?.message)
      flow.log.warn({ reason: problem.reason }, problem.message);
    if (phase && phase !== this.observation.phase) flow.log.info({ phase }, 'Flow changed phase');
    this.observation = { ...this.observation, ...changes };
    if (JSON.stringify(this.observation) === this.stored) return;
    // A write that fails may have been stored all the same.
    this.stored = '';
    try {
      this.stored = await flow.write(async (tx) => {
        const observation = JSON.stringify(this.observation);
        await updateFlow(tx, flow.name, { observation });
        return observation;
      }, this.lease);
      flow.storeProblem = undefined;
    } catch (error) {
      flow.storeProblem = flow.problemOf(error);
    }
  }
}

/** What the pod that holds a flow's lease works with. */
export interface Holding {
  flow: Flow;
  lease: number;
  observer: Observer;
  signal: AbortSignal;
}
