import { folded } from '../model/sql.js';
import type { Catalog } from '../store/catalog.js';
import { columnNode, descendants, joinedTables, type Node } from './tree.js';
import { KEY } from './views.js';

/**
 * Where each row of a SELECT is a record of the first object that it reads, adds that record's key as the last
 * column, and returns the object's name. An aggregate without GROUP BY shows only when DuckDB then refuses the query.
 */
export function traceKeys(select: Node, catalog: Catalog): string | undefined {
  const tables = joinedTables(select.from_table);
  const [first] = tables;
  const object = first?.table_name ?? first?.function?.children?.[0]?.value?.value;
  const definition = typeof object === 'string' ? catalog.get(object) : undefined;
  if (!definition?.properties.IdentifierPaths?.length || mergesRows(select)) return undefined;
  if (select.cte_map?.map.some(({ key }) => folded(key) === folded(definition.name))) return undefined;
  if (takesWholeRows(select)) return undefined;
  select.select_list?.push(columnNode(first?.alias || definition.name, KEY));
  return definition.name;
}

function mergesRows({ group_expressions = [], aggregate_handling, modifiers = [] }: Node): boolean {
  const isDistinct = modifiers.some(({ type }) => type === 'DISTINCT_MODIFIER');
  return isDistinct || group_expressions.length > 0 || aggregate_handling !== 'STANDARD_HANDLING';
}

/** These would see the key's hidden column, and so give another result. */
function takesWholeRows(select: Node): boolean {
  const nodes = descendants(select);
  const tables = new Set(nodes.flatMap(({ table_name, alias }) => (table_name ? folded(alias || table_name) : [])));
  return nodes.some(
    ({ columns, ref_type, column_names = [] }) =>
      columns === true || ref_type === 'NATURAL' || (column_names.length === 1 && tables.has(folded(column_names[0]!))),
  );
}
