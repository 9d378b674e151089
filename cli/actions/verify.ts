import { withTarget } from '../targets/open.js';
import { chooseFlows, type Verified } from '../targets/target.js';
import { FAILED } from '../terminal/exit.js';
import { count, print, table } from '../terminal/format.js';
import type { TargetOptions } from '../terminal/options.js';
import { allowGarbage, optimizeLater } from './tuning.js';

const KINDS = { missing: 'missing', different: 'different', leftOver: 'left over' } as const;

export async function verify(
  flow: string,
  options: TargetOptions & { repair?: boolean; table?: string[] },
): Promise<void> {
  allowGarbage();
  optimizeLater();
  const result = await withTarget(options, (target) => {
    chooseFlows(target, [flow]);
    return target.verify(flow, { repair: options.repair, tables: options.table });
  });
  const listing = table(
    ['TABLE', 'ROWS', 'MISSING', 'DIFFERENT', 'LEFT OVER', 'REPAIRED'],
    result.tables.map((each) =>
      each.problem
        ? [each.name, ...Array<undefined>(5)]
        : [each.name, each.rows, each.missing, each.different, each.leftOver, each.repaired],
    ),
  );
  const notes = result.tables.flatMap(({ name, samples, note, problem }) =>
    [
      ...Object.entries(KINDS).map(([kind, words]) => {
        const keys = samples[kind as keyof typeof KINDS];
        return keys.length > 0 && `keys of rows that are ${words}: ${keys.join(' ')}`;
      }),
      note,
      problem?.message,
    ].flatMap((line) => (line ? `${name}: ${line}` : [])),
  );
  const paragraphs = [result.tables.length > 0 && listing, notes.join('\n'), verdictOf(result, options.repair)];
  print(options, result, paragraphs.filter(Boolean).join('\n\n'));
  if (result.differences > 0 || result.problem) process.exitCode = FAILED;
}

function verdictOf({ rows, differences, repaired, remaining, queued, problem }: Verified, repair = false): string {
  if (problem) return `The comparison is incomplete: ${problem.message}`;
  const equal = `The destination equals the source in ${count(rows, 'row')}.`;
  if (differences === 0) return queued ? `${equal} The flow is not running; its next run closes the gap.` : equal;
  const found = `${count(differences, 'difference')} in ${count(rows, 'row')}.`;
  if (queued) return `${found} The flow is not running; its next run repairs them.`;
  if (!repair) return `${found} Mend them with --repair.`;
  return `${found} ${count(repaired)} repaired.${remaining > 0 ? ` Still different: ${count(remaining, 'row')}.` : ''}`;
}
