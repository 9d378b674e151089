import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { connect, postgresTarget } from '../../../runtime/connectors/postgres/connection/index.js';
import { Wire } from '../../../runtime/connectors/postgres/tables/wire.js';
import type { Resolver } from '../../../runtime/model/context.js';
import { startPostgres, type TestPostgres } from '../../support/postgres.js';

let server: TestPostgres;
beforeAll(async () => void (server = await startPostgres()));
afterAll(() => server?.stop());

test("a server's last error is heard, even if it comes while nobody listens", async () => {
  const resolver = { secret: () => server.admin.url, host: String } as unknown as Resolver;
  const session = await connect(postgresTarget({ postgres: { urlSecretRef: { name: 'a', key: 'b' } } }, resolver));
  const wire = new Wire(session, 'COPY (SELECT pg_sleep(600)) TO STDOUT');
  const listen = async (ms: number) => {
    while ((await wire.receive(ms)) > 0) wire.next();
  };
  const sleeper = `FROM pg_stat_activity WHERE wait_event = 'PgSleep'`;
  await vi.waitUntil(async () => (await server.admin.query(`SELECT ${sleeper}`)).length > 0, 30_000);
  await listen(10);

  await server.admin.query(`SELECT pg_terminate_backend(pid, 30000) ${sleeper}`);
  await server.admin.query('SELECT');
  await expect(listen(30_000)).rejects.toThrow('SQLSTATE 57P01');
});
