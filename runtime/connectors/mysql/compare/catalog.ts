import mysql from 'mysql2';
import { bracketed, type Catalog, type Described, invalidQuery } from '../../../kit/database/compared-tables.js';
import { Stalled, Transient } from '../../../model/errors.js';
import { qualifiedName, type TableChoice } from '../../../model/table-names.js';
import { MysqlRefusal, type MysqlSession, type MysqlTarget } from '../connection/index.js';
import { describeTables, type Listed, listTables, sqlName } from '../tables/catalog.js';
import { describeServer, instanceOf } from '../tables/server.js';
import { columnOf } from '../tables/values.js';

export async function catalogOf(
  session: MysqlSession,
  target: MysqlTarget,
  choice: TableChoice,
): Promise<Catalog<Listed>> {
  const { database, host, port } = target;
  const elsewhere = choice.tables.some(({ name }) => name.includes('.') && !name.startsWith(`${database}.`));
  const related = choice.tables.some((entry) => entry.includeRelated);
  return {
    database: `mysql:${database}`,
    server: `${host}:${port}`,
    instance: instanceOf(await describeServer(session)),
    listing: await listTables(session, elsewhere ? undefined : database, related),
    searchPath: [database],
    keyType: { engine: 'mysql', type: 'varchar(64)' },
    describe: (listed) => describe(session, listed),
    describeQuery: (query) => describeQuery(session, query),
  };
}

async function describe(session: MysqlSession, listed: Listed): Promise<Described> {
  const [name, from] = [qualifiedName(listed), sqlName(listed)];
  // The catalog leaves out the columns that we may not read, and says nothing of a view that is broken.
  await session.query(`SELECT * FROM ${from} LIMIT 0`).catch((error: unknown) => {
    if (!(error instanceof MysqlRefusal)) throw error;
    throw new Stalled('QueryFailed', `${name} cannot be read (${error.code}). Select it by hand to see why.`);
  });
  const { columns, indexes } = (await describeTables(session, [listed])).get(name)!;
  if (columns.length === 0) throw new Transient('SchemaChanged', `${name} is being altered.`);
  const required = new Set<string | null>(columns.flatMap((column) => (column.nullable ? [] : column.name)));
  const unique = indexes.find((index) => index.unique && index.columns.every((column) => required.has(column)));
  return {
    columns: columns.map((column) => columnOf(column.name, column.type)),
    primaryKey: (unique?.columns ?? []) as string[],
    from,
  };
}

async function describeQuery(session: MysqlSession, query: string): Promise<Described['columns']> {
  const empty = `SELECT * FROM ${bracketed(query)} AS source LIMIT 0`;
  try {
    // PREPARE takes one statement. A text that passes alone cannot break out of brackets either.
    for (const text of [empty, query]) await session.query('PREPARE checked FROM ?', [text]);
    const fields = await session.fields(empty);
    return fields.map((field) => columnOf(field.name, typeOf(field)));
  } catch (error) {
    if (!(error instanceof MysqlRefusal)) throw error;
    throw invalidQuery(error.code === 'ER_DUP_FIELDNAME' ? 'two of its columns have the same name' : error.code);
  }
}

const UNSIGNED = 32;
const BINARY_CHARSET = 63;
/** As a result's digits of a time, it stands for an unknown number. */
const MOST_TIME_DIGITS = 6;

const INTEGERS: Record<string, string> = {
  TINY: 'tinyint',
  SHORT: 'smallint',
  INT24: 'mediumint',
  LONG: 'int',
  LONGLONG: 'bigint',
};

/** The `COLUMN_TYPE` that a table would have for a column of a result. */
function typeOf({ columnType, columnLength = 0, decimals, flags, characterSet }: mysql.FieldPacket): string {
  const kind = (mysql.Types as unknown as Record<number, string>)[columnType!] ?? '';
  const isUnsigned = (Number(flags) & UNSIGNED) !== 0;
  const isBinary = characterSet === BINARY_CHARSET;
  if (INTEGERS[kind]) return `${INTEGERS[kind]}${isUnsigned ? ' unsigned' : ''}`;
  if (/^(FLOAT|DOUBLE|DATE|YEAR|JSON|GEOMETRY|VECTOR)$/.test(kind)) return kind.toLowerCase();
  if (kind.includes('TIME')) return `${kind.toLowerCase()}(${Math.min(decimals, MOST_TIME_DIGITS)})`;
  if (kind === 'BIT') return `bit(${columnLength})`;
  // A decimal's length counts its sign and its point, and a string's counts four bytes for each character.
  if (kind.endsWith('DECIMAL'))
    return `decimal(${columnLength - Number(!isUnsigned) - Number(decimals > 0)},${decimals})`;
  const bytes = Math.max(columnLength, 1);
  if (kind.endsWith('STRING')) return isBinary ? `varbinary(${bytes})` : `varchar(${Math.ceil(bytes / 4)})`;
  return isBinary && kind !== 'NULL' ? 'longblob' : 'longtext';
}
