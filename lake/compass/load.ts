import { createWriteStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { DuckDBConnection } from '@duckdb/node-api';
import { countNewlines } from '../model/content.js';
import { stepsOf } from '../model/names.js';
import { type Catalog, type Definition, propertiesOf, type Property } from '../store/catalog.js';
import type { Objects, Source } from '../store/objects.js';
import { markedRecords } from './records.js';
import { folded, identifier, literal } from '../model/sql.js';
import { typingOf } from './types.js';
import { type Reference, viewName, viewOf } from './views.js';

export interface LakeData {
  catalog: Catalog;
  objects: Objects;
}

export interface Workspace {
  connection: DuckDBConnection;
  directory: string;
  signal: AbortSignal;
}

/** By folded column name, the fewest fractional digits that its values were written with. */
export type Fractions = Map<string, number>;

interface Snapshot {
  definition: Definition;
  dataObjects: Source[];
}

/** Creates the views that a query refers to, over the lake as it is at this moment. */
export async function load(workspace: Workspace, lake: LakeData, references: Reference[]): Promise<Fractions> {
  const snapshots = new Map(references.map(({ object }) => [folded(object), snapshotOf(lake, object)]));
  const fractions: Fractions = new Map();
  await workspace.connection.run('CREATE SCHEMA lake');
  for (const [object, snapshot] of snapshots) {
    const table = identifier(`variations('${object}')`);
    const columns = columnsOf(snapshot.definition);
    await loadMarked(workspace, lake.objects, snapshot, columns);
    const typed: string[] = [];
    for (const [index, column] of columns.entries()) {
      workspace.signal.throwIfAborted();
      const { sql, fraction } = await typingOf(workspace.connection, 'marked', `c${index}`, column);
      typed.push(`${sql} AS c${index}`);
      const name = folded(column.name);
      if (fraction !== undefined) fractions.set(name, Math.min(fraction, fractions.get(name) ?? fraction));
    }
    await workspace.connection.run(`
      CREATE TABLE ${table} AS SELECT ${typed.join()}, arrival, object_id, modified, archived FROM marked;
      DROP TABLE marked`);
    for (const reference of references.filter((each) => folded(each.object) === object)) {
      const select = viewOf(reference, table, snapshot.definition, columns);
      await workspace.connection.run(`CREATE VIEW lake.${identifier(viewName(reference))} AS ${select}`);
    }
  }
  return fractions;
}

export function unknownObject(name: string): Error {
  return new Error(`Unknown object ${name}: it is not in the Data Catalog`);
}

function snapshotOf({ catalog, objects }: LakeData, name: string): Snapshot {
  const definition = catalog.get(name);
  if (!definition) throw unknownObject(name);
  if (!['JSON', 'DSV'].includes(definition.type))
    throw new Error(`${name} is neither JSON nor DSV, so it cannot be queried`);
  return { definition, dataObjects: objects.sources(name) };
}

/** The schema's properties, then any others that the key, the variation or an indicator lies in. */
function columnsOf({ name, schema, properties }: Definition): Property[] {
  const declared = propertiesOf(schema);
  if (declared.length === 0) throw new Error(`The schema of ${name} has no properties`);
  const { IdentifierPaths = [], VariationPath, DeleteIndicator, ArchiveIndicator } = properties;
  const paths = [...IdentifierPaths, VariationPath, DeleteIndicator?.path, ArchiveIndicator?.path];
  const roots = new Set(paths.flatMap((path) => stepsOf(path ?? '').slice(0, 1)));
  declared.forEach((property) => roots.delete(property.name));
  const columns = [...declared, ...[...roots].map((root) => ({ name: root, types: [] }))];
  const names = columns.map((column) => folded(column.name));
  const twin = names.find((each, index) => names.indexOf(each) !== index);
  if (twin) throw new Error(`${name} has two properties named ${twin}, which differ only by case`);
  return columns;
}

/** Fills the table `marked`, whose columns are named by position. */
async function loadMarked(
  workspace: Workspace,
  objects: Objects,
  snapshot: Snapshot,
  columns: Property[],
): Promise<void> {
  const { connection, directory, signal } = workspace;
  const { definition, dataObjects } = snapshot;
  const unreadable = (id: string, cause: string): Error =>
    new Error(`Data object ${id} of ${definition.name} cannot be read: ${cause}. Mark it corrupt or purge it`);
  /** How many records come before each data object. */
  const starts: number[] = [];
  let [written, longestChunk] = [0, 0];
  async function* records(): AsyncGenerator<Buffer | string> {
    for (const { sequence, id } of dataObjects) {
      starts.push(written);
      try {
        const payload = objects.payload(id);
        for await (const chunk of payload ? markedRecords(payload, sequence, definition) : []) {
          longestChunk = Math.max(longestChunk, Buffer.byteLength(chunk));
          written += typeof chunk === 'string' ? 1 : countNewlines(chunk);
          yield chunk;
        }
      } catch (error) {
        throw unreadable(id, (error as Error).message);
      }
    }
  }
  const file = join(directory, 'records.ndjson');
  await pipeline(records, createWriteStream(file, { highWaterMark: 1 << 20 }), { signal });

  await connection.run(
    'CREATE OR REPLACE TABLE arrivals (arrival BIGINT, object_id VARCHAR, millis BIGINT, archived BOOLEAN)',
  );
  const appender = await connection.createAppender('arrivals');
  for (const { sequence, id, indexed, archived } of dataObjects) {
    appender.appendBigInt(BigInt(sequence));
    appender.appendVarchar(id);
    appender.appendBigInt(BigInt(indexed));
    appender.appendBoolean(archived === 1);
    appender.endRow();
  }
  appender.closeSync();

  const record = `STRUCT(${columns.map(({ name }) => `${identifier(name)} VARCHAR`).join()})`;
  const create = `
    CREATE TABLE marked AS
    SELECT ${columns.map(({ name }, index) => `r.${identifier(name)} AS c${index}`).join()},
      arrival, object_id, make_timestamptz(millis * 1000) AS modified, archived
    FROM read_ndjson(${literal(file)}, columns = {o: 'BIGINT', r: ${literal(record)}}, hive_partitioning = false,
      maximum_object_size = ${Math.max(longestChunk, 1 << 22)})
    JOIN arrivals ON arrival = o`;
  await connection.run(create).catch((error: Error) => {
    // DuckDB would name the scratch file, and quote the record.
    const line = Number(/ in line (\d+)/.exec(error.message)?.[1]);
    const index = starts.findLastIndex((start) => start < line);
    if (index < 0) throw error;
    const fault = error.message.includes('has duplicate key') ? 'repeats a property' : 'is not valid JSON';
    throw unreadable(dataObjects[index]!.id, `record ${line - starts[index]!} ${fault}`);
  });
  await rm(file);
}
