import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chown, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import mysql from 'mysql2/promise';
import { freePort, type Installed, locate, run, unprivileged } from './programs.js';

const PASSWORD = 'throw-away';
const FLAGS = ['--character-set-server=utf8mb4', '--innodb-flush-log-at-trx-commit=0', '--max-allowed-packet=64M'];

export interface TestMariaDatabase {
  name: string;
  /** As an account with every right. */
  url: string;
  /** The text may hold several statements; the rows are the last one's. Dates, decimals and large integers are text. */
  query(text: string, values?: any[]): Promise<any[]>;
  /** A session of its own, for transactions or as another user. It is closed with the server. */
  connect(url?: string): Promise<mysql.Connection>;
}

export interface TestMariaDb {
  port: number;
  /** A new database in which `sql` has been run. */
  createDatabase(sql?: string): Promise<TestMariaDatabase>;
  stop(): Promise<void>;
}

/** A throw-away server on loopback. */
export async function startMariaDb(flags: string[] = []): Promise<TestMariaDb> {
  const found = await locate({ program: 'mariadbd', folder: '/usr/sbin', packages: ['mariadb-server'] });
  const port = await freePort();
  const stop = found === 'docker' ? await inDocker(port, flags) : await onMachine(found, port, flags);

  const closers: (() => unknown)[] = [];
  const database = (name: string): TestMariaDatabase => {
    const url = `mysql://root:${PASSWORD}@127.0.0.1:${port}/${name}`;
    const options = { multipleStatements: true, dateStrings: true, supportBigNumbers: true, charset: 'utf8mb4' };
    const pool = mysql.createPool({ uri: url, ...options });
    closers.push(() => pool.end().catch(() => {}));
    return {
      name,
      url,
      async query(text, values) {
        const [rows, fields] = await pool.query<any[]>(text, values);
        const several = fields?.some((field) => field === undefined || Array.isArray(field));
        const last = several ? rows.at(-1) : rows;
        return Array.isArray(last) ? last : [];
      },
      async connect(uri = url) {
        const connection = await mysql.createConnection({ uri, ...options });
        connection.on('error', () => {});
        closers.push(() => connection.destroy());
        return connection;
      },
    };
  };
  const admin = database('mysql');
  await untilUp(admin);
  let databases = 0;
  return {
    port,
    async createDatabase(sql) {
      const created = database(`db${++databases}`);
      await admin.query(`CREATE DATABASE ${created.name}`);
      if (sql) await created.query(sql);
      return created;
    },
    async stop() {
      await stop();
      await Promise.all(closers.map((close) => close()));
    },
  };
}

async function untilUp(admin: TestMariaDatabase) {
  for (const deadline = Date.now() + 90_000; ; await sleep(100)) {
    try {
      return await admin.query('SELECT 1');
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

async function onMachine({ bin, env }: Installed, port: number, extra: string[]) {
  const folder = await mkdtemp(join(tmpdir(), 'sluice-mariadb-'));
  const user = unprivileged();
  await chown(folder, user.uid ?? -1, user.gid ?? -1);
  const options = { ...user, env, cwd: folder };
  const common = ['--no-defaults', `--basedir=${join(bin, '..')}`, `--datadir=${join(folder, 'data')}`];
  await run(join(bin, '../bin/mariadb-install-db'), [...common, '--skip-test-db', '--force', ...FLAGS], options);
  const account = "root@'%'";
  await writeFile(
    join(folder, 'init.sql'),
    `CREATE USER ${account} IDENTIFIED BY '${PASSWORD}';\nGRANT ALL ON *.* TO ${account} WITH GRANT OPTION;\n`,
  );
  const address = [`--port=${port}`, '--bind-address=127.0.0.1', `--socket=${folder}/socket`, '--skip-name-resolve'];
  const flags = [...common, ...address, ...FLAGS, ...extra, `--init-file=${folder}/init.sql`];
  const child = spawn(join(bin, 'mariadbd'), flags, { ...options, stdio: 'ignore' });
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  return async () => {
    process.off('exit', kill);
    if (kill()) await once(child, 'exit');
    await rm(folder, { recursive: true, force: true });
  };
}

async function inDocker(port: number, extra: string[]) {
  const { GenericContainer, Wait } = await import('testcontainers');
  const container = await new GenericContainer('mariadb:10.11')
    .withEnvironment({ MARIADB_ROOT_PASSWORD: PASSWORD })
    .withExposedPorts({ container: 3306, host: port })
    .withCommand([...FLAGS, ...extra])
    .withWaitStrategy(Wait.forListeningPorts())
    .start();
  return () => container.stop();
}
