import { textOf } from '../../formats/decode/json-scan.js';
import { Fault } from '../../model/expression-fault.js';
import { type CellReader, CONSTANT_CELL } from '../../model/fields.js';
import type { Column, ColumnType } from '../../model/schema.js';
import type { SourceColumn, SourceTable } from '../../model/source.js';
import { DYN, type Term, type Type } from './terms.js';
import { fromJson, jsonOf, type Kind, PARSERS, type Value } from './values.js';

const KINDS = {
  boolean: 'bool',
  integer: 'int',
  decimal: 'decimal',
  float: 'double',
  text: 'string',
  date: 'date',
  timestamp: 'timestamp',
  instant: 'instant',
  binary: 'string',
  any: 'dyn',
} as const satisfies Record<ColumnType, Kind>;

/** The most that a destination's decimal type can be asked to hold. */
const MAX_PRECISION = 1000;

function typeOf({ type, precision, scale = 0 }: Column): Type {
  if (type === 'integer') return { kind: 'int', digits: { whole: 20, scale: 0 } };
  if (type !== 'decimal' || precision === undefined) return { kind: KINDS[type] };
  return { kind: 'decimal', digits: { whole: Math.max(precision - scale, 0), scale: Math.max(scale, 0) } };
}

/** The column that holds the values of an expression. */
export function columnTypeOf({ kind, item, digits }: Type): Omit<Column, 'name'> {
  if (kind === 'list') return item && item.kind !== 'list' ? { ...columnTypeOf(item), array: true } : { type: 'any' };
  if (kind === 'decimal' && digits && digits.whole + digits.scale <= MAX_PRECISION) {
    return { type: kind, precision: Math.max(digits.whole + digits.scale, 1), scale: digits.scale };
  }
  if (kind === 'duration' || kind === 'null') return { type: 'text' };
  return { type: (Object.keys(KINDS) as ColumnType[]).find((type) => KINDS[type] === kind) ?? 'any' };
}

/** PostgreSQL fills up a char(n) with blanks, which its own comparisons and functions pass over. */
const isPadded = ({ native }: Column): boolean => native?.engine === 'postgres' && native.type.startsWith('character(');

function unpadded(text: string): string {
  let end = text.length;
  while (text[end - 1] === ' ') end--;
  return text.slice(0, end);
}

function decoderOf(column: Column): (json: string) => Value {
  const { name, type, array } = column;
  const kind = KINDS[type];
  if (kind === 'dyn') return fromJson;
  const parse = isPadded(column) ? unpadded : PARSERS[kind];
  const decode = (json: string): Value => {
    const value = parse(textOf(json));
    if (value === undefined) throw new Fault(`${name} holds a value that is no ordinary ${type}`);
    return value;
  };
  if (!array) return decode;
  return (json) => {
    const items = fromJson(json);
    if (!Array.isArray(items) || items.some(Array.isArray)) throw new Fault(`${name} is no array of one dimension`);
    return items.map((item) => (item === null ? null : decode(jsonOf(item))));
  };
}

function unknownColumn(table: SourceTable, name: string): Fault {
  const similar = table.columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
  return new Fault(`${table.name} has no column ${name}${similar ? `; did you mean ${similar.name}?` : ''}`);
}

/** `row.name`. Its cell is decoded only when the term runs. */
export function columnTerm(table: SourceTable, name: string): Term {
  const isConstant = name === table.constant?.name;
  const cell = isConstant ? CONSTANT_CELL : table.columns.findIndex((column) => column.name === name);
  const column: SourceColumn | undefined = isConstant ? { name, type: 'text' } : table.columns[cell];
  if (column === undefined && table.open) return { type: DYN, run: () => null };
  if (column === undefined) throw unknownColumn(table, name);
  if (column.replaced) throw new Fault(`${name} is replaced by a record field, so it is not read`);
  if (column.excluded) throw new Fault(`${name} is left out by excludeColumnTypes, so it is not read`);

  const decode = decoderOf(column);
  const json = (read: CellReader): string | null => read(cell);
  const run = (read: CellReader): Value => {
    const text = read(cell);
    return text === null ? null : decode(text);
  };
  return { type: column.array ? { kind: 'list', item: typeOf(column) } : typeOf(column), run, json };
}
