import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { Pool } from 'undici';
import { linesOf } from '../../runtime/model/payload.js';
import { databaseConnection, flow, MAIN, publisher, secret } from '../../test/support/sluice.js';
import { fill, newDatabase, ORDER_LINES } from '../data.js';
import { figure, measure, percentile, shown, typical } from '../figures.js';
import { ROWS, RUNS } from '../options.js';
import { start } from '../process.js';
import { newFlowName, Project, Publication, tableSource } from '../publisher.js';
import { Files } from '../sinks.js';

const MAX_DELAY_MS = 1000;
const [COMMIT_ROWS, COMMIT_EVERY_MS] = [50, 10];
const IDLE_FLOWS = 10;
const IDLE_MS = 30_000;
const CALLERS = 64;

export async function latency(): Promise<void> {
  const data = { database: await newDatabase(ORDER_LINES), table: 'order_line', rows: ROWS / 20 };
  const writer = await data.database.connect();
  const write = async (): Promise<number> => {
    const startedAt = performance.now();
    for (let id = 0; id < data.rows; id += COMMIT_ROWS) {
      await sleep(Math.max(0, startedAt + (id / COMMIT_ROWS) * COMMIT_EVERY_MS - performance.now()));
      await writer.query(`CALL add_order_lines(${id + 1}, ${id + COMMIT_ROWS})`);
    }
    return (1000 * data.rows) / (performance.now() - startedAt);
  };
  const [{ median, p99, rate }] = await measure(async () => {
    await writer.query('TRUNCATE order_line');
    const sink = new Files();
    const publication = new Publication(data, { sink, flow: { microBatching: { maxDelay: `${MAX_DELAY_MS}ms` } } });
    return publication.during(async () => {
      const running = await publication.serve();
      const rate = await write();
      await sleep(3 * MAX_DELAY_MS);
      await running.stop();
      await publication.drop();
      await sink.expect(data.rows);
      const delays = sink.messages().flatMap(delaysIn);
      return { rate, median: percentile(delays, 0.5), p99: percentile(delays, 0.99) };
    });
  });
  const goal = { must: MAX_DELAY_MS + 250, aim: MAX_DELAY_MS + 50 };
  const detail = `median ${shown(median, 'ms')}, at ${shown(rate)} changes/s`;
  figure('Commit to delivery with maxDelay: 1s, p99', p99, 'ms', goal, detail);
}

/** From each record's commit to the rename that put its file in place. */
function delaysIn(file: string): number[] {
  const { ctimeMs } = statSync(file);
  const records = [...linesOf(gunzipSync(readFileSync(file)))].map((line) => JSON.parse(line.toString()));
  return records.map((record) => ctimeMs - Date.parse(record['_timestamp']));
}

/** The runs are side by side, since they only wait. */
export async function idle(): Promise<void> {
  const database = await newDatabase(ORDER_LINES);
  await fill(database, 'CALL add_order_lines(1, 1000)');
  const publishers = [];
  for (let run = 0; run < RUNS; run++) {
    const sink = new Files();
    const spec = { source: tableSource({ table: 'order_line' }), destination: sink.destination };
    const flows = Array.from({ length: IDLE_FLOWS }, () => flow(newFlowName(), spec));
    const source = databaseConnection('source', 'postgres', database.url);
    publishers.push(await new Project().write([publisher(), ...source, ...(await sink.open()), ...flows]).serve());
  }
  await sleep(IDLE_MS);
  const samples = publishers.map(async (running) => {
    const before = running.usage();
    await sleep(IDLE_MS);
    const { residentMiB } = running.usage();
    // Some work comes once a minute, so half a minute would count it twice or not at all.
    await sleep(IDLE_MS);
    const { cpuSeconds, seconds } = running.usage();
    await running.stop();
    return { residentMiB, percent: (100 * (cpuSeconds - before.cpuSeconds)) / (seconds - before.seconds) };
  });
  const { percent, residentMiB } = typical(await Promise.all(samples));
  figure(`Idle with ${IDLE_FLOWS} flows, share of a core`, percent, '%', { must: 1 });
  figure(`Idle with ${IDLE_FLOWS} flows, memory`, residentMiB, 'MiB', { must: 150, aim: 100 });
}

export async function startUp(): Promise<void> {
  const publication = new Publication({ database: await newDatabase(ORDER_LINES), table: 'order_line', rows: 0 });
  const node = (...args: string[]) => start(process.execPath, args).ended();
  const [bare, help, run] = await publication.during(async () => {
    await publication.runOnce();
    return measure(
      () => node('-e', ''),
      () => node(MAIN, '--help'),
      () => publication.deliver(),
    );
  });
  figure('A run with nothing to send', run.seconds, 's');
  figure('sluice --help', help.seconds, 's', { must: 0.3 }, `Node.js alone: ${shown(bare.seconds, 's')}`);
}

/** From SIGKILL of the process that reads a flow until another has delivered a row written then. */
export async function takeOver(): Promise<void> {
  const [{ seconds }] = await measure(async () => {
    const data = { database: await newDatabase(ORDER_LINES), table: 'order_line', rows: 1 };
    const sink = new Files();
    const publication = new Publication(data, { sink, sharedStore: true, flow: { microBatching: { maxDelay: '1s' } } });
    return publication.during(async () => {
      const first = await publication.serve();
      first.kill();
      const killedAt = performance.now();
      const second = publication.start('run');
      await data.database.query('CALL add_order_lines(1, 1)');
      await second.until(() => sink.messages().length > 0);
      const seconds = (performance.now() - killedAt) / 1000;
      await second.stop();
      await publication.drop();
      await sink.expect(1);
      return { seconds };
    });
  });
  figure("A killed pod's flow delivers again", seconds, 's', { must: 30 });
}

/** Each request has one row, and is answered only once that is synced. */
export async function posts(): Promise<void> {
  const half = ROWS / 20;
  const rest = { tokenSecretRef: { name: 'shop', key: 'token' }, objects: [{ name: 'sale', key: ['id'] }] };
  const [{ rate, halfwayMiB, peakMiB, growth }] = await measure(async () => {
    const sink = new Files();
    const project = new Project().write([
      publisher(),
      secret('shop', { token: 'benchmark' }),
      ...(await sink.open()),
      flow('shop', { source: { rest }, destination: sink.destination }),
    ]);
    const running = await project.serve();
    const before = running.usage();
    await post(running.url, 1, half);
    const halfwayMiB = running.usage().peakMiB;
    await post(running.url, half + 1, 2 * half);
    const { seconds, peakMiB } = running.usage();
    await running.stop();
    await project.runOnce();
    await sink.expect(2 * half);
    return { rate: (2 * half) / (seconds - before.seconds), halfwayMiB, peakMiB, growth: peakMiB / halfwayMiB };
  });
  figure(
    'Small durable POSTs',
    rate,
    '/s',
    { must: 2000, atLeast: true },
    `${shown(2 * half)} from ${CALLERS} callers`,
  );
  const detail = `${shown(peakMiB, 'MiB')}; halfway: ${shown(halfwayMiB, 'MiB')}`;
  figure('Peak memory after twice the POSTs', growth, '×', { must: 1.15 }, detail);
}

async function post(url: string, firstId: number, lastId: number): Promise<void> {
  const pool = new Pool(url, { connections: CALLERS });
  const headers = { authorization: 'Bearer benchmark', 'content-type': 'application/json' };
  let id = firstId;
  const call = async (): Promise<void> => {
    while (id <= lastId) {
      const body = JSON.stringify({ sale: [{ id: id++, item: `ITEM-${id % 5000}`, total: id / 100 }] });
      const reply = await pool.request({ method: 'POST', path: '/v1/publications/shop/data', headers, body });
      assert.equal(reply.statusCode, 200, await reply.body.text());
    }
  };
  await Promise.all(Array.from({ length: CALLERS }, call));
  await pool.close();
}
