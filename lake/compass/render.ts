import { DuckDBTypeId, type DuckDBType } from '@duckdb/node-api';
import type { Column } from './result.js';
import { literal } from '../model/sql.js';

export interface ResultColumn {
  name: string;
  type: DuckDBType;
  /** The fractional digits to keep even if they are zeros, where the column comes from a lake object. */
  fraction?: number;
}

export function kindOf(type: DuckDBType): Column['kind'] {
  const name = DuckDBTypeId[type.typeId];
  if (/INT$|^(INTEGER|UINTEGER|DECIMAL|FLOAT|DOUBLE|BIGNUM)$/.test(name)) return 'number';
  return /^(BOOLEAN|DATE|TIME)/.test(name) ? 'plain' : 'text';
}

/** SQL for a row as one line of JSON, from columns named `c0`, `c1`, and so on. Nulls are left out. */
export function lineOf(columns: ResultColumn[]): string {
  const members = columns.map(
    (column, index) => `${literal(`${JSON.stringify(column.name)}:`)} || (${jsonOf(`c${index}`, column)})::VARCHAR`,
  );
  return `'{' || concat_ws(',', ${members.join()}) || '}'`;
}

function jsonOf(value: string, { type, fraction }: ResultColumn): string {
  const text = `${value}::VARCHAR`;
  // `to_json` would round its numbers. A line break can only be outside its strings, where it means nothing.
  if (type.alias === 'JSON') return `replace(replace(${text}, chr(10), ' '), chr(13), ' ')`;
  switch (type.typeId) {
    case DuckDBTypeId.DECIMAL:
      return trimmed(String.raw`regexp_replace(${text}, '^(-?)\.', '\10.')`, fraction);
    case DuckDBTypeId.HUGEINT:
    case DuckDBTypeId.UHUGEINT:
    case DuckDBTypeId.BIGNUM:
      return text;
    case DuckDBTypeId.FLOAT:
    case DuckDBTypeId.DOUBLE:
      return String.raw`CASE WHEN isfinite(${value}) THEN regexp_replace(${text}, '\.0$', '')
        WHEN isnan(${value}) THEN '"NaN"' WHEN ${value} > 0 THEN '"Infinity"' WHEN ${value} < 0 THEN '"-Infinity"' END`;
    case DuckDBTypeId.TIMESTAMP:
      return `'"' || ${isoOf(value, fraction)} || '"'`;
    case DuckDBTypeId.TIMESTAMP_TZ:
      return `'"' || ${isoOf(`make_timestamp(epoch_us(${value}))`, fraction)} || 'Z"'`;
    case DuckDBTypeId.BLOB:
      return `to_json(base64(${value}))`;
    default:
      return `to_json(${value})`;
  }
}

/** Compass writes milliseconds; microseconds are added where there are any. */
function isoOf(timestamp: string, fraction = 3): string {
  return trimmed(`strftime(${timestamp}, '%Y-%m-%dT%H:%M:%S.%f')`, fraction);
}

function trimmed(text: string, fraction?: number): string {
  if (fraction === undefined) return text;
  return String.raw`rtrim(regexp_replace(${text}, '(\.\d{${fraction}}\d*?)0*$', '\1'), '.')`;
}
