import { createServer } from 'node:http';
import { describe, expect, test } from 'vitest';
import { type WebSocket, WebSocketServer } from 'ws';
import { Gate } from '../../../runtime/kit/http/gate.js';
import { Rejected, Stalled, Throttled, Transient } from '../../../runtime/model/errors.js';
import { listenForTest } from '../../support/gateway.js';
import { inforConnection, inforFlow, lakeForTest, openForTest } from '../../support/infor.js';
import { deliver, messageOf, never, schemaOf } from '../../support/messages.js';

const invoice = schemaOf({ id: 'integer', note: 'text' });
const rows = (count: number, note = '') => Array.from({ length: count }, (_, id) => ({ id, note }));
const IMS = { initialLoad: 'IonMessaging', changes: 'IonMessaging' };

describe('the route of a message', () => {
  test('loads, long messages and huge records go by batch, and other changes are streamed', async () => {
    const { lake, gateway, open } = await lakeForTest();
    const destination = await open({}, { streamingIngestion: { url: lake.streamingUrl } });
    await deliver(destination, invoice, rows(3));
    expect(gateway.requests(/POST .*dataobjects/)).toEqual([]);
    await destination.send(messageOf(invoice, rows(2), { kind: 'load' }), never);
    await destination.send(messageOf(invoice, rows(1001)), never);
    await destination.send(messageOf(invoice, rows(1, 'x'.repeat(4_500_000))), never);
    const stored = (await lake.objects('invoice')).map((object) => `${object.dl_channel} ${object.dl_instance_count}`);
    expect(stored.sort()).toEqual(['batch 1', 'batch 1001', 'batch 2', 'streaming 3']);
  });

  test('a reader waits 10 minutes for streamed records, unless the local lake tells its own delay', async () => {
    const { lake } = await lakeForTest({ streamingDelayMs: 2000 });
    const spec = { visibilityDelay: undefined, streamingIngestion: { url: lake.streamingUrl } };
    const delayWith = async (ionapi: object) =>
      (await openForTest([...inforConnection('lake', JSON.stringify(ionapi), spec), inforFlow()])).readBack!
        .visibilityDelayMs;
    expect(await delayWith(lake.ionapi)).toBe(7000);
    expect(await delayWith({ ...lake.ionapi, sluice_streaming_delay_ms: undefined })).toBe(605_000);
  });

  test('streaming: Always rejects a record that it cannot carry', async () => {
    const { lake, open } = await lakeForTest();
    const destination = await open({ streaming: 'Always' }, { streamingIngestion: { url: lake.streamingUrl } });
    await expect(deliver(destination, invoice, rows(1, 'x'.repeat(4_500_000)))).rejects.toBeInstanceOf(Rejected);
  });

  test('flows that stream at once stay within the rate of a strict lake', async () => {
    const { lake, open } = await lakeForTest({ unlimited: false });
    const streamingIngestion = { url: lake.streamingUrl };
    const flows = await Promise.all(['a', 'b'].map((name) => open({}, { streamingIngestion }, name)));
    await Promise.all(flows.map((destination) => deliver(destination, invoice, rows(120))));
    const counts = (await lake.objects('invoice')).map((object) => object.dl_instance_count);
    expect(counts.reduce((sum, count) => sum + count)).toBe(240);
  });
});

describe('streaming', () => {
  /** A stream whose answers the test writes. */
  async function scripted(answer: (frame: any, socket: WebSocket) => object | void, refuseFirst = false) {
    const server = createServer();
    const tokens: string[] = [];
    const verifyClient = ({ req }: any) => tokens.push(req.headers.authorization) > 1 || !refuseFirst;
    new WebSocketServer({ server, verifyClient }).on('connection', (socket) =>
      socket.on('message', (data: Buffer) => {
        const frame = JSON.parse(data.toString());
        const reply = socket.readyState === socket.OPEN && answer(frame, socket);
        if (reply) socket.send(JSON.stringify({ correlationId: frame.correlationId, ...reply }));
      }),
    );
    const url = `ws://127.0.0.1:${await listenForTest(server)}`;
    return { tokens, destination: await (await lakeForTest()).open({}, { streamingIngestion: { url } }) };
  }
  const idOf = ({ payload }: any) => JSON.parse(Buffer.from(payload, 'base64').toString()).id;

  test('after a close, just the records without an acknowledgement are sent again', async () => {
    const acknowledged: number[] = [];
    const { destination } = await scripted((frame, socket) => {
      if (acknowledged.push(idOf(frame)) % 3 > 0) return { result: 'OK' };
      socket.send(JSON.stringify({ correlationId: frame.correlationId, result: 'ok' }));
      return socket.close(1011);
    });
    await deliver(destination, invoice, rows(10));
    expect(acknowledged).toEqual(rows(10).map(({ id }) => id));
  });

  test('a 401 brings a new token, and the socket is used again', async () => {
    const { destination, tokens } = await scripted(() => ({ result: 'ok' }), true);
    await deliver(destination, invoice, rows(1));
    await deliver(destination, invoice, rows(1));
    expect(tokens).toHaveLength(2);
    expect(tokens[1]).not.toBe(tokens[0]);
  });

  test.each([
    [{ result: 'error', code: 'InvalidProperty', message: 'bad value hush' }, Rejected],
    [{ result: 'error', code: 'InvalidProperty', message: 'fromLogicalId hush' }, Stalled],
    [{ result: 'error', code: 'RateLimitExceeded', correlationId: undefined }, Throttled],
    [{ result: 'error', code: 'InternalError' }, Transient],
    [{ status: 'hush' }, Transient],
  ])('%j is no receipt', async (answer, kind) => {
    const { destination } = await scripted(() => answer);
    const error = await deliver(destination, invoice, rows(2)).catch((fault) => fault);
    expect(error).toBeInstanceOf(kind);
    expect(error.message).not.toContain('hush');
  });
});

describe('an answer to a batch', () => {
  test.each([
    [{ status: 400, body: 'line 2: hush is no date' }, Rejected],
    [{ status: 413 }, Rejected],
    [{ status: 400, body: 'dl_from_logical_id: hush' }, Stalled],
    [{ status: 403 }, Stalled],
    [{ status: 302, headers: { location: '/hush' } }, Stalled],
    [{ status: 200, headers: { 'content-type': 'text/html' }, body: '<html>Sign in, hush</html>' }, Stalled],
  ])('blames the records only if it is about them: %j', async (answer, kind) => {
    const { gateway, open } = await lakeForTest();
    gateway.script = ({ url }) => (url.endsWith('dataobjects') ? answer : undefined);
    const error = await deliver(await open(), invoice, rows(2)).catch((fault) => fault);
    expect(error).toBeInstanceOf(kind);
    expect(error.message).not.toContain('hush');
  });

  test("of 429 holds back the tenant's other flows too", async () => {
    const { gateway, open } = await lakeForTest();
    const uploads = () => gateway.requests(/POST .*dataobjects/);
    gateway.script = ({ url }) =>
      url.endsWith('dataobjects') && uploads().length === 1
        ? { status: 429, headers: { 'retry-after': '1' } }
        : undefined;
    await expect(deliver(await open(), invoice, rows(1))).rejects.toBeInstanceOf(Throttled);
    await deliver(await open({}, {}, 'second'), invoice, rows(1));
    expect(uploads()[1].at - uploads()[0].at).toBeGreaterThanOrEqual(1000);
  });
});

describe('IMS', () => {
  test('a load carries its logical IDs, its id and batch headers', async () => {
    const { lake, gateway, open } = await lakeForTest();
    const messaging = { logicalId: 'lid://infor.ims.erp', localLogicalId: 'lid://acme.bi.prod' };
    const destination = await open(IMS, { messaging });
    const message = messageOf(invoice, rows(2), { kind: 'load', batch: { id: '7', sequence: 3, size: 3 } });
    await destination.prepare(invoice, never);
    await destination.send(message, never);
    const [{ body, headers }] = gateway.requests(/v3\/multipartMessage/);
    expect(JSON.parse(/\{"documentName".*\}/.exec(String(body))![0])).toMatchObject({
      documentName: 'invoice',
      messageId: message.id,
      fromLogicalId: 'lid://infor.ims.erp',
      toLogicalId: 'lid://acme.bi.prod',
      batchId: '7',
      batchSequence: 3,
      batchSize: 3,
    });
    expect(headers['x-tenantid']).toBe(lake.ionapi.ti);
    expect(await lake.query('SELECT count(*) AS n FROM invoice')).toEqual([{ n: 2 }]);
  });

  test('no message passes 5 MB, whatever the settings', async () => {
    const { gateway, open } = await lakeForTest();
    const destination = await open({ ...IMS, loadMessageSize: '50M' });
    expect(destination.limits).toEqual({ loadMessageBytes: 5e6, changeMessageBytes: 5e6, sealChanges: 'WhenFull' });
    await expect(deliver(destination, invoice, rows(1, 'x'.repeat(5e6)))).rejects.toBeInstanceOf(Rejected);
    expect(gateway.requests(/multipartMessage/)).toEqual([]);
  });
});

test('settings that Data Lake ingestion cannot work with stall, naming the fix', async () => {
  const { manifests, open } = await lakeForTest();
  const unbatched = inforFlow({ changes: 'DataLakeIngestion' }, 'first', { microBatching: { enabled: false } });
  await expect(openForTest([...manifests(), unbatched])).rejects.toThrow(/changes: IonMessaging/);
  for (const logicalId of ['lid://infor.ims.erp', 'lid://acme.erp.infor', 'lid://acme.erp']) {
    await expect(open({}, { logicalId })).rejects.toThrow(/three parts/);
  }
  await expect(open({}, { catalog: { url: 'https://<ion>/datacatalog/v1' } })).rejects.toThrow(/Replace a placeholder/);
});

test('a gate lets no more calls start in a period than its rate, and forgets a caller that gave up', async () => {
  const gate = new Gate({ calls: 3, perMs: 50 });
  const starts: number[] = [];
  const call = (signal = never) => gate.pass(signal, async () => starts.push(performance.now()));
  const impatient = new AbortController();
  const calls = [call(), call(), call(), call(impatient.signal), ...Array.from({ length: 6 }, () => call())];
  impatient.abort();
  await Promise.allSettled(calls);
  expect(starts).toHaveLength(9);
  for (const [index, start] of starts.slice(3).entries()) expect(start - starts[index]).toBeGreaterThanOrEqual(50);
});
