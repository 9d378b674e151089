import { LRUCache } from 'lru-cache';
import { encodeJson, quote } from '../formats/encode/json.js';
import { type Encoder, Literal } from '../formats/encode/output.js';
import { copyingPlain } from '../formats/encode/plain.js';
import { portableEncoder } from '../formats/encode/portable.js';
import { postgresEncoder } from '../formats/encode/postgres.js';
import { mysqlEncoder } from '../formats/mysql/encoders.js';
import { Pseudonyms } from '../formats/records/pseudonyms.js';
import type { CalculatedField, CellField, Expression, Layout } from '../model/fields.js';
import { CONSTANT_CELL, sourceNameOf } from '../model/fields.js';
import type { Column } from '../model/schema.js';
import type { Rows } from '../model/source.js';
import type { Shaped } from './job.js';
import { layoutOf } from './layout.js';

/** One property of a record. Its prefix is all that comes before the value: `,"name":`. */
export interface Slot {
  prefix: Literal;
  cell: number;
  encode: Encoder;
}

/** The beginning of a record, up to its calculated fields. Every property is written with a comma before it. */
export interface Form {
  /** The constant column with its value, or nothing. */
  head: Literal;
  slots: Slot[];
}

/** A plan, compiled for rows of one format. */
export interface Template {
  layout: Layout;
  encoders: Encoder[];
  row: Form;
  /** Undefined for a table without a key. */
  key: Form | undefined;
  /** A row that failed, under the source's column names. */
  failed: Form;
  /** The key of a row that failed. It is set only for a database's rows, since only they can be read again. */
  failedKey: Form | undefined;
  /** Set if a failed row needs clear values of hashed columns. `form` has a database's key, or else all hashed ones. */
  sealing?: { pseudonyms: Pseudonyms; form: Form };
  calculated: { prefix: Literal; expression: Expression }[];
  variationPrefix: Literal;
  timestampPrefix: Literal;
  upsertEnd: Literal;
  deleteEnd: Literal;
}

function encoderOf(column: Column, format: Rows['format']): Encoder {
  if (format === 'json') return encodeJson;
  if (format === 'mysql' || format === 'binlog') return mysqlEncoder(column);
  return (format === 'values' || format === 'packed') && column.native?.engine !== 'postgres'
    ? copyingPlain(column, portableEncoder(column))
    : postgresEncoder(column);
}

function hashing(encode: Encoder, pseudonyms: Pseudonyms): Encoder {
  return (out, input, start, end) => {
    const from = out.length;
    encode(out, input, start, end);
    const json = out.bytes.toString('utf8', from, out.length);
    out.length = from;
    out.text(pseudonyms.jsonOf(json));
  };
}

/** Many tables have columns of the same names. */
const literals = new LRUCache<string, Literal>({ max: 4096, memoMethod: (text) => new Literal(text) });

const property = (name: string, value = ''): Literal => literals.memo(`,${quote(name)}:${value}`);

export async function templateOf(plan: Shaped, format: Rows['format']): Promise<Template> {
  const { table, recordFields } = plan;
  const layout = await layoutOf(plan);
  const encoders = table.columns.map((column) => encoderOf(column, format));

  const pseudonyms = plan.hashKey === undefined ? undefined : new Pseudonyms(plan.hashKey);
  const encoderFor = ({ cell, column }: CellField): Encoder =>
    column.hashed ? hashing(encoders[cell]!, pseudonyms!) : encoders[cell]!;
  const formOf = (fields: CellField[], nameOf = (field: CellField): string => field.column.name): Form => {
    const constant = fields.find(({ cell }) => cell === CONSTANT_CELL);
    return {
      head: constant ? property(nameOf(constant), quote(table.constant!.value)) : new Literal(''),
      slots: fields
        .filter((field) => field !== constant)
        .map((field) => ({ prefix: property(nameOf(field)), cell: field.cell, encode: encoderFor(field) })),
    };
  };

  const row = formOf(layout.columns);
  const sourceName = (field: CellField): string => sourceNameOf(table, field);
  const isRereadable = format !== 'json' && table.key.length > 0 && table.columns.every(({ native }) => native);
  const canFail = layout.filters.length + layout.calculated.length > 0;
  const needed = isRereadable ? layout.key : layout.columns.filter(({ column }) => column.hashed);
  const inClear = needed.map(({ cell, column }) => ({ cell, column: { ...column, hashed: undefined } }));
  const expressionOf = ({ column, expression }: CalculatedField): Expression =>
    column.hashed ? { ...expression, evaluate: (read) => pseudonyms!.jsonOf(expression.evaluate(read)) } : expression;
  return {
    layout,
    encoders,
    row,
    key: layout.key.length > 0 ? formOf(layout.key) : undefined,
    failed: canFail ? formOf(layout.columns, sourceName) : row,
    failedKey: isRereadable ? formOf(layout.key, sourceName) : undefined,
    sealing: needed.some(({ column }) => column.hashed)
      ? { pseudonyms: pseudonyms!, form: formOf(inClear, sourceName) }
      : undefined,
    calculated: layout.calculated.map((field) => ({
      prefix: property(field.column.name),
      expression: expressionOf(field),
    })),
    variationPrefix: property(recordFields.variation),
    timestampPrefix: property(recordFields.timestamp),
    upsertEnd: property(recordFields.deleted, 'false}\n'),
    deleteEnd: property(recordFields.deleted, 'true}\n'),
  };
}
