import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import type { ConnectionSpec } from '../../../../crds/index.js';
import type { Resolver } from '../../../model/context.js';
import { SluiceError, Stalled, Transient } from '../../../model/errors.js';
import { backoff } from '../../../model/waiting.js';

const BUSY_DEADLINE_MS = 30_000;
const LONGEST_PAUSE_MS = 50;

/** A SQLite file that others use too. Integers are read as `bigint`. */
export class SqliteFile {
  readonly db: Database.Database;

  constructor(
    readonly path: string,
    { create = false, readonly = false } = {},
  ) {
    if (!create && !existsSync(path)) {
      throw new Stalled('DatabaseMissing', `There is no SQLite database at ${path}. Check the connection's path.`);
    }
    try {
      // The driver waits for a lock by blocking the event loop, so `run` does the waiting.
      this.db = new Database(path, { fileMustExist: !create, readonly, timeout: 0 }).defaultSafeIntegers();
    } catch {
      throw new Stalled('DatabaseUnreadable', `Cannot open ${path}. Check its folder and its permissions.`);
    }
  }

  /** Runs `work`, again and again while the file is locked, and classifies its errors. */
  async run<T>(work: (db: Database.Database) => T, signal?: AbortSignal): Promise<T> {
    const deadline = performance.now() + BUSY_DEADLINE_MS;
    for (let failures = 1; ; failures++) {
      signal?.throwIfAborted();
      try {
        return work(this.db);
      } catch (error) {
        if (!isBusy(error) || performance.now() > deadline) throw sqliteError(error, this.path);
      }
      await sleep(backoff(failures, LONGEST_PAUSE_MS, 1));
    }
  }

  /** As `run`, in one write transaction. */
  write<T>(work: (db: Database.Database) => T, signal?: AbortSignal): Promise<T> {
    return this.run((db) => db.transaction(work).immediate(db), signal);
  }

  close(): void {
    this.db.close();
  }
}

/** Carries SQLite's code, such as `SQLITE_CONSTRAINT_NOTNULL`, but not its message, which a trigger may fill with values. */
export class SqliteRefusal extends SluiceError {
  constructor(readonly code: string) {
    super('StatementFailed', `SQLite refused a statement (${code}).`);
  }
}

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export async function check(spec: ConnectionSpec, resolver: Resolver, signal: AbortSignal): Promise<void> {
  const path = resolver.path(spec.sqlite!.path);
  const file = new SqliteFile(path);
  try {
    await file.run((db) => db.prepare('SELECT count(*) FROM sqlite_schema').get(), signal);
  } finally {
    file.close();
  }
}

function isBusy(error: unknown): boolean {
  return error instanceof Database.SqliteError && /^SQLITE_(BUSY|LOCKED|PROTOCOL)/.test(error.code);
}

function sqliteError(error: unknown, path: string): unknown {
  if (!(error instanceof Database.SqliteError)) return error;
  const { code } = error;
  if (isBusy(error)) return new Transient('DatabaseBusy', `Another program keeps ${path} locked.`);
  if (/^SQLITE_(NOTADB|CORRUPT)/.test(code)) {
    return new Stalled('DatabaseUnreadable', `${path} is not a SQLite database, or is damaged or encrypted (${code}).`);
  }
  if (/^SQLITE_(READONLY|CANTOPEN|PERM)/.test(code)) {
    return new Stalled('PermissionDenied', `Sluice must be able to write to ${path} and to its folder (${code}).`);
  }
  if (/^SQLITE_(FULL|IOERR)/.test(code)) {
    return new Transient('DiskFailed', `The disk that holds ${path} is full or failing (${code}).`);
  }
  return new SqliteRefusal(code);
}
