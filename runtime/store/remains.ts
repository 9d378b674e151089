import { groupBy } from '../model/lists.js';
import type { Column, ObjectSchema } from '../model/schema.js';
import type { SourceTable } from '../model/source.js';
import { readSchema } from './outbox.js';
import { type Db, definitionOf, parsed, type TableRow } from './rows.js';

/** What a flow has put into an object, and no longer publishes. */
export interface Remains {
  object: string;
  /** The columns that are gone or now hashed, as they were last published. */
  columns: Column[];
  /** Its last table, if no table fills it any more. */
  departed?: { table: SourceTable; schema: ObjectSchema; acknowledged?: boolean };
  /** Columns that the destination keeps under another name, since it cannot change their type. */
  moved?: [column: string, to: string][];
  /** What the destination wants the owner to know of the object. */
  notices?: string[];
}

export async function remainsOf(db: Db, flow: string): Promise<Remains[]> {
  const rows = await db.selectFrom('remains').select('body').where('flow', '=', flow).orderBy('object').execute();
  return rows.map(({ body }) => JSON.parse(body) as Remains);
}

export async function readRemains(db: Db, flow: string, object: string): Promise<Remains> {
  const query = db.selectFrom('remains').select('body').where('flow', '=', flow).where('object', '=', object);
  return parsed((await query.executeTakeFirst())?.body) ?? { object, columns: [] };
}

export async function saveRemains(tx: Db, flow: string, remains: Remains): Promise<void> {
  const { object, columns, departed, moved = [], notices = [] } = remains;
  await tx.deleteFrom('remains').where('flow', '=', flow).where('object', '=', object).execute();
  if (columns.length + moved.length + notices.length === 0 && !departed) return;
  await tx
    .insertInto('remains')
    .values({ flow, object, body: JSON.stringify(remains) })
    .execute();
}

export async function addNotices(tx: Db, flow: string, object: string, notices: string[] = []): Promise<void> {
  if (notices.length === 0) return;
  const remains = await readRemains(tx, flow, object);
  await saveRemains(tx, flow, { ...remains, notices: [...new Set([...(remains.notices ?? []), ...notices])] });
}

/** Status stops naming the objects whose table is gone, and showing notices. */
export async function acknowledgeDepartures(tx: Db, flow: string): Promise<void> {
  for (const { departed, notices, ...remains } of await remainsOf(tx, flow))
    if (departed || notices)
      await saveRemains(tx, flow, { ...remains, departed: departed && { ...departed, acknowledged: true } });
}

/** The columns of `earlier` that `schema` drops or newly hashes. */
export function retiredIn(schema: Pick<ObjectSchema, 'columns'>, earlier: Column[]): Column[] {
  const present = new Map(schema.columns.map((column) => [column.name, column]));
  return earlier.filter(({ name, hashed }) => !present.has(name) || (!hashed && present.get(name)!.hashed));
}

/** Notes what the flow's objects have lost between two states of its tables. */
export async function noteRemains(tx: Db, flow: string, before: TableRow[], after: TableRow[]): Promise<void> {
  const [earlier, later] = [byObject(before), byObject(after)];
  const departures = (await remainsOf(tx, flow)).filter(({ departed }) => departed).map(({ object }) => object);
  const idsOf = (rows: TableRow[] = []): string[] => [...new Set(rows.map(({ schemaId }) => schemaId!))];
  const schemasOf = (rows?: TableRow[]): Promise<ObjectSchema[]> =>
    Promise.all(idsOf(rows).map((id) => readSchema(tx, id)));

  for (const object of new Set([...earlier.keys(), ...departures])) {
    const [was, is] = [earlier.get(object), later.get(object)];
    if (idsOf(was).join() === idsOf(is).join()) continue;
    const { departed, ...remains } = await readRemains(tx, flow, object);
    const schemas = departed ? [departed.schema] : await schemasOf(was);
    if (!is) {
      await saveRemains(tx, flow, { ...remains, departed: { table: definitionOf(was![0]!), schema: schemas[0]! } });
      continue;
    }
    // In a source without a loader, rows may differ in their columns, so only a transform can retire one.
    const inSource = new Set(definitionOf(is[0]!).columns.map(({ name }) => name));
    const published = schemas
      .flatMap(({ columns }) => columns)
      .filter(({ name }) => is[0]!.loadable || inSource.has(name));
    const present = { columns: (await schemasOf(is)).flatMap(({ columns }) => columns) };
    const retired = retiredIn(present, [...published, ...remains.columns]);
    await saveRemains(tx, flow, {
      ...remains,
      columns: [...new Map(retired.map((each) => [each.name, each])).values()],
    });
  }
}

function byObject(tables: TableRow[]): Map<string, TableRow[]> {
  const defined = tables.filter(({ definition }) => definition !== null);
  return groupBy(defined, (row) => definitionOf(row).object);
}
