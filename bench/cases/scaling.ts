import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { freePort } from '../../test/support/programs.js';
import { fill, newDatabase, ORDER_LINES } from '../data.js';
import { measure, timeRatio } from '../figures.js';
import { ROWS } from '../options.js';
import { load } from '../publisher.js';
import { Lake } from '../sinks.js';
import { orderLines } from './order-lines.js';

const LATENCY_MS = 100;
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

export async function publishers(): Promise<void> {
  const { data } = await orderLines();
  const port = await freePort();
  const distant = createServer((incoming, reply) => {
    const { method, headers, url: path } = incoming;
    const forwarded = request({ host: '127.0.0.1', port, method, headers, path }, (answer) =>
      setTimeout(() => answer.pipe(reply.writeHead(answer.statusCode!, answer.headers)), LATENCY_MS),
    );
    incoming.pipe(forwarded);
  }).listen(0, '127.0.0.1');
  await once(distant, 'listening');
  const flags = ['--port', String(port), '--public-url', `http://127.0.0.1:${(distant.address() as AddressInfo).port}`];
  const withPublishers = (microBatchPublishers: number) =>
    load(data, { sink: new Lake({ loadMessageSize: '5M' }, flags), publisher: { microBatchPublishers } });
  const [one, four] = await measure(withPublishers(1), withPublishers(4));
  distant.close();
  timeRatio(`A lake ${LATENCY_MS} ms away, 4 microBatchPublishers`, four, ['1', one], HELPS);
}
