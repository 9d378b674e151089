import { z } from 'zod';
import type { DataPublisher, IngestionConnection, PublicationFlow } from '../../crds/index.js';
import { API_VERSION, GROUP, KINDS, metadata } from '../../crds/index.js';
import { type Document, readDocuments } from './documents.js';
import { BadManifests, type Fault } from './faults.js';

const secretKey = z.string().regex(/^[-._a-zA-Z0-9]+$/);
const base64 = z
  .string('must be Base64; plain text belongs under stringData')
  .transform((text) => text.replaceAll(/[\r\n]/g, ''))
  .pipe(z.base64('must be Base64; plain text belongs under stringData'))
  .transform((text) => Buffer.from(text, 'base64').toString());

const secret = z.strictObject({
  apiVersion: z.literal('v1'),
  kind: z.literal('Secret'),
  metadata: z.preprocess(withoutNulls, metadata),
  type: z.string().optional(),
  immutable: z.boolean().optional(),
  data: z.record(secretKey, base64).nullish(),
  stringData: z.record(secretKey, z.string()).nullish(),
});
export type Secret = z.output<typeof secret>;

export type Resource = DataPublisher | PublicationFlow | IngestionConnection | Secret;

/** A valid resource, with a way to report a fault at one of its fields. */
export interface Manifest<T extends Resource = Resource> extends Pick<Document, 'faultAt'> {
  resource: T;
}

/** Throws `BadManifests` with every fault found. Kubernetes objects of other kinds are passed over. */
export async function readManifests(paths: string[], namespace?: string): Promise<Manifest[]> {
  const faults: Fault[] = [];
  const documents = await readDocuments(paths, faults);
  for (const { value } of documents) {
    const { metadata: meta } = (value ?? {}) as { metadata?: { namespace?: string } };
    if (namespace && meta && typeof meta === 'object') meta.namespace ??= namespace;
  }
  return manifestsOf(documents, faults);
}

export function manifestsOf(documents: Document[], faults: Fault[] = []): Manifest[] {
  const manifests = new Map<string, Manifest>();
  for (const document of documents) {
    // For a few manifests, compiling the schemas would take longer than reading them.
    const result = schemaOf(document.value)?.safeParse(document.value, { error: causeOf, jitless: true });
    if (!result) continue;
    if (!result.success) {
      faults.push(...faultsOf(document, result.error).sort((a, b) => (a.line ?? 0) - (b.line ?? 0)));
      continue;
    }
    const { kind, metadata: meta } = result.data;
    const id = `${kind} ${meta.namespace}/${meta.name}`;
    const first = manifests.get(id)?.faultAt([], '');
    if (first) faults.push(document.faultAt(['metadata', 'name'], `${id} is also at ${first.file}:${first.line}`));
    else manifests.set(id, { resource: result.data, faultAt: (path, cause) => document.faultAt(path, cause) });
  }
  if (faults.length > 0) throw new BadManifests(faults);
  return [...manifests.values()];
}

export function ofKind<K extends Resource['kind']>(
  manifests: Manifest[],
  kind: K,
): Manifest<Extract<Resource, { kind: K }>>[] {
  return manifests.filter(
    (manifest): manifest is Manifest<Extract<Resource, { kind: K }>> => manifest.resource.kind === kind,
  );
}

const unknownKind = z
  .object(
    { apiVersion: z.literal(API_VERSION), kind: z.enum(Object.keys(KINDS)) },
    'not a manifest: it needs apiVersion, kind and metadata',
  )
  .pipe(z.never());

function schemaOf(value: unknown): z.ZodType<Resource> | undefined {
  const { apiVersion, kind } = (value ?? {}) as Record<string, unknown>;
  if (kind === 'Secret') return secret;
  const ours = Object.entries(KINDS).find(([name]) => name === kind)?.[1].schema;
  if (ours) return z.preprocess(withoutNulls, ours);
  const foreign = typeof kind === 'string' && typeof apiVersion === 'string' && !apiVersion.startsWith(GROUP);
  return foreign ? undefined : unknownKind;
}

/** The API server takes a field without a value as absent. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (typeof value !== 'object' || value === null) return value;
  const fields = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(fields.map(([name, field]) => [name, withoutNulls(field)]));
}

function faultsOf(document: Document, error: z.ZodError): Fault[] {
  return error.issues.flatMap((issue) => {
    const { code, path, message } = issue;
    if (code === 'unrecognized_keys') return issue.keys.map((key) => document.faultAt([...path, key], message));
    // A bad key of a Secret is most often the tail of a value that needed quotes.
    return [document.faultAt(code === 'invalid_key' ? path.slice(0, -1) : path, message)];
  });
}

const TYPE_NAMES: Record<string, string> = {
  array: 'a list',
  boolean: 'true or false',
  int: 'a whole number',
  number: 'a whole number',
  string: 'text; put it in quotes',
};

function causeOf(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'is required';
  switch (issue.code) {
    case 'invalid_type':
      return `must be ${TYPE_NAMES[issue.expected] ?? 'a mapping of fields'}`;
    case 'invalid_value':
      return `must be ${new Intl.ListFormat('en', { type: 'disjunction' }).format(issue.values.map(String))}`;
    case 'invalid_key':
      return 'a key may hold only letters, digits, "-", "_" and "."; put values with commas in quotes';
    case 'unrecognized_keys':
      return `unknown field; the fields here are ${Object.keys((issue.inst as z.ZodObject).shape).join(', ')}`;
    case 'too_small':
      return issue.origin === 'number' ? `must be at least ${issue.minimum}` : 'must not be empty';
    case 'too_big':
      if (issue.origin === 'string') return `must be at most ${issue.maximum} characters long`;
      return issue.origin === 'array' ? `must have at most ${issue.maximum} items` : `must be at most ${issue.maximum}`;
    default:
      return undefined;
  }
}
