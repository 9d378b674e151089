import { QUOTIENT_SCALE } from '../../formats/decimal.js';
import { Fault } from '../../model/expression-fault.js';
import { LIBRARY, type Overload, type Parameter, patternOf } from './library.js';
import { derived, type Digits, DYN, type Term, type Type, widen, widens, widest } from './terms.js';
import { Zone } from './time.js';
import { type Kind, kindOf, parseAs, type Value } from './values.js';

const INT_DIGITS: Digits = { whole: 19, scale: 0 };

/** Beside a time, a string is read as one: `row.due >= '2026-01-01'`. */
function accepts({ parameters }: Overload, kinds: Kind[]): boolean {
  const hasTime = kinds.some((kind) => ['date', 'timestamp', 'instant', 'dyn'].includes(kind));
  const fits = (kind: Kind, parameter: Parameter): boolean => {
    if (parameter === 'zone' || parameter === 'pattern') return widens(kind, 'string');
    return widens(kind, parameter) || (hasTime && kind === 'string' && parameter === 'instant');
  };
  return parameters.length === kinds.length && kinds.every((kind, at) => kind === 'dyn' || fits(kind, parameters[at]!));
}

function convert(value: Value, parameter: Parameter): unknown {
  if (value === null) return null;
  if (parameter === 'zone') return new Zone(value as string);
  if (parameter === 'pattern') return patternOf(value as string);
  return parameter === 'instant' && typeof value === 'string'
    ? parseAs(parameter, value)
    : widen(value, { kind: parameter });
}

/** Gives an argument as the parameter takes it. A constant is converted once, so a bad one is found before any row. */
function argumentOf(term: Term, parameter: Parameter): (value: Value) => unknown {
  if (term.type.kind === parameter) return (value) => value;
  if (!term.constant) return (value) => convert(value, parameter);
  const converted = convert(term.constant.value, parameter);
  return () => converted;
}

function overloadsOf(name: string, kinds: Kind[]): Overload[] {
  const all = LIBRARY.get(name);
  if (all === undefined) throw new Fault(`there is no function ${name}`);
  const fitting = all.filter((overload) => accepts(overload, kinds));
  if (fitting.length === 0) throw new Fault(`${name} cannot be applied to (${kinds.join(', ')})`);
  return kinds.includes('dyn') ? fitting : fitting.slice(0, 1);
}

export function areComparable(pair: Value[]): boolean {
  const kinds = pair.map(kindOf);
  return LIBRARY.get('==')!.some((overload) => accepts(overload, kinds));
}

/** How many digits a decimal result can have, so that destinations can give it an exact type. */
function digitsOf(name: string, [left, right]: Term[]): Digits | undefined {
  const a = left!.type.digits;
  const b = right?.type.digits;
  if (a === undefined) return undefined;
  if (['round', 'floor', 'ceil', 'trunc'].includes(name)) {
    const places = right ? right.constant?.value : 0n;
    return typeof places === 'bigint' ? { whole: a.whole + 1, scale: Math.max(Number(places), 0) } : undefined;
  }
  if (b === undefined) return right ? undefined : a;
  if (name === '*') return { whole: a.whole + b.whole, scale: a.scale + b.scale };
  if (name === '/') return { whole: a.whole + b.scale, scale: Math.max(QUOTIENT_SCALE, a.scale) };
  return widest({ ...a, whole: a.whole + 1 }, { ...b, whole: b.whole + 1 });
}

function resultOf(name: string, overloads: Overload[], args: Term[]): Type {
  const kind = overloads.every(({ result }) => result === overloads[0]!.result) ? overloads[0]!.result : 'dyn';
  if (kind === 'int') return { kind, digits: INT_DIGITS };
  if (kind === 'decimal') return { kind, digits: digitsOf(name, args) };
  return kind === 'list' ? { kind, item: name === 'split' ? { kind: 'string' } : DYN } : { kind };
}

/** An operator or function, chosen for these arguments, to be applied to their values. */
export function bind(name: string, args: Term[]): { type: Type; apply: (values: Value[]) => Value } {
  const kinds = args.map(({ type }) => type.kind);
  const overloads = overloadsOf(name, kinds);
  const prepare = ({ parameters, run }: Overload): ((values: Value[]) => Value) => {
    const converters = args.map((term, at) => argumentOf(term, parameters[at]!));
    return (values) => run(...values.map((value, at) => converters[at]!(value)));
  };

  // A dyn argument's kind is known only with the row, so the overload is chosen then, and cached by kinds.
  const prepared = new Map<string, (values: Value[]) => Value>();
  const dispatch = (values: Value[]): Value => {
    const actual = values.map(kindOf);
    const id = actual.join();
    if (!prepared.has(id)) prepared.set(id, prepare(overloadsOf(name, actual)[0]!));
    return prepared.get(id)!(values);
  };

  const run = kinds.includes('dyn') ? dispatch : prepare(overloads[0]!);
  // With one candidate, its constants can be checked now.
  if (run === dispatch && overloads.length === 1) prepare(overloads[0]!);
  return { type: resultOf(name, overloads, args), apply: (values) => (values.includes(null) ? null : run(values)) };
}

export function call(name: string, args: Term[]): Term {
  const { type, apply } = bind(name, args);
  return derived(type, args, (read) => apply(args.map((term) => term.run(read))));
}
