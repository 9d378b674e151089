import type { Transform } from '../../crds/index.js';
import { Stalled } from '../errors.js';
import type { Column, RecordFields } from '../schema.js';
import type { SourceTable } from '../sources/source.js';
import { MAX_COLUMNS } from './limits.js';

/** The `cell` of the table's constant column. */
export const CONSTANT_CELL = -1;

/** A column of the source, under the name it has in records. */
export interface CellField {
  column: Column;
  cell: number;
}

/** Gives the JSON of a cell of the current row, or null. */
export type CellReader = (cell: number) => string | null;

export interface Expression {
  type: Omit<Column, 'name'>;
  /** Returns JSON. Throws a `SluiceError` that holds no value. */
  evaluate(read: CellReader): string;
}

export interface CalculatedField {
  column: Column;
  expression: Expression;
}

/** What the records of a table consist of, once its transforms are applied. */
export interface Layout {
  columns: CellField[];
  calculated: CalculatedField[];
  /** Those of `columns` that make up the key, in its order. */
  key: CellField[];
  filters: Expression[];
}

interface Shape {
  table: SourceTable;
  transforms: Transform[];
  recordFields: RecordFields;
}

export function sourceNameOf(table: SourceTable, { cell }: CellField): string {
  return (cell === CONSTANT_CELL ? table.constant! : table.columns[cell]!).name;
}

function sourceFieldsOf({ constant, columns }: SourceTable): CellField[] {
  const fields = columns.flatMap(({ excluded, ...column }, cell) => (excluded ? [] : [{ column, cell }]));
  return constant ? [{ column: { name: constant.name, type: 'text' }, cell: CONSTANT_CELL }, ...fields] : fields;
}

function keyOf(table: SourceTable, fields: CellField[]): CellField[] {
  const names = table.constant && table.key.length > 0 ? [table.constant.name, ...table.key] : table.key;
  return [...new Set(names)].map((name) => {
    const field = fields.find((candidate) => sourceNameOf(table, candidate) === name);
    if (field) return field;
    if (!table.columns.some((column) => column.name === name) && name !== table.constant?.name) {
      throw new Stalled('UnknownColumn', `The key of ${table.name} names ${name}, which is none of its columns`);
    }
    throw new Stalled('KeyExcluded', `${name} is part of the key of ${table.name}, so it cannot be excluded`);
  });
}

const fold = (name: string): string => name.toLowerCase();

/** A misspelt exclusion would publish the column. Only a pattern, or a table that may yet gain it, can name one in vain. */
function checkNames(table: SourceTable, transform: Transform, layout: Pick<Layout, 'columns' | 'calculated'>): void {
  if (table.open || transform.object !== table.object) return;
  const present = [...table.columns, ...[...layout.columns, ...layout.calculated].map(({ column }) => column)];
  const names = present.map(({ name }) => name);
  const excluded = transform.excludeColumns?.find((name) => !names.some((other) => fold(other) === fold(name)));
  const renamed = Object.keys(transform.rename ?? {}).find((name) => !names.includes(name));
  if (excluded === undefined && renamed === undefined) return;
  throw new Stalled(
    'UnknownColumn',
    `${excluded === undefined ? 'rename' : 'excludeColumns'} of ${table.object} names ${excluded ?? renamed}, ` +
      `which is no column of ${table.name}`,
  );
}

/** Data lakes and databases ignore case in names. Two source columns that differ only so are left to the destination. */
function checkClashes({ table, recordFields }: Shape, { columns, calculated }: Layout): void {
  const reserved = new Set([recordFields.variation, recordFields.timestamp, recordFields.deleted].map(fold));
  const untouched = new Set<unknown>(
    columns.filter((field) => field.cell !== CONSTANT_CELL && field.column.name === sourceNameOf(table, field)),
  );
  const taken = new Map<string, CellField | CalculatedField>();
  for (const field of [...columns, ...calculated]) {
    const { name } = field.column;
    if (reserved.has(fold(name))) {
      throw new Stalled(
        'ReservedColumn',
        `Column ${name} of ${table.name} is named like a field that ends every record. ` +
          'Give that field another name in recordFields, or rename the column in transforms',
      );
    }
    const other = taken.get(fold(name));
    if (other && (other.column.name === name || !untouched.has(other) || !untouched.has(field))) {
      throw new Stalled(
        'ColumnClash',
        `${table.name} would have two columns named ${name}. Rename or exclude one in transforms`,
      );
    }
    taken.set(fold(name), field);
  }
}

/** The name of a source column wins over that of a calculated field, so that a field can take a column's place. */
function reshape(
  table: SourceTable,
  { excludeColumns = [], rename = {} }: Transform,
  layout: Omit<Layout, 'key'>,
): void {
  const excluded = new Set(excludeColumns.map(fold));
  const sourceNames = new Set(table.columns.map(({ name }) => fold(name)));
  layout.columns = layout.columns.filter(
    (field) => !excluded.has(fold(field.column.name)) && !excluded.has(fold(sourceNameOf(table, field))),
  );
  layout.calculated = layout.calculated.filter(
    ({ column: { name } }) => !excluded.has(fold(name)) || sourceNames.has(fold(name)),
  );
  const newNames = new Map(Object.entries(rename));
  for (const field of [...layout.columns, ...layout.calculated]) {
    const { name } = field.column;
    field.column = { ...field.column, name: newNames.get(name) ?? name };
    newNames.delete(name);
  }
}

/** Throws `Stalled` for transforms that do not fit the table. */
export async function layoutOf(shape: Shape): Promise<Layout> {
  const { table, transforms } = shape;
  const draft: Omit<Layout, 'key'> = { columns: sourceFieldsOf(table), calculated: [], filters: [] };
  for (const transform of transforms) {
    if (transform.filter !== undefined || Object.keys(transform.calculatedFields ?? {}).length > 0) {
      throw new Stalled('InvalidExpression', 'Expressions are not supported');
    }
    checkNames(table, transform, draft);
    reshape(table, transform, draft);
  }
  const width = draft.columns.length + draft.calculated.length;
  if (width > MAX_COLUMNS) {
    throw new Stalled(
      'TooManyColumns',
      `${table.name} has ${width} columns and the limit is ${MAX_COLUMNS}. Leave some out with excludeColumns`,
    );
  }
  const layout = { ...draft, key: keyOf(table, draft.columns) };
  checkClashes(shape, layout);
  return layout;
}
