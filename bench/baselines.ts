import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { installed, unpack } from '../test/support/programs.js';
import { type Data, lazy } from './data.js';
import type { Trial } from './figures.js';
import { scratch, start } from './process.js';
import { keepSlot } from './publisher.js';

const OUTPUT = join(scratch, 'baseline.gz');
const NAME = 'baseline';

const withClientPrograms = lazy(async () => {
  const wanted = { program: 'pg_recvlogical', folder: '/usr/lib/postgresql/*/bin', packages: ['postgresql'] };
  const { bin, env } = installed(wanted) ?? (await unpack(wanted));
  return { ...env, PATH: `${bin}${delimiter}${env.PATH}` };
});

export function copyToGzip({ database, table }: Data): Trial {
  const script = `psql "$0" -Xc 'COPY (SELECT row_to_json(t) FROM ${table} t) TO STDOUT' | gzip -1 > "$1"`;
  return async () =>
    start('bash', ['-o', 'pipefail', '-c', script, database.url, OUTPUT], await withClientPrograms()).ended();
}

/** Two other readers of the changes that are made from now on. */
export async function otherReaders({ database, table, rows }: Data): Promise<{ recvlogical: Trial; library: Trial }> {
  await database.query(`CREATE PUBLICATION ${NAME} FOR TABLE ${table}`);
  await database.query(`SELECT pg_create_logical_replication_slot('${NAME}', 'pgoutput')`);
  const rewind = await keepSlot(database, NAME);
  return {
    async recvlogical() {
      await rewind();
      const [{ end }] = await database.query('SELECT pg_current_wal_flush_lsn() AS end');
      const stream = ['--slot', NAME, '--start', '--no-loop', '--endpos', end, '--file', '/dev/null', '-F', '0'];
      const options = ['-o', 'proto_version=1', '-o', `publication_names=${NAME}`];
      return start('pg_recvlogical', ['-d', database.url, ...stream, ...options], await withClientPrograms()).ended();
    },
    async library() {
      await rewind();
      const script = fileURLToPath(new URL('library-reader.js', import.meta.url));
      return start(process.execPath, [script, database.url, NAME, String(rows), OUTPUT]).ended();
    },
  };
}
