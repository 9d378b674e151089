import type { Field, RowGroup } from '../../../formats/parquet/fields.js';
import { countOf, type RowSet } from '../../../formats/parquet/row-set.js';
import type { Kind, NewFile, TableFile } from './folder.js';
import { type Group, PART, ParquetFile, type SizedPart } from './parquet-file.js';
import { inThread } from './threads.js';
import type { View } from './view.js';

/** A row group of this size before compression is worth keeping as it is. */
const WHOLE_GROUP_BYTES = 4 * 2 ** 20;

export interface Source {
  file: TableFile;
  skipped?: RowSet;
}

/** Writes the rows of these files into one, in their order. */
export function rewrite(view: View, kind: Extract<Kind, 'data' | 'ledger'>, sources: Source[]): Promise<NewFile[]> {
  const fields = kind === 'data' ? view.fields : view.ledgerFields;
  return view.folder.writeParquet(kind, fields, groupsOf(view, fields, sources));
}

async function* groupsOf({ folder }: View, fields: Field[], sources: Source[]): AsyncGenerator<RowGroup> {
  const waiting: (SizedPart & Pick<Source, 'skipped'>)[] = [];
  async function* flush(): AsyncGenerator<RowGroup> {
    if (waiting.length > 0) yield await inThread('rewriteParts', { parts: waiting.splice(0), fields });
  }
  for (const { file, skipped } of sources) {
    const parquet = await ParquetFile.open(folder, file);
    const canCopy = parquet.isLaidOutAs(fields);
    for (const group of parquet.groups) {
      if (canCopy && isWhole(group, skipped)) {
        yield* flush();
        yield await parquet.copyOf(group);
        continue;
      }
      for await (const part of parquet.parts(fields, [group])) {
        waiting.push({ ...part, skipped });
        const total = (of: (part: SizedPart) => number): number => waiting.reduce((sum, each) => sum + of(each), 0);
        if (total(({ from, to }) => to - from) >= PART.rows || total(({ bytes }) => bytes) >= PART.bytes)
          yield* flush();
      }
    }
  }
  yield* flush();
}

function isWhole({ position, rows, chunks }: Group, skipped: RowSet | undefined): boolean {
  const around = skipped?.subarray(position >>> 3, Math.ceil((position + rows) / 8));
  const bytes = chunks.reduce((sum, chunk) => sum + chunk.uncompressedBytes, 0);
  return bytes >= WHOLE_GROUP_BYTES && (!around || countOf(around) === 0);
}

/** Below this size, files cost a reader the same. */
const LEAST_WEIGHT = 2 ** 15;

/**
 * Chooses files to merge, once there are more than `most`. It leaves only files that are larger than all smaller ones
 * together, so few remain, and a row is rewritten only when its file doubles.
 */
export function worthMerging(files: TableFile[], most: number): TableFile[] {
  if (files.length <= most) return [];
  const sorted = files.toSorted((a, b) => a.size - b.size);
  let [smaller, count] = [0, 0];
  for (const [at, { size }] of sorted.entries()) {
    if (size <= smaller) count = at + 1;
    smaller += Math.max(size, LEAST_WEIGHT);
  }
  const chosen = new Set(sorted.slice(0, count));
  return files.filter((file) => chosen.has(file));
}
