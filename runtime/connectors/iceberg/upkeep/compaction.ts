import type { TableFile } from '../table/folder.js';
import { replace } from '../table/merging.js';
import { rewrite, worthMerging } from '../table/rewriting.js';
import type { Table } from '../table/table.js';
import type { View } from '../table/view.js';

const TARGET_BYTES = 128 * 2 ** 20;
const SMALL = { bytes: 0.75 * TARGET_BYTES, most: 12 };
const CRUMBS = { bytes: 2 ** 19, most: 6 };
/** A file is rewritten once this share of its rows is deleted. */
const MOST_DEAD = 0.1;
/** On a table that keeps changing, a round ends after this many more steps than it had files. */
const SPARE_STEPS = 4;

const smallAmong = (files: TableFile[], { bytes, most }: typeof SMALL): TableFile[] =>
  worthMerging(
    files.filter(({ size }) => size < bytes),
    most,
  );

const merging = new WeakSet<Table>();

/** Merges the files of earlier small commits. It is quick, so a delivery does it, and they never pile up. */
export async function mergeCrumbs(table: Table, view: View): Promise<void> {
  const crumbs = fitting(smallAmong(view.main.data, CRUMBS), CRUMBS.bytes * CRUMBS.most * 2);
  if (crumbs.length < 2 || merging.has(table)) return;
  merging.add(table);
  await merge(table, view, crumbs).finally(() => merging.delete(table));
}

/** Merges small files and sheds deleted rows, one output file at a time. Deliveries wait only while it commits. */
export async function compact(table: Table, signal: AbortSignal): Promise<void> {
  let view = await table.load(signal);
  // What a round has begun to merge stays chosen, though there are fewer files with each step.
  const small = new Set<string>();
  for (let steps = view.main.data.length + SPARE_STEPS; steps > 0; steps--, view = await table.load(signal)) {
    const { data } = view.main;
    const worn = await wornAmong(table, view);
    for (const { path } of smallAmong(data, SMALL)) small.add(path);
    const files = fitting(
      data.filter((file) => small.has(file.path) || worn.includes(file)),
      TARGET_BYTES,
    );
    if (files.length === 0) return;
    if (files.length > 1 || worn.includes(files[0]!)) await merge(table, view, files);
    for (const { path } of files) small.delete(path);
  }
}

async function wornAmong(table: Table, view: View): Promise<TableFile[]> {
  const { data, deletes } = view.main;
  const dead = data.map(() => 0);
  for (const file of deletes)
    for (const [at, count] of (await table.positions.countsIn(view, file, data)).entries()) dead[at]! += count;
  return data.filter(({ rows }, at) => dead[at]! > (table.rewrites ? 0 : rows * MOST_DEAD));
}

/** The first of these files, and as many others as fit beside it. */
function fitting(files: TableFile[], room: number): TableFile[] {
  let used = 0;
  return files.filter(({ size }, at) => (at === 0 || used + size <= room) && (used += size));
}

async function merge(table: Table, view: View, files: TableFile[]): Promise<void> {
  const dead = await table.positions.deadRows(view, files);
  const sources = files.map((file) => ({ file, skipped: dead.get(file.path) }));
  await replace(table, { view, sources, output: await rewrite(view, 'data', sources), isRewrite: true });
}
