import { basename, dirname } from 'node:path';
import Database from 'better-sqlite3';
import { bracketed, type Catalog, type Described, invalidQuery } from '../../../kit/database/compared-tables.js';
import { directoryInstance } from '../../../kit/directory-instance.js';
import type { ListedTable } from '../../../kit/selection.js';
import { Stalled } from '../../../model/errors.js';
import type { TableChoice } from '../../../model/table-names.js';
import { quoteName, type SqliteFile } from '../connection/index.js';
import { columnsOf, listTables } from '../triggers/catalog.js';
import { columnOf } from '../triggers/values.js';

export async function catalogOf(
  file: SqliteFile,
  choice: TableChoice,
  signal: AbortSignal,
): Promise<Catalog<ListedTable>> {
  const { path } = file;
  const related = choice.tables.some((entry) => entry.includeRelated);
  return {
    database: `sqlite:${basename(path)}`,
    server: path,
    instance: directoryInstance(dirname(path)),
    listing: await file.run((db) => listTables(db, related), signal),
    searchPath: [''],
    keyType: { engine: 'sqlite', type: 'TEXT' },
    describe: ({ name }) => file.run((db) => describe(db, name), signal),
    describeQuery: (query) => file.run((db) => describeQuery(db, query), signal),
  };
}

/** Preparing reads no row, so the message quotes none. The driver throws a `RangeError` for a second statement. */
function isMistake(error: unknown): error is Error {
  return (
    error instanceof RangeError || (error instanceof Database.SqliteError && error.code.startsWith('SQLITE_ERROR'))
  );
}

function resultColumns(statement: Database.Statement): Described['columns'] {
  return statement.columns().map(({ name, type }) => columnOf({ name, type: type ?? '' }));
}

function describe(db: Database.Database, name: string): Described {
  const from = `main.${quoteName(name)}`;
  try {
    const inKey = columnsOf(db, name).filter(({ pk }) => pk > 0n);
    const primaryKey = inKey.sort((a, b) => Number(a.pk - b.pk)).map((column) => column.name);
    return { columns: resultColumns(db.prepare(`SELECT * FROM ${from}`)), primaryKey, from };
  } catch (error) {
    throw isMistake(error) ? new Stalled('QueryFailed', `${name} cannot be read: ${error.message}.`) : error;
  }
}

function describeQuery(db: Database.Database, query: string): Described['columns'] {
  try {
    // A text that passes alone cannot break out of brackets. Alone, it also shows names that are repeated.
    const alone = db.prepare(query);
    db.prepare(`SELECT * FROM ${bracketed(query)}`);
    return resultColumns(alone);
  } catch (error) {
    throw isMistake(error) ? invalidQuery(error.message) : error;
  }
}
