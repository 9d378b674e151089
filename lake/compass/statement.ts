import type { DuckDBConnection, DuckDBPreparedStatement } from '@duckdb/node-api';
import { parse, stringify } from 'lossless-json';
import { QueryFault } from './dialect/tokens.js';
import type { Translation } from './dialect/translate.js';
import { childrenOf, type Node } from './tree.js';

const CREATE = 'CREATE TABLE result AS ';
const TEXT = '(VARCHAR|STRING_LITERAL|"NULL")';
const PLUS_OF_TEXTS = new RegExp(String.raw`['"]\+\(${TEXT}, ${TEXT}\)['"]`);

type Parsed = Node & { error_type?: string; error_message?: string; position?: string };

/** DuckDB's parser gives a tree for SELECT and for no other statement. */
export async function parsed(
  connection: DuckDBConnection,
  translation: Translation,
): Promise<{ tree: Node; select: Node }> {
  const tree = await treeOf(connection, translation.text);
  const { error_type, error_message = '', position, statements = [] } = tree;
  if (error_type === 'parser')
    throw position ? new QueryFault(error_message, translation.origin(Number(position))) : new Error(error_message);
  if (!statements[0] || statements.length > 1) throw new Error('Compass runs one SELECT statement and nothing else');
  return { tree, select: statements[0].node };
}

/**
 * The statement that fills the table `result`. In Compass `+` also joins text. Only DuckDB knows the types, so each
 * `+` that it refuses for having text on both sides becomes `||`. Macros with typed overloads would not do: they take
 * the type of an aggregate for text.
 */
export async function prepared(
  connection: DuckDBConnection,
  tree: Node,
  maxRows?: number,
): Promise<DuckDBPreparedStatement> {
  let select = `SELECT * FROM (${await textOf(connection, tree)}) ${maxRows ? `LIMIT ${maxRows}` : ''}`;
  for (;;) {
    try {
      // Only a single statement can be prepared, so nothing in `select` can start another.
      return await connection.prepare(CREATE + select);
    } catch (error) {
      const { message, position } = faultOf(error as Error);
      const located = PLUS_OF_TEXTS.test(message) && (await treeOf(connection, select));
      if (!located || !joinTexts(located, Number(position) - CREATE.length)) throw error;
      select = await textOf(connection, located);
    }
  }
}

/** Changes the `+` at that place, and its copies in the same SELECT, which GROUP BY must find equal. */
function joinTexts(tree: Node, location: number): boolean {
  const sumsIn = (node: Node, select: Node): { sum: Node; select: Node }[] => [
    ...(node.function_name === '+' ? [{ sum: node, select }] : []),
    ...childrenOf(node).flatMap((child) => sumsIn(child, node.select_list ? node : select)),
  ];
  const shapeOf = (node: Node): string | undefined =>
    stringify(node, (key, value) => (key === 'query_location' || key === 'alias' ? undefined : value))?.toLowerCase();
  const sums = sumsIn(tree, tree);
  const refused = sums.find(({ sum }) => String(sum.query_location) === String(location));
  if (!refused) return false;
  const shape = shapeOf(refused.sum);
  const copies = sums.filter(({ sum, select }) => select === refused.select && shapeOf(sum) === shape);
  for (const { sum } of copies) sum.function_name = '||';
  return true;
}

/** DuckDB is set to give its errors as JSON. Other errors are the lake's own. */
export function faultOf({ message }: Error): { message: string; position?: string } {
  const json = /^(?:[\w ]+: )?(\{"exception_type".*\})$/s.exec(message)?.[1];
  if (!json) return { message };
  const { exception_type, exception_message, position } = JSON.parse(json) as Record<string, string>;
  return { message: `${exception_type} Error: ${exception_message}`, position };
}

async function treeOf(connection: DuckDBConnection, sql: string): Promise<Parsed> {
  return parse(await call(connection, 'json_serialize_sql', sql)) as Parsed;
}

function textOf(connection: DuckDBConnection, tree: Node): Promise<string> {
  return call(connection, 'json_deserialize_sql', stringify(tree) ?? '');
}

async function call(connection: DuckDBConnection, name: string, argument: string): Promise<string> {
  const reader = await connection.runAndReadAll(`SELECT ${name}($1::VARCHAR)`, [argument]);
  return reader.value(0, 0) as string;
}
