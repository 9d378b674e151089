import { copyToGzip, otherReaders } from '../baselines.js';
import { type Data, fill, inTransactions, newDatabase, ORDER_LINES } from '../data.js';
import { type Goal, measure, shown, timeRatio } from '../figures.js';
import { ROWS } from '../options.js';
import { catchUp, load } from '../publisher.js';

/** Makes the changes, and times catching up with them. */
async function changesTo(name: string, data: Data, statement: string, goal?: Goal): Promise<void> {
  const [{ recvlogical }, intoFiles] = [await otherReaders(data), await catchUp(data)];
  await fill(data.database, statement);
  const [floor, files] = await measure(recvlogical, intoFiles);
  timeRatio(name, files, ['pg_recvlogical', floor], goal);
}

async function tableOf(
  name: string,
  rows: number,
  columns: [type: string, value: string][],
  goal?: Goal,
): Promise<void> {
  const definitions = columns.map(([type], index) => `field_${index + 1} ${type}`);
  const database = await newDatabase(`CREATE TABLE shape (id bigint PRIMARY KEY, ${definitions.join()})`);
  const data = { database, table: 'shape', rows };
  const insert = `INSERT INTO shape SELECT n, ${columns.map(([, value]) => value).join()} FROM generate_series(low, high) n`;
  await changesTo(`Changes, ${shown(rows)} rows of ${name}`, data, inTransactions(rows, 100, insert), goal);
  const [copy, files] = await measure(copyToGzip(data), load(data));
  timeRatio(`Load, ${shown(rows)} rows of ${name}`, files, ['COPY | gzip', copy]);
}

export const narrow = (): Promise<void> => tableOf('2 columns', ROWS, [['integer', 'n * 7919 % 50000']]);

export function wide(): Promise<void> {
  const kinds = (salt: number): [string, string][] => [
    ['integer', `n * ${salt} % 100000`],
    ['numeric(12, 2)', `n * ${salt} % 1000000 / 100.0`],
    ['text', `'CODE-' || n * ${salt} % 5000`],
    ['date', `date '2026-01-01' + (n * ${salt} % 365)::int`],
    ['boolean', `CASE WHEN n % 3 > 0 THEN n % ${salt} = 0 END`],
  ];
  const columns = Array.from({ length: 40 }, (_, index) => kinds(7919 + 2 * index)).flat();
  return tableOf('200 columns', ROWS / 20, columns.slice(0, 199), { must: 1.4, aim: 1 });
}

export async function singleRows(): Promise<void> {
  const rows = ROWS / 5;
  const schema = ORDER_LINES.replace('BY 100', 'BY 1').replace('start + 99', 'start');
  const data = { database: await newDatabase(schema), table: 'order_line', rows };
  await changesTo(`Changes, ${shown(rows)} transactions of one row`, data, `CALL add_order_lines(1, ${rows})`);
}

/** The log leaves out a large value that an update does not touch, so each row must be read again. */
export async function fetchByKey(): Promise<void> {
  const rows = ROWS / 20;
  const database = await newDatabase(`
    CREATE TABLE document (id bigint PRIMARY KEY, state integer, body text);
    ALTER TABLE document ALTER body SET STORAGE EXTERNAL;
    INSERT INTO document
    SELECT n, 0, (SELECT string_agg('line ' || n * part % 9973, ', ') FROM generate_series(1, 300) part)
    FROM generate_series(1, ${rows}) n`);
  const data = { database, table: 'document', rows };
  const intoFiles = await catchUp(data);
  await fill(database, inTransactions(rows, 100, 'UPDATE document SET state = 1 WHERE id BETWEEN low AND high'));
  const [copy, files] = await measure(copyToGzip(data), intoFiles);
  timeRatio(`${shown(rows)} updates that need a fetch by key`, files, ['COPY | gzip of those rows', copy]);
}
