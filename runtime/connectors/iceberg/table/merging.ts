import { addRow, countOf, hasRow, noRows, type RowSet, unionOf } from '../../../formats/parquet/row-set.js';
import { DELETE_FIELDS } from '../positions/deletes.js';
import type { Delta } from './change.js';
import type { NewFile, TableFile } from './folder.js';
import { rewrite, type Source, worthMerging } from './rewriting.js';
import type { Table } from './table.js';
import { inThread } from './threads.js';
import { areCompatible, type View } from './view.js';

const MOST_DELETE_FILES = 8;

type Removal = Required<Pick<Delta, 'data' | 'deletes' | 'removed'>>;

/** What must go from the table, and from the new files themselves, so that each key keeps only its newest version. */
export async function superseded(
  table: Table,
  view: View,
  data: TableFile[],
  tombstones: TableFile[],
): Promise<Removal> {
  const removal: Removal = { data: [], deletes: [], removed: [] };
  if (view.key.length === 0 || data.length + tombstones.length === 0) return removal;
  const fresh = new Map<string, RowSet>();
  for (const [file, { lost, dead }] of await table.positions.losses(view, data, tombstones)) {
    const skipped = unionOf(lost, dead);
    const isEmptied = countOf(skipped) === file.rows;
    if (isEmptied || table.rewrites) removal.removed.push(file.path);
    else fresh.set(file.path, lost);
    if (!isEmptied && table.rewrites) removal.data.push(...(await rewrite(view, 'data', [{ file, skipped }])));
  }
  return withDeletes(table, view, removal, fresh);
}

/**
 * Adds one delete file with the `fresh` positions. It also takes in delete files that are small, or that name rows which
 * leave the table, since some readers count a table's rows by subtracting its deletes.
 */
async function withDeletes(table: Table, view: View, removal: Removal, fresh: Map<string, RowSet>): Promise<Removal> {
  const gone = new Set(removal.removed);
  const staying = view.main.data.filter(({ path }) => !gone.has(path));
  const merged = new Set(fresh.size > 0 ? worthMerging(view.main.deletes, MOST_DELETE_FILES - 1) : []);
  for (const file of view.main.deletes) {
    const counts = await table.positions.countsIn(view, file, staying);
    if (counts.reduce((sum, count) => sum + count, 0) < file.rows) merged.add(file);
  }
  const deleted = await table.positions.deadRows(view, staying, [...merged]);
  for (const [path, rows] of fresh) deleted.set(path, unionOf(rows, deleted.get(path)));
  const groups = deleted.size > 0 ? await inThread('encodeDeletes', deleted) : [];
  return {
    data: removal.data,
    deletes: await view.folder.writeParquet('deletes', DELETE_FIELDS, groups),
    removed: [...gone, ...Array.from(merged, ({ path }) => path)],
  };
}

/** Files that were rewritten while the table went on changing. */
export interface Replacement {
  /** As the table was when they were read. */
  view: View;
  sources: Source[];
  /** Their rows that were not skipped, in order. Empty if there were none. */
  output: NewFile[];
  isRewrite: boolean;
}

/** Puts the output in the place of its sources. False if one of those has left the table meanwhile. */
export async function replace(table: Table, { view, sources, output, isRewrite }: Replacement): Promise<boolean> {
  let wasOffered = false;
  const isDone = await table.update(view.folder.signal, async (now, change) => {
    const areIn = (files: TableFile[]): boolean =>
      sources.every(({ file }) => files.some(({ path, sequence }) => path === file.path && sequence === file.sequence));
    const removed = sources.map(({ file }) => file.path);
    if (!areCompatible(view, now)) return false;
    if (areIn(now.main.data)) {
      const fresh = await deletedSince(table, now, sources, output);
      await change.advance({
        ...(await withDeletes(table, now, { data: output, deletes: [], removed }, fresh)),
        isRewrite,
      });
    } else if (areIn(now.staged.data)) {
      await change.stage({ data: output, removed });
    } else if (areIn(now.ledger)) {
      change.setLedger([...now.ledger.filter(({ path }) => !removed.includes(path)), ...output]);
      await change.touch();
    } else {
      return false;
    }
    return (wasOffered = true);
  });
  // A file that a commit has named may be in the table, whatever the answer was.
  if (!wasOffered) for (const { path } of output) await view.folder.remove(path);
  return isDone;
}

/** The rows that were deleted during the rewrite, by their positions in its output. */
async function deletedSince(
  table: Table,
  now: View,
  sources: Source[],
  [output]: NewFile[],
): Promise<Map<string, RowSet>> {
  if (!output) return new Map();
  const dead = await table.positions.deadRows(
    now,
    sources.map(({ file }) => file),
  );
  const moved = noRows(output.rows);
  let position = 0;
  for (const { file, skipped } of sources) {
    const deadNow = dead.get(file.path);
    for (let row = 0; row < file.rows; row++) {
      if (hasRow(skipped, row)) continue;
      if (hasRow(deadNow, row)) addRow(moved, position);
      position++;
    }
  }
  return new Map(countOf(moved) > 0 ? [[output.path, moved]] : []);
}
