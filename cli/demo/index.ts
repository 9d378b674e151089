import { randomInt } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { LakeClient } from '../../lake/client.js';
import { type Lake, startLake } from '../../lake/index.js';
import { SluiceError } from '../../runtime/model/errors.js';
import type { FlowReport } from '../../runtime/model/status.js';
import { loadPlan } from '../../runtime/plan/plan.js';
import { runPublisher } from '../../runtime/publisher.js';
import { stopSignal } from '../terminal/exit.js';
import { count, table } from '../terminal/format.js';
import { loadsOf, openDisplay } from '../terminal/progress.js';
import { Erp, type Row, TABLES } from './erp.js';
import { manifestsOf } from './manifests.js';

const PATIENCE_MS = 120_000;

/** Valid both in Compass and in SQLite. */
const QUERY = `SELECT c.country, count(DISTINCT i.id) AS invoices, round(sum(l.amount), 2) AS revenue
FROM invoice_line l
JOIN invoice i ON i.id = l.invoice_id JOIN customer c ON c.id = i.customer_id
GROUP BY c.country ORDER BY revenue DESC`;

interface Stage {
  erp: Erp;
  lake: Lake;
  /** The flow as the publisher last reported it. */
  flow?: FlowReport;
  signal: AbortSignal;
}

export async function demo({ keep }: { keep?: boolean }): Promise<void> {
  const interrupted = stopSignal();
  const directory = await mkdtemp(join(tmpdir(), 'sluice-demo-'));
  const [manifests, stateDir] = [join(directory, 'sluice.yaml'), join(directory, 'state')];
  const erp = new Erp(join(directory, 'erp.db'));
  console.log(`1. Made an ERP database in SQLite: ${TABLES.join(', ')}`);
  const lake = await startLake({ data: join(directory, 'lake'), unlimited: true });
  await writeFile(manifests, manifestsOf(erp.path, lake), { mode: 0o600 });
  console.log(`2. Started a local Data Lake at ${lake.url}`);

  const end = new AbortController();
  interrupted.addEventListener('abort', () => end.abort());
  const stage: Stage = { erp, lake, signal: end.signal };
  const display = openDisplay('warn');
  const publishing = runPublisher({
    load: () => loadPlan([manifests]),
    watch: [manifests],
    stateDir,
    once: false,
    log: display.log,
    signal: interrupted.aborted ? interrupted : end.signal,
    onReport(report) {
      stage.flow = report.flows[0];
      display.show(loadsOf(report));
    },
  });
  try {
    const playing = play(stage).then(
      () => keep && keepTrading(stage, directory, `-f ${manifests} --state ${stateDir}`),
    );
    await Promise.race([playing, publishing]);
  } catch (error) {
    if (!interrupted.aborted) throw error;
  } finally {
    end.abort();
    await Promise.allSettled([publishing]);
    display.close();
    await lake.close();
    erp.close();
    await rm(directory, { recursive: true, force: true });
  }
}

async function play(stage: Stage): Promise<void> {
  const { erp, lake } = stage;
  const client = await LakeClient.connect(lake.ionapi);
  const isSame = (rows: Row[], sql: string): boolean => isDeepStrictEqual(rows, erp.query(sql));

  console.log('3. Loading');
  for (const name of TABLES) {
    const report = await until(stage, `${name} was not loaded`, () =>
      stage.flow?.tables.find(({ object, phase }) => object === name && phase === 'Live'),
    );
    console.log(`     ${name.padEnd(14)}${count(report.deliveredRecords).padStart(7)} rows`);
  }

  const { issued, paid, cancelled } = erp.trade(50);
  console.log(`4. Changed the database: ${issued} invoices inserted, ${paid} updated, ${cancelled} deleted`);

  let rows = 0;
  for (const name of TABLES) {
    const sql = `SELECT ${Object.keys(erp.query(`SELECT * FROM ${name} LIMIT 1`)[0]!).join()} FROM ${name} ORDER BY id`;
    rows += await until(stage, `${name} in the lake differs from the source`, async () => {
      const found = await client.query(sql, Number);
      return isSame(found, sql) ? found.length : undefined;
    });
  }
  console.log(`5. The changes have arrived: all ${count(rows, 'row')} in the lake equal the source`);

  const result = await client.query(QUERY, Number);
  const money = (amount: unknown): string => Number(amount).toLocaleString('en', { minimumFractionDigits: 2 });
  const cells = result.map(({ country, invoices, revenue }) => [String(country), Number(invoices), money(revenue)]);
  const shown = `${QUERY}\n\n${table(['COUNTRY', 'INVOICES', 'REVENUE'], cells)}`;
  console.log(`6. Asked Compass\n\n${shown.replaceAll(/^(?=.)/gm, '     ')}\n`);
  if (!isSame(result, QUERY)) throw new SluiceError('DemoFailed', 'The source gives another result.');
  console.log('The source gives the same result.');
}

async function keepTrading({ erp, lake, signal }: Stage, directory: string, target: string): Promise<never> {
  const ionapi = join(directory, 'lake.ionapi');
  await writeFile(ionapi, `${JSON.stringify(lake.ionapi, undefined, 2)}\n`, { mode: 0o600 });
  console.log(`
The database keeps changing until you press Ctrl+C.
  Page:         ${lake.pageUrl}
  Credentials:  ${ionapi} (for the page's login form, or a client of your own)
  Status:       sluice status ${target}`);
  for (;;) {
    await sleep(1000, undefined, { signal });
    erp.trade(randomInt(1, 12));
  }
}

async function until<Found>(
  stage: Stage,
  failure: string,
  find: () => Promise<Found | undefined> | Found | undefined,
): Promise<Found> {
  for (const deadline = performance.now() + PATIENCE_MS; ; await sleep(200, undefined, { signal: stage.signal })) {
    const found = await find();
    if (found !== undefined) return found;
    const problem = stage.flow?.problem;
    if (problem?.stalled || performance.now() > deadline)
      throw new SluiceError('DemoFailed', `${failure}. ${problem?.message ?? ''}`);
  }
}
