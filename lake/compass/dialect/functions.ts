/*
 * Compass's functions have the names of SQL Server's. Those that DuckDB lacks, or has with another meaning, are
 * defined here as macros.
 */
import { instantOf, textOf, withNumbersQuoted } from './values.js';

/** The parameters and body of a macro, by its name in the schema `compass`. */
export type Macros = Map<string, string>;

const length = (name: string): string => `if(n < 0, error('${name} takes no negative length'), n::BIGINT)`;
const datePart = (part: string): string => `(d) AS ${part}(${instantOf('d')})`;
const s = textOf('s');
const found = `instr(substr(${s}, greatest(n, 1)), part)`;

/** The same function under another name. Aggregates must be among these, because a macro takes no OVER. */
export const SYNONYMS = new Map(
  Object.entries({
    char: 'chr',
    count_big: 'count',
    datefromparts: 'make_date',
    getdate: 'now',
    getutcdate: 'now',
    iif: 'if',
    isnull: 'coalesce',
    nchar: 'chr',
    newid: 'uuid',
    rand: 'random',
    stdev: 'stddev_samp',
    stdevp: 'stddev_pop',
    sysdatetime: 'now',
    sysutcdatetime: 'now',
    var: 'var_samp',
    varp: 'var_pop',
  }),
);

export const FUNCTIONS: Macros = new Map(
  Object.entries({
    charindex: `(part, s) AS if(part = '', 0, instr(${s}, part)),
      (part, s, n) AS if(part = '' OR ${found} = 0, 0, ${found} + greatest(n, 1) - 1)`,
    datetimefromparts: '(y, m, d, h, n, s, ms) AS make_timestamptz(y, m, d, h, n, s) + to_milliseconds(ms)',
    day: datePart('day'),
    eomonth: `(d) AS last_day(${instantOf('d')}), (d, n) AS last_day(${instantOf('d')} + to_months(n::INTEGER))`,
    json_value: `(j, path) AS if(json_type(j, path) IN ('OBJECT', 'ARRAY'), NULL,
      json_extract_string(${withNumbersQuoted('j')}, path))`,
    left: `(s, n) AS left(${s}, ${length('LEFT')})`,
    len: `(s) AS length(rtrim(${s}, ' '))`,
    log: '(x) AS ln(x), (x, base) AS log(base, x)',
    month: datePart('month'),
    replicate: `(s, n) AS if(n < 0, NULL, repeat(${s}, n::BIGINT))`,
    right: `(s, n) AS right(${s}, ${length('RIGHT')})`,
    space: "(n) AS if(n < 0, NULL, repeat(' ', n::BIGINT))",
    square: '(x) AS pow(x, 2)',
    stuff: `(s, start, n, part) AS if(start BETWEEN 1 AND length(s) AND n >= 0,
      substr(s, 1, start - 1) || coalesce(part, '') || substr(s, start + n), NULL)`,
    // A start before the first character counts towards the length, where DuckDB would count from the end.
    substring: `(s, start) AS substr(${s}, if(start < 1, 1, start::BIGINT)),
      (s, start, n) AS substr(left(${s}, if(start + n < 1, 0, start::BIGINT + ${length('SUBSTRING')} - 1)),
        if(start < 1, 1, start::BIGINT))`,
    year: datePart('year'),
  }),
);

/** DuckDB has these names for something else. */
export const REFUSED = new Map([['format', 'use CONVERT with a style']]);
