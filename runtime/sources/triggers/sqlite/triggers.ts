import { quoteName } from '../../../connections/sqlite.js';
import type { SourceColumn, SourceTable } from '../../source.js';
import { isTime } from '../cursor.js';
import type { Trigger } from '../dialect.js';
import { digest, floorName, tableId } from '../names.js';
import { type ColumnInfo, type Index, mentionedIn } from './catalog.js';
import { loggedKey } from './values.js';

export interface Shape {
  name: string;
  table: SourceTable;
  columns: ColumnInfo[];
  indexes: Index[];
  cursor?: SourceColumn;
}

export function logging(prefix: string, id: string, key: string, from = ''): string {
  return `INSERT INTO ${prefix}_log (table_id, row_key) SELECT '${id}', ${key} ${from}`;
}

/** They run inside the application's own SQLite, so they use nothing that an old or lean build lacks. */
export function triggersOf(prefix: string, shape: Shape): Trigger[] {
  const { name, table, cursor } = shape;
  const keyOf = (row: string): string => loggedKey(table.key.map((column) => `${row}.${quoteName(column)}`));
  const log = (row: string, from?: string): string => logging(prefix, tableId(table), keyOf(row), from);
  const rekeyed = `${keyOf('OLD')} <> ${keyOf('NEW')}`;

  let [inserted, updated] = ['', ''];
  if (cursor) {
    const [before, after] = ['OLD', 'NEW'].map((row) => `${row}.${quoteName(cursor.name)}`);
    const floor = `(SELECT value FROM ${prefix}_state WHERE name = '${floorName(table, cursor.name)}')`;
    const swept = `${after} > ${floor}${isTime(cursor) ? ` AND ${after} <= datetime('now', '+1 day')` : ''}`;
    inserted = `WHERE NOT coalesce(${swept}, 0)`;
    updated = `WHERE NOT coalesce(${swept} AND ${after} > ${before}, 0) OR ${rekeyed}`;
  }
  // REPLACE deletes the rows in its way without firing their triggers, so those are logged beforehand.
  const rivals = shape.indexes
    .filter(
      ({ unique, rowid, terms }) => unique && !(rowid && table.key.every((column) => column === terms[0]!.column)),
    )
    .map((index) => rivalsIn(index, shape));
  const events = {
    'BEFORE INSERT': rivals.map((from) => log(quoteName(name), from)),
    'BEFORE UPDATE': rivals.map((from) =>
      log(quoteName(name), `${from} AND ${keyOf(quoteName(name))} <> ${keyOf('OLD')}`),
    ),
    'AFTER INSERT': [log('NEW', inserted)],
    'AFTER UPDATE': [log('OLD', `WHERE ${rekeyed}`), log('NEW', updated)],
    'AFTER DELETE': [log('OLD')],
  };
  return Object.entries(events).flatMap(([event, statements]) => {
    if (statements.length === 0) return [];
    const definition = `${event} ON ${quoteName(name)} BEGIN\n  ${statements.join(';\n  ')};\nEND`;
    const trigger = `${prefix}_${digest(definition)}`;
    return { name: trigger, on: name, create: [`CREATE TRIGGER ${trigger} ${definition}`] };
  });
}

/** The rows that hold the place in `index` which the new row wants. */
function rivalsIn({ terms, where }: Index, { name, columns }: Shape): string {
  const incoming = (column: string): string => {
    const { notnull, dflt_value: fallback } = columns.find((candidate) => candidate.name === column) ?? {};
    // REPLACE also puts the default in place of a NULL.
    return notnull && fallback && /^['\d-]/.test(fallback)
      ? `coalesce(NEW.${quoteName(column)}, ${fallback})`
      : `NEW.${quoteName(column)}`;
  };
  const equal = terms.map(({ column, sql, collation }) => {
    const row = mentionedIn(sql, columns).map((each) => `${incoming(each.name)} AS ${quoteName(each.name)}`);
    const wanted = column === undefined ? `(SELECT ${sql} FROM (SELECT ${row.join(', ') || 1}))` : incoming(column);
    return `(${sql}) = ${wanted} COLLATE ${quoteName(collation)}`;
  });
  return `FROM ${quoteName(name)} WHERE ${[...equal, ...(where ? [`(${where})`] : [])].join(' AND ')}`;
}
