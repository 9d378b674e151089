import type { z } from 'zod';
import { type Kind, KINDS } from '../../crds/index.js';
import type { Problem } from '../../runtime/model/errors.js';
import type { Api } from './api.js';
import type { Cache } from './cache.js';
import { type KubeObject, pathTo } from './kinds.js';
import { FINALIZER } from './names.js';
import type { Stored } from './objects.js';

type Checked<K extends Kind> =
  | { resource: z.output<(typeof KINDS)[K]['schema']>; problem?: undefined }
  | { resource?: undefined; problem: Problem };

const checked = new WeakMap<Stored, unknown>();

/** What a pod needs of a resource: no status, and nothing that changes unless the user changed it. */
export function manifestOf<T extends Stored>({ apiVersion, kind, metadata, spec }: T): T {
  const { name, namespace, uid, generation, deletionTimestamp } = metadata;
  const actions = Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith('sluice.dev/'));
  const annotations = Object.fromEntries(actions);
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, uid, generation, deletionTimestamp, annotations },
    spec,
  } as T;
}

/** Fills in defaults, and catches what an older CRD let through before it can spoil a plan. */
export function check<K extends Kind>(stored: Stored<K>): Checked<K> {
  if (!checked.has(stored)) {
    const { data, error } = KINDS[stored.kind].schema.safeParse(manifestOf(stored));
    const message = error?.issues.map((issue) => `${issue.path.join('.')}: ${issue.message}`).join('; ');
    checked.set(stored, data ? { resource: data } : { problem: { reason: 'InvalidSpec', message, stalled: true } });
  }
  return checked.get(stored) as Checked<K>;
}

type Placed = { spec: { publisherRef: { name: string } }; status?: { publisher?: string } };

/** The publisher that has a flow. Until a move is complete, that is not the one that its spec names. */
export function publisherOf({ spec, status }: Placed): string {
  return status?.publisher ?? spec.publisherRef.name;
}

export function isHeld({ metadata }: KubeObject): boolean {
  return metadata.finalizers?.includes(FINALIZER) ?? false;
}

/** Adds or removes our finalizer. Fails with a conflict if the object has changed since it was read. */
export async function setHeld<T extends KubeObject>(api: Api, object: T, held: boolean, cache?: Cache<T>): Promise<T> {
  if (isHeld(object) === held) return object;
  const { resourceVersion, finalizers: present = [] } = object.metadata;
  const finalizers = held ? [...present, FINALIZER] : present.filter((name) => name !== FINALIZER);
  const written = await api.merge<T>(pathTo(object), { metadata: { resourceVersion, finalizers } });
  return cache?.wrote(written) ?? written;
}

export function msSinceDeletion({ metadata }: KubeObject): number {
  return Date.now() - Date.parse(metadata.deletionTimestamp!);
}
