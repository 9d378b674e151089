import { sql, type UpdateObject, type UpdateQueryBuilder, type UpdateResult } from 'kysely';
import { digest } from '../model/digest.js';
import { type Problem, Stalled } from '../model/errors.js';
import { keyColumnsOf, type ObjectSchema } from '../model/schema.js';
import type { Reload, SourceTable } from '../model/source.js';
import { dropBookmarks } from './bookmarks.js';
import { flowGaps } from './notes.js';
import { readSchema, sealOpen } from './outbox.js';
import { forgetParts } from './parts.js';
import { acknowledgeDepartures, noteRemains, remainsOf, retiredIn } from './remains.js';
import { type Db, definitionOf, type FlowRow, parsed, type TableRow, type Tables } from './rows.js';
import { dropSnapshot } from './snapshots.js';
import { FLOW_AFTER, TABLE_AFTER } from './states.js';

/** Digests of where a table's records go, and of all else that shapes them. */
export type Recipe = Pick<TableRow, 'address' | 'shape'>;

export const isSameRecipe = (a: Recipe, b: Recipe): boolean => a.address === b.address && a.shape === b.shape;

export interface DeclaredTable extends Recipe {
  table: SourceTable;
  schemaId: string;
}

export interface DeclaredTables {
  accepted: DeclaredTable[];
  refused: Map<string, Problem>;
  /** Whether the source has a loader. */
  loadable: boolean;
  /** The gap of a table with a key whose records change their shape, if the source does not read it again. */
  reshaped?: Cause;
}

type Cause = Pick<Reload, 'reason' | 'message'>;

export async function tablesOf(db: Db, flow: string, ...phases: TableRow['phase'][]): Promise<TableRow[]> {
  const tables = await db
    .selectFrom('tables')
    .selectAll()
    .where('flow', '=', flow)
    .$if(phases.length > 0, (query) => query.where('phase', 'in', phases))
    .execute();
  // Sorted here, since an `order by` would make SQLite read every table of the flow.
  return tables.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** A name may leave out its schema. */
export const isNameOf = (name: string, table: string): boolean => table === name || table.endsWith(`.${name}`);

export function tablesNamed(flow: string, tables: TableRow[], names: string[]): TableRow[] {
  const named = names.flatMap((name) => {
    const found = tables.filter((table) => isNameOf(name, table.name));
    if (found.length > 0) return found;
    throw new Stalled('UnknownTable', `Flow ${flow} has no table ${name}. List its tables with: sluice status ${flow}`);
  });
  return [...new Set(named)];
}

export async function revisionsOf(db: Db, flow: string): Promise<Map<string, number>> {
  const revised = db
    .selectFrom('tables')
    .select(['name', 'revision'])
    .where('flow', '=', flow)
    .where('revision', '>', 0);
  return new Map((await revised.execute()).map(({ name, revision }) => [name, revision]));
}

export function readTable(db: Db, flow: string, name: string): Promise<TableRow | undefined> {
  return db.selectFrom('tables').selectAll().where('flow', '=', flow).where('name', '=', name).executeTakeFirst();
}

type TableUpdate = UpdateQueryBuilder<Tables, 'tables', 'tables', UpdateResult>;
type TableChanges = UpdateObject<Tables, 'tables'>;

/** For a change that needs a further condition. */
export function updateTable(tx: Db, flow: string, name: string): TableUpdate {
  return tx.updateTable('tables').where('flow', '=', flow).where('name', '=', name);
}

export async function changeTable(tx: Db, flow: string, name: string, changes: TableChanges): Promise<void> {
  await updateTable(tx, flow, name).set(changes).execute();
}

/** Stores the declared tables, and asks for a load of each that is new or must be read again. Returns the new ones. */
export async function declareTables(tx: Db, flow: FlowRow, declared: DeclaredTables): Promise<SourceTable[]> {
  const rows = await tablesOf(tx, flow.name);
  const stored = new Map(rows.map((row) => [row.name, row]));
  const added = declared.accepted.map(({ table }) => table).filter(({ name }) => !stored.get(name)?.definition);
  for (const table of declared.accepted) {
    const before = stored.get(table.table.name);
    await accept(tx, flow, table, before, declared.loadable && !table.table.captureOnly);
    if (declared.reshaped && before && (await leavesEarlierForm(tx, before, table)))
      await openGap(tx, flow.name, before.name, declared.reshaped);
    stored.delete(table.table.name);
  }
  for (const [name, problem] of declared.refused) {
    const refusal = { phase: 'Refused', problem: JSON.stringify(problem) } as const;
    if (stored.get(name)?.problem !== refusal.problem) {
      await abandonLoad(tx, flow.name, name);
      await tx
        .insertInto('tables')
        .values({ flow: flow.name, name, ...refusal })
        .onConflict((conflict) => conflict.columns(['flow', 'name']).doUpdateSet(refusal))
        .execute();
    }
    stored.delete(name);
  }
  for (const row of stored.values()) await forgetTable(tx, row);
  const departed = (await remainsOf(tx, flow.name)).flatMap((remains) => remains.departed?.table ?? []);
  const gone = [...[...stored.values()].filter(({ definition }) => definition).map(definitionOf), ...departed];
  const objects = new Map(rows.map((row) => [row.name, parsed<SourceTable>(row.definition)?.object]));
  for (const { table } of declared.loadable ? declared.accepted : [])
    if (objects.get(table.name) !== table.object) await takeOverDeparted(tx, flow.name, table, gone);
  await noteRemains(tx, flow.name, rows, await tablesOf(tx, flow.name));
  return added;
}

/** A table that fills the object of a departed table takes over its messages, and is reloaded to sweep its rows. */
async function takeOverDeparted(tx: Db, flow: string, table: SourceTable, gone: SourceTable[]): Promise<void> {
  const former = gone.find(({ object, constant }) => object === table.object && !constant);
  if (!former || former.origin === table.origin) return;
  await sealOpen(tx, flow, 'Flush', { table: former.name });
  await tx
    .updateTable('messages')
    .set({ table: table.name })
    .where('flow', '=', flow)
    .where('table', '=', former.name)
    .execute();
  await requestReload(tx, flow, { table: table.name, ...takenOver(table.object), gap: true });
}

/** A gap that begins now, as it is stored. */
export const gapText = (cause: Cause): string => JSON.stringify({ ...cause, since: new Date().toISOString() });

export function takenOver(object: string): Cause {
  return { reason: 'TakenOver', message: `${object} was filled before, and may hold rows that were deleted since.` };
}

/** A digest of all that decides which records a table's rows become, apart from the destination. */
export function shapeOf({ definition, shape }: TableRow): string {
  return digest(shape, parsed<SourceTable>(definition)?.settings);
}

function isReshaped(stored: TableRow, { table, shape }: DeclaredTable): boolean {
  const before = parsed<SourceTable>(stored.definition);
  if (!before?.columns.length) return false;
  const settingsChanged = before.settings !== undefined && before.settings !== table.settings;
  return settingsChanged || stored.shape !== shape;
}

/** Whether earlier records keep an old shape. A changed key is left to the table's publisher or the destination. */
async function leavesEarlierForm(tx: Db, stored: TableRow, declared: DeclaredTable): Promise<boolean> {
  const { table } = declared;
  if (table.key.length === 0 || !isReshaped(stored, declared)) return false;
  if (digest(parsed<SourceTable>(stored.definition)!.key) !== digest(table.key)) return false;
  const staged = tx
    .selectFrom('messages')
    .select('id')
    .where('flow', '=', stored.flow)
    .where('table', '=', stored.name)
    .where('kind', '!=', 'failed');
  return stored.deliveredRecords > 0 || (await staged.limit(1).executeTakeFirst()) !== undefined;
}

async function accept(
  tx: Db,
  flow: FlowRow,
  declared: DeclaredTable,
  stored: TableRow | undefined,
  loadable: boolean,
): Promise<void> {
  const { table, schemaId, ...recipe } = declared;
  const { name } = table;
  const revision = stored ? stored.revision + Number(!loadable && isReshaped(stored, declared)) : 0;
  const facts = { definition: JSON.stringify(table), ...recipe, schemaId, revision, loadable: Number(loadable) };
  const start = { phase: loadable ? 'Pending' : 'Live', problem: null } as const;
  if (!stored) {
    await tx
      .insertInto('tables')
      .values({ flow: flow.name, name, ...facts, ...start, ...TABLE_AFTER.Added(flow) })
      .execute();
    return;
  }
  if (stored.phase !== 'Refused' && stored.definition === facts.definition && isSameRecipe(stored, recipe)) return;
  if (!table.compared && parsed<SourceTable>(stored.definition)?.compared) await dropSnapshot(tx, stored);
  if (stored.phase === 'Refused') {
    await changeTable(tx, flow.name, name, { ...facts, ...start, ...TABLE_AFTER.Added(flow) });
    if (loadable && stored.definition !== null) {
      const message = 'Its changes were not published while it was refused.';
      await requestReload(tx, flow.name, { table: name, reason: 'WasRefused', message, gap: true });
    }
    return;
  }
  await changeTable(tx, flow.name, name, facts);
  const [was, is] = [await readSchema(tx, stored.schemaId!), await readSchema(tx, schemaId)];
  if (!loadable) return showUnmendable(tx, stored, recipe, [was, is]);
  if (!isSameRecipe(stored, recipe) || was.origin !== is.origin) {
    const message = 'Its key, transforms, origin or destination changed.';
    await requestReload(tx, flow.name, { table: name, reason: 'DefinitionChanged', message, gap: true });
  } else if (retiredIn(is, was.columns).length > 0) {
    const message = 'A column is no longer published, and its values are still current in the destination.';
    await requestReload(tx, flow.name, { table: name, reason: 'ColumnRemoved', message, gap: false });
  }
}

/** Opens a gap if the destination or the key's hash changed for a table that cannot be reloaded and swept. */
async function showUnmendable(tx: Db, stored: TableRow, { address }: Recipe, schemas: ObjectSchema[]): Promise<void> {
  const { flow, name } = stored;
  if (stored.deliveredRecords === 0) return;
  const [was, is] = schemas.map((schema) =>
    keyColumnsOf(schema)
      .flatMap(({ hashed }) => hashed ?? [])
      .join(),
  );
  if (stored.address !== address) {
    const message = `Its earlier rows went to another destination. To send those that the source still has, run: sluice reload ${flow}`;
    await openGap(tx, flow, name, { reason: 'DestinationChanged', message });
  } else if (was !== is) {
    const message = `Its key is hashed in another way, so its earlier rows stay beside the new ones. Remove them in the destination, then run: sluice reset ${flow}`;
    await openGap(tx, flow, name, { reason: 'KeysChanged', message });
  }
}

/** Removes a table from the store. Its messages stay until they are delivered. */
export async function forgetTable(tx: Db, { flow, name, definition }: TableRow): Promise<void> {
  await abandonLoad(tx, flow, name);
  await dropSnapshot(tx, { flow, name });
  await forgetParts(tx, { flow, table: name });
  await tx.deleteFrom('tables').where('flow', '=', flow).where('name', '=', name).execute();
  if (definition !== null)
    await tx.updateTable('flows').set(FLOW_AFTER.TableForgotten).where('name', '=', flow).execute();
}

export async function requestReload(tx: Db, flow: string, { table, gap, routine, ...cause }: Reload): Promise<void> {
  if (routine && (await readTable(tx, flow, table))?.phase !== 'Live') return;
  if (gap) await openGap(tx, flow, table, cause);
  await abandonLoad(tx, flow, table);
  await updateTable(tx, flow, table)
    .set({ phase: 'Pending', problem: null, ...(gap ? TABLE_AFTER.GapOpened : TABLE_AFTER.ReloadAsked) })
    .where('loadable', '=', 1)
    .where('phase', '!=', 'Refused')
    .execute();
}

export async function countPublished(tx: Db, flow: string, table: string, records: number, rescued = 0): Promise<void> {
  await changeTable(tx, flow, table, {
    deliveredRecords: sql`"deliveredRecords" + ${records}`,
    rescuedRecords: sql`"rescuedRecords" + ${rescued}`,
    lastPublishedAt: Date.now(),
  });
}

/** Gaps that no reload can mend, since only the owner can remove or judge the rows. */
const DISMISSIBLE = ['RowsRepeated', 'RowsInDoubt', 'RowCutShort', 'KeysChanged', 'Adopted', 'NotSwept'];

const isDismissible = (row?: TableRow): boolean => DISMISSIBLE.includes(parsed<Cause>(row?.gap)?.reason ?? '');

/** Closes the gaps that only the owner can judge. Call it only for a reset that the owner asked for. */
export async function dismissGaps(tx: Db, flow: string): Promise<void> {
  await acknowledgeDepartures(tx, flow);
  await flowGaps.delete(tx, flow);
  for (const { name } of (await tablesOf(tx, flow)).filter(isDismissible))
    await changeTable(tx, flow, name, { gap: null });
}

/** An open gap keeps its first cause and time, unless that cause can be dismissed and the new one cannot. */
export async function openGap(tx: Db, flow: string, table: string, { reason, message }: Cause): Promise<void> {
  const replaces = !DISMISSIBLE.includes(reason) && isDismissible(await readTable(tx, flow, table));
  const gap = gapText({ reason, message });
  await changeTable(tx, flow, table, {
    gap: replaces ? gap : sql`coalesce(gap, ${gap})`,
    gapVariation: sql`(select variation from flows where name = ${flow})`,
  });
}

/** Closes the gap if it is older than the load or repair at `variation`. */
export async function closeGap(tx: Db, flow: string, table: string, variation: number): Promise<void> {
  await updateTable(tx, flow, table).set({ gap: null }).where('gapVariation', '<', variation).execute();
}

async function abandonLoad(tx: Db, flow: string, table: string): Promise<void> {
  await tx.deleteFrom('chunks').where('flow', '=', flow).where('table', '=', table).execute();
  await dropBookmarks(tx, flow, table);
  await sealOpen(tx, flow, 'Flush', { kind: 'load', table });
}

export async function tablesFilling(db: Db, flow: string, object: string): Promise<TableRow[]> {
  return (await tablesOf(db, flow)).filter((row) => row.definition !== null && definitionOf(row).object === object);
}
