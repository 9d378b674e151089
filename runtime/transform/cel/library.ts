import { hash } from 'node:crypto';
import { createRequire } from 'node:module';
import type { RE2JS } from 're2js';
import { Decimal, type Rounding } from '../../formats/decimal.js';
import { Fault } from '../../model/expression-fault.js';
import { widen, widens } from './terms.js';
import { dayOfYear, Duration, Time, UNIT_MICROS, type Zone } from './time.js';
import { jsonOf, type Kind, kindOf, parseAs, type Value, type Values } from './values.js';

/** A `zone` and a `pattern` are strings, prepared once where they are constant. */
interface Arguments extends Values {
  dyn: Value;
  zone: Zone;
  pattern: RE2JS;
}

export type Parameter = keyof Arguments;

/** `run` never sees a null: as in SQL, a null argument gives null. */
export interface Overload {
  parameters: Parameter[];
  result: Kind;
  run: (...values: unknown[]) => Value;
}

/** Operators and functions by name, each with its narrowest overload first. A receiver is the first argument. */
export const LIBRARY = new Map<string, Overload[]>();

function define<const P extends Parameter[], R extends Kind>(
  name: string,
  parameters: P,
  result: R,
  run: (...values: { [I in keyof P]: Arguments[P[I]] }) => Arguments[R] | null,
): void {
  LIBRARY.set(name, [...(LIBRARY.get(name) ?? []), { parameters, result, run: run as Overload['run'] }]);
}

/** RE2 is CEL's dialect, and no row can make it backtrack. Few flows need it, so it is loaded late. */
export function patternOf(source: string): RE2JS {
  const re2 = createRequire(import.meta.url)('re2js') as { RE2JS: typeof RE2JS };
  try {
    return re2.RE2JS.compile(source);
  } catch {
    throw new Fault('not a regular expression in RE2 syntax');
  }
}

function int64(value: bigint): bigint {
  if (value !== BigInt.asIntN(64, value))
    throw new Fault('the result does not fit 64 bits; use decimal() on an operand');
  return value;
}

function uint64(value: bigint): bigint {
  if (value !== BigInt.asUintN(64, value)) throw new Fault('the result is negative or does not fit 64 bits');
  return value;
}

function divisor<T extends bigint | number>(value: T): T {
  if (Number(value) === 0) throw new Fault('division by zero');
  return value;
}

const decimalOf = (double: number): Decimal => parseAs('decimal', String(double));

define('+', ['int', 'int'], 'int', (a, b) => int64(a + b));
define('-', ['int', 'int'], 'int', (a, b) => int64(a - b));
define('*', ['int', 'int'], 'int', (a, b) => int64(a * b));
define('/', ['int', 'int'], 'int', (a, b) => int64(a / divisor(b)));
define('%', ['int', 'int'], 'int', (a, b) => a % divisor(b));
define('-', ['int'], 'int', (a) => int64(-a));
define('abs', ['int'], 'int', (a) => int64(a < 0n ? -a : a));

define('+', ['decimal', 'decimal'], 'decimal', (a, b) => a.plus(b));
define('-', ['decimal', 'decimal'], 'decimal', (a, b) => a.plus(b.negated()));
define('*', ['decimal', 'decimal'], 'decimal', (a, b) => a.times(b));
define('/', ['decimal', 'decimal'], 'decimal', (a, b) => a.dividedBy(b));
define('%', ['decimal', 'decimal'], 'decimal', (a, b) => a.modulo(b));
define('-', ['decimal'], 'decimal', (a) => a.negated());
define('abs', ['decimal'], 'decimal', (a) => (a.units < 0n ? a.negated() : a));

define('+', ['double', 'double'], 'double', (a, b) => a + b);
define('-', ['double', 'double'], 'double', (a, b) => a - b);
define('*', ['double', 'double'], 'double', (a, b) => a * b);
define('/', ['double', 'double'], 'double', (a, b) => a / divisor(b));
define('-', ['double'], 'double', (a) => -a);
define('abs', ['double'], 'double', Math.abs);

for (const rounding of ['round', 'floor', 'ceil', 'trunc'] satisfies Rounding[]) {
  define(rounding, ['decimal'], 'decimal', (a) => a.rounded(rounding));
  define(rounding, ['double'], 'decimal', (a) => decimalOf(a).rounded(rounding));
  define(rounding, ['decimal', 'int'], 'decimal', (a, places) => a.rounded(rounding, Number(places)));
  define(rounding, ['double', 'int'], 'decimal', (a, places) => decimalOf(a).rounded(rounding, Number(places)));
}

const compareIntegers = (a: bigint, b: bigint): number => (a < b ? -1 : a > b ? 1 : 0);
/** As in PostgreSQL, NaN equals itself and is above every number. */
const compareDoubles = (a: number, b: number): number => (a < b ? -1 : a > b ? 1 : +Number.isNaN(a) - +Number.isNaN(b));

const COMPARISONS: Record<string, (order: number) => boolean> = {
  '==': (order) => order === 0,
  '!=': (order) => order !== 0,
  '<': (order) => order < 0,
  '<=': (order) => order <= 0,
  '>': (order) => order > 0,
  '>=': (order) => order >= 0,
};

define('==', ['string', 'string'], 'bool', (a, b) => a === b);
define('!=', ['string', 'string'], 'bool', (a, b) => a !== b);
for (const [name, holds] of Object.entries(COMPARISONS)) {
  define(name, ['int', 'int'], 'bool', (a, b) => holds(compareIntegers(a, b)));
  define(name, ['decimal', 'decimal'], 'bool', (a, b) => holds(a.compare(b)));
  define(name, ['double', 'double'], 'bool', (a, b) => holds(compareDoubles(a, b)));
  define(name, ['string', 'string'], 'bool', (a, b) => holds(Buffer.compare(Buffer.from(a), Buffer.from(b))));
  define(name, ['bool', 'bool'], 'bool', (a, b) => holds(+a - +b));
  define(name, ['instant', 'instant'], 'bool', (a, b) => holds(compareIntegers(a.micros, b.micros)));
  define(name, ['duration', 'duration'], 'bool', (a, b) => holds(compareIntegers(a.micros, b.micros)));
}
define('!', ['bool'], 'bool', (a) => !a);

/** Inside a list or map, null equals null, as in CEL and in SQL's arrays. Values of unlike kinds differ. */
function areEqual(a: Value | undefined, b: Value | undefined): boolean {
  if (a === undefined || b === undefined || a === null || b === null) return a === b;
  const takes = (kind: Kind): boolean => [a, b].every((value) => widens(kindOf(value), kind));
  const overload = LIBRARY.get('==')!.find(({ parameters }) => takes(parameters[0] as Kind));
  const kind = overload?.parameters[0] as Kind;
  return overload?.run(widen(a, { kind }), widen(b, { kind })) === true;
}

define('==', ['list', 'list'], 'bool', (a, b) => a.length === b.length && a.every((item, at) => areEqual(item, b[at])));
define(
  '==',
  ['map', 'map'],
  'bool',
  (a, b) => a.size === b.size && [...a].every(([key, item]) => areEqual(item, b.get(key))),
);
for (const kind of ['list', 'map'] as const) define('!=', [kind, kind], 'bool', (a, b) => !areEqual(a, b));
define('+', ['list', 'list'], 'list', (a, b) => [...a, ...b]);

/** Positions and sizes count code points. */
const charactersOf = (text: string): string[] => Array.from(text);
const positionOf = (text: string, offset: number): bigint =>
  offset < 0 ? -1n : BigInt(charactersOf(text.slice(0, offset)).length);

function substring(text: string, from: bigint, to?: bigint): string {
  if (from < 0n || (to ?? from) < from) throw new Fault('substring needs 0 <= from <= to');
  return charactersOf(text)
    .slice(Number(from), to === undefined ? undefined : Number(to))
    .join('');
}

const offsetOf = (text: string, position: bigint): number => substring(text, 0n, position).length;

/** At most `most` parts, of which the last holds the rest. A negative number sets no limit. */
function limited(parts: string[], separator: string, most: bigint): string[] {
  if (most < 0n || most >= parts.length) return parts;
  return most === 0n ? [] : [...parts.slice(0, Number(most) - 1), parts.slice(Number(most) - 1).join(separator)];
}

function split(text: string, separator: string, most = -1n): string[] {
  return limited(separator ? text.split(separator) : charactersOf(text), separator, most);
}

/** The empty string is found around each code point. */
function replace(text: string, old: string, fresh: string, most = -1n): string {
  const parts = old ? text.split(old) : ['', ...charactersOf(text), ''];
  return limited(parts, old, most < 0n ? most : most + 1n).join(fresh);
}

/** Replaces every match. In `replacement`, `\1` is the first group, `\0` the whole match and `\\` a backslash. */
function regexReplace(text: string, pattern: RE2JS, replacement: string): string {
  const matcher = pattern.matcher(text);
  const expand = (_: string, escaped: string): string => {
    if (escaped === '\\') return escaped;
    if (!/\d/.test(escaped) || Number(escaped) > matcher.groupCount())
      throw new Fault('a backslash in the replacement must be doubled, or be followed by the number of a group');
    return matcher.group(Number(escaped)) ?? '';
  };
  let [replaced, from] = ['', 0];
  for (; matcher.find(); from = matcher.end())
    replaced += text.slice(from, matcher.start()) + replacement.replaceAll(/\\(.?)/gs, expand);
  return replaced + text.slice(from);
}

function join(items: Value[], separator = ''): string {
  if (items.some((item) => item !== null && typeof item !== 'string')) throw new Fault('join needs a list of strings');
  return items.filter((item) => typeof item === 'string').join(separator);
}

define('+', ['string', 'string'], 'string', (a, b) => a + b);
define('size', ['string'], 'int', (text) => BigInt(charactersOf(text).length));
define('size', ['list'], 'int', (list) => BigInt(list.length));
define('size', ['map'], 'int', (map) => BigInt(map.size));
define('contains', ['string', 'string'], 'bool', (text, part) => text.includes(part));
define('startsWith', ['string', 'string'], 'bool', (text, part) => text.startsWith(part));
define('endsWith', ['string', 'string'], 'bool', (text, part) => text.endsWith(part));
define('matches', ['string', 'pattern'], 'bool', (text, pattern) => pattern.matcher(text).find());
define('lowerAscii', ['string'], 'string', (text) => text.replaceAll(/[A-Z]+/g, (run) => run.toLowerCase()));
define('upperAscii', ['string'], 'string', (text) => text.replaceAll(/[a-z]+/g, (run) => run.toUpperCase()));
define('lower', ['string'], 'string', (text) => text.toLowerCase());
define('upper', ['string'], 'string', (text) => text.toUpperCase());
define('trim', ['string'], 'string', (text) => text.trim());
define('indexOf', ['string', 'string'], 'int', (text, part) => positionOf(text, text.indexOf(part)));
define('lastIndexOf', ['string', 'string'], 'int', (text, part) => positionOf(text, text.lastIndexOf(part)));
define('indexOf', ['string', 'string', 'int'], 'int', (text, part, from) =>
  positionOf(text, text.indexOf(part, offsetOf(text, from))),
);
define('lastIndexOf', ['string', 'string', 'int'], 'int', (text, part, from) =>
  positionOf(text, text.lastIndexOf(part, offsetOf(text, from))),
);
define('reverse', ['string'], 'string', (text) => charactersOf(text).reverse().join(''));
define('substring', ['string', 'int'], 'string', substring);
define('substring', ['string', 'int', 'int'], 'string', substring);
define('charAt', ['string', 'int'], 'string', (text, at) => substring(text, at, at + 1n));
define('replace', ['string', 'string', 'string'], 'string', replace);
define('replace', ['string', 'string', 'string', 'int'], 'string', replace);
define('regexReplace', ['string', 'pattern', 'string'], 'string', regexReplace);
define('sha256', ['string'], 'string', (text) => hash('sha256', text));
define('split', ['string', 'string'], 'list', split);
define('split', ['string', 'string', 'int'], 'list', split);
define('join', ['list'], 'string', join);
define('join', ['list', 'string'], 'string', join);

for (const kind of ['timestamp', 'instant'] as const) {
  define('+', [kind, 'duration'], kind, (time, { micros }) => time.plus(micros));
  define('+', ['duration', kind], kind, ({ micros }, time) => time.plus(micros));
  define('-', [kind, 'duration'], kind, (time, { micros }) => time.plus(-micros));
}
define('-', ['instant', 'instant'], 'duration', (a, b) => new Duration(a.finite - b.finite));
define('+', ['duration', 'duration'], 'duration', (a, b) => new Duration(a.micros + b.micros));
define('-', ['duration', 'duration'], 'duration', (a, b) => new Duration(a.micros - b.micros));

const CLOCK_FIELDS: Record<string, (clock: Date) => number> = {
  getFullYear: (clock) => clock.getUTCFullYear(),
  getMonth: (clock) => clock.getUTCMonth(),
  getDate: (clock) => clock.getUTCDate(),
  getDayOfMonth: (clock) => clock.getUTCDate() - 1,
  getDayOfWeek: (clock) => clock.getUTCDay(),
  getDayOfYear: dayOfYear,
  getHours: (clock) => clock.getUTCHours(),
  getMinutes: (clock) => clock.getUTCMinutes(),
  getSeconds: (clock) => clock.getUTCSeconds(),
  getMilliseconds: (clock) => clock.getUTCMilliseconds(),
};
for (const [name, field] of Object.entries(CLOCK_FIELDS)) {
  define(name, ['instant'], 'int', (time) => BigInt(field(time.clock())));
  define(name, ['instant', 'zone'], 'int', (time, zone) => BigInt(field(time.clock(zone))));
}
define('getHours', ['duration'], 'int', ({ micros }) => micros / UNIT_MICROS.h);
define('getMinutes', ['duration'], 'int', ({ micros }) => micros / UNIT_MICROS.m);
define('getSeconds', ['duration'], 'int', ({ micros }) => micros / UNIT_MICROS.s);
define('getMilliseconds', ['duration'], 'int', ({ micros }) => micros / UNIT_MICROS.ms);

for (const [name, within] of Object.entries({ int: int64, uint: uint64 })) {
  define(name, ['decimal'], 'int', (a) => within(a.rounded('trunc').units));
  define(name, ['double'], 'int', (a) => within(decimalOf(a).rounded('trunc').units));
  define(name, ['string'], 'int', (text) => within(parseAs('int', text)));
}
define('int', ['instant'], 'int', (time) => new Decimal(time.finite, 6).rounded('floor').units);
define('decimal', ['decimal'], 'decimal', (a) => a);
define('decimal', ['double'], 'decimal', decimalOf);
define('decimal', ['string'], 'decimal', (text) => parseAs('decimal', text));
define('double', ['double'], 'double', (a) => a);
define('double', ['string'], 'double', (text) => parseAs('double', text));
define('bool', ['bool'], 'bool', (a) => a);
define('bool', ['string'], 'bool', (text) => (/^[01tf]$/i.test(text) ? /[1t]/i.test(text) : parseAs('bool', text)));
define('timestamp', ['instant'], 'instant', (time) => time);
define('timestamp', ['string'], 'instant', (text) => parseAs('instant', text));
define('timestamp', ['int'], 'instant', (seconds) => new Time('instant', 0n).plus(seconds * UNIT_MICROS.s));
define('date', ['instant'], 'date', (time) => time.date());
define('date', ['instant', 'zone'], 'date', (time, zone) => time.date(zone));
define('date', ['string'], 'date', (text) => parseAs('instant', text).date());
define('duration', ['duration'], 'duration', (a) => a);
define('duration', ['string'], 'duration', (text) => parseAs('duration', text));
define('dyn', ['dyn'], 'dyn', (value) => value);

const SCALARS: Kind[] = ['string', 'bool', 'int', 'decimal', 'double', 'date', 'timestamp', 'instant', 'duration'];
for (const kind of SCALARS) define('string', [kind], 'string', String);
for (const kind of ['list', 'map'] as const) define('string', [kind], 'string', jsonOf);
