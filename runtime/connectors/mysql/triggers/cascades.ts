import { qualifiedName, type TableName } from '../../../model/table-names.js';
import { quoteName } from '../connection/index.js';
import { cascades, type Described, type ForeignKey } from '../tables/catalog.js';

/** InnoDB refuses to cascade any deeper. */
const DEEPEST = 15;

/** Several ways from a table back to itself multiply, so only this many are followed. */
const MOST_PATHS = 100;

/** The rows that a foreign key is about to change, as a trigger on the table where the cascade begins can find them. */
export interface Reach {
  /** FROM and WHERE. */
  from: string;
  alias: string;
  /** The new value of each column that changes. Undefined if the rows are deleted. */
  changed?: Map<string, string>;
  /** The cascade may go on from these rows, and is not followed. */
  unfollowed?: boolean;
}

interface Step extends Omit<Reach, 'from'> {
  table: Described;
  joins: string[];
  conditions: string[];
}

/** What deleting or updating one row of `root` does to `target`. Cascades fire no triggers of their own. */
export function reaches(
  root: Described,
  event: 'DELETE' | 'UPDATE',
  target: Described,
  ancestors: Set<Described>,
  nameOf: (table: TableName) => string,
): Reach[] {
  const links = [...new Set([target, ...ancestors])].flatMap((table) => table.cascades);
  const changed =
    event === 'UPDATE' ? new Map(root.columns.map(({ name }) => [name, `NEW.${quoteName(name)}`])) : undefined;
  const steps: Step[] = [{ table: root, alias: 'OLD', changed, joins: [], conditions: [] }];
  const found: Reach[] = [];
  for (const step of steps) {
    if (step.joins.length === DEEPEST) continue;
    const onward = links
      .filter(({ parent }) => qualifiedName(parent) === qualifiedName(step.table))
      .flatMap((link) => follow(step, link, nameOf) ?? []);
    for (const next of onward) {
      const reach = {
        ...next,
        from: `FROM ${next.joins.join(' STRAIGHT_JOIN ')} WHERE ${next.conditions.join(' AND ')}`,
      };
      if (steps.length > MOST_PATHS) found.push({ ...reach, unfollowed: true });
      else if (steps.push(next) && next.table === target) found.push(reach);
    }
  }
  return found;
}

function follow(
  step: Step,
  { child, columns, onDelete, onUpdate }: ForeignKey,
  nameOf: (table: TableName) => string,
): Step | undefined {
  const rule = step.changed ? onUpdate : onDelete;
  const moved = columns.filter(([, referenced]) => step.changed?.has(referenced) ?? true);
  if (!cascades(rule) || moved.length === 0) return undefined;

  const alias = `t${step.joins.length + 1}`;
  const old = (referenced: string): string => `${step.alias}.${quoteName(referenced)}`;
  const conditions = columns.map(([column, referenced]) => `${alias}.${quoteName(column)} = ${old(referenced)}`);
  if (step.changed) {
    // InnoDB compares bytes: `a` to `A` cascades too.
    const same = moved.map(([, name]) => `CAST(${old(name)} AS BINARY) <=> CAST(${step.changed!.get(name)} AS BINARY)`);
    conditions.push(`NOT (${same.join(' AND ')})`);
  }
  // Through this index the trigger locks what the cascade would lock anyway. A scan would lock every row.
  const index = child.indexes.find((each) => columns.every(([column], place) => each.columns[place] === column));
  const join = `${nameOf(child)} AS ${alias}${index ? ` FORCE INDEX (${quoteName(index.name)})` : ''}`;
  const changed =
    rule === 'SET NULL'
      ? new Map(columns.map(([column]) => [column, 'NULL']))
      : step.changed && new Map(moved.map(([column, referenced]) => [column, step.changed!.get(referenced)!]));
  const joins = [...step.joins, join];
  return { table: child, alias, changed, joins, conditions: [...step.conditions, ...conditions] };
}
