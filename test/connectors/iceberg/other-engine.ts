import { randomUUID } from 'node:crypto';
import { statSync, writeFileSync } from 'node:fs';
import {
  ADDED,
  countsOf,
  DATA,
  encodeManifest,
  encodeManifestList,
} from '../../../runtime/connectors/iceberg/format/manifests.js';
import { fieldsOf, pathOf, scan } from '../../support/iceberg.js';
import type { Row } from '../../support/records.js';
import { duck } from '../../support/traces.js';

/**
 * Replaces the files of a table of `id` and `note` with one that DuckDB writes: in another order, with dictionaries and
 * Zstandard, and without statistics in its manifest.
 */
export async function compactElsewhere(table: Row) {
  const rows = (await scan(table)).reverse();
  const [data, manifest, list] = ['data/%.parquet', 'metadata/%-m0.avro', 'metadata/snap-%.avro'].map(
    (name) => `${table.location}/${name.replace('%', randomUUID())}`,
  );
  const values = rows.map(({ id, note, _variation }) => `(${_variation}::BIGINT, '${note}', ${id}::BIGINT)`);
  const ids = ['id', 'note', '_variation'].map(
    (name) => `${name}: ${fieldsOf(table).find((field) => field.name === name)!.id}`,
  );
  await duck(`COPY (FROM (VALUES ${values.join()}) AS row (_variation, note, id)) TO '${pathOf(data)}'
    (COMPRESSION zstd, PARQUET_VERSION v2, FIELD_IDS {${ids.join()}})`);

  const [id, sequence] = [4711, ++table['last-sequence-number']];
  const size = statSync(pathOf(data)).size;
  const data_file = {
    content: DATA,
    file_path: data,
    file_format: 'PARQUET',
    partition: {},
    record_count: rows.length,
    file_size_in_bytes: size,
  };
  const entries = [
    { status: ADDED, snapshot_id: null, sequence_number: null, file_sequence_number: null, data_file },
  ] as any[];
  const bytes = encodeManifest(entries, DATA, table.schemas[0], 0);
  const numbers = {
    sequence_number: sequence,
    min_sequence_number: sequence,
    added_snapshot_id: id,
    ...countsOf(entries),
  };
  const listed = {
    manifest_path: manifest,
    manifest_length: bytes.length,
    partition_spec_id: 0,
    content: DATA,
    ...numbers,
  };
  const stamp = { 'snapshot-id': id, 'sequence-number': sequence, 'timestamp-ms': Date.now() };
  writeFileSync(pathOf(manifest), bytes);
  writeFileSync(pathOf(list), encodeManifestList([listed], stamp));
  const summary = { operation: 'replace', 'total-records': `${rows.length}`, 'total-position-deletes': '0' };
  table.snapshots.push({ ...stamp, 'manifest-list': list, summary });
  table.refs.main['snapshot-id'] = table['current-snapshot-id'] = id;
}
