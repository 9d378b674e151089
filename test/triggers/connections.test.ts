import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import * as mysql from '../../runtime/connections/mysql.js';
import * as sqlite from '../../runtime/connections/sqlite.js';
import { startMariaDb, type TestMariaDatabase, type TestMariaDb } from '../support/mariadb.js';
import { freePort } from '../support/programs.js';

const { signal } = new AbortController();
const spec = { mysql: { urlSecretRef: { name: 'erp', key: 'url' } } };
const resolver = (url = ''): any => ({ secret: () => url, path: (path: string) => path });

describe('a MySQL connection', () => {
  let server: TestMariaDb;
  let db: TestMariaDatabase;
  beforeAll(async () => {
    server = await startMariaDb();
    db = await server.createDatabase('CREATE TABLE card (number varchar(20) PRIMARY KEY)');
  });
  afterAll(() => server.stop());

  test('names the cause of a failed check, and never the password', async () => {
    await mysql.check(spec, resolver(db.url), signal);
    for (const [url, reason] of [
      [db.url.replace('throw-away', 'throw-away-not'), 'AuthenticationFailed'],
      [`${db.url}_absent`, 'DatabaseMissing'],
      [db.url.replace(`:${server.port}`, `:${await freePort()}`), 'Unreachable'],
      [`${db.url}?ssl-mode=VERIFY_CA`, 'TlsFailed'],
      [`${db.url}?ssl=true`, 'InvalidUrl'],
      [db.url.replace('mysql:', 'postgres:'), 'InvalidUrl'],
    ]) {
      const message = expect.not.stringContaining('throw-away');
      await expect(mysql.check(spec, resolver(url), signal)).rejects.toMatchObject({ reason, message });
    }
  });

  test('keeps values out of errors, and ends a query when aborted', async () => {
    const stop = new AbortController();
    const session = await mysql.MysqlSession.open(mysql.mysqlTarget(spec, resolver(db.url)), stop.signal);
    await expect(session.query('INSERT INTO card VALUES (?), (?)', ['4111', '4111'])).rejects.toMatchObject({
      message: 'MySQL refused a statement (ER_DUP_ENTRY).',
    });
    expect(await session.query('SELECT 18446744073709551615, ?, NULL', ["'\\😀"])).toEqual([
      ['18446744073709551615', "'\\😀", null],
    ]);
    const sleeping = session.query('SELECT SLEEP(600)');
    stop.abort();
    await expect(sleeping).rejects.toMatchObject({ reason: 'ConnectionLost' });
  });
});

describe('a SQLite connection', () => {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-sqlite-'));
  const check = (name: string) => sqlite.check({ sqlite: { path: join(folder, name) } }, resolver(), signal);

  test('names the cause of a failed check', async () => {
    writeFileSync(join(folder, 'notes.txt'), 'These are notes, and no database.'.repeat(20));
    await expect(check('absent.db')).rejects.toMatchObject({ reason: 'DatabaseMissing' });
    await expect(check('notes.txt')).rejects.toMatchObject({ reason: 'DatabaseUnreadable' });
  });

  test('waits for a locked file without blocking the process', async () => {
    const application = new Database(join(folder, 'locked.db'));
    application.exec('CREATE TABLE t (id); BEGIN EXCLUSIVE');
    setTimeout(() => application.exec('COMMIT'), 50);
    await expect(check('locked.db')).resolves.toBeUndefined();
    expect(application.inTransaction).toBe(false);
  });
});
