import type { PublicationFlow } from '../../crds/index.js';
import type { FlowContext } from '../context.js';
import { problemOf, Stalled } from '../errors.js';
import { dropSource } from '../sources/open.js';
import { forgetFlow, readFlow, updateFlow } from '../store/flows.js';
import { type FlowRow, parsed } from '../store/rows.js';
import type { Flow } from './flow.js';

type SourceSpec = PublicationFlow['spec']['source'];

const kindOf = (source: SourceSpec): string => source.database?.capture ?? Object.keys(source).join();

/** The source that the flow has read so far, if it now has one of another kind. */
function formerSource({ flow }: FlowContext, row: FlowRow): SourceSpec | undefined {
  const former = parsed<SourceSpec>(row.source);
  const neverStarted = former?.database && row.checkpoint === null;
  return former && !neverStarted && kindOf(former) !== kindOf(flow.spec.source) ? former : undefined;
}

/** A slot or a change log that nobody reads any more would fill the database's disk. */
export async function dropFormerSource(context: FlowContext, row: FlowRow, signal: AbortSignal): Promise<void> {
  const { flow } = context;
  const source = formerSource(context, row);
  if (!source?.database || flow.spec.deletionPolicy === 'Retain') return;
  const { capture, connectionRef } = source.database;
  await dropSource({ ...context, flow: { ...flow, spec: { ...flow.spec, source } } }, signal).catch(
    (error: unknown) => {
      signal.throwIfAborted();
      throw new Stalled(
        'FormerSourceLeft',
        `What capture: ${capture} created in the database of ${connectionRef.name} cannot be removed. ` +
          'Put that source back and delete the flow, or remove it by hand and set deletionPolicy: Retain. ' +
          `The cause: ${problemOf(error).message}`,
      );
    },
  );
}

/** A position means nothing to another kind of source, so the flow then begins anew. */
export async function takeUpSource(flow: Flow, lease: number, signal: AbortSignal): Promise<void> {
  const row = await readFlow(flow.db, flow.name);
  const source = JSON.stringify(flow.manifest.spec.source);
  if (row.source === source) return;
  await dropFormerSource(flow.context, row, signal);
  await flow.write(async (tx) => {
    if (formerSource(flow.context, row)) await forgetFlow(tx, flow.name);
    await updateFlow(tx, flow.name, { source });
  }, lease);
}
