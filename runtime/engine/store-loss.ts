import { type Plan, traitsOfAll } from '../model/plan.js';
import type { FlowTraits, SourceTraits } from '../model/traits.js';
import { flowGaps, Notes } from '../store/notes.js';
import type { Db } from '../store/rows.js';
import type { Flow, Pod } from './flow.js';

// A database shows a flow that its store was lost or restored, and a destination that can be read back lets it mend
// that. Every other flow depends on its store alone, and shows a gap.

/** The flows that depend on their store alone, each with how its rows are read again. */
export type Dependants = Record<string, SourceTraits['replay']>;

/** By flow and store: that the flow has been told of this predecessor. */
const succeeded = new Notes<true>('succeeded');

export function dependantsAmong(flows: FlowTraits[]): Dependants {
  const dependants = flows.filter(
    ({ source: { replay }, destination }) => replay === 'Never' || (replay !== 'Loader' && !destination.readsBack),
  );
  return Object.fromEntries(dependants.map(({ name, source }) => [name, source.replay]));
}

export function dependantsIn(plan: Plan): Dependants {
  return dependantsAmong(
    traitsOfAll({ ...plan, flows: plan.flows.filter((flow) => !flow.metadata.deletionTimestamp) }),
  );
}

/** What a flow suffers if its store has forgotten something, and what to do about it. */
export function harmTo(flow: string, replay: SourceTraits['replay']): string {
  const outranking = 'records from a clock that was ahead, or from before a change of transforms, may outrank new ones';
  return replay === 'Never'
    ? `Rows that callers were told were stored may be lost: have them publish those again. Where the destination ` +
        `cannot be read back, ${outranking}: remove those there.`
    : `Its destination cannot be read back, so rows without a key may go there twice, and ${outranking}. Remove ` +
        `those there, or empty the objects and run: sluice reload ${flow}.`;
}

export async function showStoreLoss(tx: Db, { log }: Pod, dependants: Dependants, cause: string): Promise<void> {
  for (const [flow, replay] of Object.entries(dependants)) {
    // An open gap tells of the earlier loss.
    if (await flowGaps.get(tx, flow)) continue;
    const message = `${cause} ${harmTo(flow, replay)} To close this gap, run: sluice reset ${flow}`;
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
  await showStoreLoss(tx, flow.pod, dependantsAmong([...upstream]), cause);
}
