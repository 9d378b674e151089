import type { Database } from 'better-sqlite3';
import type { ListedTable } from '../../../kit/selection.js';
import { OWN_TABLE, prefixesIn } from '../../../kit/triggers/names.js';
import { quoteName } from '../connection/index.js';

export interface Listed extends ListedTable {
  virtual: boolean;
  isView: boolean;
  hasRowid: boolean;
  /** The statement that would make it. */
  sql: string;
  /** The application has triggers of its own on it. */
  hasOtherTriggers: boolean;
}

export interface ColumnInfo {
  name: string;
  type: string;
  notnull: bigint;
  dflt_value: string | null;
  pk: bigint;
}

export interface Index {
  unique: boolean;
  rowid?: boolean;
  /** The condition of a partial index. */
  where?: string;
  /** `column` is absent where `sql` is an expression. */
  terms: { column?: string; sql: string; collation: string }[];
}

const TOKEN =
  /'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]|--.*|\/\*[^]*?(?:\*\/|$)|[\w$\u0080-\uffff]+|[^]/g;

export function listTables(db: Database, withReferences: boolean): Listed[] {
  const rows = db
    .prepare<[], { name: string; type: string; wr: bigint }>(
      `SELECT name, type, wr FROM pragma_table_list WHERE schema = 'main' AND type IN ('table', 'virtual', 'view') ORDER BY name`,
    )
    .all()
    .filter(({ name }) => !name.startsWith('sqlite_') && !OWN_TABLE.test(name));
  // A foreign key may spell its table in another case.
  const parents = db.prepare<[string], { schema: string; name: string }>(
    `SELECT '' AS schema, parent.name FROM pragma_foreign_key_list(?) AS link, pragma_table_list(link."table") AS parent`,
  );
  const pairs = (sql: string): Map<string, string> => new Map(db.prepare<[], [string, string]>(sql).raw().all());
  const statements = pairs(`SELECT name, sql FROM sqlite_schema WHERE type = 'table'`);
  const triggers = [...pairs(`SELECT name, tbl_name FROM sqlite_schema WHERE type = 'trigger'`)];
  const triggered = new Set(triggers.flatMap(([name, on]) => (prefixesIn([name]).length > 0 ? [] : on.toLowerCase())));
  return rows.map(({ name, type, wr }) => ({
    schema: '',
    name,
    virtual: type === 'virtual',
    isView: type === 'view',
    onlyByName: type !== 'table',
    hasRowid: wr === 0n,
    sql: statements.get(name) ?? '',
    hasOtherTriggers: triggered.has(name.toLowerCase()),
    references: withReferences ? parents.all(name) : [],
  }));
}

export function columnsOf(db: Database, table: string): ColumnInfo[] {
  return db.prepare<[string], ColumnInfo>('SELECT * FROM pragma_table_xinfo(?)').all(table);
}

/** The rowid counts as a unique index, under the name of the column that stands for it if there is one. */
export function indexesOf(db: Database, table: Listed, columns: ColumnInfo[]): Index[] {
  const listed = db
    .prepare<[string], { name: string; unique: bigint; origin: string; sql: string | null }>(
      `SELECT list.name, list."unique", origin, (SELECT sql FROM sqlite_schema WHERE name = list.name) AS sql
       FROM pragma_index_list(?) AS list ORDER BY origin <> 'pk', list.name`,
    )
    .all(table.name);
  const termsOf = db.prepare<[string], { name: string | null; coll: string }>(
    'SELECT name, coll FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno',
  );
  const indexes = listed.map(({ name, unique, sql }): Index => {
    const { expressions, where } = parseIndex(sql ?? '');
    const terms = termsOf.all(name).map(({ name: column, coll: collation }, place) => ({
      ...(column === null ? { sql: expressions[place]! } : { column, sql: quoteName(column) }),
      collation,
    }));
    return { unique: unique === 1n, where, terms };
  });
  const alias = listed.some(({ origin }) => origin === 'pk') ? undefined : columns.find(({ pk }) => pk > 0n)?.name;
  const rowid =
    alias ?? ['rowid', '_rowid_', 'oid'].find((word) => !columns.some(({ name }) => name.toLowerCase() === word));
  if (!table.hasRowid || !rowid) return indexes;
  return [
    { unique: true, rowid: true, terms: [{ column: rowid, sql: quoteName(rowid), collation: 'BINARY' }] },
    ...indexes,
  ];
}

export function hasAutoincrement({ sql }: Listed): boolean {
  return sql.match(TOKEN)?.some((token) => token.toUpperCase() === 'AUTOINCREMENT') ?? false;
}

/** The columns that an expression may mean. */
export function mentionedIn(sql: string, columns: ColumnInfo[]): ColumnInfo[] {
  const unquoted = (token: string): string =>
    /^["`[]/.test(token) ? token.slice(1, -1).replaceAll(token[0]!.repeat(2), token[0]!) : token;
  const words = new Set(sql.match(TOKEN)?.map((token) => unquoted(token).toLowerCase()));
  return columns.filter(({ name }) => words.has(name.toLowerCase()));
}

/** SQLite tells an index's expressions and condition only as the statement that made it. */
function parseIndex(sql: string): { expressions: string[]; where?: string } {
  const tokens = (sql.match(TOKEN) ?? []).map((token) => (/^(--|\/\*)/.test(token) ? ' ' : token));
  const terms = [''];
  let place = tokens.indexOf('(') + 1;
  for (let depth = 1; place < tokens.length; place++) {
    const token = tokens[place]!;
    depth += Number(token === '(') - Number(token === ')');
    if (depth === 0) break;
    if (depth === 1 && token === ',') terms.push('');
    else terms[terms.length - 1] += token;
  }
  return {
    expressions: terms.map((term) => term.replace(/\b(ASC|DESC)\s*$/i, '')),
    where: /^\s*WHERE\b([^]*)/i.exec(tokens.slice(place + 1).join(''))?.[1],
  };
}
