import { postgresEncoder } from '../../../formats/encode/postgres.js';
import { holdsJson, jsonBy } from '../../../formats/records/cells.js';
import { isUnsignedBigint } from '../../../formats/records/numbers.js';
import type { Binding, StoredColumn } from '../../../kit/tables/dialect.js';
import { jsonOfStored } from '../../../kit/tables/values.js';
import type { Column, ColumnType } from '../../../model/schema.js';
import { identifier } from '../connection/index.js';

/** The built-in types that a column keeps from a PostgreSQL source, by the type that records give them. */
const BUILT_IN: Record<ColumnType, string[]> = {
  boolean: ['boolean'],
  integer: ['bigint', 'integer', 'smallint'],
  decimal: ['numeric'],
  float: ['double precision', 'real'],
  date: ['date'],
  timestamp: ['timestamp without time zone'],
  instant: ['timestamp with time zone'],
  binary: ['bytea'],
  any: ['jsonb', 'json'],
  text: [
    ['text', 'character varying', 'bpchar', 'bit varying', 'uuid', 'xml', 'tsvector', 'tsquery', 'jsonpath', 'pg_lsn'],
    ['time without time zone', 'time with time zone', 'interval', 'inet', 'cidr', 'macaddr', 'macaddr8'],
    ['point', 'line', 'lseg', 'box', 'path', 'polygon', 'circle'],
    ['int4', 'int8', 'num', 'ts', 'tstz', 'date'].map((bound) => `${bound}range`),
  ].flat(),
};
const KINDS = new Map(
  Object.entries(BUILT_IN).flatMap(([type, names]) => names.map((name) => [name, type as ColumnType])),
);
const UNLIMITED = new Map([
  ['character', 'bpchar'],
  ['bit', 'bit varying'],
]);
/** Each type holds the values of those before it. */
const LADDERS = [
  ['smallint', 'integer', 'bigint', 'numeric'],
  ['real', 'double precision', 'numeric'],
  ['date', 'timestamp without time zone', 'timestamp with time zone'],
  ['jsonb', 'json'],
];

/** Without length or precision, so that no value is cut or rounded when the source's limits grow. */
function unlimited(formatted: string): string {
  const name = formatted.replace(/\(.*\)|\[\]$|(?<=^interval) [a-z ]+/g, '');
  return UNLIMITED.get(name) ?? name;
}

/** Only names from `BUILT_IN` come out, whatever the source calls its type. */
export function typeOf(column: Column): string {
  const { native, type, array } = column;
  // In jsonb, the strings of a JSON file or a REST call would show their quotes, and the keys 7 and "7" would differ.
  if (type === 'any' && !array) return 'text';
  if (native?.engine !== 'postgres') return array ? 'jsonb' : isUnsignedBigint(column) ? 'numeric' : BUILT_IN[type][0]!;
  // `box[]` is an array that records show as text.
  const name = native.type.endsWith('[]') && !array ? 'text' : unlimited(native.type);
  return (KINDS.has(name) ? name : BUILT_IN[type][0]!) + (array ? '[]' : '');
}

export function storedTypeOf(formatted: string): Pick<StoredColumn, 'sql' | 'type' | 'array' | 'scale'> {
  const type = formatted === 'money' ? 'decimal' : (KINDS.get(unlimited(formatted)) ?? 'text');
  const [, first, second] = /\((\d+)(?:,(-?\d+))?\)/.exec(formatted) ?? [];
  const scales: Partial<Record<ColumnType, number | undefined>> = {
    integer: 0,
    decimal: formatted === 'money' ? 2 : second ? Number(second) : undefined,
    timestamp: Number(first ?? 6),
    instant: Number(first ?? 6),
  };
  return { sql: formatted.replace(/\[\]$/, ''), type, array: formatted.endsWith('[]'), scale: scales[type] };
}

/** Undefined if the stored type will do. */
export function widerType({ column, stored }: Binding): string | undefined {
  const wanted = typeOf(column);
  const [old, next] = [unlimited(stored.sql), unlimited(wanted)];
  const suffix = stored.array ? '[]' : '';
  if (old + suffix === wanted || old + suffix === 'text') return undefined;
  if (stored.array !== wanted.endsWith('[]')) return 'text';
  const above = (name: string): string[] =>
    LADDERS.flatMap((ladder) => (ladder.includes(name) ? ladder.slice(ladder.indexOf(name)) : []));
  const common = above(old).find((name) => above(next).includes(name)) ?? 'text';
  return common === old ? undefined : common + suffix;
}

export function readerOf(binding: Binding): { select: string; json: (text: string) => string } {
  const { column, stored } = binding;
  const name = identifier(stored.name);
  if (stored.sql === 'money') return { select: `${name}::numeric`, json: String };
  if (stored.array) {
    const type = stored.type === 'any' || stored.type === 'text' ? column.type : stored.type;
    const encoder = postgresEncoder(holdsJson(column) ? { name, type, array: true } : { name, type: 'text' });
    return { select: name, json: jsonBy(encoder) };
  }
  if (stored.type === 'binary') return { select: `encode(${name}, 'hex')`, json: jsonOfStored(binding) };
  if (stored.type === 'boolean')
    return { select: column.type === 'integer' ? `${name}::integer` : `${name}::text`, json: jsonOfStored(binding) };
  return { select: name, json: jsonOfStored(binding) };
}
