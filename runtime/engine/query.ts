import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  type DuckDBConnection,
  DuckDBInstance,
  type DuckDBValue,
  quotedIdentifier,
  quotedString,
  StatementType,
} from '@duckdb/node-api';
import { OFFLINE } from '../formats/parquet/read/duckdb.js';
import { SluiceError, Stalled } from '../model/errors.js';
import type { ObjectSchema } from '../model/schema.js';
import { readSchema } from '../store/outbox.js';
import { tablesOf } from '../store/tables.js';
import type { Flow } from './flow.js';

/** In a cluster, a query runs beside the publisher in its pod. What does not fit is spilled to disk. */
const MEMORY_LIMIT = '256MiB';

export interface Question {
  sql: string;
  /** The most rows to give. */
  limit: number;
}

/** Values are text, so that no number passes through a double. */
export interface Answer {
  columns: string[];
  rows: (string | null)[][];
  hasMore: boolean;
}

/** Runs one SELECT on the current rows of the flow's objects. It can read no other file, and write none. */
export async function query(flow: Flow, { sql, limit }: Question, signal: AbortSignal): Promise<Answer> {
  const scratch = await mkdtemp(join(tmpdir(), 'sluice-query-'));
  const instance = await DuckDBInstance.create(':memory:', {
    ...OFFLINE,
    memory_limit: MEMORY_LIMIT,
    temp_directory: scratch,
  });
  const duckdb = await instance.connect();
  const interrupt = (): void => duckdb.interrupt();
  signal.addEventListener('abort', interrupt);
  try {
    await confine(duckdb, await createViews(flow, duckdb, sql, scratch, signal));
    return await answer(duckdb, sql, limit);
  } catch (error) {
    if (error instanceof SluiceError || signal.aborted) throw error;
    throw new Stalled('InvalidQuery', (error as Error).message);
  } finally {
    signal.removeEventListener('abort', interrupt);
    duckdb.closeSync();
    instance.closeSync();
    await rm(scratch, { recursive: true, force: true });
  }
}

/** Returns the files that the views read. An object that the query cannot mean is not fetched, and has only its name. */
async function createViews(
  flow: Flow,
  duckdb: DuckDBConnection,
  sql: string,
  scratch: string,
  signal: AbortSignal,
): Promise<string[]> {
  const destination = await flow.destination();
  if (!destination.currentRows)
    throw new Stalled(
      'CannotQuery',
      `Flow ${flow.name} has no iceberg or files destination. Query its destination with that one's own tools.`,
    );
  const schemas = new Map<string, ObjectSchema>();
  for (const { schemaId } of await tablesOf(flow.db, flow.name)) {
    const schema = schemaId && (await readSchema(flow.db, schemaId));
    if (schema) schemas.set(schema.object, schema);
  }
  if (schemas.size === 0)
    throw new Stalled('NothingPublished', `Flow ${flow.name} has published nothing yet. Run it first.`);
  const paths: string[] = [];
  for (const [object, schema] of schemas) {
    const isMeant = sql.toLowerCase().includes(object.toLowerCase().replaceAll('"', '""'));
    const rows = isMeant ? await destination.currentRows(schema, scratch, signal) : undefined;
    const none = `SELECT ${schema.columns.map(({ name }) => `NULL AS ${quotedIdentifier(name)}`).join(', ') || 'NULL'} LIMIT 0`;
    await duckdb.run(`CREATE VIEW ${quotedIdentifier(object)} AS ${rows?.select ?? none}`);
    paths.push(...(rows?.paths ?? []));
  }
  return paths;
}

async function confine(duckdb: DuckDBConnection, paths: string[]): Promise<void> {
  await duckdb.run(`
    SET TimeZone = 'UTC';
    SET allowed_paths = [${paths.map(quotedString).join(', ')}];
    SET enable_external_access = false;
    SET lock_configuration = true`);
}

async function answer(duckdb: DuckDBConnection, sql: string, limit: number): Promise<Answer> {
  const statements = await duckdb.extractStatements(sql);
  const statement = statements.count === 1 ? await statements.prepare(0) : undefined;
  if (statement?.statementType !== StatementType.SELECT)
    throw new Stalled('InvalidQuery', 'Give one SELECT statement.');
  const reader = await statement.streamAndReadUntil(limit + 1);
  const rows = reader.getRows();
  const textOf = (value: DuckDBValue): string | null => (value === null ? null : String(value));
  return {
    columns: reader.columnNames(),
    rows: rows.slice(0, limit).map((row) => row.map(textOf)),
    hasMore: rows.length > limit,
  };
}
