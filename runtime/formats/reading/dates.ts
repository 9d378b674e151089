import { isCalendarDate } from '../encode/portable.js';

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
/** As in POSIX, 69 is 1969 and 68 is 2068. */
const FIRST_SHORT_YEAR = 69;

const FIELDS: Record<string, string> = {
  YYYY: String.raw`(?<year>\d{4})`,
  YY: String.raw`(?<year>\d\d)`,
  MMM: '(?<month>[a-z]{3,9})',
  MM: String.raw`(?<month>\d\d?)`,
  DD: String.raw`(?<day>\d\d?)`,
};
const TIME = String.raw`(?:(?:T|,? +)(?<hour>\d\d?)(?<minute>:\d\d)(?<second>:\d\d(?:[.,]\d{1,30})?)? ?(?<half>[AP]M)? ?(?<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?`;

/** What matches a pattern such as `DD/MM/YYYY`, with or without a time after it. */
function expressionOf(pattern: string): RegExp {
  const isPacked = /^\w+$/.test(pattern);
  const date = pattern.toUpperCase().replaceAll(/Y+|M+|D+|\./g, (token) => {
    const field = FIELDS[token] ?? FIELDS[token + token] ?? `[${token}]`;
    return isPacked ? field.replace(String.raw`\d?`, String.raw`\d`) : field;
  });
  return new RegExp(`^${date}${TIME}$`, 'i');
}

const UNMISTAKABLE = ['YYYY-MM-DD', 'YYYY/MM/DD', 'YYYY.MM.DD', 'YYYYMMDD'];
const WITH_MONTH_NAME = ['DD MMM YYYY', 'DD-MMM-YYYY', 'MMM DD, YYYY', 'MMM DD YYYY'];

function monthOf(text: string): number {
  return /^\d/.test(text) ? Number(text) : MONTHS.findIndex((name) => name.startsWith(text.toLowerCase())) + 1;
}

const twoDigits = (value: number | string): string => String(value).padStart(2, '0');

function isoOf(parts: Partial<Record<string, string>>): string | undefined {
  const { year = '', month = '', day = '', hour, minute, second = '', half, zone = '' } = parts;
  const century = year.length === 2 ? (Number(year) < FIRST_SHORT_YEAR ? '20' : '19') : '';
  const date = `${century}${year}-${twoDigits(monthOf(month))}-${twoDigits(day)}`;
  if (!isCalendarDate(date) || (half && Number(hour) > 12)) return undefined;
  if (hour === undefined) return date;
  const hours = half ? (Number(hour) % 12) + (/^p/i.test(half) ? 12 : 0) : hour;
  return `${date} ${twoDigits(hours)}${minute}${second.replace(',', '.')}${zone.replace(/^[a-z]+/i, 'Z')}`;
}

/** Reads dates in these patterns, and in those that can mean one thing only, into the form of ISO 8601. */
export function dateReader(...patterns: string[]): (text: string) => string | undefined {
  const expressions = [...patterns, ...UNMISTAKABLE, ...WITH_MONTH_NAME].map(expressionOf);
  return (text) => {
    // 01022026 is no day in the year 102.
    const own = /^(?!19|20)\d{8}\b/.test(text) ? expressions.slice(0, patterns.length) : expressions;
    for (const expression of own) {
      const parts = expression.exec(text)?.groups;
      if (parts) return isoOf(parts);
    }
    return undefined;
  };
}
