import { readFileSync } from 'node:fs';
import { startPostgres, type TestDatabase, type TestPostgres } from '../test/support/postgres.js';
import { run } from '../test/support/programs.js';

export const ORDER_LINES = readFileSync(new URL('order-lines.sql', import.meta.url), 'utf8');

/** Every table has the key `id`, first, which counts from 1 through all the tables of a data set. */
export interface Data {
  database: TestDatabase;
  /** A name or a pattern. */
  table: string;
  rows: number;
}

type Server = { stop(): Promise<unknown> };

const ofCase: Server[] = [];
const shared: Server[] = [];

/** Made on first use. The servers that it starts stay for later cases. */
export function lazy<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  const makeShared = (before = ofCase.length) => make().finally(() => shared.push(...ofCase.splice(before)));
  return () => (made ??= makeShared());
}

export function untilCaseEnds<T extends Server>(server: T): T {
  ofCase.push(server);
  return server;
}

/** A slot reads all of its server's log, so each data set gets a server to itself. */
export async function newServer(): Promise<TestPostgres> {
  return untilCaseEnds(await startPostgres({ settings: { fsync: 'on', max_wal_size: '4GB', max_wal_senders: '100' } }));
}

export const newDatabase = async (schema: string): Promise<TestDatabase> => (await newServer()).createDatabase(schema);

/** For stores and destinations, which would be apart from the source in production too. */
export const otherServer = lazy(newServer);

/** Writes a data set, and leaves no vacuum or flush to run during a measurement. */
export async function fill(database: TestDatabase, ...statements: string[]): Promise<void> {
  const session = await database.connect();
  for (const statement of ['SET synchronous_commit = off', ...statements, 'VACUUM ANALYZE', 'CHECKPOINT']) {
    await session.query(statement);
  }
  await run('sync');
}

export function inTransactions(rows: number, each: number, statement: string): string {
  return `DO $$ BEGIN FOR low IN 1..${rows} BY ${each} LOOP
    DECLARE high bigint := least(low + ${each - 1}, ${rows}); BEGIN ${statement}; END; COMMIT;
  END LOOP; END $$`;
}

/** Multiplies the first `rows` order lines, which is quicker than making new ones. */
export function copiesOfOrderLines(table: string, rows: number, copies: number): string {
  return `INSERT INTO ${table}
    SELECT copy * ${rows} + id, company, order_no, item, description, quantity, unit_price, currency, is_shipped,
           due_date, changed_at, external_id
    FROM generate_series(0, ${copies - 1}) AS copy, LATERAL (SELECT * FROM order_line WHERE id <= ${rows} + 0 * copy OFFSET 0) lines`;
}

const stop = (servers: Server[]) => Promise.all(servers.splice(0).map((server) => server.stop()));

/** Even idle servers take some of the cores from the cases that follow. */
export async function endCase(): Promise<void> {
  await stop(ofCase);
  await run('sync');
}

export async function stopServers(): Promise<void> {
  await Promise.all([stop(ofCase), stop(shared)]);
}
