import { unescape } from 'node:querystring';
import type { HttpList } from '../../../../crds/index.js';
import { textOf } from '../../../formats/decode/json-scan.js';
import { readValue } from '../../../formats/reading/types.js';
import { DERIVED_KEY } from '../../../kit/snapshots/declarations.js';
import { digest } from '../../../model/digest.js';
import { Stalled } from '../../../model/errors.js';
import { MAX_COLUMNS } from '../../../model/limits.js';
import type { Column } from '../../../model/schema.js';
import type { SourceTable, ValueRows } from '../../../model/source.js';
import type { Fields } from './page.js';

/** What OData says about a record. It is no part of the record, and may differ from one reply to the next. */
const ANNOTATION = /@odata\.|^(@etag|@context|@removed|__metadata)$/;

/** A list as a table with the columns that its manifest names, and then those that it had `before`. */
export function tableOf(list: HttpList, server: string, before?: SourceTable): SourceTable {
  const { name, path, key = [], columns = [] } = list;
  const [place, query] = path.split('?');
  const origin = `http:${place}${query ? `?${digest(query)}` : ''}`;
  const declared = (column: string): Column =>
    columns.find((each) => each.name === column) ?? { name: column, type: 'any' };
  const earlier = before?.origin === origin ? before.columns.slice(before.derivesKey ? 1 : 0) : [];
  const named = [...new Set([...key, ...[...columns, ...earlier].map((column) => column.name)])].map(declared);
  const table = { name, object: name, origin, server, open: true };
  if (key.length > 0) return { ...table, columns: named, key, compared: 'Pages' };
  const derived: Column = { name: DERIVED_KEY, type: 'text' };
  return { ...table, columns: [derived, ...named], key: [DERIVED_KEY], compared: 'AtOnce', derivesKey: true };
}

/** The same table, unless the records have fields that it lacks. */
export function widened(table: SourceTable, records: Fields[]): SourceTable {
  const known = new Set(table.columns.slice(table.derivesKey ? 1 : 0).map(({ name }) => name));
  const added = new Set<string>();
  for (const record of records)
    for (const name of record.keys()) if (!known.has(name) && !ANNOTATION.test(name)) added.add(name);
  if (added.size === 0) return table;
  if (added.has('') || known.size + added.size > MAX_COLUMNS)
    throw new Stalled(
      'NoRecords',
      `The records of ${table.name} have a field without a name, or more than ${MAX_COLUMNS} fields. Check records.`,
    );
  return { ...table, columns: [...table.columns, ...[...added].map((name): Column => ({ name, type: 'any' }))] };
}

export function rowsOf(table: SourceTable, records: Fields[]): ValueRows {
  const columns = table.columns.slice(table.derivesKey ? 1 : 0);
  const rows = records.map((record) => columns.map((column) => cellOf(record.get(column.name), column, table)));
  return {
    format: 'values',
    table,
    count: rows.length,
    rows,
    deletes: records.flatMap((record, at) => (record.has('@removed') ? at : [])),
  };
}

/** A value that does not fit its declared type is published as it came. */
function cellOf(json: string | undefined, column: Column, table: SourceTable): string | null {
  if (json === undefined || json === 'null') return null;
  // Valid JSON has line breaks only between its tokens.
  if (column.type === 'any') return json.replace(/[\r\n]\s*/g, '');
  const text = textOf(json);
  if (!text.isWellFormed())
    throw new Stalled(
      'InvalidText',
      `A record of ${table.name} has half of a character in ${column.name}. Correct it, or declare that column as any.`,
    );
  const cell = readValue(text, column);
  return cell === undefined ? text : cell;
}

/**
 * An entry of an OData delta as a whole record, or as a key with `@removed`. Undefined if it is neither: a service may
 * send only the fields that changed, or a change to something else.
 */
export function fromDelta(entry: Fields, { columns, key }: SourceTable): Fields | undefined {
  const context = textOf(entry.get('@odata.context') ?? entry.get('@context') ?? '');
  const isMarked = entry.has('@removed') || entry.has('@odata.removed');
  if (!isMarked && !context.endsWith('$deletedEntity'))
    return columns.every(({ name }) => entry.has(name)) ? entry : undefined;
  if (isMarked && key.every((name) => entry.has(name)))
    return new Map([...key.map((name) => [name, entry.get(name)!] as const), ['@removed', '{}']]);
  const id = textOf(entry.get('@odata.id') ?? entry.get('@id') ?? entry.get('id') ?? '');
  const [, quoted, bare] = /^[^(]*\((?:'((?:[^']|'')*)'|([-\w]+))\)$/.exec(unescape(id)) ?? [];
  const text = quoted?.replaceAll("''", "'") ?? bare;
  if (key.length > 1 || text === undefined) return undefined;
  return new Map([
    [key[0]!, /^-?\d+$/.test(bare ?? '') ? text : JSON.stringify(text)],
    ['@removed', '{}'],
  ]);
}
