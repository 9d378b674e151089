import { setTimeout as sleep } from 'node:timers/promises';
import type { TestDatabase } from '../../test/support/postgres.js';
import { installed } from '../../test/support/programs.js';
import { type Data, ORDER_LINES, otherServer } from '../data.js';
import type { Trial } from '../figures.js';
import { newFolder, type Sample, start } from '../process.js';
import { keepSlot } from '../publisher.js';
import { Database } from '../sinks.js';

// Other ways to fill a PostgreSQL database with the order lines.

const NAME = 'subscription';
const POLL_MS = 10;
const DEADLINE_MS = 300_000;
const IS_COPIED = "SELECT FROM pg_subscription_rel WHERE srsubstate IN ('s', 'r')";

/** Opens the sink, lets `fill` work on its database, and checks the rows. */
async function filling(sink: Database, rows: number, fill: (target: TestDatabase) => Promise<Sample>): Promise<Sample> {
  await sink.open();
  const sample = await fill(sink.database);
  await sink.expect(rows);
  await sink.close();
  return sample;
}

/** Times a subscription until the query `isDone` finds a row in the target. It leaves its slot in the source. */
async function subscribe(source: TestDatabase, target: TestDatabase, options: string, isDone: string): Promise<Sample> {
  // By default the server starts a subscription's worker at most every five seconds.
  for (const sql of [`ALTER SYSTEM SET wal_retrieve_retry_interval = ${POLL_MS}`, 'SELECT pg_reload_conf()'])
    await (await otherServer()).admin.query(sql);
  const startedAt = performance.now();
  await target.query(`CREATE SUBSCRIPTION ${NAME} CONNECTION '${source.url}' PUBLICATION ${NAME} WITH (${options})`);
  while ((await target.query(isDone)).length === 0) {
    if (performance.now() - startedAt > DEADLINE_MS) throw new Error('The subscription did not catch up.');
    await sleep(POLL_MS);
  }
  const seconds = (performance.now() - startedAt) / 1000;
  for (const sql of ['DISABLE', 'SET (slot_name = NONE)']) await target.query(`ALTER SUBSCRIPTION ${NAME} ${sql}`);
  await target.query(`DROP SUBSCRIPTION ${NAME}`);
  const isActive = `SELECT FROM pg_replication_slots WHERE slot_name = '${NAME}' AND active`;
  while ((await source.query(isActive)).length > 0) await sleep(POLL_MS);
  return { seconds, cpuSeconds: NaN, peakMiB: NaN };
}

async function firstCopy({ database, table }: Data, target: TestDatabase): Promise<Sample> {
  await database.query(`DROP PUBLICATION IF EXISTS ${NAME}; CREATE PUBLICATION ${NAME} FOR TABLE ${table}`);
  await target.query(ORDER_LINES);
  return subscribe(database, target, 'copy_data = true', IS_COPIED);
}

export function subscriptionLoad(data: Data): Trial {
  return async () => {
    const sample = await filling(new Database(), data.rows, (target) => firstCopy(data, target));
    await data.database.query(`SELECT pg_drop_replication_slot('${NAME}')`);
    return sample;
  };
}

/** Like `catchUp`, for a subscription. `isDone` finds a row once the last change has been applied. */
export async function subscriptionCatchUp(data: Data, sink: Database, isDone: string): Promise<Trial> {
  await filling(sink, data.rows, (target) => firstCopy(data, target));
  const rewind = await keepSlot(data.database, NAME);
  return async () => {
    await rewind();
    const options = 'create_slot = false, copy_data = false';
    return filling(sink, data.rows, (target) => subscribe(data.database, target, options, isDone));
  };
}

/** Throws at once if the program is missing, before any time is spent on the others. */
function program(name: string, argsFor: (target: string) => string[], rows: number): Trial {
  if (!installed({ program: name, folder: '/usr/bin', packages: [name] }))
    throw new Error(`This case compares with ${name}, which is not installed. On Debian, run: apt-get install ${name}`);
  return () => filling(new Database(), rows, ({ url }) => start(name, argsFor(url)).ended());
}

export function pgcopydb({ database, rows }: Data): Trial {
  const argsFor = (target: string) => ['clone', '--source', database.url, '--target', target, '--dir', newFolder()];
  return program('pgcopydb', argsFor, rows);
}

export function pgloader(sourceUrl: string, rows: number): Trial {
  // With its default of 100,000 it sometimes runs out of heap.
  const options = ['--with', 'prefetch rows = 10000'];
  return program('pgloader', (target) => [...options, '--root-dir', newFolder(), sourceUrl, target], rows);
}
