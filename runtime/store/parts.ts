import { slices } from '../model/lists.js';
import type { Db, PartRow } from './rows.js';

export type Place = Pick<PartRow, 'flow' | 'object'>;
export type Known = Pick<PartRow, 'id' | 'basis' | 'highest'>;

export const createParts = (uncompressed: (table: string, column: string) => string): string => `
  create table parts (
    flow text not null, object text not null, "table" text not null, id text not null, basis text not null,
    highest text not null, bytes bigint not null, data bytea not null, primary key (flow, object, id));
  ${uncompressed('parts', 'data')}`;

export async function knownParts(db: Db, { flow, object }: Place): Promise<Map<string, Known>> {
  const query = db.selectFrom('parts').select(['id', 'basis', 'highest']).where('flow', '=', flow);
  return new Map((await query.where('object', '=', object).execute()).map((part) => [part.id, part]));
}

export async function readPart(db: Db, key: Place & Pick<PartRow, 'id' | 'basis'>): Promise<Uint8Array | undefined> {
  const query = db.selectFrom('parts').select('data');
  return (await query.where((eb) => eb.and(key)).executeTakeFirst())?.data;
}

export async function bytesOfParts(db: Db, flow: string): Promise<number> {
  const query = db.selectFrom('parts').select(({ fn }) => fn.sum('bytes').as('bytes'));
  return Number((await query.where('flow', '=', flow).executeTakeFirstOrThrow()).bytes ?? 0);
}

export async function savePart(tx: Db, part: PartRow): Promise<void> {
  await tx
    .insertInto('parts')
    .values(part)
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

export async function dropParts(tx: Db, { flow, object }: Place, ids: string[]): Promise<void> {
  for (const some of slices(ids))
    await tx
      .deleteFrom('parts')
      .where('flow', '=', flow)
      .where('object', '=', object)
      .where('id', 'in', some)
      .execute();
}

/** Forgets all the parts of a table, or those that any flow knows of an object. */
export async function forgetParts(tx: Db, of: { flow: string; table: string } | { object: string }): Promise<void> {
  await tx
    .deleteFrom('parts')
    .where((eb) => eb.and(of))
    .execute();
}
