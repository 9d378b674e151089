import { type Cell, columnsOf } from '../../formats/records/cells.js';
import { rowsOf } from '../../formats/records/grid.js';
import { emptying } from '../../formats/records/erasure.js';
import { objectOf, propertiesOf } from '../../formats/records/properties.js';
import { rescueColumnOf } from '../../formats/records/rescue.js';
import type { Erasure } from '../../model/erasure.js';
import { slices } from '../../model/lists.js';
import type { ObjectSchema } from '../../model/schema.js';
import { removeRows } from './apply.js';
import type { Connect } from './connections.js';
import type { StoredTable, TableDialect } from './dialect.js';
import { rowLinesOf } from './read-back.js';
import { hasRegistry, Registry } from './registry.js';

/** Erases from a table's rows, its tombstones, and its columns that are no longer filled. */
export async function eraseFromTable(connect: Connect, schema: ObjectSchema, erasure: Erasure): Promise<number> {
  const table = await connect(async (db) => ((await hasRegistry(db)) ? db.describe(schema.object) : undefined));
  if (!table) return 0;
  const rows = erasure.removesRows ? await eraseRows(connect, schema, erasure) : 0;
  const values = await connect((db) => eraseColumns(db, schema, table, erasure));
  if (!erasure.isTrial) await connect(async (db) => db.compact?.());
  return rows + values;
}

async function eraseRows(connect: Connect, schema: ObjectSchema, { edit, isTrial }: Erasure): Promise<number> {
  const keyOnly = { ...schema, columns: schema.columns.filter(({ name }) => schema.key.includes(name)) };
  const isErased = (line: string): boolean => edit(propertiesOf(Buffer.from(line))) === 'Removed';
  const [rows, tombstones]: [Cell[][], string[]] = [[], []];
  await connect(async (db) => {
    for await (const line of rowLinesOf(db, keyOnly))
      if (isErased(line)) rows.push(...rowsOf(Buffer.from(line), columnsOf(keyOnly)));
    for await (const { keyId, record } of new Registry(db, schema).tombstones())
      if (isErased(record)) tombstones.push(keyId);
  });
  for (const some of isTrial ? [] : slices(rows)) await connect((db) => removeRows(db, keyOnly, some));
  for (const some of isTrial ? [] : slices(tombstones)) {
    await connect((db) => {
      const registry = new Registry(db, schema);
      return db.locked(registry.id, () => registry.removeTombstones(some));
    });
  }
  return rows.length + tombstones.length;
}

async function eraseColumns(
  db: TableDialect,
  schema: ObjectSchema,
  table: StoredTable,
  erasure: Erasure,
): Promise<number> {
  const target = db.table(schema.object);
  const filled = erasure.columns.flatMap(({ name, keepsHashes }) => {
    const stored = table.columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
    if (!stored) return [];
    const column = db.quote(stored.name);
    const isClear = keepsHashes && stored.type === 'text' ? `length(${column}) <> 64` : `${column} IS NOT NULL`;
    return { column, isClear };
  });
  if (filled.length === 0) return 0;
  const where = `WHERE ${filled.map(({ isClear }) => isClear).join(' OR ')}`;
  const [[count]] = (await db.query(`SELECT count(*) FROM ${target} ${where}`)) as [[string]];
  const rescued = await rescuedValues(db, schema, table, erasure);
  if (!erasure.isTrial) {
    await db.locked(new Registry(db, schema).id, async () => {
      for (const { column, isClear } of filled)
        await db.rewrite(`UPDATE ${target} SET ${column} = NULL WHERE ${isClear}`);
      for (const statement of rescued) await db.rewrite(statement);
    });
  }
  return Math.max(Number(count), rescued.length);
}

/** The statements that take the erased columns out of the rescue column. */
async function rescuedValues(
  db: TableDialect,
  schema: ObjectSchema,
  table: StoredTable,
  { columns }: Erasure,
): Promise<string[]> {
  const { name } = rescueColumnOf(schema);
  if (!table.columns.some((column) => column.name === name)) return [];
  const [target, column] = [db.table(schema.object), db.quote(name)];
  const statements = new Set<string>();
  for await (const [text] of db.scan(`SELECT ${column} FROM ${target} WHERE ${column} IS NOT NULL`)) {
    const values = propertiesOf(Buffer.from(text!));
    if (emptying(columns)(values) === 'Kept') continue;
    const rest = values.size > 0 ? db.literal(objectOf(values)) : 'NULL';
    statements.add(`UPDATE ${target} SET ${column} = ${rest} WHERE ${db.exactly(column)} = ${db.literal(text!)}`);
  }
  return [...statements];
}
