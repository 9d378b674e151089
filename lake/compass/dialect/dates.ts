import { instantOf } from './values.js';

const SPELLINGS = {
  year: ['yy', 'yyyy'],
  quarter: ['qq', 'q'],
  month: ['mm', 'm'],
  dayofyear: ['dy', 'y'],
  day: ['dd', 'd'],
  week: ['wk', 'ww'],
  iso_week: ['isowk', 'isoww'],
  weekday: ['dw', 'w'],
  hour: ['hh'],
  minute: ['mi', 'n'],
  second: ['ss', 's'],
  millisecond: ['ms'],
  microsecond: ['mcs'],
};
type Part = keyof typeof SPELLINGS;
export const PARTS = Object.keys(SPELLINGS) as Part[];

export function partNamed(name: string): Part | undefined {
  return PARTS.find((part) => part === name || SPELLINGS[part].includes(name));
}

const UNITS: Partial<Record<Part, string>> = { dayofyear: 'day', weekday: 'day', iso_week: 'week' };
const unitOf = (part: Part): string => UNITS[part] ?? part;
const d = instantOf('d');

/** Weeks begin on Sunday, and DuckDB's on Monday. */
function startOf(part: Part, instant: string): string {
  if (part === 'week') return `(date_trunc('week', ${instant} + INTERVAL 1 DAY) - INTERVAL 1 DAY)`;
  return `date_trunc('${unitOf(part)}', ${instant})`;
}

/** Counts the boundaries that are crossed, not the time that passes. */
function between(part: Part, from: string, to: string): string {
  const ends = `${startOf(part, from)}, ${startOf(part, to)}`;
  return unitOf(part) === 'week' ? `(date_diff('day', ${ends}) // 7)` : `date_diff('${unitOf(part)}', ${ends})`;
}

function numberOf(part: Part): string {
  const numbers: Partial<Record<Part, string>> = {
    week: `${between('week', startOf('year', d), d)} + 1`,
    iso_week: `week(${d})`,
    weekday: `dayofweek(${d}) + 1`,
    millisecond: `millisecond(${d}) % 1000`,
    microsecond: `microsecond(${d}) % 1000000`,
  };
  return numbers[part] ?? `${part}(${d})`;
}

function nameOf(part: Part): string {
  const names: Partial<Record<Part, string>> = { month: `monthname(${d})`, weekday: `dayname(${d})` };
  return names[part] ?? `(${numberOf(part)})::VARCHAR`;
}

/** The functions whose first argument is a part of a date. Each gives the macro for one part. */
export const DATE_FUNCTIONS = new Map<string, (part: Part) => string>([
  ['dateadd', (part) => `(n, d) AS ${d} + to_${unitOf(part)}s(trunc(n)::BIGINT)`],
  ['datediff', (part) => `(a, b) AS ${between(part, instantOf('a'), instantOf('b'))}`],
  ['datename', (part) => `(d) AS ${nameOf(part)}`],
  ['datepart', (part) => `(d) AS ${numberOf(part)}`],
  ['datetrunc', (part) => `(d) AS ${startOf(part, d)}`],
]);
