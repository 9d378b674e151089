import type { SecretRef } from '../../crds/index.js';
import type { FieldPath } from './faults.js';

/** A `connectionRef`, or with a key a `…SecretRef`. */
export interface Reference {
  path: FieldPath;
  name: string;
  key?: string;
}

export function findReferences(value: unknown, path: FieldPath = []): Reference[] {
  const field = String(path.at(-1));
  // What `pod` refers to is for the kubelet to resolve.
  if (typeof value !== 'object' || value === null || field === 'pod') return [];
  if (field === 'connectionRef' || field.endsWith('SecretRef')) return [{ ...(value as SecretRef), path }];
  return Object.entries(value).flatMap(([name, child]) => findReferences(child, [...path, name]));
}
