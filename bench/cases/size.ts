import { copiesOfOrderLines, type Data, fill, inTransactions, lazy, newDatabase, ORDER_LINES } from '../data.js';
import { costOf, figure, measure, MEMORY, shown, timeRatio, type Trial } from '../figures.js';
import { ROWS } from '../options.js';
import type { Sample } from '../process.js';
import { catchUp, load, Publication } from '../publisher.js';
import { Files } from '../sinks.js';
import { longestPause } from './pauses.js';

const TABLES = ROWS / 500;
const TRIGGERED_CHANGES = 1000;

export const smallAndLarge = lazy(async (): Promise<[Data, Data]> => {
  const database = await newDatabase(`${ORDER_LINES}; CREATE TABLE large (LIKE order_line)`);
  await fill(
    database,
    `CALL add_order_lines(1, ${ROWS})`,
    copiesOfOrderLines('large', ROWS, 10),
    'ALTER TABLE large ADD PRIMARY KEY (id)',
  );
  return [
    { database, table: 'order_line', rows: ROWS },
    { database, table: 'large', rows: 10 * ROWS },
  ];
});

function peak(name: string, sample: Sample, goal = MEMORY): void {
  figure(`Peak memory, ${name}`, sample.peakMiB, 'MiB', goal, costOf(sample));
}

export async function tenTimes(): Promise<void> {
  const [small, large] = await smallAndLarge();
  const [once, tenfold] = await measure(load(small), load(large));
  timeRatio('Load of ten times the rows', tenfold, [`${shown(ROWS)} rows`, once], { must: 11, aim: 10 });
  peak(`load of ${shown(large.rows)} rows`, tenfold);
}

export async function triggers(): Promise<void> {
  const runAfterChanges = async (data: Data): Promise<Trial> => {
    const publication = new Publication(data, { capture: 'Triggers' });
    await publication.during(() => publication.runOnce());
    return async () => {
      await data.database.query(
        `UPDATE ${data.table} SET is_shipped = NOT is_shipped WHERE id <= ${TRIGGERED_CHANGES}`,
      );
      return publication.during(() => publication.deliver(TRIGGERED_CHANGES));
    };
  };
  const [small, large] = await smallAndLarge();
  const [inSmall, inLarge] = await measure(await runAfterChanges(small), await runAfterChanges(large));
  const name = `Trigger run, ${shown(TRIGGERED_CHANGES)} changes in ${shown(large.rows)} rows`;
  timeRatio(name, inLarge, [`in ${shown(small.rows)} rows`, inSmall], { must: 1.5 });
}

export async function oneTransaction(): Promise<void> {
  const database = await newDatabase(`${ORDER_LINES}; CREATE TABLE large (LIKE order_line INCLUDING ALL)`);
  const data = { database, table: 'large', rows: 2 * ROWS };
  const intoFiles = await catchUp(data);
  await fill(database, `CALL add_order_lines(1, ${ROWS / 10})`, copiesOfOrderLines('large', ROWS / 10, 20));
  peak(`one transaction of ${shown(data.rows)} rows`, ...(await measure(intoFiles)));
}

/** The transactions go round the tables, and none gets enough to fill a message, so every batch stays open. */
export async function manyTables(): Promise<void> {
  const rows = ROWS / 2;
  const database = await newDatabase(`${ORDER_LINES}; CREATE SCHEMA many`);
  const create = `EXECUTE format('CREATE TABLE many.t%s (LIKE order_line INCLUDING ALL)', low - 1)`;
  await fill(database, `CALL add_order_lines(1, ${rows})`, inTransactions(TABLES, 1, create));
  const data = { database, table: 'many.*', rows };
  const intoFiles = await catchUp(data);
  const insert = `EXECUTE format('INSERT INTO many.t%s SELECT * FROM order_line WHERE id BETWEEN %s AND %s',
                                 low / 50 % ${TABLES}, low, high)`;
  await fill(database, inTransactions(rows, 50, insert));
  const [changed] = await measure(intoFiles);
  const [loaded] = await measure(load(data));
  peak(`changes to ${shown(TABLES)} tables with open batches`, changed, { must: 320, aim: 256 });
  peak(`load of ${shown(TABLES)} tables`, loaded, { must: 320, aim: 256 });
  await longestPause(`of ${shown(TABLES)} tables`, data, () => new Files());
}
