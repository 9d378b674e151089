import { folded } from '../model/sql.js';
import { type Catalog, propertiesOf } from '../store/catalog.js';
import { textArgument } from './expressions.js';
import { childrenOf, descendants, joinedTables, type Node, replace } from './tree.js';
import { HIDDEN, type Reference, viewName, VIEWS } from './views.js';

interface Scope {
  /** Names that `WITH` has defined. */
  defined: string[];
  /** The tables of the nearest `FROM`. */
  tables: Node[];
}

const GENERATORS = ['range', 'generate_series', 'unnest'];

/**
 * Points every table of a parsed SELECT at a view of a lake object, in place, and returns the views it needs.
 * Whatever else could be read from (a file, a URL, a system table) is refused.
 */
export function rewrite(statement: Node, catalog: Catalog): Reference[] {
  const references = new Map<Node, Reference>();
  const named = new Set(descendants(statement).map(({ column_names }) => folded(column_names?.at(-1) ?? '')));

  function point(node: Node, object: string, view: Reference['view']): void {
    const own = propertiesOf(catalog.get(object)?.schema ?? {}).map(({ name }) => folded(name));
    const hidden = HIDDEN.filter((name) => named.has(folded(name)) && !own.includes(folded(name)));
    const reference = { object, view, hidden };
    references.set(node, reference);
    const table = { schema_name: 'lake', table_name: viewName(reference), alias: node.alias || object };
    replace(node, { type: 'BASE_TABLE', ...table }, ['sample', 'column_name_alias']);
  }

  function visitTable(node: Node, { defined }: Scope): void {
    const { schema_name, table_name = '' } = node;
    if (schema_name && folded(schema_name) !== 'default') {
      throw new Error(`${schema_name}.${table_name} is not a lake object; put a name with dots in double quotes`);
    }
    if (schema_name || !defined.includes(folded(table_name))) point(node, table_name, 'current');
  }

  function visitTableFunction(node: Node, call: Node): void {
    const name = folded([call.schema, call.function_name].filter(Boolean).join('.'));
    const view = VIEWS.slice(1).find((each) => name === `infor.${folded(each)}`);
    if (view) point(node, textArgument(call, `infor.${view}('orders')`), view);
    else if (!GENERATORS.includes(name))
      throw new Error(`Compass reads only lake objects, so ${name}() is not available`);
  }

  function visitSelect(node: Node, outer: Scope): void {
    const defined = [...outer.defined, ...(node.cte_name ? [folded(node.cte_name)] : [])];
    for (const { key, value } of node.cte_map?.map ?? []) {
      visit(value, { defined: [...defined], tables: [] });
      defined.push(folded(key));
    }
    if (node.from_table) visit(node.from_table, { defined, tables: [] });
    const tables = joinedTables(node.from_table);
    for (const child of childrenOf(node)) {
      if (child === node.cte_map || child === node.from_table) continue;
      // Only the second half of a recursive definition can see its own name.
      const unseen = node.cte_name && child === node.left ? outer.defined.length : -1;
      visit(child, { tables, defined: defined.filter((_, index) => index !== unseen) });
    }
  }

  function hiddenIn(tables: Node[]): { table: string; column: string }[] {
    return tables.flatMap(
      (node) => references.get(node)?.hidden.map((column) => ({ table: node.alias!, column })) ?? [],
    );
  }

  function visitStar(star: Node, { tables }: Scope): void {
    const covered = tables.filter(({ alias = '' }) => folded(alias) === folded(star.relation_name || alias));
    star.qualified_exclude_list = [...(star.qualified_exclude_list ?? []), ...hiddenIn(covered)];
  }

  function visit(node: Node, scope: Scope): void {
    if (node.cte_map) return visitSelect(node, scope);
    if (node.type === 'SHOW_REF') throw new Error('Compass runs only SELECT');
    if (node.type === 'BASE_TABLE') visitTable(node, scope);
    if (node.type === 'TABLE_FUNCTION' && node.function) visitTableFunction(node, node.function);
    if (node.class === 'STAR') visitStar(node, scope);
    for (const child of childrenOf(node)) visit(child, scope);
    if (node.ref_type === 'NATURAL' && hiddenIn(joinedTables(node)).length > 0)
      throw new Error('NATURAL JOIN is not supported together with lastModified and its like; join with USING');
  }

  visit(statement, { defined: [], tables: [] });
  return [...new Map([...references.values()].map((each) => [viewName(each), each])).values()];
}
