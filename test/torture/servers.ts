import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { onTestFinished } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { inforConnection } from '../support/infor.js';
import { startTestLake } from '../support/lake.js';
import { startMariaDb } from '../support/mariadb.js';
import { startPostgres } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { parseRecords } from './checker.js';
import type { Fault, Stage } from './ends.js';
import { networkFaults, restarts, soon } from './faults.js';
import { ROW_VALUE } from './workload.js';

// Each end of a flow has a server of its own, so that a fault strikes one end. All stop with the test.

export async function proxyBefore(port: number) {
  const proxy = await startProxy(port);
  onTestFinished(() => proxy.stop());
  return proxy;
}

export async function postgresAt(stage: Stage, schema?: string) {
  const server = await startPostgres();
  onTestFinished(() => server.stop());
  const [database, proxy] = [await server.createDatabase(schema), await proxyBefore(server.port)];
  stage.secrets.add(new URL(database.url).password);
  const isInUse = async () =>
    (await server.admin.query(`SELECT FROM pg_stat_activity WHERE application_name LIKE 'sluice%'`)).length > 0;
  const faults = [...networkFaults(proxy, /\bcommit\b/i), ...restarts(stage, server, isInUse)];
  return { database, proxy, url: proxy.route(database.url), faults };
}

export async function mariadbAt(stage: Stage, flags: string[] = []) {
  // Commits must outlive a killed server.
  const server = await startMariaDb(['--innodb-flush-log-at-trx-commit=2', ...flags]);
  onTestFinished(() => server.stop());
  const password = 'maria-password';
  const database = await server.createDatabase(
    `CREATE USER sluice IDENTIFIED BY '${password}'; GRANT ALL ON *.* TO sluice`,
  );
  const proxy = await proxyBefore(server.port);
  stage.secrets.add(password);
  const isInUse = async () =>
    (await database.query(`SELECT 1 FROM information_schema.processlist WHERE user = 'sluice'`)).length > 0;
  const faults = [...networkFaults(proxy, /commit\b/i), ...restarts(stage, server, isInUse)];
  return { database, proxy, url: proxy.route(database.url).replace(/\/\/.*@/, `//sluice:${password}@`), faults };
}

/** A local lake as the connection `name`. Its HTTP faults strike the requests that match `calls`. */
export async function lakeAt(stage: Stage, name: string, calls: RegExp) {
  const lake = await startTestLake();
  onTestFinished(() => lake.close());
  const gateway = await startGateway(lake.port);
  const [proxy, socketProxy] = [await proxyBefore(gateway.port), await proxyBefore(lake.port)];
  const { pu, or, ci, cs, saak, sask, iu, ti } = lake.ionapi;
  for (const secret of [cs, saak, sask]) stage.secrets.add(secret);
  stage.requests.push(gateway.seen);

  /** The replies quote a row and the token, as a careless server's do. */
  const answerWithErrors: Fault['strike'] = async (random) => {
    const status = random.pick([400, 403, 429, 500, 502, 503]);
    let refused = 0;
    gateway.script = ({ method, url, headers }) => {
      if (!calls.test(`${method} ${url}`)) return undefined;
      refused++;
      const body = `Cannot take ${ROW_VALUE} from ${headers.authorization}`;
      return { status, headers: { 'retry-after': '0.2' }, body };
    };
    await soon(() => refused > 0);
    await sleep(random.between(0, 1000));
    gateway.script = undefined;
    return refused > 0;
  };

  /** The lake itself stops honouring the token of the next call. */
  const expireToken = async () => {
    let status: number | undefined;
    gateway.script = async ({ method, url, headers }, forward) => {
      if (!calls.test(`${method} ${url}`)) return undefined;
      gateway.script = undefined;
      const token = headers.authorization!.split(' ')[1];
      await fetch(pu + or, { method: 'POST', body: new URLSearchParams({ token, client_id: ci, client_secret: cs }) });
      const answer = await forward();
      status = answer.status;
      return answer;
    };
    await soon(() => status);
    gateway.script = undefined;
    return status === 401;
  };

  const ionapi = JSON.stringify(lake.ionapi).replaceAll(`:${lake.port}`, `:${proxy.port}`);
  return {
    lake,
    proxy,
    socketProxy,
    manifests: inforConnection(name, ionapi, { streamingIngestion: { url: socketProxy.route(lake.streamingUrl) } }),
    faults: [
      ...networkFaults(proxy, calls),
      { name: 'error reply', strike: answerWithErrors },
      { name: 'token expired', strike: expireToken },
    ],
    /** From the raw data objects. */
    records: async (object: string) => {
      const headers = { authorization: `Bearer ${await lake.token()}` };
      const read = async ({ dl_id }: Record<string, string>) => {
        const reply = await fetch(`${iu}/${ti}/DATAFABRIC/datalake/v2/dataobjects/${dl_id}`, { headers });
        return parseRecords(await reply.text());
      };
      return (await pLimit(8).map(await lake.objects(object), read)).flat();
    },
  };
}
