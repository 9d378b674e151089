import { type ChildProcess, spawn } from 'node:child_process';
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { chown, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import mysql from 'mysql2/promise';
import {
  freePort,
  type Installed,
  locate,
  namedBy,
  restarting,
  run,
  unprivileged,
  type WhileDown,
} from './programs.js';

const PASSWORD = 'throw-away';
const FLAGS = ['--character-set-server=utf8mb4', '--innodb-flush-log-at-trx-commit=0', '--max-allowed-packet=64M'];
/** Small and quick to start, under emulation too. Without the X plugin it listens on one port only. */
const MYSQL_FLAGS = ['--innodb-use-native-aio=0', '--innodb-redo-log-capacity=16M', '--sync-binlog=0', '--mysqlx=0'];

const MYSQL = namedBy('SLUICE_TEST_MYSQL_BIN');
/** Whether `startMariaDb` starts MySQL, from the folder that `SLUICE_TEST_MYSQL_BIN` names. */
export const IS_MYSQL = MYSQL !== undefined;

/** What `capture: Log` needs, with GTIDs. */
export const BINLOG = [
  '--log-bin=binlog',
  '--binlog-format=ROW',
  ...(IS_MYSQL ? ['--gtid-mode=ON', '--enforce-gtid-consistency'] : []),
];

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
  /** `immediate` is a crash. Sessions from `connect` do not survive; `query` does. */
  restart(mode?: 'fast' | 'immediate', meanwhile?: WhileDown): Promise<void>;
  stop(): Promise<void>;
}

interface Process {
  restart(mode: 'fast' | 'immediate', meanwhile?: WhileDown): Promise<void>;
  stop(): Promise<unknown>;
}

/** A throw-away server on loopback. */
export async function startMariaDb(flags: string[] = []): Promise<TestMariaDb> {
  const found = MYSQL ?? (await locate({ program: 'mariadbd', folder: '/usr/sbin', packages: ['mariadb-server'] }));
  const port = await freePort();
  const server = found === 'docker' ? await inDocker(port, flags) : await onMachine(found, port, flags);

  const closers: (() => unknown)[] = [];
  const database = (name: string): TestMariaDatabase => {
    const url = `mysql://root:${PASSWORD}@127.0.0.1:${port}/${name}`;
    const options = {
      multipleStatements: true,
      dateStrings: true,
      supportBigNumbers: true,
      charset: 'utf8mb4',
      allowPublicKeyRetrieval: true,
    };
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
    async restart(mode = 'fast', meanwhile) {
      await server.restart(mode, meanwhile);
      await untilUp(admin);
    },
    async stop() {
      await server.stop();
      await Promise.all(closers.map((close) => close()));
    },
  };
}

async function untilUp(admin: TestMariaDatabase) {
  for (const deadline = Date.now() + 170_000; ; await sleep(100)) {
    try {
      return await admin.query('SELECT 1');
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

async function onMachine({ bin, env }: Installed, port: number, extra: string[]): Promise<Process> {
  const folder = await ownFolder('sluice-mariadb-');
  const data = join(folder, 'data');
  const options = { ...unprivileged(), env, cwd: folder };
  // A server that starts removes all temporary tables from its tmpdir, those of other servers too.
  const common = [
    '--no-defaults',
    `--datadir=${data}`,
    `--tmpdir=${folder}`,
    ...(MYSQL ? MYSQL_FLAGS : [`--basedir=${join(bin, '..')}`]),
  ];
  if (MYSQL) await run('cp', ['-a', await initialisedByMysql(MYSQL), data]);
  else await run(join(bin, '../bin/mariadb-install-db'), [...common, '--skip-test-db', '--force', ...FLAGS], options);
  const account = "root@'%'";
  await writeFile(
    join(folder, 'init.sql'),
    `CREATE USER IF NOT EXISTS ${account} IDENTIFIED BY '${PASSWORD}';\nGRANT ALL ON *.* TO ${account} WITH GRANT OPTION;\n`,
  );
  const address = [`--port=${port}`, '--bind-address=127.0.0.1', `--socket=${folder}/socket`, '--skip-name-resolve'];
  const flags = [...common, ...address, ...FLAGS, ...extra, `--init-file=${folder}/init.sql`];

  let child: ChildProcess;
  const start = () => {
    child = spawn(join(bin, MYSQL ? 'mysqld' : 'mariadbd'), flags, { ...options, stdio: 'ignore' });
  };
  const end = async (signal: NodeJS.Signals) => {
    if (child.kill(signal)) await once(child, 'exit');
  };
  const abandon = () => child.kill('SIGKILL');
  start();
  process.once('exit', abandon);
  return {
    async restart(mode, meanwhile) {
      await end(mode === 'fast' ? 'SIGTERM' : 'SIGKILL');
      await meanwhile?.(data);
      start();
    },
    async stop() {
      process.off('exit', abandon);
      await end('SIGKILL');
      await rm(folder, { recursive: true, force: true });
    },
  };
}

/** A data directory to copy. Making one is slow, so it is kept between runs. */
async function initialisedByMysql({ bin, env }: Installed) {
  const kept = join(tmpdir(), `sluice-test-mysql-${hash('sha256', bin).slice(0, 8)}`);
  if (existsSync(kept)) return kept;
  const folder = await ownFolder('sluice-mysql-');
  const data = join(folder, 'data');
  try {
    const flags = ['--no-defaults', '--initialize-insecure', `--datadir=${data}`, ...MYSQL_FLAGS];
    await run(join(bin, 'mysqld'), flags, { ...unprivileged(), env, cwd: folder });
    // Each copy then makes a server UUID of its own.
    await rm(join(data, 'auto.cnf'));
    // Another test file may have got there first.
    await rename(data, kept).catch((error) => existsSync(kept) || Promise.reject(error));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
  return kept;
}

async function ownFolder(prefix: string) {
  const folder = await mkdtemp(join(tmpdir(), prefix));
  const user = unprivileged();
  await chown(folder, user.uid ?? -1, user.gid ?? -1);
  return folder;
}

async function inDocker(port: number, extra: string[]): Promise<Process> {
  const { GenericContainer, Wait } = await import('testcontainers');
  const container = await new GenericContainer('mariadb:10.11')
    .withEnvironment({ MARIADB_ROOT_PASSWORD: PASSWORD })
    .withExposedPorts({ container: 3306, host: port })
    .withCommand([...FLAGS, ...extra])
    .withWaitStrategy(Wait.forListeningPorts())
    .start();
  return { restart: restarting(container), stop: () => container.stop() };
}
