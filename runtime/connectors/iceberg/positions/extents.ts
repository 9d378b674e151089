import { readSync } from 'node:fs';
import { addRow, noRows, type RowSet } from '../../../formats/parquet/row-set.js';

/** Some 32-bit words in the cache's file. */
export interface Extent {
  offset: number;
  words: number;
}

/** Reads `count` words of an extent, from the word `from` on. Any thread may. */
export function readWords(
  fd: number,
  { offset }: Extent,
  from: number,
  count: number,
  into = new Int32Array(count),
): Int32Array {
  readSync(fd, into, 0, count * 4, offset + from * 4);
  return into;
}

/** The union of these lists of positions. */
export function rowsIn(fd: number, extents: Extent[], rows: number): RowSet {
  const set = noRows(rows);
  for (const extent of extents) for (const position of readWords(fd, extent, 0, extent.words)) addRow(set, position);
  return set;
}
