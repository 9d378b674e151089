import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import type { DatabaseConnection, Driver, KyselyPlugin, SqliteDatabase } from 'kysely';
import { CompiledQuery, Kysely, SqliteDialect, SqliteDriver } from 'kysely';
import { LRUCache } from 'lru-cache';
import { Stalled, Transient } from '../model/errors.js';
import { shareThread } from '../model/turns.js';
import { migrate } from './migrations.js';
import type { Tables } from './rows.js';
import type { Backend } from './store.js';

const STORE_FILE = 'store.db';
const KEPT_STATEMENTS = 200;
/** Up to 128 MB go back at a time, in steps that hold up the thread only briefly. */
const SHRINK = { steps: 16, pages: 512 };

/** Takes the write lock at once. A transaction that begins by reading cannot wait for a command's write. */
class ImmediateDriver extends SqliteDriver {
  override async beginTransaction(connection: DatabaseConnection): Promise<void> {
    await connection.executeQuery(CompiledQuery.raw('begin immediate'));
  }

  /** SQLite has already rolled back after a full disk, and the error to report is that one. */
  override async rollbackTransaction(connection: DatabaseConnection): Promise<void> {
    await super.rollbackTransaction(connection).catch(() => undefined);
  }
}

/** Caches prepared statements. Preparing costs more than running, and dropped ones hold memory until collected. */
function keepingStatements(database: Sqlite.Database): SqliteDatabase {
  const statements = new LRUCache<string, Sqlite.Statement>({
    max: KEPT_STATEMENTS,
    memoMethod: (sql) => database.prepare(sql),
  });
  return {
    get inTransaction() {
      return database.inTransaction;
    },
    close: () => database.close(),
    prepare: (sql) => statements.memo(sql),
  };
}

/** SQLite answers without waiting, so a transaction of thousands of statements would keep the thread to itself. */
const sharingThread: KyselyPlugin = {
  transformQuery: ({ node }) => node,
  transformResult: ({ result }) => shareThread().then(() => result),
};

export function hasEmbeddedStore(directory: string): boolean {
  return existsSync(join(directory, STORE_FILE));
}

/** The format of the embedded store, or 0 if there is none yet. It changes nothing. */
export function probeEmbedded(directory: string): number {
  if (!hasEmbeddedStore(directory)) return 0;
  const database = openFile(directory, STORE_FILE, 30_000);
  try {
    const isMade = database.prepare(`select 1 from sqlite_master where name = 'store'`).get();
    return isMade ? (database.prepare('select version from store').pluck().get() as number) : 0;
  } catch (error) {
    throw classify(error);
  } finally {
    database.close();
  }
}

export async function openEmbedded(directory: string): Promise<Backend> {
  const database = openFile(directory, STORE_FILE, 30_000);
  const config = { database: keepingStatements(database) };
  const dialect = new SqliteDialect(config);
  dialect.createDriver = (): Driver => new ImmediateDriver(config);
  const db = new Kysely<Tables>({ dialect, plugins: [sharingThread] });
  try {
    database.exec(`
      pragma page_size = 16384; pragma auto_vacuum = incremental; pragma journal_mode = wal;
      pragma synchronous = full; pragma cache_size = -4096; pragma journal_size_limit = 33554432`);
    await db.transaction().execute((tx) => migrate(tx));
  } catch (error) {
    database.close();
    throw classify(error);
  }
  return {
    db,
    shared: false,
    classify,
    compact: () => void database.exec('vacuum; pragma wal_checkpoint(truncate)'),
    async shrink() {
      const canShrink = (): boolean =>
        database.open && !database.inTransaction && database.pragma('freelist_count', { simple: true }) !== 0;
      for (let step = 0; step < SHRINK.steps && canShrink(); step++) {
        database.exec(`pragma incremental_vacuum(${SHRINK.pages})`);
        await shareThread();
      }
    },
  };
}

/** Only one publisher may use a directory. The system frees the lock when its process ends, however it ends. */
export function holdDirectory(directory: string): Lock {
  const lock = tryLock(directory, 2000);
  if (lock) return lock;
  throw new Stalled('StoreInUse', `Another publisher is using ${directory}. Stop it, or give each its own --state.`);
}

export function isDirectoryHeld(directory: string): boolean {
  const lock = tryLock(directory, 50);
  lock?.release();
  return !lock;
}

interface Lock {
  release(): void;
}

function tryLock(directory: string, waitMs: number): Lock | undefined {
  const lock = openFile(directory, 'publisher.lock', waitMs);
  try {
    lock.exec('pragma journal_mode = memory; begin exclusive');
    return { release: () => lock.close() };
  } catch (error) {
    lock.close();
    if ((error as NodeJS.ErrnoException).code === 'SQLITE_BUSY') return undefined;
    throw classify(error);
  }
}

function openFile(directory: string, name: string, timeout: number): Sqlite.Database {
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    return new Sqlite(join(directory, name), { timeout });
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new Stalled('StoreUnavailable', `Cannot write to ${directory} (${code}). Give --state a writable directory.`);
  }
}

function classify(error: unknown): unknown {
  if (!(error instanceof Sqlite.SqliteError)) return error;
  if (error.code === 'SQLITE_FULL') {
    return new Transient('StoreFull', "The store's disk is full. Free or add space; nothing is lost meanwhile.");
  }
  return new Transient('StoreUnavailable', `The store failed: ${error.message} (${error.code}).`);
}
