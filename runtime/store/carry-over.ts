import { sql } from 'kysely';
import { Stalled } from '../model/errors.js';
import { holdDirectory, openEmbedded } from './embedded.js';
import type { Db, Tables } from './rows.js';

type Carried = Exclude<keyof Tables, 'store' | 'members'>;

/** Rows to a statement: few where they hold payloads. */
const PAGE_ROWS: Record<Carried, number> = {
  flows: 500,
  orphans: 500,
  tables: 500,
  remains: 32,
  bookmarks: 32,
  fingerprints: 32,
  snapshots: 8,
  parts: 8,
  written: 500,
  schemas: 500,
  origins: 500,
  chunks: 500,
  messages: 500,
  pieces: 32,
  ledger: 500,
  runs: 500,
  runTables: 500,
  requests: 500,
  topics: 500,
  events: 500,
  entries: 32,
  receipts: 500,
};
const CARRIED = Object.keys(PAGE_ROWS) as Carried[];

/** Moves an embedded store into a shared one, which takes over its id. It can be repeated after a crash at any point. */
export async function carryOver(directory: string, shared: Db): Promise<void> {
  const { db: embedded } = await openEmbedded(directory);
  try {
    const { id, moved } = await embedded.selectFrom('store').selectAll().executeTakeFirstOrThrow();
    if (moved) return;
    const lock = holdDirectory(directory);
    try {
      if (await isInUse(embedded)) await shared.transaction().execute((tx) => copy(embedded, tx, id, directory));
      await embedded.transaction().execute(async (tx) => {
        await tx.updateTable('store').set({ moved: 1 }).execute();
        for (const table of CARRIED) await tx.deleteFrom(table).execute();
      });
    } finally {
      lock.release();
    }
  } finally {
    await embedded.destroy();
  }
}

async function copy(from: Db, to: Db, id: string, directory: string): Promise<void> {
  const target = await to.selectFrom('store').select('id').forUpdate().executeTakeFirstOrThrow();
  if (target.id === id) return;
  if (await isInUse(to)) {
    throw new Stalled(
      'StoreConflict',
      `Both ${directory} and the shared store hold this publisher's state. Name an empty database in state.postgres, or clear the directory to go on from the shared one.`,
    );
  }
  await to.deleteFrom('members').execute();
  for (const table of CARRIED) {
    await to.deleteFrom(table).execute();
    for (let after = 0; ;) {
      const { rows } = await sql<{ _rowid: number }>`
        select rowid as _rowid, * from ${sql.table(table)} where rowid > ${after} order by rowid limit ${PAGE_ROWS[table]}
      `.execute(from);
      if (rows.length === 0) break;
      after = rows.at(-1)!._rowid;
      await to
        .insertInto(table)
        .values(rows.map(({ _rowid: _, ...row }) => row))
        .execute();
    }
  }
  const { lastEvent } = await from.selectFrom('store').select('lastEvent').executeTakeFirstOrThrow();
  await to.updateTable('store').set({ id, lastEvent }).execute();
}

async function isInUse(db: Db): Promise<boolean> {
  return (await db.selectFrom('flows').select('name').where('lease', '>', 0).limit(1).execute()).length > 0;
}
