import type { DataPublisher } from '../../crds/index.js';
import { problemOf, Stalled, type Problem } from '../../runtime/errors.js';
import { applyChild } from '../children/apply.js';
import { keptShelf } from '../children/kept.js';
import { childName, PLAN_ANNOTATION } from '../children/names.js';
import { renderPlan, type RenderedPlan } from '../children/plan.js';
import { liveShelf, stalled } from '../children/references.js';
import { CARRIED_OVER, storageOf, type Storage } from '../children/storage.js';
import { claim, disruptionBudget, service, statefulSet } from '../children/workload.js';
import { absent, isCode } from '../kube/api.js';
import { pathTo } from '../kube/kinds.js';
import type { Stored } from '../kube/objects.js';
import type { Pass } from '../queue.js';
import { check, isHeld, msSinceDeletion, setHeld } from '../resources.js';
import { answersOf, flowsOf, isStaffed, podsOf, reportsOf, type Scope } from '../scope.js';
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
  if (!found || !answers) return undefined;
  if (found.metadata.deletionTimestamp) return finalize(scope, found);

  const stored = await setHeld(api, found, true, caches.DataPublisher);
  const { resource: publisher, problem: invalid } = check(stored);
  if (!publisher) return writeStatus(scope, stored, { verdict: verdictOf(invalid), fields: stored.status });

  const storage = storageOf(publisher, caches.PersistentVolumeClaim.get(namespace, childName(name)));
  const { problem, behind } = await applyChildren(scope, publisher, storage).catch(asRefusal);
  const workload = caches.StatefulSet.get(namespace, childName(name));
  const observed = { storage, workload, pods: podsOf(scope, namespace, name), answers };
  const pass = await writeStatus(scope, stored, {
    verdict: problem ? verdictOf(problem) : publisherVerdict(publisher, observed),
    fields: publisherFields(publisher, observed),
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
  const { namespace, name } = publisher.metadata;
  const plan = renderPlan({
    publisher,
    flows: flowsOf(scope, namespace, name),
    onlyChecked: checkedOnRequest(scope, namespace, name),
    stateSize: storage.usable,
    live: liveShelf(scope.caches, namespace),
    kept: keptShelf(scope, namespace),
  });
  await applyChild(scope.api, scope.caches.Secret, plan.secret);
  return plan;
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
    if (nudges >= MAX_NUDGES || (nudges > 0 && Date.now() - Number(at) < NUDGE_INTERVAL_MS)) continue;
    const annotations = { [PLAN_ANNOTATION]: `${plan}/${nudges + 1}/${Date.now()}` };
    await scope.api.merge(pathTo(pod), { metadata: { annotations } }).catch(absent);
  }
  return behind.length > 0;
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
