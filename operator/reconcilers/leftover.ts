import { connectors } from '../../runtime/connectors/index.js';
import { dropSource } from '../../runtime/engine/footprint/former-source.js';
import { problemOf } from '../../runtime/model/errors.js';
import { liveShelf } from '../children/references.js';
import { accessIn, type Leftover, leftoverIn } from '../cleanup/leftovers.js';
import { footprintOf } from '../cleanup/notices.js';
import { type Access, accessTo, contextOf, DIAL_DEADLINE_MS, isTakenUp } from '../cleanup/source.js';
import { isCode } from '../kube/api.js';
import { announce } from '../kube/events.js';
import { pathOf, pathTo, typeOf } from '../kube/kinds.js';
import type { Secret, Stored } from '../kube/objects.js';
import type { Pass } from '../kube/queue.js';
import { check } from '../kube/resources.js';
import { type Look, type Operator, reportsOf, type Scope } from '../kube/scope.js';

/** The uid of the last pod that reported the leftover as an orphan. */
const SEEN_BY = 'sluice.dev/seen-by';
const MIN_PAUSE_MS = 5000;
const MAX_PAUSE_MS = 300_000;
const PODS_LOOK_MS = 15_000;
/** After this long, whoever reads the slot is not a pod of the deleted flow. */
const HANDOVER_MS = 300_000;
/** Later than this it may belong to a flow of that name on another cluster, so it is only looked at. */
const REMOVAL_MS = 3_600_000;

/** Watches over what a deleted flow left, and deletes its record once that is gone or has a flow again. */
export async function reconcileLeftover(operator: Operator, scopes: Scope[], name: string): Promise<Pass> {
  const { api, leftovers, looks, settings } = operator;
  const record = leftovers.get(settings.namespace, name);
  if (!record) return void looks.delete(name);
  const { namespace, flow } = leftoverIn(record);
  const scope = scopes[settings.watchNamespaces.length > 0 ? settings.watchNamespaces.indexOf(namespace) : 0];

  const pods = scope && (await wordOfPods(scope, record));
  const earlier = looks.get(name)?.ending;
  const ending = earlier ?? (pods === 'Gone' ? 'is gone, or was dismissed' : undefined);
  const look = ending ? { ending } : await ownLook(operator, scope, record);
  looks.set(name, look);
  if (!look.ending) return { againInMs: Math.min(Math.max(ageOf(record) / 4, MIN_PAUSE_MS), MAX_PAUSE_MS) };
  // The record keeps the connection in the pods' plan, and they need it to see the same.
  if (pods === 'Orphan' && !earlier) return { againInMs: PODS_LOOK_MS };

  const about = { ...typeOf('PublicationFlow'), metadata: { namespace, name: flow } };
  const message = `What flow ${namespace}/${flow} left in its database ${look.ending}.`;
  await announce(operator, about, { type: 'Normal', reason: 'LeftoverEnded', message });
  await api.delete(record);
  return undefined;
}

/** Pods may reach a database that the operator cannot. Only a pod that knew of the orphan can tell that it has gone. */
async function wordOfPods(scope: Scope, record: Secret): Promise<'Orphan' | 'Gone' | undefined> {
  const { namespace, publisher, flow, connection } = leftoverIn(record);
  const pods = (reportsOf(scope, namespace, publisher) ?? []).filter(({ report }) =>
    report.flows.every(({ name }) => name !== flow),
  );
  const seenBy = record.metadata.annotations?.[SEEN_BY];
  const witnesses = pods.filter(({ report }) =>
    report.orphans?.some((orphan) => orphan.flow === flow && orphan.connection === connection),
  );
  if (witnesses.length === 0) return pods.some(({ uid }) => uid === seenBy) ? 'Gone' : undefined;
  if (witnesses.every(({ uid }) => uid !== seenBy)) {
    const annotations = { [SEEN_BY]: witnesses[0]!.uid };
    scope.leftovers.wrote(await scope.api.merge(pathTo(record), { metadata: { annotations } }));
  }
  return 'Orphan';
}

async function ownLook({ log }: Operator, scope: Scope | undefined, record: Secret): Promise<Look> {
  const leftover = leftoverIn(record);
  try {
    const access = accessIn(record);
    const namesake = scope && (await namesakeOf(scope, leftover));
    if (namesake?.metadata.uid === access.flow.metadata.uid) return {};
    if (namesake && takesUp(scope, namesake, access)) return { ending: 'is taken up by the new flow of that name' };

    const context = contextOf(access, log);
    const signal = AbortSignal.timeout(DIAL_DEADLINE_MS);
    const database = footprintOf(context.flow)!;
    const name = connectors.footprints.nameOf(context.flowId, database.capture);
    const [footprint] = await connectors.footprints.using(context, database, (footprints) =>
      footprints.list(signal, name),
    );
    if (!footprint) return { ending: 'is gone' };
    if (footprint.inUse && ageOf(record) > HANDOVER_MS) return { ending: 'is read by another publisher' };
    // In a namespace that is not watched, a new flow of that name may own it unseen.
    const isFree = scope && !namesake && !footprint.inUse && ageOf(record) < REMOVAL_MS;
    if (leftover.cause !== 'Unreachable' || !isFree) return { backlogBytes: footprint.backlogBytes };
    return { ending: `is removed: ${(await dropSource({ connectors }, context, signal)).join(', ')}` };
  } catch (error) {
    const { reason, message } = problemOf(error);
    log.warn({ ...leftover, reason }, `What a deleted flow left cannot be reached: ${message}`);
    return {};
  }
}

function ageOf({ metadata }: Secret): number {
  return Date.now() - Date.parse(metadata.creationTimestamp!);
}

/** Asks the API server, since the caches of a watched namespace that has been deleted never fill. */
async function namesakeOf(
  { api }: Scope,
  { namespace, flow }: Leftover,
): Promise<Stored<'PublicationFlow'> | undefined> {
  const query = { fieldSelector: `metadata.name=${flow}` };
  try {
    const path = pathOf('PublicationFlow', namespace);
    return (await api.call<{ items: Stored<'PublicationFlow'>[] }>('GET', path, { query })).items[0];
  } catch (error) {
    if (isCode(error, 403)) return undefined;
    throw error;
  }
}

/** It must have run: a flow that never starts bounds no backlog. */
function takesUp({ caches }: Scope, successor: Stored<'PublicationFlow'>, left: Access): boolean {
  if (!successor.status?.phase || check(successor).problem) return false;
  return isTakenUp(left, accessTo(successor, [liveShelf(caches, successor.metadata.namespace)]));
}
