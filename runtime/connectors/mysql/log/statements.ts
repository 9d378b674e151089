import type { TableName } from '../../../model/table-names.js';

// A statement in the log is never run, only sorted. Whatever is not known to leave rows alone is taken to change them.

export type Effect =
  /** Only the catalog may have changed, and no row of any table. */
  | { kind: 'Catalog' }
  /** These were altered, emptied, renamed or dropped. One without a name stands for its whole database. */
  | { kind: 'Tables'; tables: Partial<TableName>[] }
  /** Through triggers, views and functions, it may have written to any table. */
  | { kind: 'Writes' }
  | { kind: 'None' }
  /** It may also have altered any table. */
  | { kind: 'Unknown' };

/** The opening of a comment that the server runs, a comment, a string, a quoted name, a word, or any other sign. */
const TOKEN =
  /\/\*M?!\d*|\*\/|\/\*[^]*?\*\/|(?:#|--\s).*|((?:'[^'\\]*(?:\\[^][^'\\]*)*')+|(?:"[^"]*")+|(?:`[^`]*`)+|[\w$\x80-\uffff]+|\S)/g;

/** Only this much of a statement is looked at. */
const MOST_BYTES = 1 << 20;

const WRITES = /^(INSERT|REPLACE|UPDATE|DELETE)( (LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IGNORE|INTO|FROM))* /;
const JOINS = /^(UPDATE (?:(?! SET ).)*|DELETE (?:(?! WHERE ).)*) (,|JOIN|STRAIGHT_JOIN|USING) /;
const CALLS = /^(SELECT|DO|WITH|LOAD|CALL) /;
const OTHER_OBJECTS =
  'ALGORITHM|DEFINER|SQL|VIEW|TRIGGER|PROCEDURE|AGGREGATE|FUNCTION|PACKAGE|LIBRARY|EVENT|USER|ROLE|SERVER|SEQUENCE|' +
  'UNDO|TABLESPACE|LOGFILE|INSTANCE|RESOURCE|UNIQUE|FULLTEXT|SPATIAL|VECTOR|INDEX|JSON';
const ON_CATALOG = new RegExp(
  `^((CREATE( OR REPLACE)?|ALTER|DROP|RENAME) (${OTHER_OBJECTS})|(CREATE|ALTER) (DATABASE|SCHEMA)|GRANT|REVOKE|SET DEFAULT ROLE) `,
);
const ON_NOTHING =
  /^( $|(FLUSH|SET PASSWORD|INSTALL|UNINSTALL|DROP TEMPORARY|(ANALYZE|OPTIMIZE)( LOCAL| NO_WRITE_TO_BINLOG)? TABLES?) )/;
const CREATES_TABLE = /^CREATE( OR REPLACE)?( TEMPORARY)? TABLE /;
const ON_DATABASE = /^(DROP (DATABASE|SCHEMA)( IF EXISTS)?|CREATE OR REPLACE (DATABASE|SCHEMA)) /;
const ALTERS_TABLE = /^ALTER( ONLINE| IGNORE)* TABLE( IF EXISTS)? /;
const ON_EVERY_NAME = /^(DROP TABLES?|RENAME TABLES?|TRUNCATE|REPAIR) /;
const KEEPS_ROWS =
  /^((ADD( UNIQUE| FULLTEXT| SPATIAL)?|DROP|RENAME|ALTER) (INDEX|KEY)|ALGORITHM|LOCK|(EN|DIS)ABLE KEYS|ALTER( COLUMN)? \S+ (SET|DROP) DEFAULT) |^(COMMENT|AUTO_INCREMENT)( =)? \S+ $/;

/** Keywords in capitals, each followed by a space. Strings and quoted names become `?`. */
const outlineOf = (tokens: string[]): string =>
  `${tokens.map((token) => (/^['"`]/.test(token) ? '?' : token.toUpperCase())).join(' ')} `;

class Statement {
  readonly text: string;
  readonly tokens: string[];
  readonly outline: string;

  constructor(
    bytes: Buffer,
    private readonly database: string,
  ) {
    this.text = bytes.toString('utf8', 0, MOST_BYTES);
    const all = [...this.text.matchAll(TOKEN)].flatMap(([, token]) => token ?? []);
    const hasSettings = outlineOf(all.slice(0, 2)) === 'SET STATEMENT ';
    this.tokens = hasSettings ? all.slice(all.findIndex((token) => token.toUpperCase() === 'FOR') + 1) : all;
    this.outline = outlineOf(this.tokens);
  }

  /** The place of the token that follows `head`. */
  after(head: RegExp): number {
    return head.exec(this.outline)![0].split(' ').length - 1;
  }

  tableAt(at: number): Partial<TableName> {
    const [first, dot, second] = this.tokens.slice(at, at + 3);
    return dot === '.'
      ? { schema: nameOf(first), name: nameOf(second) }
      : { schema: this.database, name: nameOf(first) };
  }

  /** Each token that follows one for which `isBefore` holds, as the name of a table. */
  tablesAfter(isBefore: (token: string) => boolean): Effect {
    const places = this.tokens.flatMap((token, at) => (isBefore(token.toUpperCase()) ? at + 1 : []));
    return { kind: 'Tables', tables: places.filter((at) => at < this.tokens.length).map((at) => this.tableAt(at)) };
  }
}

/** `database` is the session's default. */
export function effectOf(bytes: Buffer, database: string): Effect {
  const statement = new Statement(bytes, database);
  const { outline, tokens } = statement;
  if (ON_CATALOG.test(outline)) return { kind: 'Catalog' };
  if (WRITES.test(outline)) {
    // Managed servers keep a heartbeat in the database `mysql`, whose tables can have no triggers.
    const isOwn = statement.tableAt(statement.after(WRITES)).schema === 'mysql' && !JOINS.test(outline);
    return { kind: isOwn ? 'None' : 'Writes' };
  }
  if (bytes.length > MOST_BYTES) return { kind: 'Unknown' };
  if (ON_NOTHING.test(outline)) return { kind: 'None' };
  if (CREATES_TABLE.test(outline)) {
    const replaces = outline.startsWith('CREATE OR REPLACE TABLE ');
    if (outline.includes(' SELECT ')) return { kind: replaces ? 'Unknown' : 'Writes' };
    return replaces
      ? { kind: 'Tables', tables: [statement.tableAt(statement.after(CREATES_TABLE))] }
      : { kind: 'Catalog' };
  }
  if (ON_DATABASE.test(outline))
    return { kind: 'Tables', tables: [{ schema: nameOf(tokens[statement.after(ON_DATABASE)]) }] };
  if (ON_EVERY_NAME.test(outline)) return statement.tablesAfter((token) => token !== '.');
  if (ALTERS_TABLE.test(outline)) return effectOfAlter(statement);
  return { kind: CALLS.test(outline) ? 'Writes' : 'Unknown' };
}

function effectOfAlter(statement: Statement): Effect {
  const { text, tokens, outline } = statement;
  const name = statement.after(ALTERS_TABLE);
  const clauses = topLevel(outlineOf(tokens.slice(name + (tokens[name + 1] === '.' ? 3 : 1))));
  // Where a string ends depends on the session's character set and sql_mode, unless it is this plain.
  const isPlain = !/[\\\uFFFD]/.test(text) && !outline.includes(' IGNORE ');
  if (isPlain && clauses.every((clause) => KEEPS_ROWS.test(clause))) return { kind: 'Catalog' };
  // EXCHANGE PARTITION and CONVERT name a second table.
  return statement.tablesAfter((token) => token === 'TABLE' || token === 'EXISTS');
}

/** The statement is in its client's character set, so a name beyond ASCII may be any. */
function nameOf(token = ''): string | undefined {
  if (/[^ -~]/.test(token)) return undefined;
  const [quote] = token;
  return quote === '`' || quote === '"' ? token.slice(1, -1).replaceAll(quote + quote, quote) : token;
}

function topLevel(outline: string): string[] {
  const clauses = [''];
  let depth = 0;
  for (const word of outline.trimEnd().split(' ')) {
    depth += Number(word === '(') - Number(word === ')');
    if (word === ',' && depth === 0) clauses.push('');
    else clauses.push(`${clauses.pop()}${word} `);
  }
  return clauses;
}

/** A name that could not be read may be any that is not plain ASCII. */
export function mayName(named: Partial<TableName>, table: TableName): boolean {
  const fits = (part: keyof TableName): boolean =>
    !(part in named) ||
    (named[part] === undefined ? /[^ -~]/.test(table[part]) : named[part].toLowerCase() === table[part].toLowerCase());
  return fits('schema') && fits('name');
}
