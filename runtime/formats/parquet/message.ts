import { Rejected } from '../../model/errors.js';
import { groupBy } from '../../model/lists.js';
import type { Column, ObjectSchema } from '../../model/schema.js';
import { columnsOf } from '../records/cells.js';
import { objectOf, propertiesOf } from '../records/properties.js';
import { rescueColumnOf } from '../records/rescue.js';
import type { Layout, Written } from '../writing/format.js';
import type { FieldType } from './columns/fields.js';
import { keyTypeFor } from './columns/keys.js';
import { storedTypeOf } from './columns/types.js';
import { fileOf } from './write/file.js';
import { type Encoding, encodeRecords, type Target } from './write/records.js';

// A column has one type in all the files of an object, so that any reader can take them for one table.

/** Adds the types of new columns. Key columns get none: a key is never rescued, so each file uses its current type. */
export function extendLayout({ columns, key }: ObjectSchema, layout: Layout): Layout {
  const known = new Set(layout.types.map(([name]) => name));
  const added = columns.filter(({ name }) => !known.has(name) && !key.includes(name));
  const types = added.map((column): Layout['types'][number] => [column.name, storedTypeOf(column, layout.isFormat1)]);
  return { ...layout, types: [...layout.types, ...types] };
}

export interface Sending extends Pick<Encoding, 'ndjson' | 'compressed'> {
  schema: ObjectSchema;
  layout: Layout;
}

/** A message as a file. Records whose keys do not fit their columns get further files, with types that hold them. */
export function filesOf(sending: Sending): Written {
  const { schema, layout } = sending;
  const stored = new Map(layout.types);
  const columns = columnsOf(schema);
  const types = columns.map((column) =>
    schema.key.includes(column.name)
      ? storedTypeOf(column, true)
      : (stored.get(column.name) ?? storedTypeOf(column, layout.isFormat1)),
  );
  const main = encode(sending, types);
  const strays = main.strays.map(({ line, isDelete }) => retyped(line, isDelete, columns, types, schema.key));
  const others = [...groupBy(strays, (stray) => JSON.stringify(stray.types)).values()].map((alike) =>
    encode({ ...sending, ndjson: [Buffer.from(alike.map(({ line }) => line).join(''))] }, alike[0]!.types),
  );
  const all = [main, ...others].filter(({ rows }) => rows > 0);
  return { files: all.map(({ file }) => file), rescued: all.reduce((sum, { rescued }) => sum + rescued, 0) };
}

type File = Pick<ReturnType<typeof encodeRecords>, 'rescued' | 'strays'> & { file: Uint8Array[]; rows: number };

function encode({ schema, layout, ndjson, compressed }: Sending, types: FieldType[]): File {
  const columns = columnsOf(schema);
  const targets = columns.map(({ name }, from): Target => ({
    field: { name, type: types[from]! },
    from,
    isKey: schema.key.includes(name),
  }));
  targets.push({ field: { name: rescueColumnOf(schema).name, type: { type: 'text' } }, from: 'Rescued' });
  const { rows: group, rescued, strays } = encodeRecords({ ndjson, columns, targets, compressed });
  // Some readers take their columns from the first file, so a new object has the last one in each.
  if (layout.isFormat1 && rescued === 0) targets.pop();
  const fields = targets.map(({ field }) => field);
  return { file: fileOf(fields, group), rows: group.rows, rescued, strays };
}

function retyped(
  line: string,
  isDelete: boolean,
  columns: Column[],
  usual: FieldType[],
  key: string[],
): { line: string; types: FieldType[] } {
  const record = propertiesOf(Buffer.from(line));
  const types = columns.map((column, at) => {
    const json = record.get(column.name) ?? 'null';
    if (!key.includes(column.name) || json === 'null') return usual[at]!;
    const held = keyTypeFor(column, json, isDelete);
    if (!held) {
      const message = `A value of the key column ${column.name} does not fit Parquet's ${column.type} type.`;
      throw new Rejected('ValueRefused', message);
    }
    record.set(column.name, held.json);
    return held.type;
  });
  return { line: `${objectOf(record)}\n`, types };
}
