import type { Capture } from '../engine/capture.js';
import type { Setbacks } from '../engine/loads.js';
import { tablesOf, updateTable } from '../store/tables.js';

export class Auditor {
  constructor(
    private readonly capture: Capture,
    readonly setbacks: Setbacks,
  ) {}

  audit(): Promise<void> {
    return this.sweepAll();
  }

  /** Left-over rows are not sought, so a gap stays open. */
  async sweepAll(): Promise<void> {
    const { flow } = this.capture;
    for (const { name } of await tablesOf(flow.db, flow.name, 'Sweeping')) {
      await this.capture.write((tx) => updateTable(tx, flow.name, name).set({ phase: 'Live' }).execute());
    }
  }

  async verifyAll(): Promise<void> {}
}
