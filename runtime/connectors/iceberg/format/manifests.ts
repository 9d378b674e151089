import { decodeAvro, encodeAvro } from './avro.js';
import type { Id, Schema, Snapshot } from './metadata.js';

export const [DATA, POSITION_DELETES] = [0, 1];
export const [EXISTING, ADDED, DELETED] = [0, 1, 2];

type ById<Value> = { key: number; value: Value }[] | null;

export interface Metrics {
  column_sizes?: ById<number>;
  value_counts?: ById<number>;
  null_value_counts?: ById<number>;
  nan_value_counts?: ById<number>;
  lower_bounds?: ById<Buffer>;
  upper_bounds?: ById<Buffer>;
  split_offsets?: number[] | null;
}

export interface DataFile extends Metrics {
  content: number;
  file_path: string;
  file_format: string;
  partition: object;
  record_count: number;
  file_size_in_bytes: number;
}

export interface ManifestEntry {
  status: number;
  snapshot_id: Id;
  sequence_number: number;
  file_sequence_number: number;
  data_file: DataFile;
}

/** A manifest, as a manifest list has it. */
export interface ManifestFile {
  manifest_path: string;
  manifest_length: number;
  partition_spec_id: number;
  content: number;
  sequence_number: number;
  min_sequence_number: number;
  added_snapshot_id: Id;
  added_files_count: number;
  existing_files_count: number;
  deleted_files_count: number;
  added_rows_count: number;
  existing_rows_count: number;
  deleted_rows_count: number;
}

const required = (id: number, name: string, type: unknown): object => ({ name, type, 'field-id': id });
const optional = (id: number, name: string, type: unknown): object => ({
  ...required(id, name, ['null', type]),
  default: null,
});
const record = (name: string, fields: object[]): object => ({ type: 'record', name, fields });
const byId = (key: number, value: number, type: string): object => ({
  type: 'array',
  logicalType: 'map',
  items: record(`k${key}_v${value}`, [required(key, 'key', 'int'), required(value, 'value', type)]),
});

const DATA_FILE = record('r2', [
  required(134, 'content', 'int'),
  required(100, 'file_path', 'string'),
  required(101, 'file_format', 'string'),
  required(102, 'partition', record('r102', [])),
  required(103, 'record_count', 'long'),
  required(104, 'file_size_in_bytes', 'long'),
  optional(108, 'column_sizes', byId(117, 118, 'long')),
  optional(109, 'value_counts', byId(119, 120, 'long')),
  optional(110, 'null_value_counts', byId(121, 122, 'long')),
  optional(137, 'nan_value_counts', byId(138, 139, 'long')),
  optional(125, 'lower_bounds', byId(126, 127, 'bytes')),
  optional(128, 'upper_bounds', byId(129, 130, 'bytes')),
  optional(131, 'key_metadata', 'bytes'),
  optional(132, 'split_offsets', { type: 'array', items: 'long', 'element-id': 133 }),
  optional(135, 'equality_ids', { type: 'array', items: 'int', 'element-id': 136 }),
  optional(140, 'sort_order_id', 'int'),
]);

const MANIFEST_ENTRY = record('manifest_entry', [
  required(0, 'status', 'int'),
  optional(1, 'snapshot_id', 'long'),
  optional(3, 'sequence_number', 'long'),
  optional(4, 'file_sequence_number', 'long'),
  required(2, 'data_file', DATA_FILE),
]);

const FIELD_SUMMARY = record('r508', [
  required(509, 'contains_null', 'boolean'),
  optional(518, 'contains_nan', 'boolean'),
  optional(510, 'lower_bound', 'bytes'),
  optional(511, 'upper_bound', 'bytes'),
]);

const MANIFEST_FILE = record('manifest_file', [
  required(500, 'manifest_path', 'string'),
  required(501, 'manifest_length', 'long'),
  required(502, 'partition_spec_id', 'int'),
  required(517, 'content', 'int'),
  required(515, 'sequence_number', 'long'),
  required(516, 'min_sequence_number', 'long'),
  required(503, 'added_snapshot_id', 'long'),
  required(504, 'added_files_count', 'int'),
  required(505, 'existing_files_count', 'int'),
  required(506, 'deleted_files_count', 'int'),
  required(512, 'added_rows_count', 'long'),
  required(513, 'existing_rows_count', 'long'),
  required(514, 'deleted_rows_count', 'long'),
  optional(507, 'partitions', { type: 'array', items: FIELD_SUMMARY, 'element-id': 508 }),
]);

/** `specId` is that of a partition spec without fields. */
export function encodeManifest(entries: ManifestEntry[], content: number, schema: Schema, specId: number): Buffer {
  const metadata = {
    schema: JSON.stringify(schema),
    'schema-id': String(schema['schema-id']),
    'partition-spec': '[]',
    'partition-spec-id': String(specId),
    'format-version': '2',
    content: content === DATA ? 'data' : 'deletes',
  };
  return encodeAvro(MANIFEST_ENTRY, metadata, entries);
}

/** Gives the entries what they inherit from the manifest. */
export async function decodeManifest(file: Buffer, manifest: ManifestFile): Promise<ManifestEntry[]> {
  return (await decodeAvro<Partial<ManifestEntry>>(file)).map((entry) => ({
    status: entry.status!,
    snapshot_id: entry.snapshot_id ?? manifest.added_snapshot_id,
    sequence_number: entry.sequence_number ?? manifest.sequence_number,
    file_sequence_number: entry.file_sequence_number ?? manifest.sequence_number,
    data_file: entry.data_file!,
  }));
}

type Counts = Pick<ManifestFile, Extract<keyof ManifestFile, `${string}_count`>>;

export function countsOf(entries: ManifestEntry[]): Counts {
  const files = (status: number): ManifestEntry[] => entries.filter((entry) => entry.status === status);
  const rows = (status: number): number => files(status).reduce((sum, entry) => sum + entry.data_file.record_count, 0);
  return {
    added_files_count: files(ADDED).length,
    existing_files_count: files(EXISTING).length,
    deleted_files_count: files(DELETED).length,
    added_rows_count: rows(ADDED),
    existing_rows_count: rows(EXISTING),
    deleted_rows_count: rows(DELETED),
  };
}

export function encodeManifestList(
  manifests: ManifestFile[],
  snapshot: Omit<Snapshot, 'manifest-list' | 'summary'>,
): Buffer {
  const metadata = {
    'snapshot-id': String(snapshot['snapshot-id']),
    'parent-snapshot-id': String(snapshot['parent-snapshot-id'] ?? null),
    'sequence-number': String(snapshot['sequence-number']),
    'format-version': '2',
  };
  const records = manifests.map((manifest) => ({ ...manifest, partitions: [] }));
  return encodeAvro(MANIFEST_FILE, metadata, records);
}

export const decodeManifestList = (file: Buffer): Promise<ManifestFile[]> => decodeAvro(file);
