import { bufferOf, type Field, type RowGroup } from '../../../formats/parquet/columns/fields.js';
import type { RowSet } from '../../../formats/parquet/columns/row-set.js';
import type { Encoded, Target } from '../../../formats/parquet/write/records.js';
import { columnsOf } from '../../../formats/records/cells.js';
import { totalLength } from '../../../model/lists.js';
import type { Column, ObjectSchema } from '../../../model/schema.js';
import type { TableFile } from './folder.js';
import { PART, ParquetFile } from './parquet-file.js';
import { inThread } from './threads.js';
import { formerFieldsOf, type Shape, type View } from './view.js';

/** How many values a worker turns into records at a time. */
const PART_CELLS = 250_000;

export interface Reading {
  /** Tells how the values of its columns show in records. */
  schema: ObjectSchema;
  skipped?: RowSet;
  /** Also gives what only the history has: skipped rows, as deletes, and the values of dropped columns. */
  withRemains?: boolean;
}

function columnFor(schema: ObjectSchema): (field: Field) => Column {
  const byName = new Map(columnsOf(schema).map((column) => [column.name.toLowerCase(), column]));
  return ({ name, type: { type, array } }) => {
    const column = byName.get(name.toLowerCase());
    return column?.type === type || type === 'text'
      ? (column ?? { name, type, array })
      : { name: column?.name ?? name, type, array };
  };
}

/** The rows of a data file, or the entries of a file in the ledger, as NDJSON. */
export async function* recordsIn(
  view: View,
  file: TableFile,
  { schema, skipped, withRemains }: Reading,
): AsyncGenerator<Buffer> {
  const parquet = await ParquetFile.open(view.folder, file);
  const areDeletes = view.ledger.includes(file);
  const own = areDeletes ? view.ledgerFields : view.fields;
  const fields = withRemains && !areDeletes ? [...own, ...droppedIn(parquet, view)] : own;
  const columnOf = columnFor(schema);
  const decoding = {
    fields: fields.map((field) => ({ type: field.type, column: field === view.rescued ? undefined : columnOf(field) })),
    recordFields: schema.recordFields,
    renamed: renamedIn(view),
    areDeletes,
    skipped,
    showsSkipped: withRemains,
  };
  for await (const part of parquet.parts(fields, parquet.groups, Math.ceil(PART_CELLS / fields.length)))
    yield bufferOf(await view.folder.decoding(file.path, () => inThread('decodeRecords', { ...decoding, part })));
}

/** The present names of fields, by the names that they had before. */
function renamedIn(view: View): Map<string, string> {
  const [names, taken] = [
    new Map(view.fields.map(({ id, name }) => [id, name])),
    new Set(view.fields.map(({ name }) => name)),
  ];
  const former = formerFieldsOf(view).filter(({ id, name }) => names.has(id) && !taken.has(name));
  return new Map(former.reverse().map(({ id, name }) => [name, names.get(id)!]));
}

/** Whether a data file still has the values of a field that was dropped. */
export async function hasDroppedFields(view: View, file: TableFile): Promise<boolean> {
  const [parquet, ids] = [await ParquetFile.open(view.folder, file), new Set(view.fields.map(({ id }) => id))];
  return formerFieldsOf(view).some((field) => !ids.has(field.id) && parquet.has(field));
}

function droppedIn(parquet: ParquetFile, view: View): Field[] {
  const taken = new Set(view.fields.flatMap(({ id, name }) => [id, name]));
  return formerFieldsOf(view).filter(
    (field) =>
      parquet.has(field) && !taken.has(field.id) && !taken.has(field.name) && taken.add(field.id).add(field.name),
  );
}

export interface Writing {
  schema: ObjectSchema;
  /** The fields that the records were read from, and those that they go to. A field is found by its name. */
  from: Field[];
  to: Field[];
  shape: Shape;
  /** Hears of the records whose keys do not fit. */
  onStrays?(strays: Encoded['strays']): void;
}

/** Turns what `recordsIn` gave back into row groups. */
export async function* groupsOfRecords(lines: AsyncIterable<Buffer>, writing: Writing): AsyncGenerator<RowGroup> {
  const { schema, from, to, shape } = writing;
  const columns = [...from.map(columnFor(schema)), columnsOf(schema).at(-1)!];
  const cells = new Map(from.map(({ name }, at) => [name, at]));
  const targets = to.map((field): Target => ({
    field,
    from: field === shape.rescued ? 'Rescued' : cells.get(field.name),
    isKey: shape.key.includes(field),
  }));
  const encode = async (ndjson: Buffer[]): Promise<RowGroup> => {
    const { rows, strays } = await inThread('encodeRecords', { ndjson, columns, targets, compressed: true });
    if (strays.length > 0) writing.onStrays?.(strays);
    return rows;
  };
  const waiting: Buffer[] = [];
  for await (const some of lines) {
    waiting.push(some);
    if (totalLength(waiting) >= PART.bytes) yield await encode(waiting.splice(0));
  }
  yield await encode(waiting);
}
