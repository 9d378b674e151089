import type { ListedTable } from '../../../kit/selection.js';
import { OWN_TABLE } from '../../../kit/triggers/names.js';
import { Transient } from '../../../model/errors.js';
import { groupBy } from '../../../model/lists.js';
import { qualifiedName, type TableName } from '../../../model/table-names.js';
import { type MysqlSession, quoteName } from '../connection/index.js';

export interface Listed extends ListedTable {
  /** Null for a view. */
  engine: string | null;
  /** MariaDB keeps the history of its rows in it. */
  isVersioned: boolean;
}

export interface ForeignKey {
  child: Described;
  parent: TableName;
  /** Each of the child's columns with the parent's that it refers to. */
  columns: [string, string][];
  onDelete: string;
  onUpdate: string;
}

export interface Described extends TableName {
  /** The second in which it was created or last altered. */
  alteredAt?: number;
  columns: { name: string; type: string; nullable: boolean; charset: string | null; isVirtual: boolean }[];
  /** The primary key comes first. A column is null where the index holds an expression. */
  indexes: { name: string; unique: boolean; isHash: boolean; columns: (string | null)[] }[];
  /** The foreign keys through which a change of a parent changes this table. */
  cascades: ForeignKey[];
}

const FOREIGN_KEY =
  /^ {2}CONSTRAINT `((?:[^`]|``)+)` FOREIGN KEY .*\)(?: ON DELETE ([A-Z ]+?))?(?: ON UPDATE ([A-Z ]+))?,?$/gm;
const SYSTEM_SCHEMAS = ['mysql', 'information_schema', 'performance_schema', 'sys'];

export function sqlName({ schema, name }: TableName): string {
  return `${quoteName(schema)}.${quoteName(name)}`;
}

export function cascades(rule: string): boolean {
  return rule === 'CASCADE' || rule === 'SET NULL';
}

/** The tables whose deletes or updates may cascade into `target`. It is among them if it refers to itself. */
export function ancestorsOf(target: Described, tables: Map<string, Described>): Set<Described> {
  const parents = (table: Described): Described[] =>
    table.cascades.map(({ parent }) => tables.get(qualifiedName(parent))!);
  const ancestors = new Set(parents(target));
  for (const table of ancestors) for (const parent of parents(table)) ancestors.add(parent);
  return ancestors;
}

/** Lists the tables of `schema`, or of every database if it is undefined. */
export async function listTables(
  session: MysqlSession,
  schema: string | undefined,
  withReferences: boolean,
): Promise<Listed[]> {
  const within = schema === undefined ? 'NOT IN (?)' : '= ?';
  const values = [schema ?? SYSTEM_SCHEMAS];
  const rows = await session.query<[string, string, string | null, string]>(
    `SELECT table_schema, table_name, engine, table_type FROM information_schema.tables
     WHERE table_schema ${within} AND table_type <> 'SEQUENCE' ORDER BY 1, 2`,
    values,
  );
  const tables = new Map<string, Listed>();
  for (const [schema, name, engine, type] of rows.filter((row) => !OWN_TABLE.test(row[1]))) {
    const kind = { engine, isVersioned: type === 'SYSTEM VERSIONED', onlyByName: engine === null };
    tables.set(qualifiedName({ schema, name }), { schema, name, ...kind, references: [] });
  }
  const links = await (withReferences
    ? session.query<[string, string, string, string]>(
        `SELECT table_schema, table_name, referenced_table_schema, referenced_table_name
         FROM information_schema.key_column_usage
         WHERE table_schema ${within} AND referenced_table_name IS NOT NULL AND ordinal_position = 1`,
        values,
      )
    : []);
  for (const [schema, name, parentSchema, parent] of links) {
    tables.get(qualifiedName({ schema, name }))?.references!.push({ schema: parentSchema, name: parent });
  }
  return [...tables.values()];
}

/** These tables and all that cascade into them, by qualified name. One that we may not see has no columns. */
export async function describeTables(session: MysqlSession, names: TableName[]): Promise<Map<string, Described>> {
  const described = new Map<string, Described>();
  for (let wanted = names; wanted.length > 0;) {
    const { schema } = wanted[0]!;
    const here = wanted.filter((table) => table.schema === schema).map(({ name }) => name);
    const tables = await describeIn(session, schema, here);
    for (const table of tables) described.set(qualifiedName(table), table);
    const parents = tables.flatMap((table) => table.cascades.map(({ parent }) => parent));
    wanted = [...wanted, ...parents].filter((table) => !described.has(qualifiedName(table)));
  }
  return described;
}

async function describeIn(session: MysqlSession, schema: string, names: string[]): Promise<Described[]> {
  const tables = new Map(
    names.map((name): [string, Described] => [name, { schema, name, columns: [], indexes: [], cascades: [] }]),
  );
  // The server compares these names without regard to case, and so may tell of other tables too.
  const read = async <Row extends unknown[]>(
    what: string,
    view: string,
    order: string,
  ): Promise<[Described, ...Row][]> => {
    const home = view === 'referential_constraints' ? 'constraint_schema' : 'table_schema';
    const rows = await session.query<[string, ...Row]>(
      `SELECT table_name, ${what} FROM information_schema.${view} WHERE ${home} = ? AND table_name IN (?) ORDER BY ${order}`,
      [schema, names],
    );
    return rows.filter(([name]) => tables.has(name)).map(([name, ...row]) => [tables.get(name)!, ...row]);
  };

  // The times are read first, so that an ALTER TABLE during the other reads shows at the next survey.
  const times = await read<[string | null]>('UNIX_TIMESTAMP(create_time)', 'tables', 'table_name');
  for (const [table, time] of times) if (time !== null) table.alteredAt = Number(time);

  const columns = await read<[string, string, string, string | null, string]>(
    'column_name, column_type, is_nullable, character_set_name, extra',
    'columns',
    'ordinal_position',
  );
  for (const [table, name, type, nullable, charset, extra] of columns) {
    table.columns.push({ name, type, nullable: nullable === 'YES', charset, isVirtual: extra.includes('VIRTUAL') });
  }

  const terms = await read<[string, string, string, string | null]>(
    'index_name, non_unique, index_type, column_name',
    'statistics',
    `index_name <> 'PRIMARY', index_name, seq_in_index`,
  );
  for (const [{ indexes }, name, repeats, type, column] of terms) {
    if (indexes.at(-1)?.name !== name)
      indexes.push({ name, unique: repeats === '0', isHash: type === 'HASH', columns: [] });
    indexes.at(-1)!.columns.push(column);
  }

  const pairs = await read<[string, string, string | null, string, string]>(
    'constraint_name, column_name, referenced_column_name, referenced_table_schema, referenced_table_name',
    'key_column_usage',
    'constraint_name, ordinal_position',
  );
  const links = groupBy(
    pairs.filter(([, , , target]) => target !== null),
    ([child, constraint]) => `${child.name}\0${constraint}`,
  );
  const shown = await (links.size > 0
    ? read<[string, string, string]>('constraint_name, delete_rule, update_rule', 'referential_constraints', '1')
    : []);
  const rules = new Map(shown.map(([child, constraint, ...both]) => [`${child.name}\0${constraint}`, both]));
  for (const [id, parts] of links) {
    if (rules.has(id)) continue;
    const [child] = parts[0]!;
    // Rules that cannot be read are taken to cascade.
    rules.set(id, ['CASCADE', 'CASCADE']);
    for (const [constraint, ...both] of await definedRules(session, child))
      rules.set(`${child.name}\0${constraint}`, both);
  }
  for (const [id, [onDelete, onUpdate]] of rules) {
    const parts = links.get(id);
    if (!parts) continue;
    const [child, , , , parentSchema, name] = parts[0]!;
    if (!cascades(onDelete) && !cascades(onUpdate)) continue;
    const columns = parts.map(([, , column, target]): [string, string] => [column, target!]);
    child.cascades.push({ child, parent: { schema: parentSchema, name }, columns, onDelete, onUpdate });
  }
  return [...tables.values()];
}

/** MariaDB's catalog hides the rules of foreign keys from an account that may only read. The definition shows them. */
async function definedRules(session: MysqlSession, table: TableName): Promise<[string, string, string][]> {
  const [shown] = await session
    .query<[string, string]>(`SET STATEMENT sql_quote_show_create = 1 FOR SHOW CREATE TABLE ${sqlName(table)}`)
    .catch((error: unknown) => (error instanceof Transient ? Promise.reject(error) : []));
  return [...(shown?.[1] ?? '').matchAll(FOREIGN_KEY)].map(([, name, onDelete = 'RESTRICT', onUpdate = 'RESTRICT']) => [
    name!.replaceAll('``', '`'),
    onDelete,
    onUpdate,
  ]);
}
