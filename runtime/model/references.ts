import type { SecretRef } from '../../crds/index.js';

export type FieldPath = readonly PropertyKey[];

/** A `connectionRef` or `catalogRef`, or with a key a `…SecretRef`. */
export interface Reference {
  path: FieldPath;
  name: string;
  key?: string;
}

export function findReferences(value: unknown, path: FieldPath = []): Reference[] {
  const field = String(path.at(-1));
  // What `pod` refers to is for the kubelet to resolve.
  if (typeof value !== 'object' || value === null || field === 'pod') return [];
  if (field === 'connectionRef' || field === 'catalogRef' || field.endsWith('SecretRef'))
    return [{ ...(value as SecretRef), path }];
  return Object.entries(value).flatMap(([name, child]) => findReferences(child, [...path, name]));
}

/** The connections and Secret keys that the spec of any of the three kinds names, each once. */
export function referencesOf(spec: object): { connections: string[]; secrets: SecretRef[] } {
  const connections = new Set<string>();
  const secrets = new Map<string, SecretRef>();
  for (const { name, key } of findReferences(spec)) {
    if (key === undefined) connections.add(name);
    else secrets.set(`${name}/${key}`, { name, key });
  }
  return { connections: [...connections], secrets: [...secrets.values()] };
}
