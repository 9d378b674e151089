import { sql } from 'kysely';
import type { ObjectSchema } from '../model/schema.js';
import { PAGE_ROWS } from './carry-over.js';
import { STORE_FORMAT } from './migrations.js';
import { flowGaps, Notes } from './notes.js';
import { readSchema, saveSchemas } from './outbox.js';
import { progressNotes } from './progress.js';
import type { Db, FlowRow, Tables } from './rows.js';

// All that a store holds of one flow, as pages that another store can take.

/** A flow whose state is on its way out of this store, or into it. */
export interface Transit {
  id: string;
  isArriving: boolean;
  /** It no longer changes, and nothing of it is missing. */
  isWhole: boolean;
}

/** By flow. */
export const transitNotes = new Notes<Transit>('transit');

/** By flow: the ids of the stores that it has moved from, which its claims in the destination may still name. */
export const formerStores = new Notes<string[]>('former stores');

const NOTES: Record<string, Notes<unknown>> = { flowGaps, progressNotes, formerStores };

type OfFlows = { [Name in keyof Tables]: Tables[Name] extends { flow: unknown } ? Name : never }[keyof Tables];
/** Orphans stay with the publisher that watches them. A flow with events does not move. */
type Moved = Exclude<OfFlows, 'orphans' | 'events' | 'receipts'> | 'pieces' | 'runTables';

/** The key of each table, without `flow`. A table comes after the one that leads to its rows. */
const KEYS: Record<Moved, string[]> = {
  tables: ['name'],
  ledger: ['key'],
  remains: ['object'],
  origins: ['address', 'object'],
  bookmarks: ['table'],
  fingerprints: ['table', 'block'],
  snapshots: ['table', 'block'],
  parts: ['object', 'id'],
  written: ['object', 'key'],
  chunks: ['id'],
  messages: ['id'],
  pieces: ['message', 'position'],
  runs: ['id'],
  runTables: ['run', 'table'],
  requests: ['id'],
};
const MOVED = Object.keys(KEYS) as Moved[];

/** The columns of `flows` that are not about this store's pods, as a flow has them that has never run. */
const UNUSED = {
  source: null,
  namespace: null,
  checkpoint: null,
  variation: 0,
  mayRestart: 0,
  afresh: 0,
  hasPast: 0,
  suspended: 0,
  outboxBytes: 0,
  loadBytes: 0,
  run: null,
  verification: null,
  rounds: null,
  census: null,
} satisfies Omit<FlowRow, keyof OfPods | 'scheduledUntil' | 'handled'>;

type OfPods = Pick<FlowRow, 'name' | 'holder' | 'lease' | 'edition' | 'observation'>;
type Row = Record<string, unknown>;

export interface Cursor {
  table: Moved;
  /** The key of the last row that was given. */
  after?: unknown[];
}

export interface Page {
  format: number;
  /** Only on the first page. */
  head?: { row: Omit<FlowRow, keyof OfPods>; notes: Record<string, unknown>; store: string };
  /** Rows of the cursor's table. Their bytes are in Base64. */
  rows: Row[];
  schemas: [id: string, schema: ObjectSchema][];
  next?: Cursor;
}

function ofFlow(table: Moved, flow: string): ReturnType<typeof sql> {
  if (table === 'pieces') return sql`message in (select id from messages where flow = ${flow})`;
  if (table === 'runTables') return sql`run in (select id from runs where flow = ${flow})`;
  return sql`flow = ${flow}`;
}

export async function readPage(db: Db, row: FlowRow, store: string, cursor: Cursor | undefined): Promise<Page> {
  if (!cursor) {
    const { name, holder: _holder, lease: _lease, edition: _edition, observation: _observation, ...own } = row;
    const notes: Record<string, unknown> = {};
    for (const [kind, all] of Object.entries(NOTES)) notes[kind] = await all.get(db, name);
    return {
      format: STORE_FORMAT,
      head: { row: own, notes, store },
      rows: [],
      schemas: [],
      next: { table: MOVED[0]! },
    };
  }
  const { table, after } = cursor;
  const key = sql.join(KEYS[table].map((column) => sql.id(column)));
  const { rows } = await sql<Row>`
    select * from ${sql.table(table)} where ${ofFlow(table, row.name)} ${after ? sql`and (${key}) > (${sql.join(after)})` : sql``}
    order by ${key} limit ${PAGE_ROWS[table]}`.execute(db);
  const schemas: Page['schemas'] = [];
  for (const id of new Set(rows.map(({ schemaId }) => schemaId)))
    if (typeof id === 'string') schemas.push([id, await readSchema(db, id)]);
  const last = rows[PAGE_ROWS[table] - 1];
  const following = MOVED[MOVED.indexOf(table) + 1];
  return {
    format: STORE_FORMAT,
    rows: rows.map((each) => withData(each, (data: Uint8Array) => Buffer.from(data).toString('base64'))),
    schemas,
    next: last ? { table, after: KEYS[table].map((column) => last[column]) } : following && { table: following },
  };
}

export async function writePage(tx: Db, flow: string, cursor: Cursor | undefined, page: Page): Promise<void> {
  if (page.head) {
    const { row, notes, store } = page.head;
    await tx.updateTable('flows').set(row).where('name', '=', flow).execute();
    for (const [kind, all] of Object.entries(NOTES)) if (notes[kind]) await all.set(tx, flow, notes[kind]);
    await formerStores.set(tx, flow, [...new Set(await formerStores.get(tx, flow)).add(store)]);
  }
  await saveSchemas(tx, new Map(page.schemas));
  const rows = page.rows.map((each) => withData(each, (data: string) => Buffer.from(data, 'base64')));
  if (cursor && rows.length > 0) await tx.insertInto(cursor.table).values(rows).execute();
}

function withData<T>(row: Row, convert: (data: T) => unknown): Row {
  return 'data' in row ? { ...row, data: convert(row.data as T) } : row;
}

/** Leaves the flow as if it had never run here. Its row stays, since a lease must never be given out twice. */
export async function eraseFlow(tx: Db, flow: string): Promise<void> {
  for (const table of MOVED.toReversed())
    await sql`delete from ${sql.table(table)} where ${ofFlow(table, flow)}`.execute(tx);
  for (const notes of [...Object.values(NOTES), transitNotes]) await notes.delete(tx, flow);
  const unused = { ...UNUSED, scheduledUntil: Date.now() };
  await tx.updateTable('flows').set(unused).where('name', '=', flow).execute();
}
