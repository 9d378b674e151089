import { withTarget } from '../targets/open.js';
import { chooseFlows } from '../targets/target.js';
import { count, print, table } from '../terminal/format.js';
import type { TargetOptions } from '../terminal/options.js';

export async function query(flow: string, sql: string, options: TargetOptions & { limit: number }): Promise<void> {
  const answer = await withTarget(options, (target) => {
    chooseFlows(target, [flow]);
    return target.query(flow, { sql, limit: options.limit });
  });
  const { columns, rows, hasMore } = answer;
  const listing = table(
    columns,
    rows.map((row) => row.map((value) => value ?? 'NULL')),
  );
  const total = count(rows.length, 'row');
  print(options, answer, `${listing}\n\n${hasMore ? `The first ${total}. For more, raise --limit.` : total}`);
}
