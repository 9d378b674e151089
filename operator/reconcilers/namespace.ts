import { applyChild } from '../children/apply.js';
import { type Keepsakes, keptName, keptSecret, keptShelf } from '../children/kept.js';
import { liveShelf, References } from '../children/references.js';
import { lastKnownPublisher } from '../cleanup/recall.js';
import { copiesOf } from '../cleanup/tls-files.js';
import { isCode } from '../kube/api.js';
import { type KubeObject, pathOf } from '../kube/kinds.js';
import type { Stored } from '../kube/objects.js';
import type { Pass } from '../kube/queue.js';
import { isHeld, manifestOf, publisherOf, setHeld } from '../kube/resources.js';
import { reportsOf, type Scope } from '../kube/scope.js';

type Flow = Stored<'PublicationFlow'>;

/** Keeps what the operator will need to finalize a namespace's resources, for as long as any has a finalizer. */
export async function reconcileNamespace(scope: Scope, namespace: string): Promise<Pass> {
  const { api, caches, settings } = scope;
  const flows = caches.PublicationFlow.in(namespace).filter(isHeld);
  const kept = caches.kept.get(settings.namespace, keptName(namespace));
  if (flows.length > 0) {
    await applyChild(api, caches.kept, keptSecret(namespace, settings.namespace, keepsakesOf(scope, namespace, flows)));
  } else if (kept) await api.delete(kept);

  const needed = flows.length > 0 || caches.DataPublisher.in(namespace).some(isHeld);
  if (settings.roleBinding) await holdRights(scope, pathOf('RoleBinding', namespace, settings.roleBinding), needed);
  return undefined;
}

function keepsakesOf(scope: Scope, namespace: string, flows: Flow[]): Keepsakes {
  const [live, kept] = [liveShelf(scope.caches, namespace), keptShelf(scope, namespace)];
  const publishers = [...new Set(flows.map(publisherOf))].flatMap(
    (name) => lastKnownPublisher(scope, namespace, name) ?? [],
  );
  const references = new References(namespace);
  for (const { spec } of [...flows, ...publishers]) references.add(spec, live, kept);

  const before = new Map(Object.entries(kept.tlsFiles()));
  const tlsFiles = flows.map((flow): [string, Record<string, string>] => {
    const {
      metadata: { name },
      spec,
    } = flow;
    const publisher = publishers.find(({ metadata }) => metadata.name === publisherOf(flow));
    const reported = reportsOf(scope, namespace, publisherOf(flow))
      ?.flatMap(({ report }) => report.connections)
      .find((connection) => connection.name === spec.source.database?.connectionRef.name)?.tlsFiles;
    return [name, { ...before.get(name), ...(reported && publisher && copiesOf(reported, publisher, live)) }];
  });
  return {
    manifests: [...references.manifests, ...publishers.map(manifestOf)],
    tlsFiles: Object.fromEntries(tlsFiles.filter(([, files]) => Object.keys(files).length > 0)),
  };
}

/** Deleting a namespace deletes the binding that lets us remove our finalizers there. It has to go last. */
async function holdRights({ api }: Scope, path: string, needed: boolean): Promise<void> {
  try {
    await setHeld(api, await api.call<KubeObject>('GET', path), needed);
  } catch (error) {
    if (needed || !isCode(error, 403, 404)) throw error;
  }
}
