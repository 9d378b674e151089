import { type Cell, columnsOf, lineWriter } from '../../formats/records/cells.js';
import { rowsOf } from '../../formats/records/grid.js';
import { restoreRescued } from '../../formats/records/rescue.js';
import type { Conversion } from '../../model/destination.js';
import { Rejected } from '../../model/errors.js';
import type { ObjectSchema } from '../../model/schema.js';
import type { Connect } from './connections.js';
import type { Binding, TableDialect, TextRow } from './dialect.js';
import { digestOf, hasRegistry, Registry } from './registry.js';
import { misfitFinder, withRescueColumn } from './rescuing.js';
import { bindingsOf } from './table.js';

/** Limits the search for refused rows: each try costs a connection, and such a table differs anyway. */
const MOST_REFUSALS = 200;

/** Rows are read before tombstones, so a row that is deleted meanwhile shows up in at least one of them. */
export async function* linesOf(db: TableDialect, schema: ObjectSchema): AsyncGenerator<string> {
  if (!(await db.describe(schema.object))) return;
  yield* rowLinesOf(db, schema);
  if (await hasRegistry(db)) for await (const { record } of new Registry(db, schema).tombstones()) yield record;
}

export async function* rowLinesOf(db: TableDialect, schema: ObjectSchema): AsyncGenerator<string> {
  const found = await boundTo(db, schema);
  if (!found) return;
  const { variation, deleted } = schema.recordFields;
  const { selected, cellsOf } = readerOf(db, found.bindings);
  const rank = found.rank ? `coalesce(${db.quote(found.rank.stored.name)}, 0)` : '0';
  const rescued = found.rescue ? db.quote(found.rescue.stored.name) : 'NULL';
  const columns = found.bindings.map(({ column }) => column);
  const lineOf = lineWriter([...columns.map(({ name }) => name), variation, deleted]);
  const query = `SELECT ${[...selected, rank, rescued].join(', ')} FROM ${db.table(schema.object)}`;
  for await (const row of db.scan(query)) {
    const exact = row.pop();
    const cells = cellsOf(row);
    if (exact) restoreRescued(cells, columns, exact);
    yield lineOf([...cells, 'false']);
  }
}

export async function highestVariation(db: TableDialect, schema: ObjectSchema): Promise<number> {
  const rank = (await boundTo(db, schema))?.rank;
  if (!rank) return 0;
  const [row] = await db.query(`SELECT max(${db.quote(rank.stored.name)}) FROM ${db.table(schema.object)}`);
  const entry = (await hasRegistry(db)) ? await new Registry(db, schema).read() : undefined;
  return Math.max(Number(row![0]) || 0, Number(entry?.lastDelete ?? 0));
}

/**
 * Only the database knows what its types make of a value, so the values in doubt are put into a temporary table and
 * read from there. Rows that it refuses keep their values, and so show as different.
 */
export async function conversionOf(connect: Connect, schema: ObjectSchema): Promise<Conversion | undefined> {
  const { doubtful, rank, created } = await connect((db) => doubtsAbout(db, schema));
  if (!rank || doubtful.length === 0) return undefined;
  const key = doubtful.filter(({ column }) => schema.key.includes(column.name));
  const columns = columnsOf(schema);
  const lineOf = lineWriter(columns.map(({ name }) => name));
  let refusals = 0;

  const convert = async (rows: Cell[][], bindings: Binding[]): Promise<void> => {
    if (bindings.length === 0) return;
    try {
      await connect((db) => passThrough(db, schema, { bindings, rank, created: created! }, rows));
    } catch (error) {
      if (!(error instanceof Rejected)) throw error;
      if (++refusals < MOST_REFUSALS && rows.length > 1) {
        await convert(rows.slice(0, rows.length >> 1), bindings);
        await convert(rows.slice(rows.length >> 1), bindings);
      } else if (bindings !== key) await convert(rows, key);
    }
  };
  return async (lines) => {
    const rows = rowsOf(lines, columns);
    if (rows.length > 0) await convert(rows, doubtful);
    return Buffer.from(rows.map(lineOf).join(''));
  };
}

async function doubtsAbout(db: TableDialect, schema: ObjectSchema): Promise<Partial<Bound> & { doubtful: Binding[] }> {
  const { bindings = [], rank, created } = (await boundTo(db, schema)) ?? {};
  const mayAlter = ({ column, stored }: Binding): boolean => {
    // SQLite keeps a time in whatever form it was given.
    if (created) return column.native?.engine === 'sqlite' && ['date', 'timestamp', 'instant'].includes(stored.type);
    return !/^(long)?text$/i.test(stored.sql) && !(stored.type === 'integer' && column.type === 'integer');
  };
  return { doubtful: bindings.filter(mayAlter), rank: rank && { ...rank, cell: schema.columns.length }, created };
}

/** Replaces these cells of each row with what the table's types make of them. The variation numbers the rows. */
async function passThrough(
  db: TableDialect,
  schema: ObjectSchema,
  { bindings, rank, created }: Bound & { rank: Binding },
  rows: Cell[][],
): Promise<void> {
  const { object } = schema;
  // A value that is rescued comes back as it was sent.
  const misfitsOf = misfitFinder(db, schema, created ? bindings : []);
  const staged = rows.map((cells, at) =>
    misfitsOf(cells).reduce((rest, { cell }) => rest.with(cell, null), cells.with(rank.cell, String(at))),
  );
  const { selected, cellsOf } = readerOf(db, bindings);
  const stored = await db.locked(digestOf(`conversion ${object}`), async () => {
    const stage = await db.stage(object, [...bindings, rank], staged);
    return db.query(`SELECT ${selected.join(', ')} FROM ${stage} AS s ORDER BY s.${db.quote(rank.stored.name)}`);
  });
  for (const [at, row] of stored.entries()) {
    const cells = cellsOf(row);
    for (const [place, { cell }] of bindings.entries()) if (staged[at]![cell] !== null) rows[at]![cell] = cells[place]!;
  }
}

interface Bound {
  /** The object's columns that its table has. */
  bindings: Binding[];
  /** The binding of the variation column. */
  rank?: Binding;
  rescue?: Binding;
  /** Sluice made the table. */
  created: boolean;
}

async function boundTo(db: TableDialect, schema: ObjectSchema): Promise<Bound | undefined> {
  const table = await db.describe(schema.object);
  if (!table) return undefined;
  const created = (await hasRegistry(db)) && (await new Registry(db, schema).isCreated());
  const whole = withRescueColumn(schema, table, created);
  const found = bindingsOf(db, whole, table);
  const { length } = schema.columns;
  return {
    // In someone else's table, a column that records no longer fill has its default.
    bindings: found.filter(({ cell, column }) => cell < length && (created || !column.retired)),
    rank: found.find(({ cell }) => cell === whole.columns.length),
    rescue: whole === schema ? undefined : found.find(({ cell }) => cell === length),
    created,
  };
}

function readerOf(db: TableDialect, bindings: Binding[]): { selected: string[]; cellsOf: (row: TextRow) => Cell[] } {
  const readers = bindings.map((binding) => db.reader(binding));
  return {
    selected: readers.map(({ select }) => select),
    cellsOf: (row) => row.map((text, at) => (text === null ? null : (readers[at]?.json(text) ?? text))),
  };
}

export async function highestIn(db: TableDialect, table: string, name: string): Promise<string | null | undefined> {
  const column = (await db.describe(table))?.columns.find((each) => each.name.toLowerCase() === name.toLowerCase());
  return column && (await db.query(`SELECT max(${db.quote(column.name)}) FROM ${db.table(table)}`))[0]![0];
}
