import type { Field } from '../../../formats/parquet/fields.js';
import { columnsOf } from '../../../formats/records/cells.js';
import { rescueColumnOf } from '../../../formats/records/rescue.js';
import type { Present } from '../../../model/destination.js';
import type { ObjectSchema } from '../../../model/schema.js';
import type { Schema } from '../format/metadata.js';
import { nestedFieldOf, typeFor, widerOf } from '../format/types.js';
import { IDENTITY } from '../table/view.js';

/** A field that the table is to have. */
export interface Wanted extends Field {
  identity?: string;
  /** Only a message has it, and that may be an old one. It never changes a field that is there. */
  isTentative?: boolean;
}

export interface Evolving {
  fields: Field[];
  identities: Map<string, string>;
  lastId: number;
  /** The names by which an old message may mean a field that was renamed. */
  formerNames: Set<string>;
}

export interface Evolved extends Pick<Evolving, 'fields' | 'identities'> {
  /** For each field that was there and stays, what it has become. */
  successors: Map<Field, Field>;
}

const fold = ({ name }: Field): string => name.toLowerCase();

export function wantedOf(schema: ObjectSchema, present: Present | undefined, retired: Set<string>): Wanted[] {
  const names = new Set(present?.columns.map(({ name }) => name.toLowerCase()));
  const further = schema.columns.filter(({ name }) => !names.has(name.toLowerCase()) && !retired.has(name));
  const columns = [...(present?.columns ?? []), ...further];
  const own = columns.map((column, at): Wanted => {
    const isKey = schema.key.includes(column.name);
    const [identity, isTentative] = [present?.identities[at], at >= names.size];
    return { name: column.name, type: typeFor(column, isKey), required: isKey, identity, isTentative };
  });
  const [variation, timestamp] = columnsOf(schema).slice(-3);
  return [
    ...own,
    { name: variation!.name, type: { type: 'integer' }, required: true, identity: IDENTITY.variation },
    { name: present?.timestamp ?? timestamp!.name, type: { type: 'instant' }, identity: IDENTITY.timestamp },
    { name: rescueColumnOf({ columns }).name, type: { type: 'text' }, identity: IDENTITY.rescued },
  ];
}

/** Adds, renames, widens and drops fields. A field whose type changes in any other way gets a new id. */
export function evolve(table: Evolving, wanted: Wanted[], retired: Set<string>): Evolved {
  let { lastId } = table;
  const created = ({ name, type, required }: Field): Field => ({
    id: ++lastId,
    elementId: type.array ? ++lastId : undefined,
    name,
    type,
    required,
  });
  const matches = matchesOf(table, wanted);
  const matched = new Set(matches.values());
  const isRenamedSince = ({ name, isTentative }: Wanted): boolean =>
    isTentative === true && table.formerNames.has(name);
  const added = wanted.filter((each) => !matched.has(each) && !isRenamedSince(each));
  const taken = new Set(wanted.map(fold));

  const successors = new Map<Field, Field>();
  for (const field of table.fields) {
    const goal = matches.get(field);
    const type = goal && widerOf(field.type, goal.type);
    if (goal && !goal.isTentative)
      successors.set(
        field,
        type ? { ...field, name: goal.name, type } : created({ ...goal, required: field.required }),
      );
    else if (goal || !(retired.has(field.name) || taken.has(fold(field)))) successors.set(field, field);
  }

  const identities = new Map(
    [...successors].flatMap(([was, { name }]) => identityOf(name, table.identities.get(was.name))),
  );
  for (const { name, identity } of wanted) if (identity) identities.set(name, identity);
  const isRecordField = ({ name }: Field): number => Number(identities.get(name)?.startsWith('#') ?? false);
  const fields = [...successors.values(), ...added.map(created)].sort((a, b) => isRecordField(a) - isRecordField(b));
  return { fields, identities, successors };
}

const identityOf = (name: string, identity?: string): [string, string][] => (identity ? [[name, identity]] : []);

/** Pairs fields by what they stand for, and the rest by name. */
function matchesOf({ fields, identities }: Evolving, wanted: Wanted[]): Map<Field, Wanted> {
  const matches = new Map<Field, Wanted>();
  const pair = (
    ofField: (field: Field) => string | undefined,
    ofWanted: (each: Wanted) => string | undefined,
  ): void => {
    const matched = new Set(matches.values());
    const open = new Map(wanted.filter((each) => !matched.has(each)).map((each) => [ofWanted(each), each]));
    open.delete(undefined);
    for (const field of fields) {
      const match = matches.has(field) ? undefined : open.get(ofField(field));
      // A key keeps its field, whatever becomes of the source's columns.
      if (!match || !match.required !== !field.required) continue;
      matches.set(field, match);
      open.delete(ofField(field));
    }
  };
  pair(
    ({ name, required }) => (required ? undefined : identities.get(name)),
    ({ identity }) => identity,
  );
  pair(fold, fold);
  return matches;
}

export function schemaWith(fields: Field[], key: string[], id: number): Schema {
  const keyFields = fields.filter(({ name }) => key.includes(name));
  // The format allows no floating-point identifier.
  const identifiers = keyFields.some(({ type }) => type.type === 'float') ? [] : keyFields.map((field) => field.id!);
  return { type: 'struct', 'schema-id': id, 'identifier-field-ids': identifiers, fields: fields.map(nestedFieldOf) };
}
