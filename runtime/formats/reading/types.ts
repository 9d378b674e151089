import type { Column, ColumnType } from '../../model/schema.js';
import { Decimal } from '../decimal.js';
import { microsOf } from '../encode/instants.js';
import { isCalendarDate, jsonNumber } from '../encode/portable.js';

interface Reading {
  /** The cell for `ValueRows`, or undefined for text that is no such value or could mean more than one. */
  read(text: string, column: Column): string | undefined;
  expected: string;
}

const SPECIAL_NUMBER = /^(NaN|-?Infinity)$/;
export const NUMBER_FORM = 'with a decimal point and no thousands separator, like -1234.5';

function readBoolean(text: string): string | undefined {
  if (/^(true|t|yes|y|1)$/i.test(text)) return 'true';
  return /^(false|f|no|n|0)$/i.test(text) ? 'false' : undefined;
}

/** Refuses `1.000`, which may mean a thousand, and `1.2E+15`, from which a spreadsheet has dropped digits. */
function readInteger(text: string): string | undefined {
  const [, first, rest = '', exponent] = /^([+-]?\d)(?:\.(\d+))?e\+?(\d+)$/i.exec(text) ?? [];
  const digits = rest.length === Number(exponent) ? first + rest : /^([+-]?\d{1,100})(?:\.00?)?$/.exec(text)?.[1];
  return digits && BigInt(digits) === BigInt.asIntN(64, BigInt(digits)) ? String(BigInt(digits)) : undefined;
}

function readDecimal(text: string, { precision, scale = 0 }: Column): string | undefined {
  if (SPECIAL_NUMBER.test(text)) return text;
  const value = Decimal.parse(text);
  if (value === undefined || precision === undefined) return value?.toString();
  const stored = value.rounded('trunc', scale);
  if (stored.compare(value) !== 0 || String(stored.units).replace('-', '').length > precision) return undefined;
  return (value.scale > scale ? stored : value).toString();
}

function readInstant(text: string): string | undefined {
  const fraction = /\.\d+/.exec(text)?.[0] ?? '';
  const micros = microsOf(text.replace(fraction, ''));
  return micros === undefined ? undefined : new Date(Number(micros / 1000n)).toISOString().replace('.000Z', fraction);
}

const READINGS: Record<Exclude<ColumnType, 'any'>, Reading> = {
  // JSON can escape half of a character, which UTF-8 cannot hold.
  text: {
    read: (text) => (/\p{Surrogate}/u.test(text) ? undefined : text),
    expected: 'text without half of a surrogate pair',
  },
  boolean: { read: readBoolean, expected: 'true or false' },
  integer: { read: readInteger, expected: 'a 64-bit integer in plain digits, like -1234' },
  decimal: { read: readDecimal, expected: `a number ${NUMBER_FORM}` },
  float: { read: (text) => (SPECIAL_NUMBER.test(text) ? text : jsonNumber(text)), expected: `a number ${NUMBER_FORM}` },
  date: { read: (text) => (isCalendarDate(text) ? text : undefined), expected: 'a date like 2026-01-31' },
  timestamp: {
    read: (text) => (/:.*[Z+-]/.test(text) ? undefined : readInstant(text)),
    expected: 'a time without a zone, like 2026-01-31 13:45:00',
  },
  instant: { read: readInstant, expected: 'a time like 2026-01-31T13:45:00+01:00' },
  binary: {
    read: (text) => (/^[A-Za-z\d+/]*={0,2}$/.test(text) && text.length % 4 === 0 ? text : undefined),
    expected: 'Base64',
  },
};

/** Text stays as it is. Any other value may have spaces around it, and is null if there is nothing else. */
export function readValue(text: string, column: Column): string | null | undefined {
  if (column.type === 'any') return text;
  if (column.type === 'text') return READINGS.text.read(text, column);
  const trimmed = text.trim();
  return trimmed === '' ? null : READINGS[column.type].read(trimmed, column);
}

export function expectationOf({ type, precision, scale = 0 }: Column): string {
  const { expected } = READINGS[type as keyof typeof READINGS];
  return precision === undefined
    ? expected
    : `${expected}, of at most ${precision - scale} digits before the point and ${scale} after`;
}
