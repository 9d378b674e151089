import { Kysely, PostgresDialect, sql } from 'kysely';
import type { DataPublisher } from '../../crds/index.js';
import { digest } from '../model/digest.js';
import { SluiceError, Stalled, Transient } from '../model/errors.js';
import type { Plan } from '../model/plan.js';
import { resolverOf } from '../model/resolver.js';
import { migrate } from './migrations.js';
import type { Db, Tables } from './rows.js';
import type { Backend } from './store.js';

/** Each publisher has a schema of its own, so that several can share a database. */
function schemaOf({ metadata: { namespace, name } }: DataPublisher): string {
  const readable = `${namespace}_${name}`.replace(/\W/g, '_').slice(0, 44);
  return `sluice_${readable}_${Buffer.from(digest(namespace, name)).toString('hex').slice(0, 8)}`;
}

/** Says that it is the store which fails, and not one of the flows' databases. */
export function storeFailure(error: unknown): unknown {
  if (!(error instanceof SluiceError) || error.reason === 'StoreUnavailable') return error;
  const message = `The shared store in state.postgres cannot be used. ${error.message}`;
  return error instanceof Stalled ? new Stalled(error.reason, message) : new Transient('StoreUnavailable', message);
}

async function connect(plan: Plan): Promise<Db> {
  const connection = { postgres: plan.publisher.spec.state.postgres };
  try {
    const pool = await plan.connectors.connection(connection).pool!(connection, resolverOf(plan), {
      search_path: schemaOf(plan.publisher),
      // A frozen pod must not keep a flow's row locked for longer than its lease lasts.
      idle_in_transaction_session_timeout: '10s',
      lock_timeout: '20s',
      synchronous_commit: 'on',
    });
    return new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });
  } catch (error) {
    throw storeFailure(error);
  }
}

/** The format of the shared store, or 0 if there is none yet. It changes nothing, and throws if a pod could not write. */
export async function probeShared(plan: Plan): Promise<number> {
  const db = await connect(plan);
  try {
    const { rows } = await sql<{ exists: boolean; writable: boolean }>`
      select to_regclass('store') is not null as exists, current_setting('transaction_read_only') = 'off'
        and has_database_privilege(current_database(), 'CREATE') as writable`.execute(db);
    if (!rows[0]!.writable) {
      const fix = 'Connect to a primary, with a role that has CREATE on the database.';
      throw storeFailure(new Stalled('PermissionDenied', `It cannot be written to. ${fix}`));
    }
    return rows[0]!.exists ? (await db.selectFrom('store').select('version').executeTakeFirstOrThrow()).version : 0;
  } finally {
    await db.destroy();
  }
}

export async function openShared(plan: Plan): Promise<Backend> {
  const schema = schemaOf(plan.publisher);
  const db = await connect(plan);
  try {
    await db.transaction().execute(async (tx) => {
      await sql`select pg_advisory_xact_lock(hashtext(${schema}))`.execute(tx);
      await sql`create schema if not exists ${sql.id(schema)}`.execute(tx);
      // Payloads are compressed already.
      await migrate(tx, (table, column) => `alter table ${table} alter ${column} set storage external`);
    });
  } catch (error) {
    await db.destroy();
    throw error;
  }
  return { db, shared: true, classify: (error) => error };
}
