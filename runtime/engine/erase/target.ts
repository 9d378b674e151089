import type { Renames } from '../../formats/records/properties.js';
import { Stalled } from '../../model/errors.js';
import { sourceNameOf } from '../../model/fields.js';
import { slices } from '../../model/lists.js';
import type { Column, ObjectSchema } from '../../model/schema.js';
import type { Loader } from '../../model/source.js';
import { sleep } from '../../model/waiting.js';
import { type Observation, readFlow } from '../../store/flows.js';
import { readRemains } from '../../store/remains.js';
import { definitionOf, parsed, type TableRow } from '../../store/rows.js';
import { tablesFilling } from '../../store/tables.js';
import type { TablePlan } from '../../transform/job.js';
import { layoutOf } from '../../transform/layout.js';
import { Flow } from '../flow.js';
import { loaderOf } from '../load/loader.js';
import { isHeldUp } from '../verify/audits.js';

const LOOK_MS = 200;

/** The object to erase from, and the tables that fill it. There are none if its table is gone. */
export interface Target {
  schema: ObjectSchema;
  rows: TableRow[];
  /** What those tables publish under the manifest as it is now. */
  published: Column[];
  renamed: Renames;
}

export async function targetOf(flow: Flow, object: string): Promise<Target> {
  const rows = await tablesFilling(flow.db, flow.name, object);
  if (rows.length === 0) {
    const { departed } = await readRemains(flow.db, flow.name, object);
    if (departed) return { schema: departed.schema, rows, published: [], renamed: [] };
    throw new Stalled(
      'UnknownObject',
      `Flow ${flow.name} has published no object ${object}. List its objects with: sluice status ${flow.name}`,
    );
  }
  const plans = await Promise.all(rows.map((row) => flow.plan(definitionOf(row))));
  const [plan] = plans as [TablePlan];
  const renamed = (await layoutOf(plan)).columns.map((field): Renames[number] => [
    sourceNameOf(plan.table, field),
    field.column.name,
  ]);
  const published = plans.flatMap(({ schema }) => schema.columns);
  return { schema: plan.schema, rows, published, renamed: renamed.filter(([from, to]) => from !== to) };
}

/** Waits for the object's loads to end. Throws if the flow may yet read old values and bring them back. */
export async function awaitQuiet(
  flow: Flow,
  object: string,
  isRunning: () => Promise<boolean>,
  signal: AbortSignal,
): Promise<void> {
  const { db, name } = flow;
  for (; ; await sleep(LOOK_MS, signal)) {
    const rows = await tablesFilling(db, name, object);
    if (rows.length === 0) return;
    const row = await readFlow(db, name);
    const { problem } = parsed<Observation>(row.observation) ?? {};
    if (row.suspended || flow.manifest.spec.suspend)
      throw new Stalled(
        'Suspended',
        `Flow ${name} is suspended, and what it has yet to read may bring the values back. Resume it first.`,
      );
    if (problem)
      throw new Stalled(
        'NotCaughtUp',
        `What flow ${name} has yet to read may bring the values back. ${problem.message}`,
      );

    const busy: TableRow[] = [];
    for (const table of rows.filter(({ phase }) => ['Pending', 'Loading', 'Sweeping'].includes(phase)))
      if (table.phase !== 'Sweeping' || !(await isHeldUp(flow, table))) busy.push(table);
    if (busy.length === 0) return;
    if (busy.some((table) => table.problem !== null) || !(await isRunning()))
      throw new Stalled(
        'Loading',
        `${busy[0]!.name} has a load that cannot finish. See why with: sluice status ${name}`,
      );
  }
}

/** How many of these keys a database still has rows for. */
export async function countInSource(
  flow: Flow,
  { rows }: Target,
  keys: string[][],
  signal: AbortSignal,
): Promise<number> {
  const loader = (await loaderOf(flow)) as Required<Loader>;
  let count = 0;
  for (const table of rows.map(definitionOf)) {
    const { constant } = table;
    const own = constant ? keys.filter(([first]) => first === constant.value).map((key) => key.slice(1)) : keys;
    for (const some of slices(own))
      for await (const found of loader.fetch(table, some, signal))
        count += found.count - (('deletes' in found && found.deletes?.length) || 0);
  }
  return count;
}
