import { isInteger, parse, stringify } from 'lossless-json';

// A table's metadata file, and the updates by which a REST catalog is asked to change it.

/** Other engines draw snapshot ids from 63 bits. An id is a bigint only if a number cannot hold it. */
export type Id = number | bigint;

export interface ListType {
  type: 'list';
  'element-id': number;
  element: NestedField['type'];
  'element-required': boolean;
}

export interface NestedField {
  id: number;
  name: string;
  required: boolean;
  type: string | ListType;
}

export interface Schema {
  type: 'struct';
  'schema-id': number;
  'identifier-field-ids'?: number[];
  fields: NestedField[];
}

export interface Snapshot {
  'snapshot-id': Id;
  'parent-snapshot-id'?: Id;
  'sequence-number': number;
  'timestamp-ms': number;
  'manifest-list': string;
  summary: Record<string, string>;
  'schema-id'?: number;
}

export type Properties = Record<string, string>;

export interface Metadata {
  'format-version': number;
  'table-uuid': string;
  location: string;
  'last-sequence-number': number;
  'last-updated-ms': number;
  'last-column-id': number;
  'current-schema-id': number;
  schemas: Schema[];
  'default-spec-id': number;
  'partition-specs': { 'spec-id': number; fields: unknown[] }[];
  'last-partition-id': number;
  'default-sort-order-id': number;
  'sort-orders': { 'order-id': number; fields: unknown[] }[];
  properties: Properties;
  'current-snapshot-id'?: Id;
  snapshots: Snapshot[];
  refs: Record<string, { 'snapshot-id': Id; type: string }>;
  'snapshot-log': { 'snapshot-id': Id; 'timestamp-ms': number }[];
  'metadata-log': { 'metadata-file': string; 'timestamp-ms': number }[];
}

export type Update =
  | { action: 'add-schema'; schema: Schema; 'last-column-id': number }
  | { action: 'set-current-schema'; 'schema-id': typeof LAST_ADDED }
  | { action: 'add-snapshot'; snapshot: Snapshot }
  | { action: 'set-snapshot-ref'; 'ref-name': string; 'snapshot-id': Id; type: string }
  | { action: 'remove-snapshot-ref'; 'ref-name': string }
  | { action: 'remove-snapshots'; 'snapshot-ids': Id[] }
  | { action: 'set-properties'; updates: Properties };

export const LAST_ADDED = -1;
export const MAIN = 'main';
/** The branch that holds a load until all of it has arrived. */
export const STAGING = 'sluice-load';

export const idOf = (id: bigint): Id => (Number.isSafeInteger(Number(id)) ? Number(id) : id);

export const parseJson = (text: string): unknown =>
  parse(text, undefined, (digits) => (isInteger(digits) ? idOf(BigInt(digits)) : Number(digits)));

export const jsonOf = (value: unknown): string => stringify(value)!;

/** Fills in what the format lets a writer leave out. */
export function completed(found: Partial<Metadata>): Metadata {
  const current = found['current-snapshot-id'] ?? -1;
  const main: Metadata['refs'] = current === -1 ? {} : { [MAIN]: { 'snapshot-id': current, type: 'branch' } };
  return {
    ...(found as Metadata),
    properties: found.properties ?? {},
    snapshots: found.snapshots ?? [],
    refs: { ...main, ...found.refs },
    'snapshot-log': found['snapshot-log'] ?? [],
    'metadata-log': found['metadata-log'] ?? [],
  };
}

export function newMetadata(uuid: string, location: string, schema: Schema, properties: Properties): Metadata {
  return completed({
    'format-version': 2,
    'table-uuid': uuid,
    location,
    'last-sequence-number': 0,
    'last-updated-ms': Date.now(),
    'last-column-id': lastIdOf(schema),
    'current-schema-id': schema['schema-id'],
    schemas: [schema],
    'default-spec-id': 0,
    'partition-specs': [{ 'spec-id': 0, fields: [] }],
    'last-partition-id': 999,
    'default-sort-order-id': 0,
    'sort-orders': [{ 'order-id': 0, fields: [] }],
    properties,
  });
}

export const lastIdOf = ({ fields }: Schema): number =>
  fields.reduce((last, { id, type }) => Math.max(last, id, typeof type === 'string' ? 0 : type['element-id']), 0);

export const schemaOf = (metadata: Metadata): Schema =>
  metadata.schemas.find((schema) => schema['schema-id'] === metadata['current-schema-id'])!;

export const headOf = ({ snapshots, refs }: Metadata, ref: string): Snapshot | undefined =>
  refs[ref] && snapshots.findLast((snapshot) => snapshot['snapshot-id'] === refs[ref]!['snapshot-id']);

/** Readers refuse a history that runs backwards, so a clock that was set back is not followed. */
export const nextTimeOf = (metadata: Metadata): number => Math.max(Date.now(), metadata['last-updated-ms'] + 1);

export function updated(metadata: Metadata, update: Update): Metadata {
  switch (update.action) {
    case 'add-schema':
      return { ...metadata, schemas: [...metadata.schemas, update.schema], 'last-column-id': update['last-column-id'] };
    case 'set-current-schema':
      return { ...metadata, 'current-schema-id': metadata.schemas.at(-1)!['schema-id'] };
    case 'add-snapshot': {
      const { snapshot } = update;
      const snapshots = [...metadata.snapshots, snapshot];
      return { ...metadata, snapshots, 'last-sequence-number': snapshot['sequence-number'] };
    }
    case 'set-snapshot-ref': {
      const { action: _, 'ref-name': name, ...ref } = update;
      const moved = { ...metadata, refs: { ...metadata.refs, [name]: ref } };
      if (name !== MAIN) return moved;
      const entry = { 'snapshot-id': ref['snapshot-id'], 'timestamp-ms': headOf(moved, MAIN)!['timestamp-ms'] };
      return { ...moved, 'current-snapshot-id': ref['snapshot-id'], 'snapshot-log': [...moved['snapshot-log'], entry] };
    }
    case 'remove-snapshot-ref': {
      const { [update['ref-name']]: _, ...refs } = metadata.refs;
      return { ...metadata, refs };
    }
    case 'remove-snapshots': {
      const ids = new Set(update['snapshot-ids']);
      const isRemoved = (each: { 'snapshot-id': Id }): boolean => ids.has(each['snapshot-id']);
      const log = metadata['snapshot-log'];
      // A log with a hole would give the wrong snapshot for the time in it.
      const snapshots = metadata.snapshots.filter((each) => !isRemoved(each));
      return { ...metadata, snapshots, 'snapshot-log': log.slice(log.findLastIndex(isRemoved) + 1) };
    }
    case 'set-properties':
      return { ...metadata, properties: { ...metadata.properties, ...update.updates } };
  }
}
