import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { openLogFootprints } from '../../../runtime/connectors/postgres/log/footprints.js';
import { logRemoval, publicationOf } from '../../../runtime/connectors/postgres/log/names.js';
import { PositionLost } from '../../../runtime/model/errors.js';
import { contextOf } from '../../support/context.js';
import { scratchDirectory } from '../../support/sluice.js';
import { manifestsFor, publishedTables, publishing, reading, slotOf, TestFeed, usePostgres } from './support.js';

const server = usePostgres();
const TABLE = 'CREATE TABLE t (id int PRIMARY KEY, name text)';

const NAME = publicationOf('default/erp');
const { signal } = new AbortController();

function footprintsOf(database: any, url?: string) {
  const context = contextOf(manifestsFor(database, scratchDirectory(), { url }));
  const footprints = openLogFootprints(context.connection({ name: 'erp' }, 'postgres'), context);
  onTestFinished(() => footprints.close());
  return footprints;
}

function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

async function confirmedPast(database: any, lsn: string) {
  const sql = 'SELECT confirmed_flush_lsn >= $1 AS past FROM pg_replication_slots WHERE database = current_database()';
  return (await database.query(sql, [lsn]))[0].past;
}

const endOfLog = async () => (await server.admin.query('SELECT pg_current_wal_lsn() AS lsn'))[0].lsn;

const sendersOf = (database: any) =>
  database.query(
    `SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'walsender' AND datname = current_database()`,
  );

/** Waits for status messages that the reader sends from now on. */
async function replies(database: any, count: number) {
  const { active_pid } = await slotOf(database);
  const times = new Set();
  const sql = 'SELECT reply_time::text FROM pg_stat_replication WHERE pid = $1';
  await expect
    .poll(async () => times.add((await database.query(sql, [active_pid]))[0]?.reply_time).size)
    .toBeGreaterThan(count);
}

test('confirms nothing that is not stored, and outlasts wal_sender_timeout while there is no room', async () => {
  const database = await server.createDatabase(TABLE);
  await database.query(`ALTER DATABASE ${database.name} SET wal_sender_timeout = '3s'`);
  const { feed, reader } = await reading(database);
  const before = await slotOf(database);
  const [storing, room] = [gate(), gate()];
  let waiting = false;
  feed.store = () => {
    feed.room = () => ((waiting = true), room.opened);
    return storing.opened;
  };
  await database.query(`INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(1, 20000) n`);
  const lsn = await endOfLog();
  await expect.poll(() => waiting).toBe(true);
  await replies(database, 4);
  expect(await slotOf(database)).toMatchObject({ confirmed_flush_lsn: before.confirmed_flush_lsn, active: true });
  await expect.poll(() => sendersOf(database)).toEqual([{ wait_event: expect.stringMatching(/WriteData/i) }]);

  storing.open();
  room.open();
  await reader.catchUp();
  expect(feed.count).toBe(20000);
  await expect.poll(() => confirmedPast(database, lsn)).toBe(true);
});

test('lets go of WAL that only other databases wrote, and reports what it retains', async () => {
  const database = await server.createDatabase(TABLE);
  const { feed } = await reading(database);
  await server.admin.query('CREATE TABLE elsewhere AS SELECT generate_series(1, 1000)');
  const lsn = await endOfLog();
  await expect.poll(() => confirmedPast(database, lsn)).toBe(true);
  expect(feed.facts).toEqual({
    backlogBytes: expect.any(Number),
    warnings: [expect.stringContaining('SET max_slot_wal_keep_size')],
  });
});

test('resumes a huge transaction after its last staged row, also where rows share a log position', async () => {
  const database = await server.createDatabase(TABLE);
  let { feed } = await reading(database);
  const feeds = [feed];
  const failAfterOne = (victim: TestFeed) => {
    victim.store = async () => {
      if (victim.count > 0) throw new Error('killed');
    };
  };
  failAfterOne(feed);
  await database.query(`COPY t FROM PROGRAM 'seq -f "%.0f,${'x'.repeat(100)}" 120000' CSV`);
  for (const last of [false, true]) {
    await expect.poll(() => feed.signal.aborted).toBe(true);
    expect(feed.checkpoint).toHaveProperty('partial');
    feeds.push((feed = feed.next()));
    if (!last) failAfterOne(feed);
    const { reader } = await reading(database, {}, feed);
    if (last) await reader.catchUp();
  }
  expect(feed.checkpoint).not.toHaveProperty('partial');
  const ids = (await Promise.all(feeds.map((each) => each.records()))).flat().map(({ id }) => Number(id));
  expect(ids).toEqual(Array.from({ length: 120_000 }, (_, index) => index + 1));
});

test('takes the slot from a reader that hangs, and leaves other flows and databases alone', async () => {
  const [database, other] = [await server.createDatabase(TABLE), await server.createDatabase(TABLE)];
  const hung = await reading(database);
  const neighbours = [await reading(database, { name: 'erp2' }), await reading(other)];
  const { feed, reader } = await reading(database, {}, hung.feed.next());
  await expect.poll(() => hung.feed.signal.aborted).toBe(true);
  await database.query('INSERT INTO t VALUES (1)');
  await reader.catchUp();
  expect(feed.count).toBe(1);

  const footprints = footprintsOf(database);
  expect(await footprints.drop(NAME, signal)).toHaveLength(2);
  expect(await footprints.drop(NAME, signal)).toEqual([]);
  expect(await database.query('SELECT pubname FROM pg_publication')).toEqual([
    { pubname: expect.stringContaining('erp2') },
  ]);
  await other.query('INSERT INTO t VALUES (1)');
  for (const neighbour of neighbours) {
    await neighbour.reader.catchUp();
    expect(neighbour.feed.count).toBe(1);
  }
});

const ALL = 'FROM pg_replication_slots WHERE database = current_database()';
test.each<[string, (database: any, feed: any) => unknown]>([
  ['SlotLost', (database) => database.query(`SELECT pg_drop_replication_slot(slot_name) ${ALL}`)],
  [
    'SlotAhead',
    (database) => database.query(`SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) ${ALL}`),
  ],
  ['StoreLost', (_, feed) => (feed.checkpoint = undefined)],
  ['ServerReplaced', (_, feed) => (feed.checkpoint.system = '1')],
  ['ServerRewound', (_, feed) => (feed.checkpoint.lsn = 'FF/0')],
  ['ServerRewound', (_, feed) => (feed.checkpoint.timeline = 2)],
  [
    'PublicationLost',
    async (database) => database.query(`DROP PUBLICATION ${(await database.query('TABLE pg_publication'))[0].pubname}`),
  ],
])('stops for %s, and starts afresh only when told to', async (reason, harm) => {
  const database = await server.createDatabase(TABLE);
  const first = await reading(database);
  await first.reader.close();
  // An inactive slot may be one that the sender has yet to take.
  await expect.poll(() => sendersOf(database)).toEqual([]);
  await database.query('INSERT INTO t VALUES (1)');
  await harm(database, first.feed);
  const slot = await slotOf(database);
  const error = await reading(database, {}, first.feed.next()).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(PositionLost);
  expect(error.reason).toBe(reason);
  expect((await slotOf(database))?.confirmed_flush_lsn).toBe(slot?.confirmed_flush_lsn);

  const { feed, reader } = await reading(
    database,
    {},
    Object.assign(first.feed.next(), { checkpoint: undefined, afresh: true }),
  );
  await database.query('INSERT INTO t VALUES (2)');
  await reader.catchUp();
  expect(await feed.records()).toEqual([{ id: '2', name: null }]);
  expect(feed.reloads).toContain('public.t SlotReplaced gap');
});

test('does not take a kill during the first start for a lost store', async () => {
  const database = await server.createDatabase(TABLE);
  const killed = new TestFeed();
  killed.store = async () => {
    if (await slotOf(database)) throw new Error('killed');
  };
  await expect(reading(database, {}, killed)).rejects.toThrow('killed');
  expect((await reading(database, {}, killed.next())).feed.known).toHaveLength(1);
  expect((await slotOf(database)).failover).toBe(server.version >= 17 ? true : undefined);
});

test('makes the publication first, and names the transaction that holds up the slot', async () => {
  const database = await server.createDatabase(TABLE);
  const writer = await database.connect();
  const [{ pid }] = (await writer.query('SELECT pg_backend_pid() AS pid')).rows;
  await writer.query('BEGIN; INSERT INTO t VALUES (1)');
  const feed = new TestFeed();
  await expect(reading(database, {}, feed)).rejects.toMatchObject({
    reason: 'SlotCreationBlocked',
    message: expect.stringContaining(`process ${pid} `),
  });
  expect([await publishedTables(database), await slotOf(database)]).toEqual([['t'], undefined]);
  await writer.query('COMMIT');
  expect((await reading(database, {}, feed.next())).feed.known).toHaveLength(1);
});

test('stalls on a lost store until a reload, which deletes what went meanwhile, and leaves nothing when dropped', async () => {
  const database = await server.createDatabase(`${TABLE}; INSERT INTO t VALUES (1), (2)`);
  const sluice = publishing(database);
  await sluice.runOnce();
  rmSync(sluice.state, { recursive: true });
  await database.query(`DELETE FROM t WHERE id = 1; UPDATE t SET name = 'new'`);
  const stalled = await sluice.sluice('run', '--once');
  expect(stalled.code).toBe(1);
  expect(stalled.stdout + stalled.stderr).toContain('sluice reload');
  await sluice.succeed('reload', 'erp');
  await sluice.runOnce();
  await sluice.expectEqual('t');

  await sluice.succeed('drop', 'erp');
  expect([await slotOf(database), await database.query('TABLE pg_publication')]).toEqual([undefined, []]);
});

test('while suspended, still shows retained WAL and lets go of a table that loses its key', async () => {
  const database = await server.createDatabase(`${TABLE}; CREATE TABLE kept (id int PRIMARY KEY)`);
  const sluice = publishing(database);
  await sluice.runOnce();
  await sluice.succeed('suspend', 'erp');
  await database.query('ALTER TABLE t DROP CONSTRAINT t_pkey');
  await database.query(`INSERT INTO t SELECT n, md5(n::text) FROM generate_series(3, 20000) n`);
  sluice.start('run');
  await sluice.until('erp', ({ phase, retainedWalBytes }) => phase === 'Suspended' && retainedWalBytes! > 1e6);
  expect(await publishedTables(database)).toEqual(['kept']);
});

test('a flow that is pointed at another database says how to free the one that it left', async () => {
  const [old, other] = [await server.createDatabase(TABLE), await server.createDatabase(TABLE)];
  const first = await reading(old);
  await first.reader.close();
  await expect.poll(() => slotOf(old)).toMatchObject({ active: false });
  const { reason, message } = await reading(other, {}, first.feed.next()).catch((thrown) => thrown);
  expect(reason).toBe('ServerReplaced');
  await old.query(/run there: (.*;)/.exec(message)![1]);
  expect(await slotOf(old)).toBeUndefined();
  expect(await old.query('TABLE pg_publication')).toEqual([]);
});

test('finds what flows added to this database, and no publication of anyone else', async () => {
  const long = 'a-flow-whose-name-is-too-long-for-a-slot';
  const database = await server.createDatabase(`${TABLE}; INSERT INTO t VALUES (1);
    CREATE PUBLICATION sluice_erp; CREATE PUBLICATION sluice_default_erp_2026010112;
    CREATE PUBLICATION ${publicationOf('team-a/no-slot')}`);
  await reading(await server.createDatabase(TABLE), { name: 'elsewhere' });
  await reading(database, { name: long });
  const { feed, reader } = await reading(database);
  const early = feed.checkpoint!;
  await database.query('INSERT INTO t VALUES (2)');
  await reader.catchUp();
  const footprints = footprintsOf(database);
  await expect.poll(async () => (await footprints.list(signal, NAME))[0]!.isTakenOver(early)).toBe(true);

  const found = await footprints.list(signal);
  expect(
    found.map(({ flowId, objects, inUse, backlogBytes }) => [flowId, objects.length, inUse, backlogBytes > 0]),
  ).toEqual([
    [`default/${long}`, 2, true, true],
    ['default/erp', 2, true, true],
    ['team-a/no-slot', 1, false, false],
  ]);
  expect(found[1]!.isTakenOver(feed.checkpoint!)).toBe(false);
  expect(await footprints.drop('sluice_default_erp_2026010112', signal)).toEqual([]);
  expect(await footprints.tableBytes(['public.t', 'public.gone'], signal)).toBeGreaterThan(8192);

  await database.query(logRemoval('default/erp'));
  expect(await footprints.list(signal, NAME)).toEqual([]);
});

test('drops the slot even if the publication may not be dropped, and starts afresh afterwards', async () => {
  const database = await server.createDatabase(`${TABLE}; CREATE USER stranger REPLICATION PASSWORD 'x'`);
  const first = await reading(database);
  await first.reader.close();
  await expect.poll(() => sendersOf(database)).toEqual([]);
  const url = Object.assign(new URL(database.url), { username: 'stranger', password: 'x' }).href;
  await expect(footprintsOf(database, url).drop(NAME, signal)).rejects.toThrow(`Run: DROP PUBLICATION ${NAME};`);
  expect(await slotOf(database)).toBeUndefined();
  expect(await footprintsOf(database).drop(NAME, signal)).toEqual([`publication ${NAME}`]);

  const { feed } = await reading(
    database,
    {},
    Object.assign(first.feed.next(), { checkpoint: undefined, afresh: true }),
  );
  expect(feed.reloads).toContain('public.t SlotReplaced gap');
  expect(await publishedTables(database)).toEqual(['t']);
});
