import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import { decompress as unzstd } from 'fzstd';
import { readColumn } from 'hyparquet/src/column.js';
import { CompressionCodecs } from 'hyparquet/src/constants.js';
import { DEFAULT_PARSERS } from 'hyparquet/src/convert.js';
import type { AsyncPages, Compressors, SchemaTree } from 'hyparquet/src/types.js';
import { inputOf } from '../../encode/output.js';
import { bufferOf, type Field, type Raw, type RowGroup, type Value } from '../columns/fields.js';
import { hasRow, type RowSet } from '../columns/row-set.js';
import { ChunkWriter, groupOf } from '../write/chunk.js';
import type { Leaf } from './footer.js';

/** Some rows of one row group, with the bytes that hold them. */
export interface Part {
  /** For each field that was asked for, unless the file lacks it. */
  columns: ({ leaf: Leaf; codec: number; bytes: Uint8Array } | undefined)[];
  /** Where in its file the row group begins. */
  position: number;
  /** Counted from there. */
  from: number;
  to: number;
}

/** Snappy is built in. */
const COMPRESSORS: Compressors = {
  GZIP: (input, length) => gunzipSync(input, { chunkSize: length + 64 }),
  BROTLI: (input) => brotliDecompressSync(input),
  ZSTD: (input, length) => unzstd(input, new Uint8Array(length)),
};

/** The values of one field in a part's rows. */
export function valuesOf({ columns, from, to }: Part, field: number): Value[] {
  const column = columns[field];
  if (!column) return Array<Value>(to - from).fill(null);
  const { type, width, repetitions } = column.leaf;
  // Without its logical type, the library leaves each value as it is stored.
  const schemaPath = [undefined, ...repetitions].map(
    (repetition_type) => ({ element: { name: '', repetition_type }, children: [], count: 1, path: [] }) as SchemaTree,
  );
  const pages = readColumn(
    { view: inputOf(bufferOf(column.bytes)).view, offset: 0 },
    { groupStart: 0, selectStart: from, selectEnd: to, groupRows: to },
    {
      pathInSchema: [],
      type,
      element: { name: '', type, type_length: width },
      schemaPath,
      codec: CompressionCodecs[column.codec]!,
      compressors: COMPRESSORS,
      parsers: DEFAULT_PARSERS,
      utf8: false,
    },
  );
  const values: Value[] = [];
  for (const page of pages.data) for (let at = 0; at < page.length; at++) values.push(page[at] as Raw | null);
  const rows = repetitions.length > 1 ? listsOf(values as Raw[], pages, column.leaf) : values;
  return rows.slice(from - pages.skipped, to - pages.skipped);
}

function listsOf(values: Raw[], { definitionLevels, repetitionLevels }: AsyncPages, { repetitions }: Leaf): Value[] {
  const present = repetitions.filter((repetition) => repetition !== 'REQUIRED').length;
  const empty = repetitions[0] === 'REQUIRED' ? 0 : 1;
  const lists: ((Raw | null)[] | null)[] = [];
  let next = 0;
  for (const [at, level] of definitionLevels!.entries()) {
    if (repetitionLevels![at] === 0) lists.push(level < empty ? null : []);
    if (level > empty) lists.at(-1)!.push(level === present ? values[next++]! : null);
  }
  return lists;
}

export interface Rewriting {
  parts: (Part & { skipped?: RowSet })[];
  fields: Field[];
}

/** Makes one row group of the parts' rows. It decodes one column at a time, so a wide table takes no more memory. */
export function rewriteParts({ parts, fields }: Rewriting): RowGroup {
  let rows = 0;
  const chunks = fields.map((field, index) => {
    const chunk = new ChunkWriter(field, true);
    rows = 0;
    for (const part of parts) {
      const values = valuesOf(part, index);
      for (let at = 0; at < values.length; at++) {
        if (hasRow(part.skipped, part.position + part.from + at)) continue;
        chunk.add(values[at]!);
        rows++;
      }
    }
    return chunk.finish();
  });
  return groupOf(rows, chunks);
}
