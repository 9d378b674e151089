import assert from 'node:assert/strict';
import { inforConnection } from '../../test/support/infor.js';
import type { TestDatabase } from '../../test/support/postgres.js';
import { databaseConnection, flow, publisher } from '../../test/support/sluice.js';
import { type Data, fill, inTransactions, newDatabase, ORDER_LINES, otherServer } from '../data.js';
import { figure, measure, shown, timeRatio, type Trial } from '../figures.js';
import { ROWS } from '../options.js';
import { remove } from '../process.js';
import { catchUp, load, Project, Publication, tableSource } from '../publisher.js';
import { Database, Lake } from '../sinks.js';
import { orderLines as mariaDbOrderLines } from './binlog.js';
import { orderLines } from './order-lines.js';
import { pgcopydb, pgloader, subscriptionCatchUp, subscriptionLoad } from './postgres-peers.js';

const MEMORY = { must: 320, aim: 256 };

export async function loads(): Promise<void> {
  const { data } = await orderLines();
  const slowPeer = pgloader(data.database.url, ROWS);
  const [native, copied, sluice] = await measure(
    subscriptionLoad(data),
    pgcopydb(data),
    load(data, { sink: new Database() }),
  );
  timeRatio('Load into PostgreSQL', sluice, ['a subscription', native], { must: 2, aim: 1.25 });
  timeRatio('Load into PostgreSQL', sluice, ['pgcopydb', copied]);
  timeRatio('Load into PostgreSQL', sluice, ['pgloader, run once', await slowPeer()]);
  figure('Peak memory of that load', sluice.peakMiB, 'MiB', MEMORY);
}

/** A database that is put back to what it held when it was first closed, and must then come to equal the source. */
class Mirror extends Database {
  private connection?: object[];

  constructor(private readonly source: TestDatabase) {
    super();
  }

  override async open() {
    if (!this.connection) return super.open();
    const { admin } = await otherServer();
    await admin.query(`CREATE DATABASE ${this.database.name} TEMPLATE ${this.database.name}_kept`);
    await admin.query('CHECKPOINT');
    return this.connection;
  }

  override async expect() {
    const totals = 'SELECT count(*), sum(id) AS ids, sum(quantity) AS quantities FROM order_line';
    assert.deepEqual(await this.database.query(totals), await this.source.query(totals));
  }

  override async close() {
    if (this.connection) return super.close();
    const { name, url } = this.database;
    const { admin } = await otherServer();
    this.connection = databaseConnection('sink', 'postgres', url);
    await this.database.query('VACUUM ANALYZE');
    await admin.query('SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = $1', [name]);
    await admin.query(`ALTER DATABASE ${name} RENAME TO ${name}_kept`);
  }
}

export async function changes(): Promise<void> {
  const database = await newDatabase(ORDER_LINES);
  const data: Data = { database, table: 'order_line', rows: ROWS };
  await fill(database, `CALL add_order_lines(1, ${ROWS})`);
  const lastIsDeleted = `SELECT WHERE NOT EXISTS (SELECT FROM order_line WHERE id = ${ROWS})`;
  const trials = [
    await subscriptionCatchUp(data, new Mirror(database), lastIsDeleted),
    await catchUp(data, { sink: new Mirror(database) }),
  ] as const;
  const change = `UPDATE order_line SET quantity = quantity + 1, is_shipped = true WHERE id BETWEEN low AND high AND id % 10 > 5;
                  DELETE FROM order_line WHERE id BETWEEN low AND high AND id % 10 = 0`;
  await fill(database, inTransactions(ROWS, 200, change));
  const [native, sluice] = await measure(...trials);
  const name = `${shown(ROWS * 0.4)} updates and ${shown(ROWS * 0.1)} deletes into PostgreSQL`;
  timeRatio(name, sluice, ['a subscription', native], { must: 1.1, aim: 0.8 });
  figure('Peak memory of these changes', sluice.peakMiB, 'MiB', MEMORY);
}

/** A new flow's first run, from a source that keeps nothing for it. */
function pull(connection: object[], source: object): Trial {
  return async () => {
    const sink = new Database();
    const manifests = [...connection, ...(await sink.open()), flow('pull', { source, destination: sink.destination })];
    const project = new Project().write([publisher(), ...manifests]);
    const sample = await project.runOnce();
    await sink.expect(ROWS);
    await sink.close();
    remove(project.state);
    return sample;
  };
}

export async function queryAll(): Promise<void> {
  const { data } = await orderLines();
  const lake = new Lake();
  const dataLake = { connectionRef: { name: 'lake' }, function: 'queryAll', objects: [{ name: 'order_line' }] };
  const publication = new Publication(data, { sink: lake });
  const [direct, pulled] = await publication.during(async () => {
    await publication.deliver();
    return measure(load(data, { sink: new Database() }), pull(inforConnection('lake', lake.ionapi), { dataLake }));
  });
  await publication.drop();
  timeRatio('queryAll into PostgreSQL', pulled, ['from PostgreSQL', direct], { must: 1.5, aim: 1.2 });
  figure('Peak memory of that queryAll', pulled.peakMiB, 'MiB', MEMORY);
}

export async function fromMariaDb(): Promise<void> {
  const { url } = (await mariaDbOrderLines()).database;
  const slowPeer = pgloader(url, ROWS);
  const [sluice] = await measure(
    pull(databaseConnection('source', 'mysql', url), tableSource({ table: 'order_line' })),
  );
  timeRatio('MariaDB load into PostgreSQL', sluice, ['pgloader, run once', await slowPeer()]);
  figure('Peak memory of that load', sluice.peakMiB, 'MiB', MEMORY);
}
