import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { BINLOG, startMariaDb } from '../../test/support/mariadb.js';
import { run } from '../../test/support/programs.js';
import { databaseConnection, flow, publisher } from '../../test/support/sluice.js';
import { lazy, untilCaseEnds } from '../data.js';
import { costOf, figure, measure, MEMORY, shown, timeRatio } from '../figures.js';
import { ROWS } from '../options.js';
import { newFolder, remove, scratch, start } from '../process.js';
import { Project, tableSource } from '../publisher.js';
import { Files } from '../sinks.js';

const OUTPUT = join(scratch, 'baseline.gz');

/** The table of `order-lines.sql`, with the same values in transactions of 100. */
const ORDER_LINES = `CREATE TABLE order_line (
  id bigint PRIMARY KEY, company int NOT NULL, order_no varchar(12) NOT NULL, item varchar(24) NOT NULL, description text,
  quantity decimal(12, 3) NOT NULL, unit_price decimal(14, 4) NOT NULL, currency char(3) NOT NULL,
  is_shipped boolean NOT NULL, due_date date, changed_at timestamp(6) NOT NULL, external_id uuid NOT NULL)`;

const fill = (rows: number) => `BEGIN NOT ATOMIC FOR batch IN 0..${rows / 100 - 1} DO
  INSERT INTO order_line
  SELECT n, 100 + n % 7, CONCAT('SO', LPAD(n DIV 5, 9, '0')), CONCAT('ITEM-', n * 7919 % 50000),
         IF(n % 20 > 0, CONCAT(ELT(1 + n % 5, 'Hex bolt M8, zinc plated', 'Kugellager für Förderband', 'Hose 3/4" reinforced',
           'Control unit, 24 V', 'Gasket set for pump housing'), ' lot ', LEFT(MD5(n), 12)), NULL),
         n * 31 % 100000 / 1000, n * 104729 % 10000000 / 10000, ELT(1 + n % 3, 'EUR', 'USD', 'JPY'), n % 4 = 0,
         DATE '2026-01-01' + INTERVAL n % 365 DAY, TIMESTAMP '2026-01-01 00:00:00' + INTERVAL n * 1234567 MICROSECOND,
         INSERT(MD5(CONCAT('x', n)), 13, 1, '4')
  FROM (SELECT batch * 100 + seq AS n FROM seq_1_to_100) AS numbers;
END FOR; END`;

async function dataSet(rows: number, statements: string) {
  const server = untilCaseEnds(await startMariaDb([...BINLOG, '--innodb-buffer-pool-size=512M']));
  const database = await server.createDatabase(ORDER_LINES);
  const publish = async () => {
    const [project, sink] = [new Project(), new Files()];
    const source = tableSource({ table: 'order_line' });
    const connections = [...databaseConnection('source', 'mysql', database.url), ...(await sink.open())];
    project.write([publisher(), ...connections, flow('erp', { source, destination: sink.destination })]);
    return { project, sink };
  };
  const follower = await publish();
  await follower.project.runOnce();
  const kept = newFolder();
  cpSync(follower.project.state, kept, { recursive: true });
  const [{ File: file, Position: position }] = await database.query('SHOW MASTER STATUS');
  await database.query(statements);
  await run('sync');

  const deliver = async ({ project, sink }: typeof follower) => {
    const sample = await project.runOnce();
    await sink.expect(rows);
    await sink.close();
    remove(project.state);
    return sample;
  };
  const { username, password } = new URL(database.url);
  const client = `--no-defaults -h 127.0.0.1 -P ${server.port} -u ${username} -p${password} --skip-ssl`;
  const shell = (script: string) => () => start('bash', ['-o', 'pipefail', '-c', script]).ended();
  const script = fileURLToPath(new URL('../binlog-reader.js', import.meta.url));
  return {
    database,
    load: async () => deliver(await publish()),
    catchUp: () => (cpSync(kept, follower.project.state, { recursive: true }), deliver(follower)),
    dump: shell(
      `mariadb ${client} --default-character-set=utf8mb4 --quick -B -e 'SELECT * FROM order_line' ${database.name} | gzip -1 > ${OUTPUT}`,
    ),
    floor: shell(`mariadb-binlog ${client} -R -v --to-last-log --start-position=${position} ${file} > /dev/null`),
    library: () =>
      start(process.execPath, [script, database.url, file, String(position), String(rows), OUTPUT]).ended(),
  };
}

export const orderLines = lazy(() => dataSet(ROWS, fill(ROWS)));

export async function binlogLoad(): Promise<void> {
  const set = await orderLines();
  const [dump, load] = await measure(set.dump, set.load);
  timeRatio('MariaDB load into files', load, ['mariadb --quick -B | gzip', dump], { must: 1.5 });
  figure('Peak memory of that load', load.peakMiB, 'MiB', MEMORY);
}

export async function binlogChanges(): Promise<void> {
  const set = await orderLines();
  const [floor, library, files] = await measure(set.floor, set.library, set.catchUp);
  timeRatio('MariaDB changes into files', files, ['@vlasky/zongji', library], { must: 0.6 });
  timeRatio('MariaDB changes into files', files, ['mariadb-binlog -R -v', floor]);
  figure('Peak memory of these changes', files.peakMiB, 'MiB', MEMORY);
}

export async function binlogTransaction(): Promise<void> {
  const rows = 3 * ROWS;
  const [sample] = await measure((await dataSet(rows, `START TRANSACTION; ${fill(rows)}; COMMIT`)).catchUp);
  figure(`Peak memory, one MariaDB transaction of ${shown(rows)} rows`, sample.peakMiB, 'MiB', MEMORY, costOf(sample));
}
