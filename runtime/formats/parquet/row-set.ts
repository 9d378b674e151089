/** Some of a file's rows, as one bit for each position. It is plain bytes, so that it can pass between threads. */
export type RowSet = Uint8Array;

export const noRows = (rows: number): RowSet => new Uint8Array(Math.ceil(rows / 8));

export const hasRow = (set: RowSet | undefined, position: number): boolean =>
  set !== undefined && ((set[position >>> 3]! >> (position & 7)) & 1) === 1;

export function addRow(set: RowSet, position: number): void {
  set[position >>> 3]! |= 1 << (position & 7);
}

export function unionOf(a: RowSet, b: RowSet | undefined): RowSet {
  const union = a.slice();
  if (b) for (let at = 0; at < union.length; at++) union[at]! |= b[at]!;
  return union;
}

export function countOf(set: RowSet): number {
  let count = 0;
  for (let at = 0; at < set.length; at++) for (let bits = set[at]!; bits !== 0; bits &= bits - 1) count++;
  return count;
}

export function* positionsOf(set: RowSet): Generator<number> {
  for (let at = 0; at < set.length; at++)
    for (let bits = set[at]!; bits !== 0; bits &= bits - 1) yield at * 8 + 31 - Math.clz32(bits & -bits);
}
