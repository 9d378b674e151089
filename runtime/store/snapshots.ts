import { type Db, definitionOf, type SnapshotBlock, type TableRow } from './rows.js';

type Table = Pick<TableRow, 'flow' | 'name'>;
export type NewBlock = Omit<SnapshotBlock, 'flow' | 'table' | 'block'>;

const PAGE_BLOCKS = 8;

export interface SnapshotSize {
  blocks: number;
  entries: number;
  /** The number of the last block, or 0. */
  last: number;
}

/** Of the blocks numbered `from` to `to`. */
export async function snapshotSize(
  db: Db,
  { flow, name }: Table,
  [from, to] = [0, Number.MAX_SAFE_INTEGER],
): Promise<SnapshotSize> {
  const { blocks, entries, last } = await db
    .selectFrom('snapshots')
    .select(({ fn }) => [fn.countAll().as('blocks'), fn.sum('entries').as('entries'), fn.max('block').as('last')])
    .where('flow', '=', flow)
    .where('table', '=', name)
    .where((eb) => eb.between('block', from, to))
    .executeTakeFirstOrThrow();
  return { blocks: Number(blocks), entries: Number(entries), last: Number(last) };
}

/** Oldest first, up to the block numbered `last`. */
export async function* readBlocks(db: Db, { flow, name }: Table, last: number): AsyncGenerator<SnapshotBlock> {
  const all = db.selectFrom('snapshots').selectAll().where('flow', '=', flow).where('table', '=', name);
  for (let after = 0; after < last;) {
    const page = await all
      .where((eb) => eb.between('block', after + 1, last))
      .orderBy('block')
      .limit(PAGE_BLOCKS)
      .execute();
    after = page.at(-1)?.block ?? last;
    yield* page;
  }
}

export async function appendBlock(tx: Db, { flow, name }: Table, block: NewBlock): Promise<void> {
  const all = tx.selectFrom('snapshots').select('block').where('flow', '=', flow).where('table', '=', name);
  const last = await all.orderBy('block', 'desc').limit(1).executeTakeFirst();
  await tx
    .insertInto('snapshots')
    .values({ flow, table: name, block: (last?.block ?? 0) + 1, ...block })
    .execute();
}

/** Puts one block, or none, in the place of those numbered `from` to `to`. */
export async function replaceBlocks(
  tx: Db,
  { flow, name }: Table,
  [from, to]: [number, number],
  block: NewBlock | undefined,
): Promise<void> {
  const all = tx.deleteFrom('snapshots').where('flow', '=', flow).where('table', '=', name);
  await all.where((eb) => eb.between('block', from, to)).execute();
  if (!block) return;
  await tx
    .insertInto('snapshots')
    .values({ flow, table: name, block: to, ...block })
    .execute();
}

export async function dropSnapshot(tx: Db, { flow, name }: Table): Promise<void> {
  await tx.deleteFrom('snapshots').where('flow', '=', flow).where('table', '=', name).execute();
}

/** Every row of the flow's snapshots will be published again. Their keys stay, so that deletes are still found. */
export async function outdateSnapshots(tx: Db, flow: string): Promise<void> {
  await tx.updateTable('snapshots').set({ basis: '' }).where('flow', '=', flow).execute();
}

/** Whether a compared table may lag behind its source, since the last attempt at it failed. Nothing of it may then be deleted. */
export const isUncompared = (row: TableRow): boolean =>
  row.problem !== null && row.definition !== null && definitionOf(row).compared !== undefined;
