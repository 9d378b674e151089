import { instant, IS_TEMPORAL, TEXT } from './values.js';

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
    bit: 'boolean',
    dec: 'decimal(38,15)',
    decimal: 'decimal(38,15)',
    float: 'double',
    money: 'decimal(19,4)',
    numeric: 'decimal(38,15)',
    tinyint: 'utinyint',
    uniqueidentifier: 'uuid',
  }),
);

/**
 * SQL that converts `v` to a type such as `varchar(10)`, and gives null where it cannot. There is none where DuckDB's
 * own TRY_CAST does the same.
 */
export function conversionTo(written: string, format?: string): string | undefined {
  const type = TYPES.get(written) ?? written;
  const [, name = '', size] = /^(\w+)(?:\((?:(\d+)(?:,\d+)?|max)\))?$/.exec(type) ?? [];
  if (/^n?(var)?char$/.test(name)) return toText(format, size, !name.includes('var'));
  if (name === 'date' || name === 'timestamp') return `${toInstant(format)}::${name}`;
  if (name === 'time') return `coalesce(${toInstant(format)}::TIMESTAMP::TIME, try_cast(v AS TIME))`;
  if (/^(small)?datetime(2|offset)?$/.test(name)) return toInstant(format);
  if (/^((utiny|small|big)?int|integer)$/.test(name)) {
    // DuckDB would round. The text of a number has all its digits, so the fraction is cut off there.
    const whole = String.raw`regexp_replace(${TEXT}, '^\s*([-+]?)(\d*)\.\d+\s*$', '\10\2')`;
    return `coalesce(try_cast(${whole} AS ${name}), try_cast(v AS ${name}))`;
  }
  // DuckDB would read a JSON number as a double first.
  if (/^(dec|decimal|numeric)$/.test(name))
    return `if(typeof(v) = 'JSON', try_cast(${TEXT} AS ${type}), try_cast(v AS ${type}))`;
  return TYPES.has(written) ? `try_cast(v AS ${type})` : undefined;
}

function toText(format: string | undefined, size: string | undefined, isPadded: boolean): string {
  const text = format ? `if(${IS_TEMPORAL}, strftime(try_cast(v AS TIMESTAMP), '${format}'), ${TEXT})` : TEXT;
  if (!size) return text;
  return isPadded ? `rpad(${text}, ${size}, ' ')` : `left(${text}, ${size})`;
}

function toInstant(format?: string): string {
  const times = format?.includes('%H') ? [''] : ['', ' %H:%M', ' %H:%M:%S', ' %H:%M:%S.%g'];
  const styled = format
    ? `try_strptime(${TEXT}, [${times.map((time) => `'${format}${time}'`).join()}])::TIMESTAMPTZ`
    : 'NULL';
  // DuckDB would take 03/04/26 for a day in the first century.
  const hasFullYear = String.raw`${IS_TEMPORAL} OR regexp_matches(${TEXT}, '\d{4}')`;
  return `if(${hasFullYear}, coalesce(${styled}, ${instant('try_cast')}), NULL)`;
}
