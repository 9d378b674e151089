import type { ListedTable } from '../../../kit/selection.js';
import { OWN_TABLE } from '../../../kit/triggers/names.js';
import { qualifiedName, type TableName } from '../../../model/table-names.js';
import { type MysqlSession, quoteName } from '../connection/index.js';

export interface Listed extends ListedTable {
  /** Null for a view. */
  engine: string | null;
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
  columns: { name: string; type: string; nullable: boolean }[];
  /** The primary key comes first. A column is null where the index holds an expression. */
  indexes: { name: string; unique: boolean; columns: (string | null)[] }[];
  /** The foreign keys through which a change of a parent changes this table. */
  cascades: ForeignKey[];
}

const SYSTEM_SCHEMAS = ['mysql', 'information_schema', 'performance_schema', 'sys'];

export function sqlName({ schema, name }: TableName): string {
  return `${quoteName(schema)}.${quoteName(name)}`;
}

export function cascades(rule: string): boolean {
  return rule === 'CASCADE' || rule === 'SET NULL';
}

/** Lists the tables of `schema`, or of every database if it is undefined. */
export async function listTables(
  session: MysqlSession,
  schema: string | undefined,
  withReferences: boolean,
): Promise<Listed[]> {
  const within = schema === undefined ? 'NOT IN (?)' : '= ?';
  const values = [schema ?? SYSTEM_SCHEMAS];
  const rows = await session.query<[string, string, string | null]>(
    `SELECT table_schema, table_name, engine FROM information_schema.tables
     WHERE table_schema ${within} AND table_type <> 'SEQUENCE' ORDER BY 1, 2`,
    values,
  );
  const tables = new Map<string, Listed>();
  for (const [schema, name, engine] of rows.filter((row) => !OWN_TABLE.test(row[1]))) {
    tables.set(qualifiedName({ schema, name }), { schema, name, engine, onlyByName: engine === null, references: [] });
  }
  const links = await (withReferences
    ? session.query<[string, string, string, string]>(
        `SELECT constraint_schema, table_name, unique_constraint_schema, referenced_table_name
         FROM information_schema.referential_constraints WHERE constraint_schema ${within}`,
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

  const columns = await read<[string, string, string]>(
    'column_name, column_type, is_nullable',
    'columns',
    'ordinal_position',
  );
  for (const [table, name, type, nullable] of columns) table.columns.push({ name, type, nullable: nullable === 'YES' });

  const order = `index_name <> 'PRIMARY', index_name, seq_in_index`;
  const terms = await read<[string, string, string | null]>('index_name, non_unique, column_name', 'statistics', order);
  for (const [{ indexes }, name, repeats, column] of terms) {
    if (indexes.at(-1)?.name !== name) indexes.push({ name, unique: repeats === '0', columns: [] });
    indexes.at(-1)!.columns.push(column);
  }

  const rules = await read<[string, string, string, string, string]>(
    'constraint_name, unique_constraint_schema, referenced_table_name, delete_rule, update_rule',
    'referential_constraints',
    'constraint_name',
  );
  const byName = new Map<string, ForeignKey>();
  for (const [child, constraint, parentSchema, name, onDelete, onUpdate] of rules) {
    if (!cascades(onDelete) && !cascades(onUpdate)) continue;
    child.cascades.push({ child, parent: { schema: parentSchema, name }, columns: [], onDelete, onUpdate });
    byName.set(`${child.name}\0${constraint}`, child.cascades.at(-1)!);
  }
  if (byName.size > 0) {
    const pairs = await read<[string, string, string | null]>(
      'constraint_name, column_name, referenced_column_name',
      'key_column_usage',
      'ordinal_position',
    );
    for (const [child, constraint, column, target] of pairs) {
      if (target !== null) byName.get(`${child.name}\0${constraint}`)?.columns.push([column, target]);
    }
  }
  return [...tables.values()];
}
