import { instantOf } from './functions.js';

/** The styles of CONVERT, by their numbers in SQL Server. */
export const STYLES = new Map(
  Object.entries({
    20: '%Y-%m-%d %H:%M:%S',
    21: '%Y-%m-%d %H:%M:%S.%g',
    23: '%Y-%m-%d',
    101: '%m/%d/%Y',
    102: '%Y.%m.%d',
    103: '%d/%m/%Y',
    104: '%d.%m.%Y',
    105: '%d-%m-%Y',
    106: '%d %b %Y',
    107: '%b %d, %Y',
    108: '%H:%M:%S',
    110: '%m-%d-%Y',
    111: '%Y/%m/%d',
    112: '%Y%m%d',
    120: '%Y-%m-%d %H:%M:%S',
    121: '%Y-%m-%d %H:%M:%S.%g',
    126: '%Y-%m-%dT%H:%M:%S.%g',
    127: '%Y-%m-%dT%H:%M:%S.%gZ',
  }),
);

/** DuckDB lacks these types, or gives them fewer digits or another meaning. */
const TYPES = new Map(
  Object.entries({
    bit: 'BOOLEAN',
    dec: 'DECIMAL(38, 15)',
    decimal: 'DECIMAL(38, 15)',
    float: 'DOUBLE',
    money: 'DECIMAL(19, 4)',
    numeric: 'DECIMAL(38, 15)',
    uniqueidentifier: 'UUID',
  }),
);

/**
 * SQL that converts `x` to a type such as `varchar(10)`, and gives null where it cannot. There is none where DuckDB's
 * own TRY_CAST does the same.
 */
export function conversionTo(type: string, format?: string): string | undefined {
  const [, name = '', size] = /^(\w+)(?:\((?:(\d+)|max)\))?$/.exec(type) ?? [];
  if (/^n?(var)?char$/.test(name)) return textOf(format, size, !name.includes('var'));
  if (name === 'date') return `${readInstant(format)}::DATE`;
  if (name === 'time') return `coalesce(try_cast(${readInstant(format)} AS TIMESTAMP)::TIME, try_cast(x AS TIME))`;
  if (/^(small)?datetime(2|offset)?$/.test(name)) return readInstant(format);
  if (/^((small|big)?int|integer)$/.test(name)) {
    // DuckDB would round. The text of a number has all its digits, so the fraction is cut off there.
    const whole = String.raw`regexp_replace(x::VARCHAR, '^\s*([-+]?)(\d*)\.\d+\s*$', '\10\2')`;
    return `coalesce(try_cast(${whole} AS ${name}), try_cast(x AS ${name}))`;
  }
  return TYPES.has(type) ? `try_cast(x AS ${TYPES.get(type)})` : undefined;
}

function textOf(format: string | undefined, size: string | undefined, isPadded: boolean): string {
  const text = format
    ? `if(typeof(x) ~ 'DATE|TIMESTAMP.*', strftime(try_cast(x AS TIMESTAMP), '${format}'), x::VARCHAR)`
    : 'x::VARCHAR';
  if (!size) return text;
  return isPadded ? `rpad(${text}, ${size}, ' ')` : `left(${text}, ${size})`;
}

function readInstant(format?: string): string {
  const plain = instantOf('x', 'try_cast');
  return format ? `coalesce(try_strptime(x::VARCHAR, '${format}')::TIMESTAMPTZ, ${plain})` : plain;
}
