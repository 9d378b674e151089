import { type FileHandle, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { type DuckDBConnection, DuckDBInstance, quotedIdentifier, quotedString } from '@duckdb/node-api';
import { fileError } from '../../../model/errors.js';
import { openNameless } from '../../../model/nameless-file.js';
import type { Column, ObjectSchema } from '../../../model/schema.js';
import { portableEncoder } from '../../encode/portable.js';
import { type Cell, columnsOf, jsonBy, jsonOfText, lineWriter, looseJsonOf } from '../../records/cells.js';
import { rescueColumnOf, restoreRescued } from '../../records/rescue.js';
import { StrictKey } from '../columns/keys.js';
import { isUndeclared } from '../columns/types.js';

export const OFFLINE = { autoinstall_known_extensions: 'false', autoload_known_extensions: 'false' };

export interface Scratch {
  duckdb: DuckDBConnection;
  /** DuckDB reads and writes files only. Gives the path of a temporary one with this content. */
  fileOf(content: Parameters<typeof writeFile>[1]): Promise<string>;
}

/** Paths such as /dev/fd/20 come again with other content, so nothing may be cached by them. */
const SETTINGS = { ...OFFLINE, threads: '1', temp_directory: '', enable_external_file_cache: 'false' };

/** Making one takes longer than reading a small file. */
let instance: Promise<DuckDBInstance> | undefined;

export async function* onDisk(
  file: AsyncIterable<Buffer>,
  use: (path: string, scratch: Scratch) => AsyncIterable<Buffer>,
): AsyncGenerator<Buffer> {
  const duckdb = await (await (instance ??= DuckDBInstance.create(':memory:', SETTINGS))).connect();
  const handles: FileHandle[] = [];
  const fileOf: Scratch['fileOf'] = async (content) => {
    const handle = await openNameless();
    handles.push(handle);
    await writeFile(handle, content);
    return `/dev/fd/${handle.fd}`;
  };
  try {
    await duckdb.run("SET TimeZone = 'UTC'");
    yield* use(await fileOf(file), { duckdb, fileOf });
  } catch (error) {
    throw fileError(error, tmpdir());
  } finally {
    duckdb.closeSync();
    await Promise.all(handles.map((handle) => handle.close()));
  }
}

export const tableIn = (path: string): string => `read_parquet(${quotedString(path)}, hive_partitioning = false)`;

/** The records of a Parquet file, in its order and with their rescued values back in place. */
export async function* linesIn(path: string, schema: ObjectSchema, duckdb: DuckDBConnection): AsyncGenerator<Buffer> {
  const shape = await duckdb.run(`FROM ${tableIn(path)} LIMIT 0`);
  const names = shape.columnNames();
  const known = new Map(columnsOf(schema).map((column) => [column.name, column]));
  const columns = names.map((name): Column => known.get(name) ?? { name, type: 'text' });
  const readers = columns.map((column, at) => readerOf(column, String(shape.columnType(at)), schema.key));
  const rescued = names.indexOf(rescueColumnOf(schema).name);
  const isOwn = (_: unknown, at: number): boolean => at !== rescued;
  const lineOf = lineWriter(names.filter(isOwn));
  const recordOf = (row: (string | null)[]): string => {
    const cells = row.map((text, at): Cell => (text === null ? null : readers[at]!.json(text)));
    if (cells[rescued]) restoreRescued(cells, columns, JSON.parse(cells[rescued]) as string);
    return lineOf(cells.filter(isOwn));
  };
  const select = `SELECT ${readers.map((reader) => reader.select).join(', ')} FROM ${tableIn(path)}`;
  for await (const chunk of await duckdb.stream(select)) {
    yield Buffer.from((chunk.getRows() as (string | null)[][]).map(recordOf).join(''));
  }
}

/** The driver drops a byte order mark at the start of a string, so each string is selected with a space before it. */
function readerOf(column: Column, type: string, key: string[]): { select: string; json: (text: string) => string } {
  const name = quotedIdentifier(column.name);
  if (type.endsWith('[]')) {
    const elementType = type.slice(0, -'[]'.length);
    const element = encoderOf({ ...column, array: false }, elementType);
    const texts = `list_transform(${name}, lambda element: ${textExpression('element', elementType, column)})`;
    const json = (text: string): string =>
      `[${(JSON.parse(text) as (string | null)[]).map((item) => (item === null ? 'null' : element(item))).join()}]`;
    return { select: `to_json(${texts})::VARCHAR`, json };
  }
  const select = `' ' || ${textExpression(name, type, column)}`;
  const strict = StrictKey.of(column, key);
  if (strict) {
    const ofText = strict.selectText(name, (typed, as) => textExpression(typed, as, column));
    return { select: type === 'VARCHAR' ? ofText : select, json: (text) => strict.read(text) };
  }
  const json = encoderOf(column, type, key.includes(column.name));
  return { select, json: (text) => json(text.slice(1)) };
}

function encoderOf(column: Column, type: string, isKey = false): (text: string) => string {
  if (isUndeclared(column)) return looseJsonOf;
  if (type === 'VARCHAR') return jsonOfText(column);
  // A column keeps its type in the files when the source's becomes an integer.
  const hasFraction = !isKey && column.type === 'integer' && /^(DECIMAL|DOUBLE)/.test(type);
  return jsonBy(portableEncoder(hasFraction ? { ...column, type: 'decimal' } : column));
}

function textExpression(column: string, type: string, now: Column): string {
  // Readers that unite this file with later ones take its dates for midnight, and its times for UTC.
  const becomes = type === 'DATE' ? ['timestamp', 'instant'] : type === 'TIMESTAMP WITH TIME ZONE' ? ['timestamp'] : [];
  if (becomes.includes(now.type)) return `${column}::TIMESTAMP::VARCHAR`;
  if (type === 'BLOB') return `to_base64(${column})`;
  if (type === 'DOUBLE') return `if(isnan(${column}), 'NaN', replace(${column}::VARCHAR, 'inf', 'Infinity'))`;
  return `${column}::VARCHAR`;
}
