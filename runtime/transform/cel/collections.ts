import { Fault } from '../../model/expression-fault.js';
import type { CellReader } from '../../model/fields.js';
import { areComparable, bind } from './calls.js';
import { decide } from './logic.js';
import { BOOL, derived, DYN, type Term, truthOf, type Type, unify, unifyItems } from './terms.js';
import { jsonOf, type Kind, kindOf, type Value } from './values.js';

const keyOf = (value: Value): string => (typeof value === 'string' ? value : jsonOf(value));

function notACollection(kind: Kind): Fault {
  return new Fault(`expected a list or a map, found ${kind}`);
}

function itemTypeOf({ type }: Term): Type {
  if (!['list', 'map', 'dyn'].includes(type.kind)) throw notACollection(type.kind);
  return type.item ?? DYN;
}

export function listOf(items: Term[]): Term {
  const { type, terms } = unifyItems(items);
  return derived({ kind: 'list', item: type }, terms, (read) => terms.map((term) => term.run(read)));
}

export function concatenation(lists: Term[]): Term {
  const { type, terms } = unifyItems(lists);
  return derived(type.kind === 'list' ? type : { kind: 'list', item: DYN }, terms, (read) => {
    const parts = terms.map((term) => term.run(read) as Value[] | null);
    return parts.includes(null) ? null : parts.flat();
  });
}

/** A map whose values have different types gets dyn values, like a JSON object. */
export function mapOf(keys: Term[], values: Term[]): Term {
  const numeric = values.every(({ type }) => ['int', 'decimal', 'double', 'null'].includes(type.kind));
  const alike = values.every(({ type }) => type.kind === values[0]!.type.kind && !type.item);
  const { type, terms } = numeric || alike ? unify(values) : { type: DYN, terms: values };
  const run = (read: CellReader): Value => new Map(keys.map((key, at) => [keyOf(key.run(read)), terms[at]!.run(read)]));
  return derived({ kind: 'map', item: type }, [...keys, ...terms], run);
}

/** As in SQL, a missing key or index gives null. */
export function lookup(collection: Term, index: Term): Term {
  const check = (kind: Kind): void => {
    if (kind !== 'int' && kind !== 'dyn') throw new Fault(`a list is indexed by int, not by ${kind}`);
  };
  if (collection.type.kind === 'list') check(index.type.kind);
  return derived(itemTypeOf(collection), [collection, index], (read) => {
    const [items, at] = [collection.run(read), index.run(read)];
    if (items === null || at === null) return null;
    if (items instanceof Map) return items.get(keyOf(at)) ?? null;
    if (!Array.isArray(items)) throw notACollection(kindOf(items));
    check(kindOf(at));
    return items[Number(at)] ?? null;
  });
}

export function membership(candidate: Term, collection: Term): Term {
  const item: Term = { type: collection.type.kind === 'map' ? DYN : itemTypeOf(collection), run: () => null };
  const { apply } = bind('==', [candidate, item]);
  // Among items of several kinds, one that cannot be compared is merely another.
  const equals = item.type.kind === 'dyn' ? (pair: Value[]): Value => areComparable(pair) && apply(pair) : apply;
  return derived(BOOL, [candidate, collection], (read) => {
    const [value, items] = [candidate.run(read), collection.run(read)];
    if (items === null) return null;
    if (items instanceof Map) return value === null ? null : items.has(keyOf(value));
    if (!Array.isArray(items)) throw notACollection(kindOf(items));
    return decide(true, items.length, (index) => equals([value, items[index]!]) as boolean | null);
  });
}

export const MACROS = ['all', 'exists', 'exists_one', 'filter', 'map'];

/** `list.all(x, …)` and its kin. `compileBody` gets the term that stands for `x`. Over a map, they take its keys. */
export function comprehension(macro: string, collection: Term, compileBody: (variable: Term) => Term): Term {
  let current: Value = null;
  const item: Type = collection.type.kind === 'map' ? { kind: 'string' } : itemTypeOf(collection);
  const body = compileBody({ type: item, run: () => current });
  const evaluate = macro === 'map' ? (read: CellReader): Value => body.run(read) : truthOf(body);

  const run = (read: CellReader): Value => {
    const given = collection.run(read);
    if (given === null) return null;
    const items = given instanceof Map ? [...given.keys()] : given;
    if (!Array.isArray(items)) throw notACollection(kindOf(items));
    const resultFor = (value: Value): Value => {
      current = value;
      return evaluate(read);
    };
    if (macro === 'map') return items.map(resultFor);
    if (macro === 'filter') return items.filter(resultFor);
    if (macro === 'exists_one') return items.filter(resultFor).length === 1;
    return decide(macro === 'exists', items.length, (index) => resultFor(items[index]!) as boolean | null);
  };
  if (macro === 'map') return { type: { kind: 'list', item: body.type }, run };
  if (macro === 'filter') return { type: { kind: 'list', item }, run };
  return { type: BOOL, run };
}
