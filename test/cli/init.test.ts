import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { tableRows } from '../support/iceberg.js';
import { startTestLake } from '../support/lake.js';
import { startMariaDb } from '../support/mariadb.js';
import { startPostgres } from '../support/postgres.js';
import { readState } from '../support/records.js';
import { scratchDirectory, sluice } from '../support/sluice.js';
import { duck } from '../support/traces.js';
import { shop } from './shop.js';

const OK = { code: 0 };
const RUN = ['run', '-f', 'manifests', '--state', 'state', '--once'];

test('init, check and run lead from a PostgreSQL URL to rows in the lake', async () => {
  const [postgres, lake] = await Promise.all([startPostgres(), startTestLake()]);
  onTestFinished(() => Promise.all([postgres.stop(), lake.close()]).then());
  const { url } = await postgres.createDatabase(`
    create table invoice (id int primary key, total numeric); insert into invoice values (1, 12.50);
    create schema archive; create table archive.invoice (id int primary key); insert into archive.invoice values (7);
    create table "on" (id int primary key);
    create table "Größe (m)" (id int primary key); insert into "Größe (m)" values (9);
    create table audit (note text)`);
  const cwd = scratchDirectory();
  writeFileSync(join(cwd, 'lake.ionapi'), JSON.stringify(lake.ionapi));

  const { code, stdout } = await sluice(['init', '--ionapi', 'lake.ionapi'], { cwd, env: { DATABASE_URL: url } });
  expect({ code, stdout }).toEqual({
    code: 0,
    stdout: expect.stringMatching(/4 tables.*cannot be published:\n +public.audit.* key/s),
  });
  const read = (name: string) => readFileSync(join(cwd, 'manifests', name), 'utf8');
  for (const credential of [new URL(url).password, lake.ionapi.cs]) {
    expect(read('secret.yaml')).toContain(credential);
    expect(stdout + read('sluice.yaml')).not.toContain(credential);
  }
  expect(statSync(join(cwd, 'manifests/secret.yaml')).mode & 0o777).toBe(0o600);
  expect(read('.gitignore')).toBe('secret.yaml\n');

  expect(await sluice(['validate', '-f', 'manifests'], { cwd })).toMatchObject({ code: 0, stderr: '' });
  expect(await sluice(['check', '-f', 'manifests'], { cwd })).toMatchObject(OK);
  expect(await postgres.admin.query('select from pg_replication_slots')).toEqual([]);
  expect(await sluice(RUN, { cwd })).toMatchObject(OK);
  expect(await lake.query('select id from public_invoice union all select id from archive_invoice order by 1')).toEqual(
    [{ id: 1 }, { id: 7 }],
  );
  expect(await lake.query('select id from Grosse__m_')).toEqual([{ id: 9 }]);

  writeFileSync(join(cwd, 'manifests/sluice.yaml'), read('sluice.yaml').replace('Grosse__m_', 'Größe'));
  expect(await sluice(['check', '-f', 'manifests'], { cwd })).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('InvalidObjectName'),
  });
});

test('init tells what the server still needs, and a wrong password leaves no file', async () => {
  const postgres = await startPostgres({ settings: { wal_level: 'replica' } });
  onTestFinished(() => postgres.stop());
  const { url } = await postgres.createDatabase(`
    create table invoice (id int primary key); create table audit (note text);
    create role newcomer login password 'secret'`);
  const cwd = scratchDirectory();

  const refused = await sluice(['init', Object.assign(new URL(url), { password: 'hunter2' }).href], { cwd });
  expect(refused).toMatchObject({ code: 1, stderr: expect.not.stringContaining('hunter2') });
  expect(
    await sluice(['init', Object.assign(new URL(url), { username: 'newcomer', password: 'secret' }).href], { cwd }),
  ).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/1 table.*audit has no usable key.*still needs:.*wal_level.*GRANT SELECT/s),
  });
  expect(await sluice(['check', '-f', 'manifests'], { cwd })).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/ALTER SYSTEM/i),
  });
});

test('init takes a MySQL URL, and says that it will add triggers', async () => {
  const mariadb = await startMariaDb();
  onTestFinished(() => mariadb.stop());
  const { url } = await mariadb.createDatabase(
    'create table invoice (id int primary key); insert into invoice values (1)',
  );
  const cwd = scratchDirectory();
  expect(await sluice(['init', url], { cwd })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('adds triggers'),
  });
  expect(await sluice(RUN, { cwd })).toMatchObject(OK);
  expect(readState(join(cwd, 'lake-files'), 'invoice', ['id'])).toMatchObject([{ id: '1' }]);
});

test('init takes a SQLite file, changes nothing in it, and replaces manifests only when told to', async () => {
  const { directory: cwd, source, triggers } = shop();
  source.exec('create table clash (id integer primary key, _deleted text)');
  const init = (...args: string[]) => sluice(['init', 'sqlite:shop.db', '-o', 'json', ...args], { cwd });
  expect(JSON.parse((await init()).stdout)).toMatchObject({
    tables: ['customer', 'invoice'],
    refused: [{ table: 'clash', message: expect.stringContaining('recordFields') }],
    needs: [],
  });
  expect(triggers()).toEqual([]);
  expect(await init()).toMatchObject({ code: 2, stderr: expect.stringContaining('--force') });
  expect(JSON.parse((await init('--force', '--table', 'inv*')).stdout).tables).toEqual(['invoice']);
});

test('init --to leads from a SQLite file to Iceberg, Parquet or another database', async () => {
  for (const to of ['iceberg', 'parquet:out', 'sqlite:copy.db']) {
    const cwd = scratchDirectory();
    new Sqlite(join(cwd, 'erp.db'))
      .exec('create table invoice (id integer primary key); insert into invoice values (7)')
      .close();
    expect(await sluice(['init', 'erp.db', '--to', to], { cwd })).toMatchObject(OK);
    expect(await sluice(RUN, { cwd })).toMatchObject(OK);
    if (to === 'iceberg') expect(await tableRows(join(cwd, 'lake-files'), 'invoice')).toEqual([{ id: '7' }]);
    else if (to === 'parquet:out')
      expect(await duck(`SELECT id FROM '${cwd}/out/invoice/*/*.parquet'`)).toEqual([{ id: '7' }]);
    else expect(new Sqlite(join(cwd, 'copy.db')).prepare('select id from invoice').all()).toEqual([{ id: 7 }]);
  }
});

test('init --to takes a bucket, and keeps the password of a database out of the manifests', async () => {
  const cwd = scratchDirectory();
  new Sqlite(join(cwd, 'erp.db')).exec('create table invoice (id integer primary key)').close();
  const init = (to: string) => sluice(['init', 'erp.db', '--force', '--to', to], { cwd });
  const manifests = () => readFileSync(join(cwd, 'manifests/sluice.yaml'), 'utf8');
  expect(await init('iceberg:s3://acme-lake/erp')).toMatchObject(OK);
  expect(manifests()).toMatch(/bucket: acme-lake\s+prefix: erp.*iceberg:/s);
  const { code, stdout } = await init('postgres://sluice:hunter2@127.0.0.1:1/copy');
  expect([code, stdout + manifests()]).toEqual([0, expect.not.stringContaining('hunter2')]);
  expect(await init('delta')).toMatchObject({ code: 2, stderr: expect.stringContaining('--to must be iceberg') });
});
