import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connect, openPool, Sessions } from '../../runtime/connections/postgres.js';
import { startPostgres, type TestPostgres } from '../support/postgres.js';
import { freePort, run } from '../support/programs.js';
import { startProxy } from '../support/proxy.js';

let server: TestPostgres;
let folder: string;

async function certificate(name: string) {
  const [key, crt] = [join(folder, `${name}.key`), join(folder, `${name}.crt`)];
  const subject = ['-subj', '/CN=localhost', '-addext', 'subjectAltName=DNS:localhost'];
  await run('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', crt, ...subject]);
  return { 'server.key': await readFile(key, 'utf8'), 'server.crt': await readFile(crt, 'utf8') };
}

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'sluice-tls-'));
  await certificate('other');
  const rules = ['hostssl all plain all reject', 'hostnossl all secure all reject', 'host all all all scram-sha-256'];
  const files = { ...(await certificate('server')), 'pg_hba.conf': ['local all all trust', ...rules].join('\n') };
  server = await startPostgres({ settings: { ssl: 'on' }, files });
  await server.admin.query(
    `CREATE USER plain PASSWORD 'p'; CREATE USER secure PASSWORD 'p'; CREATE USER both_ PASSWORD 'p'`,
  );
});

afterAll(async () => {
  await server?.stop();
  await rm(folder, { recursive: true });
});

async function outcome(url: string) {
  try {
    const session = await connect(url);
    const [{ ssl }] = await session.query<any>('SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()');
    session.close();
    return ssl ? 'encrypted' : 'plain';
  } catch (error: any) {
    return error.reason;
  }
}

test.each([
  ['both_', '127.0.0.1', '', 'encrypted'],
  ['plain', '127.0.0.1', '', 'plain'],
  ['both_', '127.0.0.1', 'sslmode=disable', 'plain'],
  ['both_', '127.0.0.1', 'sslmode=allow', 'plain'],
  ['secure', '127.0.0.1', 'sslmode=allow', 'encrypted'],
  ['both_', '127.0.0.1', 'sslmode=require', 'encrypted'],
  ['plain', '127.0.0.1', 'sslmode=require', 'AuthenticationFailed'],
  ['both_', '127.0.0.1', 'sslmode=require&sslrootcert=DIR/other.crt', 'TlsFailed'],
  ['both_', '127.0.0.1', 'sslmode=verify-ca&sslrootcert=DIR/server.crt', 'encrypted'],
  ['both_', '127.0.0.1', 'sslmode=verify-ca', 'InvalidUrl'],
  ['both_', '127.0.0.1', 'sslmode=verify-full&sslrootcert=DIR/server.crt', 'TlsFailed'],
  ['both_', 'localhost', 'sslmode=verify-full&sslrootcert=DIR/server.crt', 'encrypted'],
  ['both_', 'localhost', 'sslmode=verify-full', 'TlsFailed'],
  ['both_', 'localhost', 'sslrootcert=system', 'TlsFailed'],
  ['both_', 'localhost', 'sslrootcert=DIR/missing.crt', 'InvalidUrl'],
  ['both_', 'localhost', 'sslmode=required', 'InvalidUrl'],
])('follows libpq for %s@%s?%s: %s', async (user, host, query, expected) => {
  const url = `postgresql://${user}:p@${host}:${server.port}/postgres?${query.replace('DIR', folder)}`;
  expect(await outcome(url)).toBe(expected);
});

test('names the cause of a failed connection', async () => {
  const address = `127.0.0.1:${server.port}`;
  expect(await outcome(`postgresql://both_:wrong@${address}/postgres`)).toBe('AuthenticationFailed');
  expect(await outcome(`postgresql://both_@${address}/postgres`)).toBe('AuthenticationFailed');
  expect(await outcome(`postgresql://both_:p@${address}/nowhere`)).toBe('DatabaseNotFound');
  expect(await outcome(`postgresql://both_:p@127.0.0.1:${await freePort()}/postgres`)).toBe('Unreachable');
  expect(await outcome('host=db user=app')).toBe('InvalidUrl');
  expect(await outcome(`${server.admin.url}\n`)).toBe('encrypted');
});

test('keeps row values out of errors', async () => {
  const session = await connect(server.admin.url);
  const raise = `DO $$ BEGIN RAISE 'card 4111' USING ERRCODE = '42501'; END $$`;
  for (const sql of [`SELECT 'card 4111'::int`, `SELECT 1 'card 4111'`, raise]) {
    await expect(session.query(sql)).rejects.toThrow(/^(?!.*4111).*SQLSTATE/);
  }
  session.close();
});

test('gives up on a query at its deadline, and on a silent server when aborted', async () => {
  const session = await connect(server.admin.url, { queryTimeoutMs: 2000 });
  await expect(session.query('SELECT pg_sleep(600)')).rejects.toMatchObject({ reason: 'Timeout' });

  const stop = new AbortController();
  const port = await freePort();
  const silent = createServer((socket) =>
    socket.on('error', () => {}).once('data', () => stop.abort(new Error('stop'))),
  );
  silent.listen(port, '127.0.0.1');
  await expect(connect(`postgresql://a@127.0.0.1:${port}/a`, { signal: stop.signal })).rejects.toThrow('stop');
  silent.close();
});

test('pins formats in pools too, and replaces a session that broke while idle', async () => {
  const database = await server.createDatabase();
  await database.query(`ALTER DATABASE ${database.name} SET DateStyle = 'German'`);
  const sql = `SELECT date '2026-01-02'::text AS day, pg_backend_pid() AS pid`;
  const pool = await openPool(database.url);
  expect((await pool.query(sql)).rows[0].day).toBe('2026-01-02');
  await pool.end();

  const sessions = new Sessions(database.url);
  const { signal } = new AbortController();
  const first = await sessions.use(signal, async (session) => ({ session, rows: await session.query<any>(sql) }));
  await database.query('SELECT pg_terminate_backend($1)', [first.rows[0].pid]);
  await expect.poll(() => first.session.closed.aborted).toBe(true);
  expect(await sessions.use(signal, (session) => session.query(sql))).toMatchObject([{ day: '2026-01-02' }]);
  sessions.close();
});

test('a pool gives up a connection that has gone silent, and does not hand it out again', async () => {
  const proxy = await startProxy(server.port);
  const pool = await openPool(proxy.route(server.admin.url), { max: 1, queryTimeoutMs: 3000 });
  const client = await pool.connect();
  proxy.inject({ kind: 'halfOpen', times: 1 });
  await expect(client.query('SELECT 1')).rejects.toThrow();
  client.release();
  expect((await pool.query('SELECT 2 AS two')).rows).toEqual([{ two: 2 }]);
  await pool.end();
  await proxy.stop();
});
