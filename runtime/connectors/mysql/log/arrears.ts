import type { Owed, Reload, SourceTable } from '../../../model/source.js';
import type { Cause } from './watch.js';

/** After a reload, a table rests for this many times as long, so that reloading takes at most a fifth of the time. */
const REST = 4;
const LONGEST_REST_MS = 3_600_000;

/**
 * Tables with changes that the log does not show, such as cascades. Only a reload finds those. They can come at any
 * rate, and a reload for each would never let one finish. So a table has one reload at a time, and a rest after it.
 */
export class Arrears {
  private readonly owed: Map<string, Owed[number][1]>;
  private readonly askedAt = new Map<string, number>();
  private readonly restsUntil = new Map<string, number>();

  constructor(stored: Owed) {
    this.owed = new Map(stored);
  }

  get stored(): Owed {
    return [...this.owed];
  }

  get isIdle(): boolean {
    return this.owed.size + this.askedAt.size === 0;
  }

  has({ name }: SourceTable): boolean {
    return this.owed.has(name);
  }

  add({ name }: SourceTable, cause: Cause): void {
    if (!this.owed.has(name)) this.owed.set(name, { ...cause, since: new Date().toISOString() });
  }

  /** These tables are being reloaded for another reason. */
  settle(reloads: Reload[]): void {
    for (const { table } of reloads) this.owed.delete(table);
  }

  /** The reloads to ask for now. With `atOnce`, that is all of them. */
  take(loading: string[], atOnce: boolean, now = performance.now()): Reload[] {
    for (const [table, askedAt] of this.askedAt) {
      if (loading.includes(table)) continue;
      this.restsUntil.set(table, now + Math.min(REST * (now - askedAt), LONGEST_REST_MS));
      this.askedAt.delete(table);
    }
    const isFree = (table: string): boolean => !loading.includes(table) && now >= (this.restsUntil.get(table) ?? 0);
    const reloads = this.stored.flatMap(([table, { reason, message }]) =>
      atOnce || isFree(table) ? { table, reason, message, gap: true } : [],
    );
    this.settle(reloads);
    for (const { table } of reloads) this.askedAt.set(table, now);
    return reloads;
  }
}
