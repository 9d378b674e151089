import { addRow, hasRow, noRows, unionOf } from '../../formats/parquet/row-set.js';
import { editLines } from '../../formats/records/properties.js';
import type { Edit, Erasure } from '../../model/erasure.js';
import { Stalled } from '../../model/errors.js';
import type { ObjectSchema } from '../../model/schema.js';
import { headOf, MAIN, STAGING } from './format/metadata.js';
import { filesWithRecords } from './read-back.js';
import type { TableFile } from './table/folder.js';
import { replace } from './table/merging.js';
import { groupsOfRecords, recordsIn } from './table/records.js';
import type { Table } from './table/table.js';
import type { View } from './table/view.js';
import { nextEpoch, removeUnused } from './upkeep/expiry.js';

/** Rewrites the files that the erasure concerns, and then removes every earlier snapshot, since any may hold the values. */
export async function erase(
  table: Table,
  schema: ObjectSchema,
  { edit, isTrial }: Erasure,
  signal: AbortSignal,
): Promise<number> {
  const clean = new Set<string>();
  let count = 0;

  /** Looks at the files that are not known to be clean. A compaction may have moved rows since the last look. */
  async function concernedIn(view: View): Promise<Map<TableFile, number>> {
    const concerned = new Map<TableFile, number>();
    for (const file of filesWithRecords(view).filter(({ path }) => !clean.has(path))) {
      const skipped = (await table.positions.deadRows(view, [file])).get(file.path);
      let touched = 0;
      for await (const lines of recordsIn(view, file, { schema, skipped, withRemains: true }))
        touched += editLines(lines, edit).touched;
      if (touched > 0) concerned.set(file, touched);
      else clean.add(file.path);
    }
    return concerned;
  }

  for (let view = await table.find(signal); view; view = await table.find(signal)) {
    assertUntagged(table, view);
    const concerned = await concernedIn(view);
    if (isTrial) return [...concerned.values()].reduce((sum, touched) => sum + touched, 0);
    for (const [file, touched] of concerned) if (await eraseFrom(table, view, file, schema, edit)) count += touched;
    if (
      concerned.size === 0 &&
      (await forgetHistory(table, signal, async (now) => (await concernedIn(now)).size === 0))
    )
      break;
  }
  return count;
}

function assertUntagged({ place }: Table, { metadata }: View): void {
  const others = Object.keys(metadata.refs).filter((ref) => ref !== MAIN && ref !== STAGING);
  if (others.length > 0)
    throw new Stalled(
      'SnapshotKept',
      `${place.what} keeps snapshots for the tags or branches ${others.join(', ')}. Drop those first.`,
    );
}

async function eraseFrom(
  table: Table,
  view: View,
  file: TableFile,
  schema: ObjectSchema,
  edit: Edit,
): Promise<boolean> {
  const dead = (await table.positions.deadRows(view, [file])).get(file.path);
  const skipped = unionOf(noRows(file.rows), dead);
  let position = -1;
  const noting: Edit = (record) => {
    while (hasRow(dead, ++position));
    const fate = edit(record);
    if (fate === 'Removed') addRow(skipped, position);
    return fate;
  };
  async function* edited(): AsyncGenerator<Buffer> {
    for await (const lines of recordsIn(view, file, { schema, skipped: dead })) yield editLines(lines, noting).lines;
  }
  const [kind, fields] = view.ledger.includes(file)
    ? (['ledger', view.ledgerFields] as const)
    : (['data', view.fields] as const);
  const output = await view.folder.writeParquet(
    kind,
    fields,
    groupsOfRecords(edited(), { schema, from: fields, to: fields, shape: view }),
  );
  return replace(table, { view, sources: [{ file, skipped }], output, isRewrite: false });
}

/** False if the table is not clean after all. */
async function forgetHistory(
  table: Table,
  signal: AbortSignal,
  isClean: (view: View) => Promise<boolean>,
): Promise<boolean> {
  const former = await table.update(signal, async (view, change) => {
    if (!(await isClean(view))) return undefined;
    await nextEpoch(view, change, []);
    return view.metadata.snapshots;
  });
  if (!former) return false;
  // The files go before their snapshots do, or a kill in between would leave those that another engine wrote.
  const ids = new Set(former.map((snapshot) => snapshot['snapshot-id']));
  const historyOf = ({ metadata }: View): typeof former =>
    metadata.snapshots.filter(
      (each) => ids.has(each['snapshot-id']) && each !== headOf(metadata, MAIN) && each !== headOf(metadata, STAGING),
    );
  const view = await table.load(signal);
  const history = historyOf(view);
  await removeUnused(
    view,
    history,
    view.metadata.snapshots.filter((snapshot) => !history.includes(snapshot)),
  );
  await table.update(signal, async (now, change) => change.expire(historyOf(now)));
  return true;
}
