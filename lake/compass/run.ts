import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { folded, identifier, literal } from '../model/sql.js';
import { QueryFault } from './dialect/tokens.js';
import { titleOf, Translation } from './dialect/translate.js';
import { adapt } from './expressions.js';
import { load, type LakeData, unknownObject, type Workspace } from './load.js';
import { kindOf, lineOf } from './render.js';
import { Result } from './result.js';
import { rewrite } from './rewrite.js';
import { faultOf, parsed, prepared } from './statement.js';
import { traceKeys } from './trace.js';

export interface Query {
  sql: string;
  maxRows?: number;
  /** Whether rows should carry the keys of their records, where they can. */
  tracing?: boolean;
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

const CLEAR_TABLE = /^\s*EXEC(?:UTE)?\s+infor\.clear_table\s*\(\s*('[^']+')\s*(?:,[^()]*)?\)[\s;]*$/i;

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
      SET errors_as_json = true;
      SET integer_division = true;
      SET ieee_floating_point_ops = false;
      SET allowed_directories = [${literal(directory)}];
      SET enable_external_access = false;
      SET lock_configuration = true`);
    return await answer({ connection, directory, signal }, lake, query);
  } catch (error) {
    await rm(directory, { recursive: true, force: true });
    throw new Error(explained(error as Error, query.sql));
  } finally {
    clearInterval(interrupter);
    connection.closeSync();
    instance.closeSync();
  }
}

function explained(error: Error, sql: string): string {
  if (error instanceof QueryFault) return error.within(sql);
  const [message = ''] = faultOf(error).message.split('\n\tCandidate functions:');
  return message.replace(
    /^Catalog Error: (?:\w+ )?(Function|Type) with name (\S+) does not exist!/,
    (_, kind: string, name: string) => `The ${kind.toLowerCase()} ${name} is not supported by the local lake.`,
  );
}

async function answer(workspace: Workspace, lake: LakeData, { sql, maxRows, tracing }: Query): Promise<Result> {
  const { connection, directory } = workspace;
  // The lake caches no definition, so there is nothing to clear. The name must be known all the same.
  const cleared = CLEAR_TABLE.exec(sql)?.[1];
  if (cleared && !lake.catalog.get(cleared.slice(1, -1))) throw unknownObject(cleared.slice(1, -1));
  const translation = new Translation(cleared ? `SELECT ${cleared} AS cleared` : sql);
  const { tree, select } = await parsed(connection, translation);
  adapt(tree);
  let traced = tracing ? traceKeys(select, lake.catalog) : undefined;
  const fractions = await load(workspace, lake, rewrite(tree, lake.catalog));
  await connection.run('CREATE SCHEMA compass');
  for (const [name, macro] of translation.macros)
    await connection.run(`CREATE MACRO compass.${identifier(name)}${macro}`);

  const create = await prepared(connection, tree, maxRows).catch((error: unknown) => {
    if (!traced) throw error;
    traced = undefined;
    select.select_list?.pop();
    return prepared(connection, tree, maxRows);
  });
  await create.run();
  const empty = await connection.run('SELECT * FROM main.result LIMIT 0');
  const names = empty.columnNames();
  const columns = names.map((name, index) => ({
    name: titleOf(name),
    type: empty.columnType(index),
    fraction: fractions.get(folded(name)),
  }));

  const file = join(directory, 'result.ndjson');
  await connection.run(`
    COPY (SELECT ${lineOf(columns)} FROM main.result AS row(${names.map((_, index) => `c${index}`).join()}))
    TO ${literal(file)} (FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\t', USE_TMP_FILE false)`);
  const shown = columns.slice(0, traced ? -1 : undefined).map(({ name, type }) => ({ name, kind: kindOf(type) }));
  return Result.of(file, shown, traced);
}
