import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import avro from 'avsc';
import type { Row } from './records.js';
import { duck } from './traces.js';

// Reads Iceberg tables on the local disk by the specification. It shares no code with the product.

export const pathOf = (url: string) => url.replace(/^file:\/\//, '');

/** The metadata that a reader without a catalog finds by the hint. */
export function hinted(folder: string): Row | undefined {
  const hint = join(folder, 'metadata/version-hint.text');
  if (!existsSync(hint)) return undefined;
  return JSON.parse(readFileSync(join(folder, `metadata/v${readFileSync(hint, 'utf8')}.metadata.json`), 'utf8'));
}

const avroRecords = (url: string): Promise<Row[]> => (avro.createFileDecoder(pathOf(url)) as any).toArray();

export const fieldsOf = (metadata: Row, id = metadata['current-schema-id']): Row[] =>
  metadata.schemas.find((schema: Row) => schema['schema-id'] === id).fields;

export const typesOf = (metadata: Row) =>
  Object.fromEntries(fieldsOf(metadata).map(({ name, type }) => [name, type.element ? `list<${type.element}>` : type]));

/** The data and delete files of a snapshot, by default the current one. */
export async function filesIn(metadata: Row, id = metadata['current-snapshot-id']) {
  const snapshot = metadata.snapshots?.find((each: Row) => each['snapshot-id'] === id);
  const files: Row[] = [];
  for (const manifest of snapshot ? await avroRecords(snapshot['manifest-list']) : []) {
    for (const { status, sequence_number, data_file } of await avroRecords(manifest.manifest_path))
      if (status !== 2) files.push({ ...data_file, sequence: sequence_number ?? manifest.sequence_number });
  }
  assert(
    files.every(({ content }) => content < 2),
    'The table has equality deletes.',
  );
  assert.equal(new Set(files.map((file) => file.file_path)).size, files.length, 'The table has a file twice.');
  return {
    snapshot,
    data: files.filter(({ content }) => content === 0),
    deletes: files.filter(({ content }) => content === 1),
  };
}

const SQL_TYPES: Row = { long: 'BIGINT', string: 'VARCHAR', binary: 'BLOB' };
const sqlTypeOf = (type: any): string => (type.element ? `${sqlTypeOf(type.element)}[]` : (SQL_TYPES[type] ?? type));
const quoted = (text: string) => `'${text.replaceAll("'", "''")}'`;

/** Every row, with its values as DuckDB prints them. It fails if a key is there twice, or the summary's count is wrong. */
export async function scan(metadata: Row | undefined, id?: number): Promise<Row[]> {
  const { snapshot, data = [], deletes = [] } = metadata ? await filesIn(metadata, id) : {};
  if (!metadata || data.length === 0) return [];
  const fields = fieldsOf(metadata, id && snapshot['schema-id']);
  const schema = fields.map(
    ({ id, type }) => `${id}: {name: 'f${id}', type: '${sqlTypeOf(type)}', default_value: NULL}`,
  );
  const read = ({ file_path, sequence }: Row) => {
    const dead = deletes.filter((file) => file.sequence >= sequence).map((file) => quoted(pathOf(file.file_path)));
    return `SELECT COLUMNS('^f\\d+$')::VARCHAR FROM read_parquet(${quoted(pathOf(file_path))}, schema = MAP {${schema.join()}}) AS row
      ${dead.length > 0 ? `WHERE row.file_row_number NOT IN (SELECT pos FROM read_parquet([${dead.join()}]) WHERE file_path = ${quoted(file_path)})` : ''}`;
  };
  const rows = (await duck(data.map(read).join(' UNION ALL '))).map((row) =>
    Object.fromEntries(fields.map(({ id, name }) => [name, row[`f${id}`]])),
  );
  const key = fields.filter(({ required, name }) => required && name !== '_variation');
  const keyOf = (row: Row) => JSON.stringify(key.map(({ name }) => row[name]));
  if (key.length > 0) assert.equal(new Set(rows.map(keyOf)).size, rows.length, 'The table has a key twice.');
  assert.equal(rows.length, snapshot.summary['total-records'] - snapshot.summary['total-position-deletes']);
  const { compare } = new Intl.Collator('en', { numeric: true });
  return rows.sort((a, b) => compare(keyOf(a), keyOf(b)));
}

export const withoutOwnFields = (rows: Row[]) => rows.map(({ _variation, _timestamp, _rescued, ...row }) => row);

/** The rows of a table without a catalog. */
export const tableRows = async (directory: string, object: string) =>
  withoutOwnFields(await scan(hinted(join(directory, object))));
