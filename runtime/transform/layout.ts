import type { Transform } from '../../crds/index.js';
import { Pseudonyms } from '../formats/records/pseudonyms.js';
import type { Shaping } from '../model/context.js';
import { Stalled } from '../model/errors.js';
import { type CalculatedField, type CellField, CONSTANT_CELL, type Layout, sourceNameOf } from '../model/fields.js';
import { MAX_COLUMNS } from '../model/limits.js';
import type { Column } from '../model/schema.js';
import type { SourceTable } from '../model/source.js';

type Shape = Shaping & { table: SourceTable };
type Draft = Omit<Layout, 'key'>;

function sourceFieldsOf({ constant, columns }: SourceTable): CellField[] {
  const fields = columns.flatMap(({ excluded, hashed: _, ...column }, cell) => (excluded ? [] : [{ column, cell }]));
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
    throw new Stalled(
      'KeyExcluded',
      `${name} is part of the key of ${table.name}, so it cannot be excluded or left out of includeColumns`,
    );
  });
}

export const fold = (name: string): string => name.toLowerCase();

/** Refuses unknown column names, as a typo could publish the column. Patterns and open tables are exempt. */
function checkNames(table: SourceTable, transform: Transform, layout: Draft): void {
  if (table.open || transform.object !== table.object) return;
  const present = [...table.columns, ...[...layout.columns, ...layout.calculated].map(({ column }) => column)];
  const names = [...present.map(({ name }) => name), ...(table.lineage?.gone ?? [])];
  const unknown = (field: string, name: string): Stalled =>
    new Stalled('UnknownColumn', `${field} of ${table.object} names ${name}, which is no column of ${table.name}`);
  for (const field of ['includeColumns', 'excludeColumns', 'hashColumns'] as const) {
    const name = transform[field]?.find((each) => !names.some((other) => fold(other) === fold(each)));
    if (name !== undefined) throw unknown(field, name);
  }
  const renamed = Object.keys(transform.rename ?? {}).find((name) => !names.includes(name));
  if (renamed !== undefined) throw unknown('rename', renamed);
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

/** Applies one transform. A name shared by a source column and a calculated field means the column. */
function reshape(table: SourceTable, transform: Transform, layout: Draft, keyId: string): void {
  const [included, excluded, hashed] = [transform.includeColumns, transform.excludeColumns, transform.hashColumns].map(
    (names) => names && new Set(names.map(fold)),
  );
  const formerNames = new Map(table.lineage?.renamed);
  const sourceNames = new Set(table.columns.map(({ name }) => fold(name)));
  const isListed = (names: Set<string>, field: CellField): boolean =>
    names.has(fold(field.column.name)) || names.has(fold(sourceNameOf(table, field)));
  const isHidden = (names: Set<string> | undefined, field: CellField | CalculatedField): boolean => {
    if (!names) return false;
    if (!('cell' in field)) return names.has(fold(field.column.name)) && !sourceNames.has(fold(field.column.name));
    const formerName = formerNames.get(sourceNameOf(table, field));
    return isListed(names, field) || (formerName !== undefined && names.has(fold(formerName)));
  };
  const isAdded = ({ cell }: CellField): boolean => cell === CONSTANT_CELL || (cell === 0 && !!table.derivesKey);
  layout.columns = layout.columns.filter(
    (field) => !isHidden(excluded, field) && (!included || isAdded(field) || isListed(included, field)),
  );
  layout.calculated = layout.calculated.filter((field) => !isHidden(excluded, field));

  const newNames = new Map(Object.entries(transform.rename ?? {}));
  const published = new Set(layout.columns.map(({ column }) => fold(column.name)));
  for (const field of [...layout.columns, ...layout.calculated]) {
    const { name } = field.column;
    const isHashed = 'cell' in field ? isHidden(hashed, field) : hashed?.has(fold(name)) && !published.has(fold(name));
    const column: Column = isHashed ? { name, type: 'text', hashed: keyId } : field.column;
    field.column = { ...column, name: newNames.get(name) ?? name };
    newNames.delete(name);
  }
}

/** The source's columns whose values these transforms publish as they are. */
export function clearColumnsOf(table: SourceTable, transforms: Transform[]): Set<string> {
  const columns = table.columns.map((column, cell) => ({ column: { ...column, hashed: undefined }, cell }));
  const draft: Draft = { columns, calculated: [], filters: [] };
  for (const transform of transforms) reshape(table, transform, draft, 'any');
  return new Set(draft.columns.filter(({ column }) => !column.hashed).map((field) => sourceNameOf(table, field)));
}

async function addExpressions(table: SourceTable, transform: Transform, layout: Draft): Promise<void> {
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
  const { table, transforms, hashKey } = shape;
  const keyId = hashKey === undefined ? '' : new Pseudonyms(hashKey).keyId;
  const draft: Draft = { columns: sourceFieldsOf(table), calculated: [], filters: [] };
  for (const transform of transforms) {
    await addExpressions(table, transform, draft);
    checkNames(table, transform, draft);
    reshape(table, transform, draft, keyId);
  }
  if (draft.columns.some(({ cell, column }) => cell === CONSTANT_CELL && column.hashed))
    throw new Stalled('InvalidHash', `The schemaColumn of ${table.name} cannot be hashed. Remove it from hashColumns`);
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
