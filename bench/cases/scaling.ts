import { once } from 'node:events';
import { createServer, type IncomingMessage, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { freePort } from '../../test/support/programs.js';
import { fill, newDatabase, ORDER_LINES } from '../data.js';
import { figure, measure, shown, timeRatio } from '../figures.js';
import { ROWS } from '../options.js';
import { load, Publication } from '../publisher.js';
import { Lake } from '../sinks.js';
import { orderLines } from './order-lines.js';

const LATENCY_MS = 100;
const UPLOAD_MS = 400;
const HELPS = { must: 0.8 };

const COSTLY = {
  amount: 'row.quantity * row.unit_price * 1.19 / 3',
  is_lot: 'row.description != null && row.description.matches("lot [0-9a-f]{12}$")',
  parts: 'row.external_id.split("-").map(part, part.upperAscii()).join("")',
};

export async function transformers(): Promise<void> {
  const data = { database: await newDatabase(ORDER_LINES), table: 'order_line', rows: ROWS / 5 };
  await fill(data.database, `CALL add_order_lines(1, ${data.rows})`);
  const flow = { transforms: [{ object: '*', calculatedFields: COSTLY }] };
  const withThreads = (transformers: number) => load(data, { flow, publisher: { transformers } });
  const [one, two] = await measure(withThreads(1), withThreads(2));
  timeRatio('Costly expressions, 2 transformers', two, ['1', one], HELPS);
}

/** Runs `work` with lakes whose answers are each held back for as long as `delayOf` says. */
async function withDistantLake<T>(
  delayOf: (request: IncomingMessage) => number,
  work: (lake: () => Lake) => Promise<T>,
): Promise<T> {
  const port = await freePort();
  const distant = createServer((incoming, reply) => {
    const { method, headers, url: path } = incoming;
    const forwarded = request({ host: '127.0.0.1', port, method, headers, path }, (answer) =>
      setTimeout(() => answer.pipe(reply.writeHead(answer.statusCode!, answer.headers)), delayOf(incoming)),
    );
    incoming.pipe(forwarded.on('error', () => reply.destroy()));
  }).listen(0, '127.0.0.1');
  await once(distant, 'listening');
  const flags = ['--port', String(port), '--public-url', `http://127.0.0.1:${(distant.address() as AddressInfo).port}`];
  return work(() => new Lake({ loadMessageSize: '5M' }, flags)).finally(() => distant.close());
}

export async function publishers(): Promise<void> {
  const { data } = await orderLines();
  const [one, four] = await withDistantLake(
    () => LATENCY_MS,
    (lake) => {
      const withPublishers = (microBatchPublishers: number) =>
        load(data, { sink: lake(), publisher: { microBatchPublishers } });
      return measure(withPublishers(1), withPublishers(4));
    },
  );
  timeRatio(`A lake ${LATENCY_MS} ms away, 4 microBatchPublishers`, four, ['1', one], HELPS);
}

/** From the start of the processes until the lake has every row. */
export async function pods(): Promise<void> {
  const { data } = await orderLines();
  const loadWith = (count: number, sink: Lake) => async () => {
    const publication = new Publication(data, { sink, sharedStore: true, publisher: { microBatchPublishers: 1 } });
    const sample = await publication.during(async () => {
      const running = Array.from({ length: count }, () => publication.start('run'));
      await running[0].until(async () => (await sink.rows()) >= data.rows);
      const { seconds } = running[0].usage();
      await Promise.all(running.map(({ stop }) => stop()));
      await sink.expect(data.rows);
      return { seconds };
    });
    await publication.drop();
    return sample;
  };
  const [one, three] = await withDistantLake(
    ({ headers }) => (headers['content-type']?.startsWith('multipart/') ? UPLOAD_MS : 0),
    (lake) => measure(loadWith(1, lake()), loadWith(3, lake())),
  );
  const detail = `${shown(three.seconds, 's')}; one: ${shown(one.seconds, 's')}`;
  figure('Speed of a load with three pods', one.seconds / three.seconds, '×', { must: 2.4, atLeast: true }, detail);
}
