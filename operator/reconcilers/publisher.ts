import type { DataPublisher } from '../../crds/index.js';
import { type Problem, problemOf, Stalled } from '../../runtime/model/errors.js';
import { PLAN_ANNOTATION } from '../../runtime/model/plan.js';
import { applyChild } from '../children/apply.js';
import { keptShelf, unpack } from '../children/kept.js';
import { plannedFlowsOf } from '../children/moves.js';
import { type PlanInput, type RenderedPlan, renderPlan } from '../children/plan.js';
import { liveShelf, stalled } from '../children/references.js';
import { CARRIED_OVER, type Storage, storageOf } from '../children/storage.js';
import { claim, disruptionBudget, outdatedAndUnready, service, statefulSet } from '../children/workload.js';
import { leftoverIn } from '../cleanup/leftovers.js';
import { isTerminating } from '../cleanup/recall.js';
import { absent, isCode } from '../kube/api.js';
import { type KubeObject, pathTo } from '../kube/kinds.js';
import { childName } from '../kube/names.js';
import type { Stored } from '../kube/objects.js';
import type { Pass } from '../kube/queue.js';
import { check, isHeld, msSinceDeletion, setHeld } from '../kube/resources.js';
import { answersOf, deletedFlowsOf, flowsOf, isStaffed, podsOf, reportsOf, type Scope } from '../kube/scope.js';
import { verdictOf } from '../status/conditions.js';
import { publisherFields, publisherVerdict } from '../status/publisher.js';
import { writeStatus } from '../status/write.js';
import { checkedOnRequest } from './connection.js';

const NUDGE_INTERVAL_MS = 3000;
const MAX_NUDGES = 5;
const RETRY_MS = 30_000;
/** `kubectl delete -f` may reach a publisher a moment before its flows. */
const DELETION_GRACE_MS = 5000;

export async function reconcilePublisher(scope: Scope, namespace: string, name: string): Promise<Pass> {
  const { api, caches } = scope;
  const found = caches.DataPublisher.get(namespace, name);
  const answers = answersOf(scope, namespace, name);
  if (!answers) return undefined;
  if (!found) return recallDeleted(scope, namespace, name);
  if (found.metadata.deletionTimestamp) return finalize(scope, found);

  // Without flows it has no finalizer, so that it can be deleted when the operator is gone.
  const stored = await setHeld(api, found, flowsOf(scope, namespace, name).some(isHeld), caches.DataPublisher);
  const { resource: publisher, problem: invalid } = check(stored);
  if (!publisher) return writeStatus(scope, stored, { verdict: verdictOf(invalid), fields: stored.status });

  const storage = storageOf(publisher, caches.PersistentVolumeClaim.get(namespace, childName(name)));
  if (deletedFlowsOf(scope, namespace, name).length > 0) storage.replicas ||= 1;
  const { problem, behind } = await applyChildren(scope, publisher, storage).catch(asRefusal);
  const workload = caches.StatefulSet.get(namespace, childName(name));
  const observed = { storage, workload, pods: podsOf(scope, namespace, name), answers };
  const pass = await writeStatus(scope, stored, {
    verdict: problem ? verdictOf(problem) : publisherVerdict(publisher, observed),
    fields: publisherFields(publisher, observed, stored.status),
  });
  if (behind) return { againInMs: NUDGE_INTERVAL_MS };
  return pass ?? (problem && { againInMs: RETRY_MS });
}

interface Applied {
  problem?: Problem;
  /** Some pod does not run the present plan yet. */
  behind?: boolean;
}

async function applyChildren(scope: Scope, publisher: DataPublisher, storage: Storage): Promise<Applied> {
  const { api, caches, settings } = scope;
  const { namespace, name } = publisher.metadata;
  const plan = await applyPlan(scope, publisher, storage);
  const behind = await nudgePods(scope, publisher, plan.id);
  // Pods that run are left running; new ones could not open their store.
  if (plan.problem) return { problem: plan.problem, behind };

  const problem = await applyClaim(scope, publisher, storage, plan.id);
  await applyChild(api, caches.Service, service(publisher));
  await applyChild(api, caches.StatefulSet, statefulSet(publisher, { ...settings, ...storage }));
  const workload = caches.StatefulSet.get(namespace, childName(name));
  for (const pod of workload ? outdatedAndUnready(workload, podsOf(scope, namespace, name)) : []) await api.delete(pod);
  const budget = caches.PodDisruptionBudget.get(namespace, childName(name));
  if (storage.replicas > 1) await applyChild(api, caches.PodDisruptionBudget, disruptionBudget(publisher));
  else if (budget) await api.delete(budget);
  return { problem, behind };
}

/** What the API server or we ourselves refuse belongs in status. Anything else is retried. */
function asRefusal(error: unknown): Applied {
  if (error instanceof Stalled) return { problem: problemOf(error) };
  if (isCode(error, 400, 403, 422, 500)) {
    return { problem: { reason: 'ChildRefused', message: error.message, stalled: error.code !== 500 } };
  }
  throw error;
}

async function applyPlan(scope: Scope, publisher: DataPublisher, storage: Storage): Promise<RenderedPlan> {
  const plan = planFor(scope, publisher, storage);
  await applyChild(scope.api, scope.caches.Secret, plan.secret);
  return plan;
}

function planFor(scope: Scope, publisher: DataPublisher, storage: Storage): RenderedPlan {
  const { namespace, name } = publisher.metadata;
  const hasPod = storage.replicas > 0 || podsOf(scope, namespace, name).length > 0;
  return renderPlan({
    publisher,
    flows: plannedFlowsOf(scope, namespace, name),
    onlyChecked: checkedOnRequest(scope, namespace, name),
    ofOrphans: connectionsOfOrphans(scope, namespace, name),
    suspendOthers: publisher.spec.replicas === 0 && hasPod,
    stateSize: storage.usable,
    storeMark: scope.caches.DataPublisher.get(namespace, name)?.status?.storeMark,
    live: liveShelf(scope.caches, namespace),
    kept: keptShelf(scope, namespace),
  });
}

function connectionsOfOrphans(scope: Scope, namespace: string, name: string): PlanInput['ofOrphans'] {
  const reported = scope.caches.DataPublisher.get(namespace, name)?.status?.orphans ?? [];
  const left = scope.leftovers.in(scope.settings.namespace).flatMap((record) => {
    const leftover = leftoverIn(record);
    const isOurs = leftover.namespace === namespace && leftover.publisher === name;
    return isOurs ? { connection: leftover.connection, recorded: unpack(record) } : [];
  });
  return [...left, ...reported];
}

async function applyClaim(
  scope: Scope,
  publisher: DataPublisher,
  storage: Storage,
  plan: string,
): Promise<Problem | undefined> {
  const { api, caches } = scope;
  const { namespace, name } = publisher.metadata;
  const { postgres, storageClassName } = publisher.spec.state;
  const live = caches.PersistentVolumeClaim.get(namespace, childName(name));

  const done = reportsOf(scope, namespace, name)?.some(
    ({ report }) => report.plan === plan && report.store === 'postgres',
  );
  const backToEmbedded = !postgres && live?.metadata.annotations?.[CARRIED_OVER];
  if (live && ((storage.carryingOver && done) || backToEmbedded)) {
    const annotations = { [CARRIED_OVER]: postgres ? 'true' : null };
    caches.PersistentVolumeClaim.wrote(await api.merge(pathTo(live), { metadata: { annotations } }));
  }
  if (postgres) return undefined;

  try {
    const desired = claim(publisher, storage.request, live ? live.spec.storageClassName : storageClassName);
    await applyChild(api, caches.PersistentVolumeClaim, desired);
    return undefined;
  } catch (error) {
    if (!live || !isCode(error, 403, 422)) throw error;
    const size = live.spec.resources.requests.storage;
    return stalled('VolumeNotResized', `The volume cannot grow. Set state.size back to ${size}. ${error.message}`);
  }
}

/**
 * A change to a pod makes the kubelet refresh its mounts at once, rather than within a minute or two. It may do so
 * before it has seen the new Secret, so this is repeated until the pod reports the plan.
 */
async function nudgePods(scope: Scope, { metadata }: DataPublisher, plan: string): Promise<boolean> {
  const answers = answersOf(scope, metadata.namespace, metadata.name) ?? [];
  const behind = podsOf(scope, metadata.namespace, metadata.name).filter(
    (pod) =>
      !pod.metadata.deletionTimestamp &&
      answers.some(({ uid, report }) => uid === pod.metadata.uid && report?.plan !== plan),
  );
  for (const pod of behind) {
    const [nudgedFor, times, at] = pod.metadata.annotations?.[PLAN_ANNOTATION]?.split('/') ?? [];
    const nudges = nudgedFor === plan ? Number(times) : 0;
    if (nudges >= MAX_NUDGES || (nudges > 0 && Math.abs(Date.now() - Number(at)) < NUDGE_INTERVAL_MS)) continue;
    const annotations = { [PLAN_ANNOTATION]: `${plan}/${nudges + 1}/${Date.now()}` };
    await scope.api.merge(pathTo(pod), { metadata: { annotations } }).catch(absent);
  }
  return behind.length > 0;
}

/** The pod belongs to the deleted flows, so it goes with the last of them. */
async function recallDeleted(scope: Scope, namespace: string, name: string): Promise<Pass> {
  const { api, caches, settings } = scope;
  const flows = deletedFlowsOf(scope, namespace, name);
  const stored = keptShelf(scope, namespace).publisher(name);
  const last = stored && check(stored).resource;
  if (!last || flows.length === 0 || (await isTerminating(scope, namespace))) return undefined;

  const { deletionTimestamp } = flows[0]!.metadata;
  const publisher = { ...last, metadata: { ...last.metadata, deletionTimestamp }, spec: { ...last.spec, replicas: 0 } };
  const volume = caches.PersistentVolumeClaim.get(namespace, childName(name));
  const storage = { ...storageOf(publisher, volume), replicas: 1 };
  if (!volume || volume.metadata.deletionTimestamp) storage.mountsClaim = false;

  const ownerReferences = flows.map(({ apiVersion, kind, metadata }) => ({
    apiVersion,
    kind,
    name: metadata.name,
    uid: metadata.uid!,
  }));
  const owned = (child: KubeObject): KubeObject => ({ ...child, metadata: { ...child.metadata, ownerReferences } });
  const plan = planFor(scope, publisher, storage);
  await applyChild(api, caches.Secret, owned(plan.secret));
  await applyChild(api, caches.Service, owned(service(publisher)));
  await applyChild(api, caches.StatefulSet, owned(statefulSet(publisher, { ...settings, ...storage })));
  return (await nudgePods(scope, publisher, plan.id)) ? { againInMs: NUDGE_INTERVAL_MS } : undefined;
}

/** A publisher that is deleted along with its flows stays until they have delivered and cleaned up. */
async function finalize(scope: Scope, stored: Stored<'DataPublisher'>): Promise<Pass> {
  const { namespace, name } = stored.metadata;
  if (!isHeld(stored)) return undefined;
  const flows = flowsOf(scope, namespace, name).filter(isHeld);
  const awaited = flows.some(
    ({ metadata }) => metadata.deletionTimestamp || msSinceDeletion(stored) < DELETION_GRACE_MS,
  );
  const { resource: publisher } = check(stored);
  if (!publisher || !awaited || !isStaffed(scope, namespace, name)) {
    await setHeld(scope.api, stored, false, scope.caches.DataPublisher);
    return undefined;
  }
  const storage = storageOf(publisher, scope.caches.PersistentVolumeClaim.get(namespace, childName(name)));
  await nudgePods(scope, publisher, (await applyPlan(scope, publisher, storage)).id);
  return { againInMs: NUDGE_INTERVAL_MS };
}
