import pg from 'pg';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Rejected, Transient } from '../../../runtime/model/errors.js';
import { serving } from '../../engine/support.js';
import { databaseContract, documentedGrants, fixFor, invoice, opened } from '../../kit/tables/contract.js';
import { postgresPlace } from '../../kit/tables/places.js';
import { deliver, messageOf, never, readBackState, schemaOf, stateOf } from '../../support/messages.js';
import { startPostgres, type TestPostgres } from '../../support/postgres.js';
import { databaseConnection, flow, Project, publisher } from '../../support/sluice.js';
import { destinationContract } from '../destination-contract.js';
import { connectionRef, described } from '../places.js';

let server: TestPostgres;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server?.stop());

const place = () => postgresPlace(server);
destinationContract('PostgreSQL', {
  place,
  network: { http: false, commit: /COMMIT/ },
  guardsObjects: true,
  readsBack: true,
});
databaseContract('PostgreSQL', place, { type: 'citext', setup: 'CREATE EXTENSION citext' });

/** Values by type, in PostgreSQL's own text. */
const VALUES: Record<string, string[]> = {
  smallint: ['-32768'],
  bigint: ['9223372036854775807'],
  numeric: ['1.500', 'NaN', '-Infinity', `0.${'0123456789'.repeat(10)}`, '1e100'],
  'numeric(12,3)': ['-123456789.120'],
  real: ['0.1', '3.4028235e38', 'NaN'],
  'double precision': ['0.30000000000000004', '5e-324', '-0', 'Infinity'],
  boolean: ['t', 'f'],
  text: ['', '\\N', '\\.', 'a\tb\r\n"😀"\u2028', 'NULL'],
  'char(5)': ['a '],
  'varchar(5)': ['a  '],
  date: ['0044-03-15 BC', '12345-01-01', 'infinity', '2026-02-28'],
  timestamp: ['2026-01-02 03:04:05.000006', '-infinity', '0001-01-01 00:00:00.5 BC'],
  'timestamptz(3)': ['2026-01-02 03:04:05.12+05:30', '0044-03-15 12:00+00 BC', '12345-01-01 00:00+00'],
  time: ['24:00:00'],
  timetz: ['01:02:03.4-07'],
  interval: ['-1 year 2 mons -3 days 00:00:00.000001'],
  'interval day to second(2)': ['1 day 00:00:01.25'],
  bytea: ['\\x', '\\x00ff5c'],
  uuid: ['a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
  json: ['{"a": 1.10,\n "a":"\\u0000"}', 'null', '"x"'],
  jsonb: ['{"n": 12345678901234567890.10}', 'null', '"x"'],
  xml: ['text <a b="c"/>'],
  'bit(3)': ['010'],
  inet: ['::1/64'],
  int4range: ['[1,5)', 'empty'],
  tstzrange: ['[2026-01-01 00:00+00,)'],
  point: ['(0.1,1e300)'],
  tsvector: ["'a b':1A"],
  mood: ['so so'],
  pair: ['(1,"a b")'],
  positive: ['1'],
  'integer[]': ['{}', '{{1,NULL},{3,4}}'],
  'text[]': ['{"NULL",NULL,"","a\\"b\\\\","{,}"}'],
  'numeric[]': ['{1.10,NaN}'],
  'boolean[]': ['{t,f}'],
  'bytea[]': ['{"\\\\x00ff"}'],
  'timestamptz[]': ['{"2026-01-02 03:04:05.6+00",infinity}'],
  'jsonb[]': ['{"{\\"a\\": [1]}","null"}'],
  'mood[]': ['{"so so"}'],
  'box[]': ['{(1,1),(0,0);(2,2),(0,0)}'],
};

function replication(from: string, to: string, spec = {}) {
  const source = { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'public.*' }] } };
  return new Project([
    publisher(),
    ...databaseConnection('erp', 'postgres', from),
    ...databaseConnection('out', 'postgres', to),
    flow('copy', { source, destination: { database: { connectionRef } }, ...spec }),
  ]);
}

test('PostgreSQL to PostgreSQL keeps every value exactly, in the load and in changes', async () => {
  const types = Object.keys(VALUES);
  const source = await server.createDatabase(`
    CREATE TYPE mood AS ENUM ('so so'); CREATE TYPE pair AS (a int, b text); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TABLE every (id int PRIMARY KEY, price money DEFAULT -1234.56, ${types.map((type) => `"${type}" ${type}`).join(', ')})`);
  const target = await server.createDatabase();
  const insert = async (from: number) => {
    for (let at = 0; at < 5; at++) {
      const values = types.map((type) => VALUES[type][at] ?? null);
      await source.query(
        `INSERT INTO every VALUES (${from + at}, DEFAULT, ${types.map((_, n) => `$${n + 1}`).join(', ')})`,
        values,
      );
    }
  };
  const project = replication(source.url, target.url);
  await insert(0);
  await project.runOnce();
  await insert(10);
  await project.runOnce();

  const texts = `SELECT price::numeric, ${types.map((type) => `quote_nullable("${type}") AS "${type}"`).join(', ')} FROM every ORDER BY id`;
  const expected = await source.query(texts);
  expect(expected).toHaveLength(10);
  expect(await target.query(texts)).toEqual(expected);
  expect(
    await target.query('SELECT pg_typeof("uuid")::text AS a, pg_typeof("integer[]")::text AS b FROM every LIMIT 1'),
  ).toEqual([{ a: 'uuid', b: 'integer[]' }]);
  await project.succeed('verify', 'copy');
});

test('changes that wait share a transaction, and a refused row holds up no other', async () => {
  const source = await server.createDatabase('CREATE TABLE invoice (id int PRIMARY KEY)');
  const target = await server.createDatabase('CREATE TABLE invoice (id int PRIMARY KEY CHECK (id <> 70))');
  const project = replication(source.url, target.url, { microBatching: { enabled: false } });
  await project.runOnce();
  const running = await serving(project);
  const holder = new pg.Client(target.url);
  await holder.connect();
  onTestFinished(() => holder.end());
  async function whileLocked(from: number, to: number) {
    await holder.query('BEGIN; LOCK invoice');
    for (let id = from; id <= to; id++) await source.query(`INSERT INTO invoice VALUES (${id})`);
    await running.until({ outbox: { pendingMessages: to - from + 1 } }, 'copy');
    await holder.query('COMMIT');
    await running.until({ outbox: { pendingMessages: 0 } }, 'copy');
    return target.query('SELECT xmin::text FROM invoice');
  }

  const rows = await whileLocked(1, 60);
  expect(rows).toHaveLength(60);
  expect(new Set(rows.map(({ xmin }) => xmin)).size).toBeLessThan(30);
  expect(await whileLocked(61, 80)).toHaveLength(79);
  await running.until({ outbox: { errorMessages: 1 } }, 'copy');
});

test('a flow never writes to its own source table', async () => {
  const source = await server.createDatabase(
    'CREATE TABLE invoice (id int PRIMARY KEY); INSERT INTO invoice VALUES (1)',
  );
  const { code, stdout, stderr } = await replication(source.url, source.url).sluice('run', '--once');
  expect(code).toBe(1);
  expect(stdout + stderr).toContain("the flow's own source");
  expect(await source.query('TABLE invoice')).toEqual([{ id: 1 }]);
});

test("a source's type name never becomes SQL", async () => {
  const { destination, query } = await opened(place());
  const native = { engine: 'postgres', type: 'text); DROP TABLE _sluice_objects; --' } as const;
  await deliver(destination, schemaOf({ id: 'integer', note: { type: 'text', native } }), [{ id: 1 }]);
  expect(await query('SELECT pg_typeof(note)::text FROM invoice, _sluice_objects')).toEqual([{ pg_typeof: 'text' }]);
});

test('what PostgreSQL would cut, guess or cannot hold is rescued, and refused in a key or a name', async () => {
  const { destination, query } = await opened(place());
  const schema = schemaOf({ id: 'integer', at: 'timestamp', note: 'text' });
  const rows = [
    { note: 'nul \0' },
    { at: 'yesterday' },
    { at: '0000-00-00 00:00:00' },
    { at: '2026-01-02T03:04:05+02:00' },
    { at: '2026-02-30T00:00:00' },
  ].map((misfit, id) => ({ id, ...misfit }));
  await deliver(destination, schema, rows);
  expect(await readBackState(destination, schema)).toMatchObject(stateOf(schema, rows));
  expect(await query('SELECT coalesce(at::text, note) AS nearest FROM invoice ORDER BY id')).toEqual(
    ['nul \uFFFD', null, null, '2026-01-02 01:04:05', null].map((nearest) => ({ nearest })),
  );
  await expect(deliver(destination, schema, [{ id: 'x' }])).rejects.toBeInstanceOf(Rejected);
  await expect(destination.prepare({ ...schema, object: 'é'.repeat(32) }, never)).rejects.toThrow(/63 bytes/);
});

test('a table that holds a key twice is not adopted', async () => {
  const { destination, query } = await opened(place());
  await query('CREATE TABLE invoice (id int); INSERT INTO invoice VALUES (1), (1)');
  await expect(destination.prepare(invoice, never)).rejects.toThrow(/several rows for one value of the key/);
});

test('a COPY that fails or is cut off midway leaves the destination usable', async () => {
  const { destination, query, proxy } = await opened(place());
  const rows = Array.from({ length: 2000 }, (_, id) => ({ id, note: `${id} `.repeat(1000) }));
  const load = (records: object[]) => destination.send(messageOf(invoice, records, { kind: 'load' }), never);
  await destination.prepare(invoice, never);
  await expect(load([{ id: 'x' }, ...rows])).rejects.toBeInstanceOf(Rejected);
  proxy!.inject({ kind: 'refuse', when: /100 100 100/ });
  await expect(load(rows)).rejects.toBeInstanceOf(Transient);
  proxy!.heal();
  await load(rows);
  await load(rows);
  expect(await query('SELECT count(*) FROM invoice')).toEqual([{ count: '2000' }]);
});

test('a missing schema is created', async () => {
  const { destination, query } = await opened(postgresPlace(server, { schema: 'Mirror' }));
  await deliver(destination, invoice, [{ id: 1 }]);
  expect(await query('SELECT id FROM "Mirror".invoice')).toEqual([{ id: '1' }]);
});

test('the documented grants are enough', async () => {
  await server.admin.query('CREATE DATABASE warehouse');
  const url = server.admin.url.replace(/postgres$/, 'warehouse');
  const admin = new pg.Client(url);
  await admin.connect();
  onTestFinished(() => admin.end());
  await admin.query(
    `REVOKE ALL ON DATABASE warehouse FROM PUBLIC; CREATE SCHEMA mirror; ${documentedGrants('PostgreSQL')}`,
  );
  const manifests = databaseConnection('out', 'postgres', url.replace(/\/\/.*@/, '//sluice:change-me@'));
  const destination = await described(manifests, { database: { connectionRef, schema: 'mirror' } }).open();
  onTestFinished(() => destination.close());
  await deliver(destination, schemaOf({ id: 'integer' }), [{ id: 1 }, { id: 2 }]);
  await deliver(destination, invoice, [
    { id: 1, note: 'new' },
    { id: 2, _deleted: true },
  ]);
  expect((await admin.query('SELECT note FROM mirror.invoice')).rows).toEqual([{ note: 'new' }]);
});

test('sluice check fails where a write would, and its one round of advice is enough', async () => {
  const erp = await server.createDatabase(`CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);
    CREATE TABLE c (id int PRIMARY KEY); INSERT INTO a VALUES (1); INSERT INTO b VALUES (2); INSERT INTO c VALUES (3)`);
  const copy = await server.createDatabase(`CREATE USER bare PASSWORD 'throw-away'; CREATE SCHEMA mirror;
    CREATE TABLE mirror.a (id int); ALTER TABLE mirror.a ENABLE ROW LEVEL SECURITY;
    CREATE TABLE mirror.b (id int PRIMARY KEY, _variation bigint, _timestamp timestamptz); GRANT SELECT ON mirror.b TO bare`);
  await copy.query(`REVOKE TEMPORARY ON DATABASE ${copy.name} FROM PUBLIC`);
  const project = new Project([
    publisher({ transformers: 1 }),
    ...databaseConnection('erp', 'postgres', erp.url),
    ...databaseConnection('out', 'postgres', copy.url.replace('postgres:', 'bare:')),
    flow('erp', {
      source: { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'public.*' }] } },
      destination: { database: { connectionRef, schema: 'mirror' } },
    }),
  ]);
  const { code, stdout } = await project.sluice('check');
  const fix = /cannot write.* Run: (.*)/.exec(stdout)![1];
  expect([code, ...fix.split(/(?<=;) /)]).toEqual([
    1,
    `GRANT TEMPORARY ON DATABASE ${copy.name} TO bare;`,
    'GRANT USAGE, CREATE ON SCHEMA "mirror" TO bare;',
    'ALTER TABLE "mirror"."a" OWNER TO bare;',
    'GRANT INSERT, UPDATE, DELETE ON "mirror"."b" TO bare;',
  ]);
  await copy.query(fix);
  await project.runOnce();
  expect(await copy.query('SELECT a.id + b.id + c.id AS sum FROM mirror.a, mirror.b, mirror.c')).toEqual([{ sum: 6 }]);
});

test('a check names a schema that the role cannot create, and a read-only database', async () => {
  const database = await server.createDatabase(`CREATE USER guest PASSWORD 'throw-away'`);
  const manifests = databaseConnection('out', 'postgres', database.url.replace('postgres:', 'guest:'));
  const destination = await described(manifests, { database: { connectionRef, schema: 'mirror' } }).open();
  onTestFinished(() => destination.close());
  await database.query(await fixFor(destination, []));
  expect(await destination.check!([], never)).toEqual([]);
  await database.query('ALTER ROLE guest SET default_transaction_read_only = on');
  await expect(destination.check!([], never)).rejects.toMatchObject({ reason: 'ReadOnlyServer' });
});
