/** The fields of DuckDB's syntax tree that matter here. Which of them a node has depends on its type. */
export interface Node {
  statements?: { node: Node }[];
  type?: unknown;
  class?: string;
  alias?: string;
  schema_name?: string;
  table_name?: string;
  schema?: string;
  function_name?: string;
  query_location?: { toString(): string };
  function?: Node;
  children?: Node[];
  value?: { value?: unknown };
  cte_name?: string;
  cte_map?: { map: { key: string; value: Node }[] };
  select_list?: Node[];
  from_table?: Node;
  group_expressions?: Node[];
  aggregate_handling?: string;
  modifiers?: Node[];
  limit?: Node;
  left?: Node;
  right?: Node;
  ref_type?: string;
  relation_name?: string;
  columns?: boolean;
  qualified_exclude_list?: { table: string; column: string }[];
  column_names?: string[];
}

export function columnNode(...names: string[]): Node {
  return { class: 'COLUMN_REF', type: 'COLUMN_REF', column_names: names };
}

/** Turns a node into another in place. */
export function replace(node: Node, by: Node, keeping: (keyof Node | 'sample' | 'column_name_alias')[]): void {
  for (const field of Object.keys(node))
    if (!keeping.some((kept) => kept === field)) Reflect.deleteProperty(node, field);
  Object.assign(node, by);
}

export function joinedTables(table?: Node): Node[] {
  if (table?.type === 'JOIN') return [...joinedTables(table.left), ...joinedTables(table.right)];
  return table ? [table] : [];
}

export function childrenOf(node: Node): Node[] {
  return Object.values(node).filter((child: unknown): child is Node => typeof child === 'object' && child !== null);
}

export function descendants(node: Node): Node[] {
  return [node, ...childrenOf(node).flatMap(descendants)];
}
