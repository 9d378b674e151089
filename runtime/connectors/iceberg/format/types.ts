import type { Field, FieldType } from '../../../formats/parquet/fields.js';
import { storedTypeOf } from '../../../formats/parquet/types.js';
import type { Column } from '../../../model/schema.js';
import type { NestedField } from './metadata.js';

const PRIMITIVES: Record<string, FieldType> = {
  boolean: { type: 'boolean' },
  int: { type: 'integer', form: 'int32' },
  long: { type: 'integer' },
  double: { type: 'float' },
  date: { type: 'date' },
  timestamp: { type: 'timestamp' },
  timestamptz: { type: 'instant' },
  string: { type: 'text' },
  uuid: { type: 'text', form: 'uuid' },
  binary: { type: 'binary' },
};

const SMALL_INTEGERS = /^(smallint|integer|(tiny|small|medium)int\b.*|int(\(\d+\))?|year.*)(\[\])?$/;

/** The type that a column gets in a table. A key cannot be a list, so an array in one is its JSON text. */
export function typeFor(column: Column, isKey: boolean): FieldType {
  const { type, precision, scale, array } = storedTypeOf(column, false);
  if (type === 'any' || (array && isKey)) return { type: 'text' };
  const native = column.native?.engine === 'sqlite' ? '' : (column.native?.type.toLowerCase() ?? '');
  if (type === 'text' && /^uuid(\[\])?$/.test(native)) return { type, array, form: 'uuid' };
  if (type === 'integer' && SMALL_INTEGERS.test(native)) return { type, array, form: 'int32' };
  return { type, array, precision, scale };
}

function primitiveOf({ type, form, precision, scale }: FieldType): string {
  if (type === 'decimal') return `decimal(${precision}, ${scale})`;
  return Object.entries(PRIMITIVES).find(([, each]) => each.type === type && each.form === form)![0];
}

export function nestedFieldOf({ id, elementId, name, required = false, type }: Field): NestedField {
  const element = primitiveOf(type);
  const list = { type: 'list', 'element-id': elementId!, element, 'element-required': false } as const;
  return { id: id!, name, required, type: type.array ? list : element };
}

/** Undefined for a type that Sluice never gives a field. */
export function fieldOf({ id, name, required, type }: NestedField): Field | undefined {
  const element = typeof type === 'string' ? type : type.element;
  if (typeof element !== 'string') return undefined;
  const [, precision, scale] = /^decimal\((\d+), *(\d+)\)$/.exec(element) ?? [];
  const primitive = precision
    ? ({ type: 'decimal', precision: +precision, scale: +scale! } as const)
    : PRIMITIVES[element];
  if (!primitive) return undefined;
  if (typeof type === 'string') return { id, name, required, type: primitive };
  return { id, name, required, type: { ...primitive, array: true }, elementId: type['element-id'] };
}

/** The wider of two types, if Iceberg can turn the other into it. */
export function widerOf(a: FieldType, b: FieldType): FieldType | undefined {
  if (a.type !== b.type || !a.array !== !b.array) return undefined;
  if (a.type === 'decimal') return a.scale !== b.scale ? undefined : b.precision! > a.precision! ? b : a;
  if (a.form === b.form) return a;
  return a.type !== 'integer' ? undefined : a.form ? b : a;
}
