import type { FlowContext } from '../../model/context.js';
import { problemOf, Stalled } from '../../model/errors.js';
import type { Plan } from '../../model/plan.js';
import type { SourceTraits } from '../../model/traits.js';
import { forgetFlow, readFlow, updateFlow } from '../../store/flows.js';
import { footprintOf, isReadBy, saveOrphan } from '../../store/orphans.js';
import { type FlowRow, parsed } from '../../store/rows.js';
import type { Flow } from '../flow.js';

/** The source that the flow has read so far, if it now has one of another kind. */
function formerSource({ connectors }: Plan, { flow }: FlowContext, row: FlowRow): SourceTraits | undefined {
  const former = row.source === null ? undefined : connectors.source(parsed(row.source)!).traits;
  const neverStarted = former?.footprint && row.checkpoint === null;
  return !neverStarted && former?.kind !== connectors.source(flow.spec.source).traits.kind ? former : undefined;
}

/** Removes what a flow created in its source, and names it. It needs no store and no destination. */
export async function dropSource(
  { connectors }: Pick<Plan, 'connectors'>,
  context: FlowContext,
  signal: AbortSignal,
  place = connectors.source(context.flow.spec.source).traits.footprint,
): Promise<string[]> {
  const { footprints } = connectors;
  if (!place) return [];
  return footprints.using(context, place, (all) => all.drop(footprints.nameOf(context.flowId, place.capture), signal));
}

/** Drops the former source's slot or change log, which would fill its disk. Returns what it removed. */
export async function dropFormerSource(
  plan: Plan,
  context: FlowContext,
  row: FlowRow,
  signal: AbortSignal,
): Promise<string[] | undefined> {
  const { flow } = context;
  const place = formerSource(plan, context, row)?.footprint;
  if (!place || !footprintOf(plan, row) || flow.spec.deletionPolicy === 'Retain') return undefined;
  const { capture, connectionRef } = place;
  const flowId = `${row.namespace ?? flow.metadata.namespace}/${row.name}`;
  return dropSource(plan, { ...context, flowId }, signal, place).catch((error: unknown) => {
    signal.throwIfAborted();
    throw new Stalled(
      'FormerSourceLeft',
      `What capture: ${capture} created in the database of ${connectionRef.name} cannot be removed. ` +
        'Put that source back and delete the flow, or remove it by hand and set deletionPolicy: Retain. ' +
        `The cause: ${problemOf(error).message}`,
    );
  });
}

/**
 * A position means nothing to another kind of source, so the flow then begins anew. What it leaves in a database, as
 * when it gets another connection or namespace, becomes an orphan.
 */
export async function takeUpSource(flow: Flow, lease: number, signal: AbortSignal): Promise<void> {
  const { manifest, context } = flow;
  const { plan } = flow.pod;
  const row = await readFlow(flow.db, flow.name);
  const taken = { source: JSON.stringify(manifest.spec.source), namespace: manifest.metadata.namespace };
  if (row.source === taken.source && row.namespace === taken.namespace) return;
  const left = (await dropFormerSource(plan, context, row, signal)) ? undefined : footprintOf(plan, row);
  await flow.write(async (tx) => {
    if (left && !isReadBy(plan, left, manifest)) await saveOrphan(tx, left);
    if (formerSource(plan, context, row)) await forgetFlow(tx, flow.name);
    await updateFlow(tx, flow.name, taken);
  }, lease);
}
