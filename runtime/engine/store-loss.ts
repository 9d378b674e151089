import { type Plan, traitsOfAll } from '../model/plan.js';
import type { FlowTraits, SourceTraits } from '../model/traits.js';
import { updateFlow } from '../store/flows.js';
import { flowGaps, Notes } from '../store/notes.js';
import type { Db } from '../store/rows.js';
import { FLOW_AFTER } from '../store/states.js';
import { requestReload, tablesOf } from '../store/tables.js';
import type { Flow, Pod } from './flow.js';

// A database's log or triggers show a flow that its store was lost or restored, and a destination that can be read back
// lets it mend that. Every other flow depends on its store: it reloads by itself where that is enough, or shows a gap.

/**
 * What a flow leaves to its store. With `Snapshots` a reload makes up for it. `UnsweptSnapshots` go to a destination that
 * cannot be read back, and `FileSnapshots` have no load to sweep after. Any other tells how its rows are read again.
 */
type Dependence = SourceTraits['replay'] | 'Snapshots' | 'UnsweptSnapshots' | 'FileSnapshots';

/** By flow. The store keeps this. */
export type Dependants = Record<string, Dependence>;

/** By flow and store: that the flow has been told of this predecessor. */
const succeeded = new Notes<true>('succeeded');

function dependenceOf({ source, destination: { readsBack } }: FlowTraits): Dependence | undefined {
  const { replay, compares, footprint } = source;
  if (compares) return replay !== 'Loader' ? 'FileSnapshots' : readsBack ? 'Snapshots' : 'UnsweptSnapshots';
  // Triggers keep their highest variation in the source.
  return replay === 'Never' || (!readsBack && footprint?.capture !== 'Triggers') ? replay : undefined;
}

function dependantsAmong(flows: readonly FlowTraits[]): Dependants {
  const all = flows.map((flow) => [flow.name, dependenceOf(flow)] as const);
  return Object.fromEntries(all.filter((entry): entry is [string, Dependence] => entry[1] !== undefined));
}

export function dependantsIn(plan: Plan): Dependants {
  return dependantsAmong(
    traitsOfAll({ ...plan, flows: plan.flows.filter((flow) => !flow.metadata.deletionTimestamp) }),
  );
}

/** What a flow suffers if its store has forgotten something, and what to do about it. */
export function harmTo(flow: string, dependence: Dependence): string {
  const outranking = 'records from a clock that was ahead, or from before a change of transforms, may outrank new ones';
  const reload = `run: sluice reload ${flow}.`;
  const unreadable = (harm: string): string =>
    `Its destination cannot be read back, so ${harm}. Remove those there, or empty the objects and ${reload}`;
  switch (dependence) {
    case 'Never':
      return (
        `Rows that callers were told were stored may be lost: have them publish those again. Where the destination ` +
        `cannot be read back, ${outranking}: remove those there.`
      );
    case 'Snapshots':
      return `Its snapshots may not match its destination, so ${reload}`;
    case 'FileSnapshots':
      return `Objects with mode: Replace may keep rows of earlier files. Empty the flow's objects in the destination, and ${reload}`;
    case 'UnsweptSnapshots':
      return unreadable(
        'rows that were deleted meanwhile may stay, and records from a clock that was ahead may outrank new ones',
      );
    case 'Loader':
      return unreadable("records from a time when the database's clock was ahead may outrank new ones");
    default:
      return unreadable(`rows without a key may go there twice, and ${outranking}`);
  }
}

/** The snapshots lack what was published since the backup, and the store may lack whole tables. */
async function reloadCompared(tx: Db, flow: string, message: string): Promise<void> {
  await updateFlow(tx, flow, FLOW_AFTER.TableForgotten);
  for (const { name } of await tablesOf(tx, flow))
    await requestReload(tx, flow, { table: name, reason: 'SnapshotBehind', message, gap: true });
}

export async function showStoreLoss(tx: Db, { log }: Pod, dependants: Dependants, cause: string): Promise<void> {
  for (const [flow, dependence] of Object.entries(dependants)) {
    if (dependence === 'Snapshots' || dependence === 'UnsweptSnapshots') {
      const message = `${cause} Its tables are reloaded.`;
      log.warn({ flow, reason: 'SnapshotBehind' }, message);
      await reloadCompared(tx, flow, message);
    }
    if (dependence === 'Snapshots') continue;
    // An open gap tells of the earlier loss.
    if (await flowGaps.get(tx, flow)) continue;
    const message = `${cause} ${harmTo(flow, dependence)} To close this gap, run: sluice reset ${flow}`;
    log.warn({ flow, reason: 'StoreReplaced' }, message);
    await flowGaps.set(tx, flow, { reason: 'StoreReplaced', message, since: new Date().toISOString() });
  }
}

/** An object's claim names another store. That concerns the flow, and those that feed it through topics. */
export async function showSuccession(tx: Db, flow: Flow, object: string, predecessor: string): Promise<void> {
  const note = `${flow.name} ${predecessor}`;
  if (await succeeded.get(tx, note)) return;
  await succeeded.set(tx, note, true);
  const all = traitsOfAll(flow.pod.plan);
  const upstream = new Set([flow.traits]);
  for (const { source } of upstream)
    for (const other of all) if (source.topic && other.destination.topic === source.topic) upstream.add(other);
  const cause =
    `${object} was filled with another store before. If that one's publisher still runs, set another objectName. ` +
    'If it was lost, so is all that it had not delivered.';
  // Taking the object over reloads a compared table already, and a log has had its reload and its warning by now.
  const harmed = [...upstream].filter((each) => dependenceOf(each) !== 'Snapshots' && !each.source.footprint);
  await showStoreLoss(tx, flow.pod, dependantsAmong(harmed), cause);
}
