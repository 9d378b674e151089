// Applies 200 small SQLite flows at once, on the cluster that the settings of `npm run test:cluster` name.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { pino } from 'pino';
import { Cache } from '../operator/kube/cache.js';
import { api, kubectl, leader, SYSTEM } from '../test/cluster/support/cluster.js';
import { Namespace } from '../test/cluster/support/namespace.js';
import { setup } from '../test/cluster/support/setup.js';

const FLOWS = 200;
const ROWS = 100;
const TARGET = { seconds: 60, mebibytes: 200, changeSeconds: 15 };

const resource = (kind: string, name: string, spec: object) => ({
  apiVersion: 'sluice.dev/v1alpha1',
  kind,
  metadata: { name },
  spec,
});
const isReady = ({ status }: any) =>
  status?.conditions?.some(({ type, status }: any) => type === 'Ready' && status === 'True');

async function until(what: string, holds: () => Promise<boolean>) {
  for (const deadline = Date.now() + 600_000; !(await holds()); await sleep(250)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
  }
}

const SEED = `
  const Database = require('better-sqlite3');
  for (let n = 0; n < ${FLOWS}; n++) {
    new Database('/data/shop-' + n + '.db').exec(\`
      CREATE TABLE sale_\${n} (id INTEGER PRIMARY KEY, total REAL);
      WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < ${ROWS})
      INSERT INTO sale_\${n} SELECT id, id * 1.5 FROM ids\`).close();
  }`;

const manifests = Array.from({ length: FLOWS }, (_, n) => [
  resource('IngestionConnection', `shop-${n}`, { sqlite: { path: `/data/shop-${n}.db` } }),
  resource('PublicationFlow', `shop-${n}`, {
    publisherRef: { name: 'main' },
    source: {
      database: { connectionRef: { name: `shop-${n}` }, capture: 'Triggers', tables: [{ name: `sale_${n}` }] },
    },
    destination: { files: { connectionRef: { name: 'out' } } },
  }),
]).flat();

await setup();
const namespace = await Namespace.create('bench');
const watching = new AbortController();
try {
  const pod = { volumes: [{ name: 'data', emptyDir: {} }], volumeMounts: [{ name: 'data', mountPath: '/data' }] };
  await namespace.apply(
    resource('DataPublisher', 'main', { pod }),
    resource('IngestionConnection', 'out', { files: { path: '/data/out' } }),
  );
  await until('the publisher', async () => isReady(await namespace.get('DataPublisher', 'main')));
  await namespace.kubectl('exec', 'sluice-main-0', '--', 'node', '-e', SEED);

  // A watch, since listing 200 flows again and again would slow the API server down.
  const flows = new Cache({ kind: 'PublicationFlow', namespace: namespace.name });
  await flows.start(api, pino({ enabled: false }), watching.signal);

  const start = performance.now();
  const elapsed = () => (performance.now() - start) / 1000;
  await pLimit(8).map(manifests, (manifest) => namespace.apply(manifest));
  const applied = elapsed();
  await until('the flows', async () => flows.all().filter(isReady).length === FLOWS);
  const seconds = elapsed();

  const changedAt = elapsed();
  const change = { spec: { microBatching: { maxDelay: '1m' } } };
  const { generation } = (await namespace.patch('PublicationFlow', 'shop-0', change)).metadata;
  const isChanged = (flow: any) => flow.status.observedGeneration === generation && isReady(flow);
  await until('the changed flow', async () => flows.all().some(isChanged));
  const changeSeconds = elapsed() - changedAt;

  const { name } = (await leader()).metadata;
  const status = await kubectl('-n', SYSTEM, 'exec', name, '--', 'cat', '/proc/1/status');
  const mebibytes = Number(/VmHWM:\s+(\d+) kB/.exec(status)![1]) / 1024;
  console.log(`${FLOWS} flows and their connections applied in ${applied.toFixed(1)} s`);
  console.log(`All Ready ${seconds.toFixed(1)} s after the first was applied (target: ${TARGET.seconds} s)`);
  console.log(`Peak memory of the operator: ${mebibytes.toFixed(0)} MiB (target: ${TARGET.mebibytes} MiB)`);
  console.log(
    `One flow changed in place and Ready again: ${changeSeconds.toFixed(1)} s (target: ${TARGET.changeSeconds} s)`,
  );
  if (seconds > TARGET.seconds || mebibytes > TARGET.mebibytes || changeSeconds > TARGET.changeSeconds)
    process.exitCode = 1;
} finally {
  watching.abort();
  await namespace.remove();
}
