import type { PublicationFlow } from '../../crds/index.js';
import type { FootprintPlace } from '../model/footprint.js';
import { type Plan, traitsOf } from '../model/plan.js';
import type { Json } from '../model/schema.js';
import type { OrphanReport } from '../model/status.js';
import { forgetFlow } from './flows.js';
import { transitNotes } from './moves.js';
import { releaseObjects } from './origins.js';
import { type Db, type FlowRow, type OrphanRow, parsed } from './rows.js';

export type Reading = Pick<OrphanReport, 'backlogBytes' | 'backlogLimitBytes' | 'problem'>;

/** What one of this store's flows left in a database, and no flow of the plan reads. */
export interface Orphan extends Pick<OrphanRow, 'name' | 'flow' | 'namespace'> {
  source: FootprintPlace;
  checkpoint: Json;
  reading?: Reading;
}

/** What the flow has created in a database so far. A store of format 1 kept no namespace. */
export function footprintOf({ connectors, publisher }: Plan, row: FlowRow): Orphan | undefined {
  const source = row.source === null ? undefined : connectors.source(parsed(row.source)!).traits.footprint;
  if (!source || (row.checkpoint === null && !row.afresh)) return undefined;
  const checkpoint = parsed<Json>(row.checkpoint) ?? null;
  if (connectors.footprints.leavesNone(source.capture, checkpoint)) return undefined;
  const namespace = row.namespace ?? publisher.metadata.namespace;
  const name = connectors.footprints.nameOf(`${namespace}/${row.name}`, source.capture);
  return { name, flow: row.name, namespace, source, checkpoint };
}

/** Whether the flow gives its footprint this name, in whichever database. */
export function isNamedBy(
  plan: Pick<Plan, 'connectors'>,
  { name }: Pick<Orphan, 'name'>,
  flow: PublicationFlow,
): boolean {
  const { footprint } = traitsOf(plan, flow).source;
  const flowId = `${flow.metadata.namespace}/${flow.metadata.name}`;
  return footprint !== undefined && plan.connectors.footprints.nameOf(flowId, footprint.capture) === name;
}

export function isReadBy(plan: Plan, orphan: Orphan, flow: PublicationFlow): boolean {
  if (orphan.flow !== flow.metadata.name || !isNamedBy(plan, orphan, flow)) return false;
  return traitsOf(plan, flow).source.footprint!.connectionRef.name === orphan.source.connectionRef.name;
}

/** The saved orphans, and the footprints of flows that have left the plan. */
export async function orphansOf(db: Db, plan: Plan): Promise<Orphan[]> {
  const orphans = new Map((await savedOrphans(db)).map((orphan) => [placeOf(orphan), orphan]));
  for (const orphan of await leftByRemovedFlows(db, plan)) {
    orphans.set(placeOf(orphan), { ...orphan, reading: orphans.get(placeOf(orphan))?.reading });
  }
  return [...orphans.values()].filter((orphan) => !plan.flows.some((flow) => isReadBy(plan, orphan, flow)));
}

/** Forgets the orphans that a flow reads again. */
export async function forgetAdopted(tx: Db, plan: Plan): Promise<void> {
  for (const orphan of await savedOrphans(tx))
    if (plan.flows.some((flow) => isReadBy(plan, orphan, flow))) await unsave(tx, orphan);
}

export async function saveOrphan(tx: Db, { source, checkpoint, reading, ...names }: Orphan): Promise<void> {
  const row = {
    ...names,
    connection: source.connectionRef.name,
    source: JSON.stringify(source),
    checkpoint: JSON.stringify(checkpoint),
    reading: reading ? JSON.stringify(reading) : null,
  };
  await tx
    .insertInto('orphans')
    .values(row)
    .onConflict((conflict) => conflict.columns(['name', 'connection']).doUpdateSet(row))
    .execute();
}

/** Forgets an orphan, so that its flow begins anew if it returns. Call it under that flow's lock. */
export async function forgetOrphan(tx: Db, plan: Plan, orphan: Orphan): Promise<void> {
  await unsave(tx, orphan);
  if (!(await leftByRemovedFlows(tx, plan)).some((left) => placeOf(left) === placeOf(orphan))) return;
  await forgetFlow(tx, orphan.flow);
  await releaseObjects(tx, orphan.flow);
}

/** Forgets an orphan whose checkpoint the flow has resumed from: it is the same database under a new name. */
export async function reclaimOrphan(tx: Db, { name, checkpoint }: FlowRow): Promise<void> {
  if (checkpoint === null) return;
  await tx.deleteFrom('orphans').where('flow', '=', name).where('checkpoint', '=', checkpoint).execute();
}

/** The footprints of flows outside the plan. Flows that a pod holds are skipped, since its plan may be newer. So
 * are those in transit, which another publisher reads. */
async function leftByRemovedFlows(db: Db, plan: Plan): Promise<Orphan[]> {
  const planned = [...plan.flows.map(({ metadata }) => metadata.name), ...(await transitNotes.all(db)).keys()];
  const rows = await db
    .selectFrom('flows')
    .selectAll()
    .$if(planned.length > 0, (query) => query.where('name', 'not in', planned))
    .where((eb) => eb.or([eb('holder', 'is', null), eb('holder', 'not in', eb.selectFrom('members').select('id'))]))
    .orderBy('name')
    .execute();
  return rows.flatMap((row) => footprintOf(plan, row) ?? []);
}

async function savedOrphans(db: Db): Promise<Orphan[]> {
  const rows = await db.selectFrom('orphans').selectAll().orderBy('flow').orderBy('name').execute();
  return rows.map(({ name, flow, namespace, source, checkpoint, reading }) => ({
    name,
    flow,
    namespace,
    source: parsed<Orphan['source']>(source)!,
    checkpoint: parsed<Json>(checkpoint)!,
    reading: parsed(reading),
  }));
}

async function unsave(tx: Db, { name, source }: Orphan): Promise<void> {
  await tx.deleteFrom('orphans').where('name', '=', name).where('connection', '=', source.connectionRef.name).execute();
}

function placeOf({ name, source }: Orphan): string {
  return JSON.stringify([name, source.connectionRef.name]);
}
