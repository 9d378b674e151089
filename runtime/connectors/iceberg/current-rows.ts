import { quotedIdentifier, quotedString } from '@duckdb/node-api';
import type { Field } from '../../formats/parquet/fields.js';
import { parquetType } from '../../formats/parquet/types.js';
import { localCopyOf } from '../../kit/object-stores/local-copy.js';
import type { CurrentRows } from '../../model/destination.js';
import type { TableFile } from './table/folder.js';
import type { View } from './table/view.js';

const sqlTypeOf = ({ type }: Field): string => parquetType(type).name + (type.array ? '[]' : '');

/** Reads a snapshot as any engine does: fields by their ids, less the positions that delete files name. */
export async function currentRowsOf(view: View, scratch: string): Promise<CurrentRows> {
  const { fields, folder, version, main } = view;
  const named = (value: (field: Field) => string): string =>
    fields.map((field) => `${value(field)} AS ${quotedIdentifier(field.name)}`).join(', ');
  if (main.data.length === 0)
    return { select: `SELECT ${named((field) => `NULL::${sqlTypeOf(field)}`)} LIMIT 0`, paths: [] };

  const local = new Map<TableFile, string>();
  for (const file of [...main.data, ...main.deletes])
    local.set(file, await localCopyOf(version.store, folder.keyOf(file.path), scratch, folder.signal));
  const listOf = (files: TableFile[]): string => `[${files.map((file) => quotedString(local.get(file)!)).join(', ')}]`;
  const byId = fields.map(
    (field) => `${field.id}: {name: 'f${field.id}', type: '${sqlTypeOf(field)}', default_value: NULL}`,
  );
  const rows = `read_parquet(${listOf(main.data)}, schema = MAP {${byId.join(', ')}}, hive_partitioning = false) AS row`;
  const deletes = main.deletes.map(
    (file) =>
      `SELECT file_path, pos, ${file.sequence} AS sequence FROM read_parquet(${listOf([file])}, hive_partitioning = false)`,
  );
  const files = main.data.map(({ path, sequence }, at) => `(${at}, ${quotedString(path)}, ${sequence})`);
  const dead = `ANTI JOIN (
      SELECT file.place, pos FROM (${deletes.join(' UNION ALL ')}) AS deleted
      JOIN (VALUES ${files.join(', ')}) AS file (place, path, sequence) ON file_path = path AND deleted.sequence >= file.sequence
    ) AS dead ON row.file_index = dead.place AND row.file_row_number = dead.pos`;
  return {
    select: `SELECT ${named(({ id }) => `f${id}`)} FROM ${rows} ${deletes.length > 0 ? dead : ''}`,
    paths: [...local.values()],
  };
}
