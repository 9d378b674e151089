import { folded } from '../model/sql.js';
import { TOP } from './dialect/translate.js';
import { childrenOf, columnNode, type Node, replace } from './tree.js';

const FORBIDDEN = /^(current_setting|getenv|getvariable|write_log|sleep_ms|json_(de)?serialize_\w+|pg_\w+)$/;
/** Each stands for a hidden column of the same name. */
const OF_RECORD = ['lastModified', 'dataObjectId', 'dataObjectSeqId'];

/** The part of Compass's dialect that needs the syntax tree. It works in place. */
export function adapt(node: Node): void {
  if (node.select_list?.[0]?.function_name === TOP) limitToTop(node);
  node.select_list?.forEach(refuseAssignment);
  if (node.column_names?.length === 3 && folded(node.column_names[0]!) === 'default') node.column_names.shift();
  if (node.class === 'FUNCTION') adaptCall(node);
  // What follows FROM is no call of a scalar function, although its arguments may be.
  for (const child of childrenOf(node.function ?? node)) adapt(child);
}

function limitToTop(select: Node): void {
  const { select_list = [], modifiers = [] } = select;
  if (modifiers.some(({ type }) => String(type).startsWith('LIMIT')))
    throw new Error('A SELECT takes TOP or else LIMIT and OFFSET, not both');
  if (select_list.length === 1) throw new Error('Name the columns after TOP, as in SELECT TOP 10 *');
  modifiers.push({ type: 'LIMIT_MODIFIER', limit: select_list.shift()?.children?.[0] });
}

/** SQL Server takes `SELECT name = value` for an alias, and DuckDB for a comparison. */
function refuseAssignment({ type, alias, left }: Node): void {
  const [name, ...more] = left?.column_names ?? [];
  if (type === 'COMPARE_EQUAL' && !alias && name && more.length === 0)
    throw new Error(`SELECT ${name} = … is not supported; write value AS ${name}, or give the comparison an alias`);
}

function adaptCall(call: Node): void {
  const { schema = '', function_name = '' } = call;
  if (FORBIDDEN.test(folded(function_name))) throw new Error(`${function_name}() is not available`);
  if (folded(schema) !== 'infor') return;
  const name = OF_RECORD.find((each) => folded(each) === folded(function_name));
  if (!name) throw new Error(`infor.${function_name}() is not supported here; there are ${OF_RECORD.join('(), ')}()`);
  const table = call.children?.length ? [textArgument(call, `infor.${name}('alias')`)] : [];
  replace(call, columnNode(...table, `${name}()`), ['alias']);
}

export function textArgument({ children = [] }: Node, example: string): string {
  const text = children[0]?.value?.value;
  if (children.length !== 1 || typeof text !== 'string') throw new Error(`Give one name in single quotes: ${example}`);
  return text;
}
