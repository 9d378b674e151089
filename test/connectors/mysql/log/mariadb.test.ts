import { expect, test } from 'vitest';
import { OWED_KEY } from '../../../../runtime/model/source.js';
import { damageTests } from './damage.js';
import { hazardTests } from './hazards.js';
import { idsOf, INVOICE, Reading, readerOf, sourceAt, useServer } from './support.js';
import { valueTests } from './values.js';

const held = useServer();

valueTests(held);
damageTests(held);
hazardTests(held);

const signal = AbortSignal.timeout(600_000);
const problemsAt = async (url: string) => (await (await sourceAt(url)).check(signal)).map(({ message }) => message);

test('compressed events are read, and so are files without checksums', async ({ onTestFinished }) => {
  const erp = await Reading.of(held.server, INVOICE);
  onTestFinished(() => erp.write('SET GLOBAL log_bin_compress = OFF, GLOBAL binlog_checksum = CRC32'));
  await erp.write(
    'SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10, GLOBAL binlog_checksum = NONE',
  );
  const { lines } = await erp.after(
    `INSERT INTO invoice VALUES (1, REPEAT('a', 500), 1); UPDATE invoice SET id = 2; DELETE FROM invoice`,
  );
  expect(idsOf(lines)).toEqual([1, -1, 2, -2]);
  expect(erp.feed.facts.warnings).toEqual([expect.stringContaining("binlog_checksum = 'CRC32'")]);
  await erp.stop();
  expect((await erp.after('TRUNCATE /* long enough to be compressed */ invoice')).reloads).toEqual([
    'invoice TableAltered gap',
  ]);
  const [{ File: file }] = await erp.database.query('SHOW MASTER STATUS');
  const types = (await erp.database.query('SHOW BINLOG EVENTS IN ?', [file])).map((event) => event.Event_type);
  expect(types).toEqual(expect.arrayContaining(['Update_rows_compressed_v1', 'Query_compressed']));
});

test('rows that are logged and then rolled back reload their table', async () => {
  const erp = await Reading.of(held.server, `${INVOICE} CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM`);
  const { lines, reloads } = await erp.after(`
      BEGIN; INSERT INTO invoice (id) VALUES (1); SAVEPOINT s;
      INSERT INTO invoice (id) VALUES (2); INSERT INTO plain VALUES (7); ROLLBACK TO s; COMMIT`);
  expect([idsOf(lines), reloads]).toEqual([[7], ['invoice RolledBack gap']]);
});

test('a row that is not valid text is set aside by a key that finds it again', async () => {
  const erp = await Reading.of(held.server, 'CREATE TABLE odd (id varchar(9) PRIMARY KEY)');
  const { lines } = await erp.after("INSERT INTO odd VALUES (x'61eda080')");
  expect(lines).toEqual([String.raw`failed {"id":"a\udced\udca0\udc80"}`]);
  expect(await erp.loaded('odd')).toEqual(lines);
});

test('an event and a row of over 16 MB arrive, from the log and from a load', async () => {
  const erp = await Reading.of(
    held.server,
    'CREATE TABLE scan (id int PRIMARY KEY, image longtext, u text, UNIQUE (u))',
  );
  const { lines } = await erp.after(
    `INSERT INTO scan VALUES (1, CONCAT(REPEAT('0123456789', 1800000), 'end'), NULL), (2, '', NULL)`,
  );
  const expected = [`{"id":1,"image":"${'0123456789'.repeat(1_800_000)}end","u":null}`, '{"id":2,"image":"","u":null}'];
  expect([lines, await erp.loaded('scan')].map((each) => each.join() === expected.join())).toEqual([true, true]);
});

test('a large transaction is staged in pieces, waits for room, and is not repeated after a restart', async () => {
  const erp = await Reading.of(held.server, INVOICE);
  const { feed } = erp;
  let isWaiting = false;
  feed.room = () => (feed.rows.length < 2 ? Promise.resolve() : new Promise(() => (isWaiting = true)));
  await erp.write(`INSERT INTO invoice SELECT seq, REPEAT('x', 1000), 0 FROM seq_1_to_4000`);
  await expect.poll(() => isWaiting).toBe(true);
  await erp.stop();
  expect(feed.count).toBeLessThan(4000);
  const ids = idsOf((await erp.take()).lines);
  expect([ids[0], ids.length]).toEqual([feed.count + 1, 4000 - feed.count]);
});

test('cascades wait for the load under way, are stored as owed meanwhile, and outlast a restart', async () => {
  const erp = await Reading.of(
    held.server,
    `CREATE TABLE account (id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES account (id) ON DELETE CASCADE);
     INSERT INTO account SELECT seq, NULL FROM seq_1_to_9`,
  );
  erp.feed.underWay = erp.feed.known.map(({ name }) => name);
  await erp.write('DELETE FROM account WHERE id = 1');
  expect((await erp.take()).reloads).toEqual([]);
  expect(erp.feed.ledger.get(OWED_KEY)).toMatchObject([[erp.feed.underWay[0], { reason: 'Cascade' }]]);
  await erp.stop();
  expect((await erp.take()).reloads).toEqual(['account Cascade gap']);
  expect(erp.feed.ledger.get(OWED_KEY)).toBeNull();
  await erp.write('DELETE FROM account WHERE id = 2');
  await expect.poll(() => erp.feed.reloads).toHaveLength(1);
});

test('a row is not read by key under columns that have swapped their names since', async () => {
  const schema =
    "CREATE TABLE person (id int PRIMARY KEY, name text, ssn text, n int); INSERT INTO person VALUES (1, 'Ann', 'SECRET', 0)";
  const erp = await Reading.of(held.server, schema, {}, [{ object: 'person', excludeColumns: ['ssn'] }]);
  await erp.write(`SET sql_log_bin = 0; ALTER TABLE person RENAME COLUMN name TO ssn, RENAME COLUMN ssn TO name;
    SET sql_log_bin = 1, binlog_row_image = MINIMAL; UPDATE person SET n = 1`);
  expect(await erp.take()).toMatchObject({ lines: [], reloads: ['person TableAltered gap'] });
});

test('an idle flow moves its position past what other databases write, and into each new file', async () => {
  const erp = await Reading.of(held.server, INVOICE);
  const other = await held.server.createDatabase(`FLUSH BINARY LOGS; ${INVOICE} INSERT INTO invoice (id) VALUES (1)`);
  await expect
    .poll(async () => {
      const [{ File, Position }] = await other.query('SHOW MASTER STATUS');
      const { file, offset } = erp.feed.checkpoint as { file: string; offset: number };
      return file === File && offset === Number(Position);
    })
    .toBe(true);
  expect(erp.feed.rows).toEqual([]);
});

test('a wildcard takes up a new table, and tables that the log cannot serve are refused with the fix', async () => {
  const erp = await Reading.of(held.server, INVOICE);
  await erp.write(`
    CREATE TABLE added (id int PRIMARY KEY); CREATE TABLE keyless (id int); CREATE TABLE fleeting (id int PRIMARY KEY) ENGINE = MEMORY;
    CREATE TABLE versioned (id int PRIMARY KEY) WITH SYSTEM VERSIONING;
    SET GLOBAL mysql56_temporal_format = OFF; CREATE TABLE ancient (id int PRIMARY KEY, at datetime(3)); SET GLOBAL mysql56_temporal_format = ON`);
  await erp.take();
  expect(erp.feed.known.map(({ object }) => object)).toEqual(['added', 'invoice']);
  expect(Object.values(erp.feed.refused)).toEqual(
    [/ancient` FORCE;/, /fleeting` ENGINE = InnoDB;/, /Add a primary key/, /Use capture: Triggers/].map((fix) =>
      expect.stringMatching(fix),
    ),
  );
  expect((await erp.after('INSERT INTO added VALUES (1); INSERT INTO keyless VALUES (2)')).lines).toEqual(['{"id":1}']);
});

test('check names each missing grant, and they are enough, also through a role', async () => {
  const database = await held.server.createDatabase(`${INVOICE} CREATE USER newcomer; CREATE ROLE capturing`);
  const url = database.url.replace(/\/\/.*@/, '//newcomer@');
  const grants = (await problemsAt(url)).map((message) => /Run: (.*) TO /.exec(message)![1]);
  expect(grants).toEqual([
    'GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.*',
    `GRANT SELECT ON \`${database.name}\`.*`,
  ]);
  await database.query(`GRANT REPLICATION CLIENT ON *.* TO newcomer; GRANT SELECT (id) ON invoice TO newcomer`);
  expect(await problemsAt(url)).toEqual([
    expect.stringContaining('REPLICATION SLAVE'),
    expect.stringContaining('cannot be read whole'),
  ]);
  await database.query(
    `${grants.map((grant) => `${grant} TO capturing;`).join('')} GRANT capturing TO newcomer; SET DEFAULT ROLE capturing FOR newcomer`,
  );
  expect(await problemsAt(url)).toEqual([]);
});

test('includeRelated finds foreign keys with SELECT alone', async () => {
  const database = await held.server.createDatabase(
    `${INVOICE} CREATE TABLE line (id int PRIMARY KEY, invoice int REFERENCES invoice (id))`,
  );
  const source = await sourceAt(await readerOf(database), { tables: [{ name: 'invoice', includeRelated: true }] });
  expect((await source.survey!(signal)).tables.map(({ object }) => object)).toEqual(['invoice', 'line']);
});
