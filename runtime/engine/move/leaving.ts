import { type Problem, Transient } from '../../model/errors.js';
import { type Move, moveOrderOf } from '../../model/move.js';
import { Wakeup } from '../../model/waiting.js';
import { readFlow } from '../../store/flows.js';
import { type Cursor, type Page, readPage, transitNotes } from '../../store/moves.js';
import type { Flow, Pod } from '../flow.js';
import type { Holding } from '../observer.js';

/** Marks a suspended flow as ready to be copied. */
export async function offer({ flow, lease, observer, signal }: Holding, { id }: Move): Promise<void> {
  const isFree = async (): Promise<boolean> => {
    const problem = await sharingProblem(flow);
    await observer.note({ problem });
    return !problem;
  };
  await new Wakeup().until(isFree, signal);
  await flow.write((tx) => transitNotes.set(tx, flow.name, { id, isArriving: false, isWhole: true }), lease);
}

/** Only within one store do flows know of each other's rows in an object. */
async function sharingProblem({ db, name, pod }: Flow): Promise<Problem | undefined> {
  const others = await db
    .selectFrom('origins as own')
    .innerJoin('origins as other', (on) =>
      on.onRef('own.address', '=', 'other.address').onRef('own.object', '=', 'other.object'),
    )
    .select(['other.flow', 'other.object'])
    .where((eb) => eb.and({ 'own.flow': name, 'own.former': 0, 'other.former': 0 }))
    .execute();
  const staying = pod.plan.flows.filter((flow) => !moveOrderOf(flow).move).map(({ metadata }) => metadata.name);
  const other = others.find(({ flow }) => staying.includes(flow));
  if (!other) return undefined;
  const message = `Flow ${other.flow} fills ${other.object} too, so they need one publisher. Move both, or put publisherRef back.`;
  return { reason: 'ObjectShared', message, stalled: true };
}

export async function pageOf({ store }: Pod, flow: string, { id }: Move, cursor: Cursor | undefined): Promise<Page> {
  const page = await readPage(store.db, await readFlow(store.db, flow), store.id, cursor);
  // Looked at afterwards, since the flow may have gone on while the page was read.
  if ((await transitNotes.get(store.db, flow))?.id === id) return page;
  throw new Transient('NotOffered', `Flow ${flow} is not ready to be moved.`);
}
