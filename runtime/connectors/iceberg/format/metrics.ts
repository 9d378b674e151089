import { joinBounds } from '../../../formats/parquet/bounds.js';
import { type Bounds, bufferOf, type Field, physicalOf } from '../../../formats/parquet/fields.js';
import type { FileWriter, PlacedChunk } from '../../../formats/parquet/write/file.js';
import type { Metrics } from './manifests.js';

/** As in Iceberg's own writers, since every reader loads these for every file. Required fields always have metrics. */
const MOST_MEASURED = 100;

export function metricsOf({ fields, groups }: FileWriter): Metrics {
  const measured = fields.flatMap((field, at) => {
    if (field.type.array || (at >= MOST_MEASURED && !field.required)) return [];
    const chunks = groups.map((group) => group.chunks[at]!);
    return { field, chunks, bounds: boundsOf(field, chunks) };
  });
  const totals = (fact: 'size' | 'values' | 'nulls' | 'nans', of = measured): Metrics['value_counts'] =>
    of.map(({ field, chunks }) => ({ key: field.id!, value: chunks.reduce((sum, chunk) => sum + chunk[fact]!, 0) }));
  const ends = (end: 'min' | 'max'): Metrics['lower_bounds'] =>
    measured.flatMap(({ field, bounds }) => (bounds ? { key: field.id!, value: serialized(bounds[end], field) } : []));
  const floats = measured.filter(({ field }) => field.type.type === 'float');
  return {
    column_sizes: totals('size'),
    value_counts: totals('values'),
    null_value_counts: totals('nulls'),
    nan_value_counts: totals('nans', floats),
    lower_bounds: ends('min'),
    upper_bounds: ends('max'),
    split_offsets: groups.map(({ chunks }) => chunks[0]!.offset),
  };
}

function boundsOf({ type }: Field, chunks: PlacedChunk[]): Bounds | undefined {
  if (chunks.some(({ bounds, values, nulls = 0, nans = 0 }) => !bounds && values > nulls + nans)) return undefined;
  return chunks.reduce<Bounds | undefined>((all, { bounds }) => joinBounds(all, bounds, physicalOf(type)), undefined);
}

/** Iceberg has every bound as Parquet does, but for a decimal: that is big-endian, in as few bytes as hold it. */
function serialized(bound: Uint8Array, { type }: Field): Buffer {
  if (type.type !== 'decimal') return bufferOf(bound);
  let bytes = bufferOf(physicalOf(type).isSigned ? bound : bound.toReversed());
  while (bytes.length > 1 && bytes.readInt8(0) === bytes.readInt8(1) >> 7) bytes = bytes.subarray(1);
  return bytes;
}
