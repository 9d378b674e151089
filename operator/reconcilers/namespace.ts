import { applyChild } from '../children/apply.js';
import { keptName, keptSecret, keptShelf } from '../children/kept.js';
import { liveShelf, References } from '../children/references.js';
import { isCode } from '../kube/api.js';
import { pathOf, type KubeObject } from '../kube/kinds.js';
import type { Pass } from '../queue.js';
import { isHeld, setHeld } from '../resources.js';
import type { Scope } from '../scope.js';

/** Keeps what the operator will need to finalize a namespace's resources, for as long as any has a finalizer. */
export async function reconcileNamespace(scope: Scope, namespace: string): Promise<Pass> {
  const { api, caches, settings } = scope;
  const held = [...caches.PublicationFlow.in(namespace), ...caches.DataPublisher.in(namespace)].filter(isHeld);
  const shelves = [liveShelf(caches, namespace), keptShelf(scope, namespace)];
  const references = new References(namespace);
  for (const { spec } of held) references.add(spec, ...shelves);

  const kept = caches.kept.get(settings.namespace, keptName(namespace));
  if (references.manifests.length > 0) {
    await applyChild(api, caches.kept, keptSecret(namespace, settings.namespace, references));
  } else if (kept) await api.delete(kept);

  if (settings.roleBinding)
    await holdRights(scope, pathOf('RoleBinding', namespace, settings.roleBinding), held.length > 0);
  return undefined;
}

/** Deleting a namespace deletes the binding that lets us remove our finalizers there. It has to go last. */
async function holdRights({ api }: Scope, path: string, needed: boolean): Promise<void> {
  try {
    await setHeld(api, await api.call<KubeObject>('GET', path), needed);
  } catch (error) {
    if (needed || !isCode(error, 403, 404)) throw error;
  }
}
