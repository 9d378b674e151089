import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import type { FlowReport } from '../../runtime/status.js';
import { startGateway } from '../support/gateway.js';
import { inforConnection } from '../support/infor.js';
import { startTestLake } from '../support/lake.js';
import { startPostgres } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { databaseConnection, flow, publisher, scratchDirectory, secret, toYaml } from '../support/sluice.js';
import { Pod } from './pod.js';
import type { Random } from './random.js';
import { ROW_VALUE, SCHEMA, Workload } from './workload.js';

export type StoreKind = 'embedded' | 'shared';
export type Arena = Awaited<ReturnType<typeof openArena>>;

/** Far more than any deadline in the product, so that only a hang reaches it. */
const HANG_MS = 150_000;

/** A database, its application, a lake, and publishers that reach each server through a proxy. All end with the test. */
export async function openArena(kind: StoreKind, main: string, random: Random) {
  const [postgres, lake] = await Promise.all([startPostgres(), startTestLake()]);
  onTestFinished(() => postgres.stop());
  onTestFinished(() => lake.close());
  const source = await postgres.createDatabase(SCHEMA);
  const store = kind === 'shared' ? await postgres.createDatabase() : undefined;
  const gateway = await startGateway(lake.port);
  const proxies = {
    source: await startProxy(postgres.port),
    store: await startProxy(postgres.port),
    lake: await startProxy(gateway.port),
  };
  for (const proxy of Object.values(proxies)) onTestFinished(() => proxy.stop());

  const manifests = join(scratchDirectory(), 'sluice.yaml');
  const ionapi = JSON.stringify(lake.ionapi).replaceAll(`:${lake.port}`, `:${proxies.lake.port}`);
  const state = store && { postgres: { urlSecretRef: { name: 'store', key: 'url' } } };
  writeFileSync(
    manifests,
    toYaml([
      // A shorter delay would use up the 200 uploads that the lake allows in a minute.
      publisher({ transformers: 1, microBatching: { maxDelay: '1500ms' }, periodicReset: '2s', state }),
      ...(store ? [secret('store', { url: proxies.store.route(store.url) })] : []),
      ...databaseConnection('erp', 'postgres', proxies.source.route(source.url)),
      ...inforConnection('lake', ionapi),
      flow('erp', {
        source: { database: { connectionRef: { name: 'erp' }, tables: [{ name: 'public.*' }] } },
        destination: { infor: { connectionRef: { name: 'lake' } } },
      }),
    ]),
  );
  const workload = new Workload(source.url, random.fork('workload'));
  onTestFinished(() => workload.stop());
  const pods = Array.from({ length: store ? 2 : 1 }, () => new Pod(main, manifests));

  const { cs, saak, sask } = lake.ionapi;
  const secrets = new Set([ROW_VALUE, new URL(source.url).password, cs, saak, sask]);
  let shown = '';

  /** The flow as one of the pods reports it. Whatever they answer is kept, to be searched for secrets. */
  async function report(): Promise<FlowReport | undefined> {
    const pod = random.pick(pods);
    const status = await pod.get('/status');
    shown += status;
    return status && JSON.parse(status).flows?.[0];
  }

  return {
    postgres,
    source,
    store,
    lake,
    gateway,
    proxies,
    workload,
    pods,
    report,

    /** Polls. A crash, a failed write of the application or a lost position ends the wait at once. */
    until: async (what: string, holds: () => unknown) => {
      for (const deadline = performance.now() + HANG_MS; !(await holds()); await sleep(50)) {
        const lostPosition = pods.map(
          ({ log }) => /"reason":"(Slot(Ahead|Lost)|StoreLost|ServerRewound)"/.exec(log)?.[1],
        );
        const failure = [workload.failure, ...pods.map(({ crash }) => crash), ...lostPosition].find(Boolean);
        if (failure) throw new Error(`Waiting until ${what}: ${failure}`);
        if (performance.now() > deadline) throw new Error(`It hangs: waited in vain until ${what}`);
      }
    },

    async takeReadings() {
      await report();
      shown += await random.pick(pods).get('/metrics');
      for (const { headers } of gateway.seen.splice(0)) secrets.add(headers.authorization?.split(' ')[1] ?? ROW_VALUE);
    },

    /** The lines of logs, status and metrics that hold a credential, a token or a row value. */
    leaks() {
      const everything = [shown, ...pods.map(({ log }) => log)].join('\n');
      const leaked = [...secrets].filter((text) => everything.includes(text));
      return leaked.map((text) => `leaked: ${everything.split('\n').find((line) => line.includes(text))}`);
    },
  };
}
