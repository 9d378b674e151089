import { Duplex } from 'node:stream';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Sessions } from '../../../runtime/connectors/postgres/connection/index.js';
import { copySlices } from '../../../runtime/connectors/postgres/tables/copy.js';
import { Frames } from '../../../runtime/connectors/postgres/tables/frames.js';
import { LOADER_SETTINGS, PostgresLoader } from '../../../runtime/connectors/postgres/tables/loader.js';
import { survey } from '../../../runtime/connectors/postgres/tables/survey.js';
import { ChunksVoid, type Rows } from '../../../runtime/model/source.js';
import { startPostgres, type TestPostgres } from '../../support/postgres.js';
import { targetOf } from '../../support/targets.js';

let server: TestPostgres;
const { signal } = new AbortController();

beforeAll(async () => {
  server = await startPostgres();
  await server.admin.query(`CREATE USER reader PASSWORD 'throw-away'`);
});
afterAll(() => server?.stop());

async function open(sql: string, { user = 'postgres', choice = {} } = {}) {
  const database = await server.createDatabase(sql);
  const sessions = new Sessions(targetOf(database.url.replace('postgres:', `${user}:`)), { settings: LOADER_SETTINGS });
  onTestFinished(() => sessions.close());
  const found = await sessions.use(signal, (session) => survey(session, { tables: [{ name: 't' }], ...choice }, []));
  expect(found.refused).toEqual([]);
  const [{ table }] = found.tables;
  const loader = new PostgresLoader(sessions);
  const steps = async (chunks?: unknown[]) => {
    const all = [];
    for (const chunk of chunks ?? (await loader.split(table, signal)).chunks) {
      for await (const step of loader.read(table, chunk, signal)) all.push(step);
    }
    return all;
  };
  return { database, table, loader, steps };
}

function linesOf(pieces: { rows?: Rows }[]) {
  return pieces.flatMap(({ rows }: any) => {
    const lines = rows ? Buffer.from(rows.bytes).toString().split('\n').slice(0, -1) : [];
    expect(lines.length).toBe(rows?.count ?? 0);
    return lines;
  });
}

const idsOf = (pieces: { rows?: Rows }[]) => linesOf(pieces).map((line) => Number.parseInt(line));
const upTo = (count: number) => Array.from({ length: count }, (_, index) => index + 1);
const WIDE = `CREATE TABLE t (id int PRIMARY KEY, filler text);
              INSERT INTO t SELECT n, repeat('é', 500) FROM generate_series(1, 30000) n`;

test('finds the same messages wherever the bytes are cut', () => {
  const bodies = fc.array(fc.uint8Array({ maxLength: 40 }));
  fc.assert(
    fc.property(bodies, fc.infiniteStream(fc.integer({ min: 1, max: 60 })), (sent, sizes) => {
      const stream = Buffer.concat(sent.flatMap((body) => [Buffer.from([0x64, 0, 0, 0, body.length + 4]), body]));
      const frames = new Frames();
      const found = [];
      for (let at = 0; at < stream.length;) {
        frames.push(stream.subarray(at, (at += sizes.next().value)));
        while (frames.next()) found.push(Uint8Array.from(frames.bytes.subarray(frames.start, frames.end)));
      }
      expect(found).toEqual(sent);
    }),
  );
});

test('finds the same COPY lines wherever the bytes are cut', async () => {
  const message = (type: string, body: string) => {
    const bytes = Buffer.from(`${type}size${body}`);
    bytes.writeInt32BE(bytes.length - 1, 1);
    return bytes;
  };
  const lines = fc.array(fc.string({ unit: 'binary' }).map((text) => `${text.replaceAll('\n', '')}\n`));
  const sliced = { table: { columns: [] } as any, from: 0, to: 1, firstStep: 1, longestStep: 1, rows: () => 't' };
  await fc.assert(
    fc.asyncProperty(lines, fc.infiniteStream(fc.integer({ min: 1, max: 60 })), async (sent, sizes) => {
      const ending = [message('c', ''), message('C', 'COPY\0'), message('Z', 'I')];
      const stream = Buffer.concat([message('H', '\0\0\0'), ...sent.map((line) => message('d', line)), ...ending]);
      let at = 0;
      const socket = new Duplex({ read() {} }).on('data', () => {});
      const send = () => {
        socket.push(Buffer.from(stream.subarray(at, (at += sizes.next().value))));
        if (at < stream.length) setImmediate(send);
      };
      const session = {
        socket,
        closed: signal,
        framed: (text: string) => [text],
        textRows: async () => [['UTF8']],
        client: { connection: { query: () => setImmediate(send) } },
      };
      const sessions: any = { stream: (_: unknown, work: (session: object) => unknown) => work(session) };
      const { value } = await copySlices(sessions, sliced, signal).next();
      expect(linesOf(value.rows.map((rows: Rows) => ({ rows }))).map((line) => `${line}\n`)).toEqual(sent);
    }),
  );
});

test('reads every row once, and resumes a chunk where it was left', async () => {
  const { loader, table, steps } = await open(WIDE);
  const { chunks } = await loader.split(table, signal);
  expect(chunks.length).toBe(2);
  const all = await steps(chunks);
  expect(idsOf(all)).toEqual(upTo(30000));
  const stop = all.findIndex(({ rest }) => rest);
  expect(idsOf([...all.slice(0, stop + 1), ...(await steps([all[stop].rest, chunks[1]]))])).toEqual(upTo(30000));
});

test('holds no snapshot while its consumer waits, and never takes a lost connection for the end', async () => {
  const { database, loader, table } = await open(WIDE);
  const { chunks } = await loader.split(table, signal);
  const reading = loader.read(table, chunks[0], signal);
  await reading.next();
  const ours = `FROM pg_stat_activity WHERE application_name = 'sluice' AND datname = current_database()`;
  expect(await database.query(`SELECT state, backend_xmin ${ours}`)).toEqual([{ state: 'idle', backend_xmin: null }]);

  await (await database.connect()).query('BEGIN; LOCK t');
  const outcome = (async () => {
    while (!(await reading.next()).done);
  })().catch((error) => error);
  await expect
    .poll(() => database.query(`SELECT pg_terminate_backend(pid) ${ours} AND wait_event_type = 'Lock'`))
    .toHaveLength(1);
  expect(await outcome).toMatchObject({ reason: 'ConnectionLost' });
});

test.each(['VACUUM FULL t', 'DROP TABLE t'])('voids its chunks after %s', async (sql) => {
  const { database, loader, table, steps } = await open(
    'CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)',
  );
  const { chunks } = await loader.split(table, signal);
  await database.query(sql);
  await expect(steps(chunks)).rejects.toBeInstanceOf(ChunksVoid);
});

test('holds a bounded part of a page whose values are huge', async () => {
  const { steps } = await open(`
    CREATE TABLE t (id int PRIMARY KEY, body text);
    INSERT INTO t SELECT n, repeat('x', CASE n WHEN 7 THEN 20000000 ELSE 1000000 END) FROM generate_series(1, 30) n`);
  const all = await steps();
  expect(idsOf(all)).toEqual(upTo(30));
  let held = 0;
  for (const { rows, rest } of all as any[]) {
    held += rows?.bytes.length ?? 0;
    expect(held).toBeLessThan(21_000_000);
    if (rest) held = 0;
  }
});

test('reads partitions in the order of their table’s columns, with a grant on the table alone', async () => {
  const sql = `
    CREATE TABLE t (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE high (name text, id int NOT NULL);
    ALTER TABLE t ATTACH PARTITION high DEFAULT;
    INSERT INTO t VALUES (1, 'a'), (11, 'b');
    GRANT SELECT ON t TO reader`;
  for (const user of ['postgres', 'reader']) {
    expect(linesOf(await (await open(sql, { user })).steps())).toEqual(['1\ta', '11\tb']);
  }
});

test('fails rather than read too few rows when row-level security comes on', async () => {
  const sql = 'CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); GRANT SELECT ON t TO reader';
  const { database, steps } = await open(sql, { user: 'reader' });
  await database.query('ALTER TABLE t ENABLE ROW LEVEL SECURITY');
  await expect(steps()).rejects.toThrow(/row-level security/);
});

test('fetches by keys of any type, as records show them', async () => {
  const { loader, table } = await open(`
    CREATE TYPE mood AS ENUM ('sad', 'ok');
    CREATE DOMAIN required AS text NOT NULL;
    CREATE TABLE t (n int, a char(3), b bytea, c timestamptz, d mood, e money, f text[], g boolean, h bit(2), i required,
                    PRIMARY KEY (a, b, c, d, e, f, g, h, i));
    INSERT INTO t VALUES (1, 'x', '\\xff00', '2026-01-02 03:04:05.678901+00', 'ok', -1234.5, ARRAY['[a]', E'"\\n'], true, '10', E'it''s \\\\'),
                         (2, 'y', '\\x', 'infinity', 'sad', 0, '{}', false, '01', '')`);
  const key = [
    'x  ',
    '/wA=',
    '2026-01-02T03:04:05.678901Z',
    'ok',
    '-1234.50',
    '["[a]","\\"\\n"]',
    'true',
    '10',
    "it's \\",
  ];
  const found = [];
  for await (const rows of loader.fetch(table, [key, key.with(0, 'z')], signal)) found.push({ rows });
  expect(idsOf(found)).toEqual([1]);
});

test('types columns through domains and arrays, and reads no excluded column', async () => {
  const { table, steps } = await open(
    `CREATE DOMAIN amount AS numeric(12, 3);
     CREATE DOMAIN amounts AS amount[];
     CREATE TYPE public.date AS ENUM ('today');
     CREATE TABLE t (id bytea PRIMARY KEY, a amount, b amounts, c public.date, d box[], e money, f bytea, g timestamptz[]);
     INSERT INTO t (id, f) VALUES ('\\x01', '\\x02')`,
    { choice: { excludeColumnTypes: ['Binary'] } },
  );
  expect(table.columns.map(({ native, ...column }) => ({ ...column, native: native!.type }))).toEqual([
    { name: 'id', type: 'binary', native: 'bytea' },
    { name: 'a', type: 'decimal', precision: 12, scale: 3, native: 'numeric(12,3)' },
    { name: 'b', type: 'decimal', array: true, precision: 12, scale: 3, native: 'numeric(12,3)[]' },
    { name: 'c', type: 'text', native: 'public.date' },
    { name: 'd', type: 'text', native: 'box[]' },
    { name: 'e', type: 'decimal', precision: 19, scale: 2, native: 'money' },
    { name: 'f', type: 'binary', native: 'bytea', excluded: true },
    { name: 'g', type: 'instant', array: true, native: 'timestamp with time zone[]' },
  ]);
  expect(linesOf(await steps())).toEqual([`\\\\x01${'\t\\N'.repeat(7)}`]);
});
