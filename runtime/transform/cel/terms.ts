import { Decimal } from '../../formats/decimal.js';
import { Fault, locate } from '../../model/expression-fault.js';
import type { CellReader } from '../../model/fields.js';
import { Time, type TimeKind } from './time.js';
import { type Kind, kindOf, type Value } from './values.js';

/** The most digits that a number can have before and after its point. */
export interface Digits {
  whole: number;
  scale: number;
}

export interface Type {
  kind: Kind;
  /** Of the items of a list or map. */
  item?: Type;
  digits?: Digits;
}

/** A part of an expression, checked and compiled to a closure. */
export interface Term {
  type: Type;
  run(read: CellReader): Value;
  /** Set where the value is the same for every row. */
  constant?: { value: Value };
  /** Set for a bare column, whose JSON can be used even where it is no valid value: NaN, a zero date. */
  json?: (read: CellReader) => string | null;
}

export const DYN: Type = { kind: 'dyn' };
export const BOOL: Type = { kind: 'bool' };

export function constantOf(value: Value, type: Type = { kind: kindOf(value) }): Term {
  const number = typeof value === 'bigint' ? new Decimal(value) : value;
  const digits =
    number instanceof Decimal
      ? { whole: Math.max(String(number.units).replace('-', '').length - number.scale, 0), scale: number.scale }
      : undefined;
  return { type: { ...type, digits }, run: () => value, constant: { value } };
}

/** A term that depends on `parts` alone. If they are constant, it is worked out now. */
export function derived(type: Type, parts: Term[], run: Term['run']): Term {
  if (!parts.every((part) => part.constant)) return { type, run };
  const value = run(() => null);
  return constantOf(value, type);
}

/** Adds a term's position in the expression to the faults that it throws. */
export function located(term: Term, position: number): Term {
  const run: Term['run'] = (read) => {
    try {
      return term.run(read);
    } catch (error) {
      throw locate(error, position);
    }
  };
  return term.constant ? term : { ...term, run };
}

const LADDERS: Kind[][] = [
  ['int', 'decimal', 'double'],
  ['date', 'timestamp', 'instant'],
];

/** Whether a value of one kind is taken where the other is expected. */
export function widens(from: Kind, to: Kind): boolean {
  if (from === to || from === 'null' || to === 'dyn') return true;
  return LADDERS.some((ladder) => ladder.includes(from) && ladder.indexOf(from) < ladder.indexOf(to));
}

export function widen(value: Value, to: Type): Value {
  if (typeof value === 'bigint' && to.kind === 'decimal') return new Decimal(value);
  if ((typeof value === 'bigint' || value instanceof Decimal) && to.kind === 'double') return Number(value.toString());
  if (value instanceof Time && to.kind !== 'dyn') return new Time(to.kind as TimeKind, value.micros);
  if (Array.isArray(value) && to.item) return value.map((item) => widen(item, to.item!));
  if (value instanceof Map && to.item) return new Map([...value].map(([key, item]) => [key, widen(item, to.item!)]));
  return value;
}

export function widest(left: Digits | undefined, right: Digits | undefined): Digits | undefined {
  return left && right && { whole: Math.max(left.whole, right.whole), scale: Math.max(left.scale, right.scale) };
}

function commonType(left: Type, right: Type): Type {
  if (left.kind === 'null' || right.kind === 'null') return left.kind === 'null' ? right : left;
  const kind = widens(left.kind, right.kind) ? right.kind : left.kind;
  if (!widens(right.kind, kind)) throw new Fault(`${left.kind} and ${right.kind} have no common type`);
  const item = left.item && right.item && commonType(left.item, right.item);
  return { kind, item, digits: widest(left.digits, right.digits) };
}

/** Brings alternatives to one type, so that a field has the same type in every record. */
export function unify(terms: Term[]): { type: Type; terms: Term[] } {
  const type = terms.map((term) => term.type).reduce(commonType, { kind: 'null' });
  const convert = (term: Term): Term =>
    term.type.kind === type.kind && !type.item ? term : derived(type, [term], (read) => widen(term.run(read), type));
  return { type, terms: terms.map(convert) };
}

/** As `unify`, for the items of a list. Those without a common type are dyn, as in a JSON array. */
export function unifyItems(terms: Term[]): { type: Type; terms: Term[] } {
  try {
    return unify(terms);
  } catch (error) {
    if (error instanceof Fault) return { type: DYN, terms };
    throw error;
  }
}

export function truthOf(term: Term): (read: CellReader) => boolean | null {
  const check = (kind: Kind): void => {
    if (!widens(kind, 'bool')) throw new Fault(`expected a condition, found ${kind}`);
  };
  if (term.type.kind !== 'dyn') check(term.type.kind);
  return (read) => {
    const value = term.run(read);
    if (typeof value !== 'boolean') check(kindOf(value));
    return value as boolean | null;
  };
}
