import { folded } from './sql.js';

const VIEWS = ['current', 'includeDeleted', 'allVariations'] as const;
export const LAST_MODIFIED = 'lastModified()';

/** One way in which a query reads an object. */
export interface Reference {
  object: string;
  view: (typeof VIEWS)[number];
  /** Whether the view needs the column that stands for `infor.lastModified()`. */
  dated: boolean;
}

/** The fields of DuckDB's syntax tree that matter here. Which of them a node has depends on its type. */
export interface Node {
  type?: unknown;
  class?: string;
  alias?: string;
  schema_name?: string;
  table_name?: string;
  schema?: string;
  function_name?: string;
  function?: Node;
  children?: Node[];
  value?: { value?: unknown };
  cte_name?: string;
  cte_map?: { map: { key: string; value: Node }[] };
  from_table?: Node;
  left?: Node;
  right?: Node;
  relation_name?: string;
  exclude_list?: string[];
  column_names?: string[];
}

interface Scope {
  /** Names that `WITH` has defined. */
  defined: string[];
  /** Aliases of the lake objects in the nearest `FROM`. */
  aliases: string[];
}

const GENERATORS = ['range', 'generate_series', 'unnest'];
const FORBIDDEN = /^(current_setting|getenv|getvariable|write_log|sleep_ms|json_(de)?serialize_\w+|pg_\w+)$/;

export function viewName({ object, view }: Reference): string {
  return `${view}('${folded(object)}')`;
}

/**
 * Points every table of a parsed SELECT at a view of a lake object, in place, and returns the views it needs.
 * Whatever else could be read from (a file, a URL, a system table, a setting) is refused.
 */
export function rewrite(statement: Node): Reference[] {
  const references = new Map<string, Reference>();
  const aliasOf = new Map<Node, string>();
  const dated = descendants(statement).some((node) => isInfor(node, 'lastModified'));

  function point(node: Node, object: string, view: Reference['view']): void {
    const reference = { object, view, dated };
    const table_name = viewName(reference);
    const alias = node.alias || object;
    references.set(table_name, reference);
    aliasOf.set(node, folded(alias));
    keepOnly(node, ['sample', 'column_name_alias']);
    Object.assign(node, { type: 'BASE_TABLE', schema_name: 'lake', table_name, alias });
  }

  function visitTable(node: Node, { defined }: Scope): void {
    const { schema_name, table_name = '' } = node;
    if (schema_name) {
      throw new Error(`${schema_name}.${table_name} is not a lake object; put a name with dots in double quotes`);
    }
    if (!defined.includes(folded(table_name))) point(node, table_name, 'current');
  }

  function visitTableFunction(node: Node, call: Node): void {
    const view = VIEWS.slice(1).find((name) => isInfor(call, name));
    if (view) point(node, textArgument(call, `infor.${view}('orders')`), view);
    else if (call.schema || !GENERATORS.includes(folded(call.function_name ?? ''))) {
      throw new Error(`Compass reads only lake objects, so ${call.function_name}() is not available`);
    }
  }

  function visitSelect(node: Node, outer: Scope): void {
    const defined = [...outer.defined, ...(node.cte_name ? [folded(node.cte_name)] : [])];
    for (const { key, value } of node.cte_map?.map ?? []) {
      visit(value, { defined: [...defined], aliases: [] });
      defined.push(folded(key));
    }
    if (node.from_table) visit(node.from_table, { defined, aliases: [] });
    const scope = { defined, aliases: joinedTables(node.from_table).flatMap((table) => aliasOf.get(table) ?? []) };
    for (const child of childrenOf(node)) {
      if (child === node.cte_map || child === node.from_table) continue;
      // Only the second half of a recursive definition can see its own name.
      const unseen = node.cte_name && child === node.left ? outer.defined.length : -1;
      visit(child, { ...scope, defined: defined.filter((_, index) => index !== unseen) });
    }
  }

  function visit(node: Node, scope: Scope): void {
    if (node.cte_map) return visitSelect(node, scope);
    if (node.type === 'SHOW_REF') throw new Error('Compass runs only SELECT');
    if (node.type === 'BASE_TABLE') visitTable(node, scope);
    if (node.type === 'TABLE_FUNCTION' && node.function) visitTableFunction(node, node.function);
    if (node.class === 'FUNCTION') visitFunction(node);
    if (node.class === 'STAR' && dated) hideLastModified(node, scope);
    for (const child of childrenOf(node)) visit(child, scope);
  }

  visit(statement, { defined: [], aliases: [] });
  return [...references.values()];
}

function visitFunction(node: Node): void {
  if (FORBIDDEN.test(folded(node.function_name ?? ''))) throw new Error(`${node.function_name}() is not available`);
  if (!isInfor(node, 'lastModified')) return;
  const table = node.children?.length ? [textArgument(node, "infor.lastModified('alias')")] : [];
  keepOnly(node, ['alias']);
  Object.assign(node, { class: 'COLUMN_REF', type: 'COLUMN_REF', column_names: [...table, LAST_MODIFIED] });
}

function hideLastModified(star: Node, { aliases }: Scope): void {
  const coversObject = star.relation_name ? aliases.includes(folded(star.relation_name)) : aliases.length > 0;
  if (coversObject) star.exclude_list?.push(LAST_MODIFIED);
}

function isInfor({ schema = '', function_name = '' }: Node, name: string): boolean {
  return folded(schema) === 'infor' && folded(function_name) === folded(name);
}

function textArgument({ children = [] }: Node, example: string): string {
  const text = children[0]?.value?.value;
  if (children.length !== 1 || typeof text !== 'string') throw new Error(`Give one name in single quotes: ${example}`);
  return text;
}

function joinedTables(table?: Node): Node[] {
  if (table?.type === 'JOIN') return [...joinedTables(table.left), ...joinedTables(table.right)];
  return table ? [table] : [];
}

function keepOnly(node: Node, fields: string[]): void {
  for (const field of Object.keys(node)) if (!fields.includes(field)) Reflect.deleteProperty(node, field);
}

function childrenOf(node: Node): Node[] {
  return Object.values(node).filter((child: unknown): child is Node => typeof child === 'object' && child !== null);
}

function descendants(node: Node): Node[] {
  return [node, ...childrenOf(node).flatMap(descendants)];
}
