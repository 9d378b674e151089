import type { Transform } from '../../crds/index.js';
import { Stalled } from '../errors.js';
import type { RecordFields } from '../schema.js';
import type { SourceTable } from '../sources/source.js';
import { CONSTANT_CELL, sourceNameOf, type CalculatedField, type CellField, type Layout } from './fields.js';
import { MAX_COLUMNS } from './limits.js';

interface Shape {
  table: SourceTable;
  transforms: Transform[];
  recordFields: RecordFields;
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

async function addExpressions(table: SourceTable, transform: Transform, layout: Omit<Layout, 'key'>): Promise<void> {
  const { filter, calculatedFields = {} } = transform;
  if (filter === undefined && Object.keys(calculatedFields).length === 0) return;
  const { compileExpression } = await import('./cel/compile.js');
  if (filter !== undefined)
    layout.filters.push(compileExpression(filter, table, 'filter', `filter of ${table.object}`));
  for (const [name, text] of Object.entries(calculatedFields)) {
    const expression = compileExpression(text, table, 'field', `calculatedFields.${name} of ${table.object}`);
    layout.calculated.push({ column: { name, ...expression.type }, expression });
  }
}

/** Throws `Stalled` for transforms that do not fit the table. */
export async function layoutOf(shape: Shape): Promise<Layout> {
  const { table, transforms } = shape;
  const draft: Omit<Layout, 'key'> = { columns: sourceFieldsOf(table), calculated: [], filters: [] };
  for (const transform of transforms) {
    await addExpressions(table, transform, draft);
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
