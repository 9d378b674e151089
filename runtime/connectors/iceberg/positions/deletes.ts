import { bufferOf, type Field, type RowGroup } from '../../../formats/parquet/columns/fields.js';
import { type Part, valuesOf } from '../../../formats/parquet/read/part.js';
import { positionsOf, type RowSet } from '../../../formats/parquet/columns/row-set.js';
import { ChunkWriter, constantChunk, groupOf } from '../../../formats/parquet/write/chunk.js';

/** The fields of a position delete file, with the ids that the format reserves for them. */
export const DELETE_FIELDS: Field[] = [
  { id: 2147483546, name: 'file_path', required: true, type: { type: 'text' } },
  { id: 2147483545, name: 'pos', required: true, type: { type: 'integer' } },
];

/** One row group for each data file, sorted as the format demands. */
export function encodeDeletes(deleted: Map<string, RowSet>): RowGroup[] {
  return [...deleted.keys()].sort().map((path) => {
    const writer = new ChunkWriter(DELETE_FIELDS[1]!, true);
    for (const position of positionsOf(deleted.get(path)!)) writer.add(position);
    const positions = writer.finish();
    return groupOf(positions.values, [constantChunk(path, positions.values), positions]);
  });
}

/** The deleted positions, in runs of one data file each. */
export function decodeDeletes(part: Part): [path: string, positions: Int32Array][] {
  const paths = valuesOf(part, 0) as Uint8Array[];
  const positions = valuesOf(part, 1);
  const runs: [string, Int32Array][] = [];
  for (let start = 0, end = 1; start < paths.length; start = end) {
    const path = bufferOf(paths[start]!);
    while (end < paths.length && (paths[end] === paths[start] || path.equals(paths[end]!))) end++;
    runs.push([path.toString(), Int32Array.from(positions.slice(start, end), Number)]);
  }
  return runs;
}
