import { Kysely, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import type { DataPublisher } from '../../crds/index.js';
import { identifier, openPool, postgresError, sqlState } from '../connections/postgres.js';
import { networkError } from '../connections/network.js';
import { digest } from '../digest.js';
import { SluiceError, Transient } from '../errors.js';
import { migrate } from './migrations.js';
import type { Tables } from './rows.js';
import type { Backend } from './store.js';

/** Each publisher has a schema of its own, so that several can share a database. */
function schemaOf({ metadata: { namespace, name } }: DataPublisher): string {
  const readable = `${namespace}_${name}`.replace(/\W/g, '_').slice(0, 44);
  return `sluice_${readable}_${Buffer.from(digest(namespace, name)).toString('hex').slice(0, 8)}`;
}

export async function openShared(url: string, publisher: DataPublisher): Promise<Backend> {
  const schema = schemaOf(publisher);
  const pool = await openPool(url, {
    max: 8,
    queryTimeoutMs: 30_000,
    settings: {
      search_path: identifier(schema),
      // A frozen pod must not keep a flow's row locked for longer than its lease lasts.
      idle_in_transaction_session_timeout: '10s',
      lock_timeout: '20s',
      synchronous_commit: 'on',
    },
  });
  // Every bigint in the store is a safe integer.
  pool.on('connect', (client) => client.setTypeParser(pg.types.builtins.INT8, Number));
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });
  try {
    await db.transaction().execute(async (tx) => {
      await sql`select pg_advisory_xact_lock(hashtext(${schema}))`.execute(tx);
      await sql`create schema if not exists ${sql.id(schema)}`.execute(tx);
      // Payloads are compressed already.
      await migrate(tx, (table, column) => `alter table ${table} alter ${column} set storage external`);
    });
  } catch (error) {
    await db.destroy();
    throw classify(error);
  }
  return { db, shared: true, classify };
}

function classify(error: unknown): unknown {
  if (error instanceof SluiceError) return error;
  const lost = /connection|timeout|not queryable/i.test((error as Error).message);
  if (!lost && !sqlState(error) && !networkError(error, 'the store')) return error;
  return new Transient('StoreUnavailable', `The shared store failed: ${postgresError(error).message}`);
}
