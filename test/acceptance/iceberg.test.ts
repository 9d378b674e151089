import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { usePostgres } from '../connectors/postgres/support.js';
import { serving } from '../engine/support.js';
import { createChinook } from '../support/chinook.js';
import type { TestDatabase } from '../support/postgres.js';
import type { Row } from '../support/records.js';
import { startSeaweed } from '../support/seaweed.js';
import { connection, databaseConnection, flow, Project, publisher, secret } from '../support/sluice.js';

const server = usePostgres();

const changes = (round: number) => `
  INSERT INTO artist VALUES (1000 + ${round}, E'Bj\\u00f6rk "${round}",\\n\\\\');
  UPDATE invoice SET total = total + 0.01, invoice_date = invoice_date + '1.5 s' WHERE invoice_id % 7 = ${round % 7};
  UPDATE invoice_line SET invoice_line_id = invoice_line_id + 10000 WHERE invoice_line_id = 100 + ${round};
  DELETE FROM playlist_track WHERE track_id IN (1, 10 + ${round});
  INSERT INTO playlist_track VALUES (1 + ${round}, 1)`;

const MIGRATION = `
  ALTER TABLE invoice ALTER total TYPE numeric(20, 2), ALTER invoice_id TYPE bigint;
  ALTER TABLE customer RENAME company TO firm;
  ALTER TABLE employee DROP fax;
  ALTER TABLE genre ALTER name TYPE int USING length(name);
  ALTER TABLE album ADD tags text[] DEFAULT '{a,NULL,"b c"}', ADD code uuid DEFAULT gen_random_uuid()`;

function programs() {
  const folder = process.env.SLUICE_TEST_ICEBERG_BIN;
  if (!folder)
    throw new Error(
      'Set SLUICE_TEST_ICEBERG_BIN to a folder with weed, and a python that has pyiceberg, pyarrow and boto3.',
    );
  return { weed: join(folder, 'weed'), python: join(folder, 'python') };
}

/** PyIceberg is slow to start, so one process answers all requests. */
function startPyIceberg(env: Record<string, string>) {
  const child = spawn(programs().python, [fileURLToPath(new URL('read-iceberg.py', import.meta.url))], {
    env: { ...process.env, ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const [answers, complaints] = [createInterface(child.stdout)[Symbol.asyncIterator](), text(child.stderr)];
  return async (action: string, place: object, tables: string[], ...rest: string[]): Promise<Row[]> => {
    child.stdin.write(`${JSON.stringify({ action, place, tables, arguments: rest })}\n`);
    const { value, done } = await answers.next();
    if (done) throw new Error(await complaints);
    return JSON.parse(value);
  };
}

/** Python and PostgreSQL differ only in the zeros that end a time. */
const comparable = (rows: Row[]) =>
  rows
    .map((row) => Object.entries(row).filter(([name]) => !name.startsWith('_')))
    .map((cells) =>
      cells.map(
        ([name, value]) =>
          `${name}=${JSON.stringify(name.endsWith('_date') ? value?.replace(/(\.\d*?)0+$/, '$1') : value)}`,
      ),
    )
    .map((cells) => cells.sort().join())
    .sort();

async function rowsOf(source: TestDatabase, table: string) {
  const columns = await source.query(
    `SELECT column_name AS name, data_type AS type FROM information_schema.columns WHERE table_name = $1`,
    [table],
  );
  const values = columns.map(({ name, type }) => (type === 'ARRAY' ? name : `${name}::text`));
  return source.query(`SELECT ${values.join()} FROM ${table}`);
}

test(
  'PyIceberg reads Chinook equal to its source after changes, kills, a migration and compaction',
  { timeout: 900_000 },
  async () => {
    const [source, weed] = await Promise.all([createChinook(server), startSeaweed(programs().weed)]);
    const { endpoint, region, accessKeyId, secretAccessKey } = weed;
    const python = startPyIceberg({
      AWS_ACCESS_KEY_ID: accessKeyId,
      AWS_SECRET_ACCESS_KEY: secretAccessKey,
      AWS_DEFAULT_REGION: region,
    });
    const project = new Project();
    const path = join(project.directory, 'out');
    const keys = {
      accessKeyIdSecretRef: { name: 'aws', key: 'id' },
      secretAccessKeySecretRef: { name: 'aws', key: 'secret' },
    };
    const s3 = {
      's3.endpoint': endpoint,
      's3.region': region,
      's3.access-key-id': accessKeyId,
      's3.secret-access-key': secretAccessKey,
    };
    const sigv4 = { 'rest.sigv4-enabled': 'true', 'rest.signing-name': 's3', 'rest.signing-region': region };
    const warehouse = `s3://${weed.tableBucket}`;
    const targets = {
      directory: { spec: {}, place: { root: path } },
      bucket: { spec: { deletes: 'Rewrite' }, place: { ...s3, root: `s3://${weed.bucket}/lake` } },
      tables: {
        spec: { catalogRef: { name: 'catalog' }, namespace: 'erp' },
        place: { ...s3, ...sigv4, uri: weed.catalog, warehouse },
      },
    };
    project.write([
      publisher({ transformers: 1, microBatching: { maxDelay: '200ms' } }),
      ...databaseConnection('erp', 'postgres', source.url),
      secret('aws', { id: accessKeyId, secret: secretAccessKey }),
      connection('directory', { files: { path } }),
      connection('bucket', { s3: { endpoint, bucket: weed.bucket, prefix: 'lake', ...keys } }),
      connection('tables', { s3: { endpoint, bucket: weed.tableBucket, ...keys } }),
      connection('catalog', {
        icebergCatalog: { url: weed.catalog, warehouse, sigv4: { service: 's3', region, ...keys } },
      }),
      ...Object.entries(targets).map(([name, { spec }]) =>
        flow(name, {
          source: { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'public.*' }] } },
          destination: { iceberg: { connectionRef: { name }, ...spec } },
        }),
      ),
    ]);
    await project.succeed('check');

    let round = 0;
    /** Kills a publisher as soon as it has delivered something, while the rest is on its way. */
    async function changeAndKill(sql = '') {
      await source.query(`${changes(round++)}; ${sql}`);
      const running = await serving(project);
      await expect
        .poll(() => running.metric('sluice_records_total{flow="tables",stage="delivered"}'), { interval: 20 })
        .toBeGreaterThan(0);
      await running.stop('SIGKILL');
    }
    await changeAndKill();
    await project.runOnce();
    await changeAndKill();
    await project.runOnce();
    await python('rewrite', targets.tables.place, ['invoice_line']);
    await changeAndKill(MIGRATION);
    await project.runOnce();
    await source.query(changes(round++));
    await project.runOnce();

    const tables = (await source.query(`SELECT tablename FROM pg_tables WHERE schemaname = 'public'`)).map(
      ({ tablename }) => tablename,
    );
    expect(tables).toHaveLength(11);
    for (const [name, { place }] of Object.entries(targets)) {
      const found = Object.fromEntries((await python('read', place, tables)).map((answer, at) => [tables[at], answer]));
      for (const table of tables)
        expect(comparable(found[table].rows), `${name}: ${table}`).toEqual(comparable(await rowsOf(source, table)));
      expect({ ...found.invoice.types, ...found.album.types, ...found.genre.types }).toMatchObject({
        invoice_id: 'long',
        total: 'decimal(20, 2)',
        invoice_date: 'timestamp',
        tags: 'list<string>',
        code: 'uuid',
        name: 'int',
      });
      if (name !== 'bucket') expect(found.invoice.operations, 'It was compacted').toContain('replace');
      // This one skips files by their statistics.
      const [{ rows }] = await python('read', place, ['invoice'], `total > 13.86 AND billing_country >= 'USA'`);
      expect(rows.length).toBe(
        (await source.query(`SELECT FROM invoice WHERE total > 13.86 AND billing_country COLLATE "C" >= 'USA'`)).length,
      );
      await project.succeed('verify', name);
    }
  },
);
