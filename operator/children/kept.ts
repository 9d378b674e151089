import { Stalled } from '../../runtime/errors.js';
import { typeOf, type KubeObject } from '../kube/kinds.js';
import type { Secret, Stored } from '../kube/objects.js';
import type { Scope } from '../scope.js';
import { KEPT_LABEL } from './names.js';
import type { References, Shelf } from './references.js';

// A flow's connections and Secrets may be deleted before it, and a namespace's nearly always are. So the operator keeps
// their last state in a Secret of its own namespace, and uses it for nothing but a deleted flow's last work.

const KEY = 'references.json';
const FORMAT = 1;

export function keptName(namespace: string): string {
  return `sluice-kept.${namespace}`;
}

export function keptSecret(namespace: string, operatorNamespace: string, { manifests }: References): Secret {
  return {
    ...typeOf('Secret'),
    metadata: { name: keptName(namespace), namespace: operatorNamespace, labels: { [KEPT_LABEL]: namespace } },
    data: { [KEY]: Buffer.from(JSON.stringify({ format: FORMAT, manifests })).toString('base64') },
  };
}

export function keptShelf({ caches, settings }: Scope, namespace: string): Shelf {
  const encoded = caches.kept.get(settings.namespace, keptName(namespace))?.data?.[KEY];
  const { format = FORMAT, manifests = [] } = JSON.parse(Buffer.from(encoded ?? '', 'base64').toString() || '{}') as {
    format?: number;
    manifests?: KubeObject[];
  };
  if (format > FORMAT) {
    throw new Stalled(
      'NewerFormat',
      `Secret ${keptName(namespace)} was written by a newer Sluice. Upgrade, or delete it.`,
    );
  }
  const find = (kind: string, name: string): KubeObject | undefined =>
    manifests.find((manifest) => manifest.kind === kind && manifest.metadata.name === name);
  return {
    connection: (name) => find('IngestionConnection', name) as Stored<'IngestionConnection'> | undefined,
    secret: (name) => find('Secret', name),
  };
}
