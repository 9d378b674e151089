import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { DuckDBInstance, type DuckDBConnection } from '@duckdb/node-api';
import { parse, stringify } from 'lossless-json';
import { load, type LakeData, type Workspace } from './load.js';
import { lineOf } from './render.js';
import { Result } from './result.js';
import { rewrite, type Node } from './rewrite.js';
import { folded, literal } from './sql.js';

export interface Query {
  sql: string;
  maxRows?: number;
  /** The only place that this query's DuckDB may read or write. */
  directory: string;
  signal: AbortSignal;
}

const SETTINGS = {
  autoinstall_known_extensions: 'false',
  autoload_known_extensions: 'false',
  allow_community_extensions: 'false',
  allow_persistent_secrets: 'false',
  memory_limit: '1GB',
  max_temp_directory_size: '16GB',
  threads: '2',
};

/** Runs a query in a DuckDB of its own, which holds nothing but the objects that the query names. */
export async function runQuery(query: Query, lake: LakeData): Promise<Result> {
  const { directory, signal } = query;
  signal.throwIfAborted();
  await mkdir(directory, { recursive: true, mode: 0o700 });
  const instance = await DuckDBInstance.create(':memory:', { ...SETTINGS, temp_directory: join(directory, 'spill') });
  const connection = await instance.connect();
  // An interrupt stops only the statement that is running just then, so it is repeated.
  const interrupter = setInterval(() => signal.aborted && connection.interrupt(), 50);
  try {
    await connection.run(`
      SET GLOBAL TimeZone = 'UTC';
      SET allowed_directories = [${literal(directory)}];
      SET enable_external_access = false;
      SET lock_configuration = true`);
    return await answer({ connection, directory, signal }, lake, query);
  } catch (error) {
    await rm(directory, { recursive: true, force: true });
    // DuckDB goes on to quote the rewritten query, which its author would not recognise.
    throw new Error((error as Error).message.split('\n\nLINE ')[0]);
  } finally {
    clearInterval(interrupter);
    connection.closeSync();
    instance.closeSync();
  }
}

async function answer(workspace: Workspace, lake: LakeData, { sql, maxRows }: Query): Promise<Result> {
  const { connection, directory } = workspace;
  const tree = await parsed(connection, sql);
  const references = rewrite(tree);
  const select = await call(connection, 'json_deserialize_sql', stringify(tree) ?? '');
  const fractions = await load(workspace, lake, references);

  const limit = maxRows ? `LIMIT ${maxRows}` : '';
  // Only a single statement can be prepared, so nothing in `select` can start another.
  const create = await connection.prepare(`CREATE TABLE result AS SELECT * FROM (${select}) ${limit}`);
  await create.run();
  const empty = await connection.run('SELECT * FROM main.result LIMIT 0');
  const names = empty.columnNames();
  const columns = names.map((name, index) => ({
    name,
    type: empty.columnType(index),
    fraction: fractions.get(folded(name)),
  }));

  const file = join(directory, 'result.ndjson');
  await connection.run(`
    COPY (SELECT ${lineOf(columns)} FROM main.result AS row(${names.map((_, index) => `c${index}`).join()}))
    TO ${literal(file)} (FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\t', USE_TMP_FILE false)`);
  return Result.of(file, names);
}

/** DuckDB's parser gives a tree for SELECT and for no other statement. */
async function parsed(connection: DuckDBConnection, sql: string): Promise<Node> {
  const tree = parse(await call(connection, 'json_serialize_sql', sql)) as Node & {
    error_type?: string;
    error_message?: string;
    statements?: unknown[];
  };
  if (tree.error_type === 'parser') throw new Error(`Syntax: ${tree.error_message}`);
  if (tree.statements?.length !== 1) throw new Error('Compass runs one SELECT statement and nothing else');
  return tree;
}

async function call(connection: DuckDBConnection, name: string, argument: string): Promise<string> {
  const reader = await connection.runAndReadAll(`SELECT ${name}($1::VARCHAR)`, [argument]);
  return reader.value(0, 0) as string;
}
