import type { Logger } from 'pino';
import { Stalled } from '../../errors.js';
import type { Column, ObjectSchema } from '../../schema.js';
import { assertDistinctNames, columnsOf } from '../cells.js';
import { claimOf } from '../ownership.js';
import type { Binding, Dialect, StoredTable } from './dialect.js';
import { createLedger, Ledger, OWN_PREFIX } from './ledger.js';

export interface Writer {
  flowId: string;
  log: Logger;
  /** The flow's source is the very database that it writes to. */
  writesToSource: boolean;
}

/** All but the deleted flag, since a delete removes the row. */
export const storedColumnsOf = (schema: ObjectSchema): Column[] => columnsOf(schema).slice(0, -1);

/** Leaves out the columns that the table lacks. */
export function bindingsOf(db: Dialect, schema: ObjectSchema, table: StoredTable): Binding[] {
  const byName = new Map(table.columns.map((stored) => [db.fold(stored.name, 'column'), stored]));
  return storedColumnsOf(schema).flatMap((column, cell) => {
    const stored = byName.get(db.fold(column.name, 'column'));
    return stored ? [{ column, stored, cell }] : [];
  });
}

/** Claims the object's table, and creates or extends it. */
export async function prepareTable(db: Dialect, schema: ObjectSchema, writer: Writer): Promise<void> {
  assertNames(db, schema);
  if (writer.writesToSource) assertNotSource(db, schema);
  await createLedger(db);
  const ledger = new Ledger(db, schema);
  await db.exclusively(ledger.id, async () => {
    const table = await db.describe(schema.object);
    let entry = table && (await ledger.read());
    if (table && !entry?.claim.created) assertWritable(db, schema, table);
    // The claim comes first, because MySQL commits with each CREATE and ALTER.
    if (!entry) {
      entry = { claim: claimOf(schema, !table), flows: [] };
      if (await ledger.start(entry.claim)) {
        writer.log.warn(
          { object: schema.object },
          'The table was dropped and is created anew. Reload it to bring its rows back.',
        );
      }
    }
    if (!entry.flows.includes(writer.flowId)) await ledger.setFlows([...entry.flows, writer.flowId]);
    await (table ? extend(db, schema, table, entry.claim.created) : create(db, schema));
  });
}

const keyOf = ({ key, columns }: ObjectSchema): Column[] =>
  key.map((name) => columns.find((column) => column.name === name)!);

function definitionOf(db: Dialect, column: Column, schema: ObjectSchema): string {
  return `${db.quote(column.name)} ${db.typeOf(column, keyOf(schema))}${schema.key.includes(column.name) ? ' NOT NULL' : ''}`;
}

async function create(db: Dialect, schema: ObjectSchema): Promise<void> {
  const columns = storedColumnsOf(schema).map((column) => definitionOf(db, column, schema));
  await db.query(
    `CREATE TABLE ${db.table(schema.object)} (${[...columns, ...db.keyClauses(keyOf(schema))].join(', ')})`,
  );
}

/** The types of a table that someone else made are theirs to change. */
async function extend(db: Dialect, schema: ObjectSchema, table: StoredTable, created: boolean): Promise<void> {
  const bindings = new Map(bindingsOf(db, schema, table).map((binding) => [binding.cell, binding]));
  for (const [cell, column] of storedColumnsOf(schema).entries()) {
    const binding = bindings.get(cell);
    if (!binding)
      await db.query(`ALTER TABLE ${db.table(schema.object)} ADD COLUMN ${definitionOf(db, column, schema)}`);
    else if (created) await db.widen(schema.object, binding, keyOf(schema));
  }
}

function assertNames(db: Dialect, schema: ObjectSchema): void {
  const { object } = schema;
  const problem = object.toLowerCase().startsWith(OWN_PREFIX)
    ? `keeps names that begin with ${OWN_PREFIX} for Sluice`
    : db.nameProblem(object);
  if (problem)
    throw new Stalled(
      'InvalidName',
      `${db.engine} ${problem}, so no table can be called ${object}. Set another objectName.`,
    );
  for (const { name } of storedColumnsOf(schema)) {
    const rule = db.nameProblem(name);
    if (rule)
      throw new Stalled(
        'InvalidName',
        `${db.engine} ${rule}, so ${object} cannot have the column ${name}. Rename it in transforms.`,
      );
  }
  assertDistinctNames(schema, db.engine, (name) => db.fold(name, 'column'));
}

function assertNotSource(db: Dialect, { object, origin }: ObjectSchema): void {
  const names = [object, `${db.schema}.${object}`].map((name) => db.fold(`/${name}`, 'table'));
  if (!names.some((name) => db.fold(origin, 'table').endsWith(name))) return;
  throw new Stalled(
    'ObjectConflict',
    `The table ${db.table(object)} is the flow's own source. Set another connection, schema or objectName.`,
  );
}

/** Finds what would fail every row. */
function assertWritable(db: Dialect, schema: ObjectSchema, table: StoredTable): void {
  const name = db.table(schema.object);
  const sorted = (columns: string[]): string =>
    JSON.stringify(columns.map((column) => db.fold(column, 'column')).sort());
  if (schema.key.length > 0 && !table.keys.some((columns) => sorted(columns) === sorted(schema.key))) {
    const key = schema.key.map((column) => db.quote(column)).join(', ');
    const fix = `CREATE UNIQUE INDEX ${db.quote(`${schema.object}_key`)} ON ${name} (${key})`;
    throw new Stalled(
      'ObjectConflict',
      `The table ${name} has no unique key on (${key}). Set another objectName, or run: ${fix};`,
    );
  }
  const filled = new Set(bindingsOf(db, schema, table).map(({ stored }) => stored));
  const unfilled = table.columns.find((column) => column.required && !filled.has(column));
  if (unfilled) {
    throw new Stalled(
      'ColumnRequired',
      `The records have nothing for the NOT NULL column ${unfilled.name} of ${name}. Give it a default.`,
    );
  }
}
