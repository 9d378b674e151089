import { type Cell } from '../../formats/records/cells.js';
import { rowsOf } from '../../formats/records/grid.js';
import { nearestOf, rescueColumnOf, rescuedText } from '../../formats/records/rescue.js';
import type { Message } from '../../model/destination.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { Binding, StoredTable, TableDialect } from './dialect.js';
import { Registry } from './registry.js';
import { bindingsOf } from './table.js';

/** The schema with its rescue column, if the table is one that Sluice made and has needed it. */
export function withRescueColumn(schema: ObjectSchema, table: StoredTable, created: boolean): ObjectSchema {
  const column = rescueColumnOf(schema);
  const isThere = created && table.columns.some(({ name }) => name === column.name);
  return isThere ? { ...schema, columns: [...schema.columns, column] } : schema;
}

/** Makes a function that finds the values of a row that their columns cannot hold. It skips the key. */
export function misfitFinder(
  db: Pick<TableDialect, 'holds'>,
  { key }: ObjectSchema,
  bindings: Binding[],
): (cells: Cell[]) => Binding[] {
  const tests = bindings
    .filter(({ column }) => !key.includes(column.name))
    .map((binding) => ({ binding, holds: db.holds(binding) }));
  return (cells) =>
    tests.filter(({ binding: { cell }, holds }) => cells[cell] && !holds(cells[cell])).map(({ binding }) => binding);
}

/** For a schema that ends in its rescue column. The function mends a row in place, and says whether it had to. */
export function rescuerOf(
  db: Pick<TableDialect, 'holds'>,
  schema: ObjectSchema,
  bindings: Binding[],
): (cells: Cell[]) => boolean {
  const place = schema.columns.length - 1;
  const misfitsOf = misfitFinder(db, schema, bindings.slice(0, place));
  return (cells) => {
    const misfits = misfitsOf(cells);
    if (misfits.length === 0) return false;
    cells[place] = JSON.stringify(rescuedText(misfits.map(({ column, cell }) => [column, cells[cell]!])));
    for (const { cell, stored } of misfits) cells[cell] = nearestOf(cells[cell]!, stored);
    return true;
  };
}

/** Adds the rescue column if a refused message needs it. True if the message is worth another try. */
export function provideRescueColumn(db: TableDialect, message: Message): Promise<boolean> {
  const { schema } = message;
  const registry = new Registry(db, schema);
  return db.locked(registry.id, async () => {
    const table = await db.describe(schema.object);
    if (!table || !(await registry.isCreated())) return false;
    const bindings = bindingsOf(db, schema, table).filter(({ cell }) => cell < schema.columns.length);
    if (!(await hasMisfit(message, misfitFinder(db, schema, bindings)))) return false;
    if (withRescueColumn(schema, table, true) !== schema) return true;
    const column = rescueColumnOf(schema);
    await db.query(
      `ALTER TABLE ${db.table(schema.object)} ADD COLUMN ${db.quote(column.name)} ${db.typeOf(column, [])}`,
    );
    return true;
  });
}

async function hasMisfit({ schema, payload }: Message, misfitsOf: (cells: Cell[]) => Binding[]): Promise<boolean> {
  for await (const lines of payload.ndjson())
    for (const cells of rowsOf(lines, schema.columns)) if (misfitsOf(cells).length > 0) return true;
  return false;
}
