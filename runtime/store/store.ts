import { sql } from 'kysely';
import { Transient } from '../model/errors.js';
import type { Db, FlowRow } from './rows.js';

export interface Backend {
  db: Db;
  /** Whether several pods may use it at once. */
  shared: boolean;
  /** Turns a driver's error into a `SluiceError`, and leaves any other as it is. */
  classify(error: unknown): unknown;
  /** Gives freed space back to the file system. */
  shrink?(): Promise<void>;
  /** Clears what was deleted out of its files. */
  compact?(): void;
}

/** Who is writing. A command has neither field; a pod has a member id, and a flow's reader its lease too. */
export interface Writer {
  flow: string;
  member?: string;
  lease?: number;
}

export class Fenced extends Transient {
  constructor() {
    super('LeaseLost', 'This pod no longer holds the lease that it was working under.');
  }
}

export class Store {
  readonly db: Db;
  readonly shared: boolean;

  constructor(
    private readonly backend: Backend,
    readonly id: string,
  ) {
    this.db = backend.db;
    this.shared = backend.shared;
  }

  async transaction<T>(work: (tx: Db) => Promise<T>): Promise<T> {
    try {
      return await this.db.transaction().execute(work);
    } catch (error) {
      throw this.backend.classify(error);
    }
  }

  /**
   * One synced transaction that holds the flow's row from start to end. Writes to a flow therefore never interleave,
   * and its lease cannot pass on between the check and the commit.
   */
  write<T>({ flow, member, lease }: Writer, work: (tx: Db, row: FlowRow) => Promise<T>): Promise<T> {
    return this.transaction(async (tx) => {
      let query = tx.selectFrom('flows').selectAll().where('name', '=', flow);
      if (member) query = query.where(sql<boolean>`exists (select 1 from members where id = ${member})`);
      if (lease !== undefined) query = query.where('lease', '=', lease);
      const row = await (this.shared ? query.forUpdate() : query).executeTakeFirst();
      if (!row) throw new Fenced();
      return work(tx, row);
    });
  }

  classify(error: unknown): unknown {
    return this.backend.classify(error);
  }

  async shrink(): Promise<void> {
    await this.backend.shrink?.();
  }

  compact(): void {
    try {
      this.backend.compact?.();
    } catch (error) {
      throw this.classify(error);
    }
  }

  close(): Promise<void> {
    return this.db.destroy();
  }
}
