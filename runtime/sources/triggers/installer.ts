import { setTimeout as sleep } from 'node:timers/promises';
import { SluiceError, Stalled, Transient } from '../../errors.js';
import type { Reload, SourceTable } from '../source.js';
import type { DialectSession, Installed, Survey, Watched } from './dialect.js';
import { alarm, type Journal } from './journal.js';
import { digest } from './names.js';

/** Between two attempts at a lock, the application has the table to itself. */
const PAUSE_MS = 500;

export function isBusy(error: unknown): boolean {
  return error instanceof SluiceError && error.reason === 'DatabaseBusy';
}

/** Runs DDL, and tries again for a while in all when tables are in use. */
export function patiently(
  session: DialectSession,
  patienceMs: number,
  signal: AbortSignal,
): (statements: string[]) => Promise<void> {
  let left = patienceMs;
  return async (statements) => {
    for (;;) {
      const started = performance.now();
      try {
        return await session.transact(statements);
      } catch (error) {
        if (!isBusy(error) || left <= 0) throw error;
      }
      await sleep(PAUSE_MS, undefined, { signal });
      left -= performance.now() - started;
    }
  };
}

/** Makes the database's triggers those that the flow needs now. Every step may be the last before a crash. */
export class Installer {
  private readonly session: DialectSession;

  constructor(
    private readonly journal: Journal,
    private readonly change: (statements: string[]) => Promise<void>,
  ) {
    this.session = journal.session;
  }

  /** The tables that are captured from now on, and those of `known` that changed behind their triggers' back. */
  async reconcile(known: SourceTable[]): Promise<Survey & { reloads: Reload[] }> {
    const installed = await this.session.installed();
    if (!installed.hasLog) {
      await this.pauseAllBut([]);
      await this.session.transact(this.session.setUp);
    }
    const survey = await this.session.survey(known);
    const warnings = [...survey.warnings, ...(await this.dropStrays(installed, survey.tables))];
    const refused = [...survey.refused];
    const values = await this.journal.values();
    const present = new Set(installed.triggers.map(place));
    const before = new Map(known.map((table) => [table.name, table]));
    const tables: Watched[] = [];
    const reloads: Reload[] = [];
    for (const watched of survey.tables) {
      const { name } = watched.table;
      try {
        const untouched = await this.install(watched, present, values);
        const reload = untouched && before.has(name) && (await watched.drift(before.get(name)!));
        if (reload) reloads.push(reload);
        tables.push(watched);
      } catch (error) {
        if (!isBusy(error) && !(error instanceof Stalled)) throw error;
        refused.push({ table: name, error: error instanceof Stalled ? error : inUse(name) });
      }
    }
    await this.pauseAllBut(tables);
    return { tables, refused, warnings, reloads };
  }

  /** True if there was nothing to do. */
  private async install(watched: Watched, present: Set<string>, values: Map<string, unknown>): Promise<boolean> {
    const { table, id, triggers, cursor } = watched;
    const name = recordName(watched);
    const record = JSON.stringify({ table: table.name, id, triggers: triggers.map((trigger) => trigger.name) });
    const missing = triggers.filter((trigger) => !present.has(place(trigger)));
    if (cursor && !values.has(cursor.floor)) await this.session.transact(this.journal.setting(cursor.floor, null));
    if (missing.length === 0 && values.get(name) === record) return true;

    // The alarm goes first: once the triggers are back, nothing else shows that they were away.
    if (values.has(name)) await this.session.transact([this.session.logging(id, alarm('TriggerMissing'))]);
    for (const trigger of missing) await this.change(trigger.create);
    await this.session.transact(this.journal.setting(name, record));
    return false;
  }

  private async dropStrays(installed: Installed, tables: Watched[]): Promise<string[]> {
    const wanted = new Set(tables.flatMap(({ triggers }) => triggers.map(place)));
    const warnings: string[] = [];
    for (const { name, drop } of installed.triggers.filter((trigger) => !wanted.has(place(trigger)))) {
      try {
        await this.change(drop);
      } catch (error) {
        if (!isBusy(error) && !(error instanceof Stalled)) throw error;
        warnings.push(`The trigger ${name} is no longer needed, but could not be removed yet.`);
      }
    }
    return warnings;
  }

  /** Entries of other tables are discarded, so each of those has a gap if it is ever captured again. */
  private async pauseAllBut(tables: Watched[]): Promise<void> {
    const captured = new Set(tables.map(recordName));
    const statements = [...(await this.journal.values())]
      .filter(([name, value]) => name.startsWith('table ') && value !== null && !captured.has(name))
      .flatMap(([name]) => this.journal.setting(name, null));
    if (statements.length > 0) await this.session.transact(statements);
  }
}

function recordName({ table }: Watched): string {
  return `table ${digest(table.name)}`;
}

function place({ name, on }: { name: string; on: string | null }): string {
  return `${name} ${on}`;
}

function inUse(table: string): Transient {
  return new Transient(
    'TableInUse',
    `A long transaction is using ${table}. Its triggers are installed once that ends, so that no other has to queue.`,
  );
}
