import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { deflateRawSync, deflateSync, gzipSync, inflateSync } from 'node:zlib';
import { request as rawRequest } from 'undici';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { formOf, LOGICAL_ID, startTestLake, type TestLake } from '../support/lake.js';

const json = { 'content-type': 'application/json' };
const schema = { 'x-stream': true, properties: { id: { type: 'integer' } } };
const line = Buffer.from('{"id":1}\n');

let lake: TestLake;
beforeAll(async () => {
  lake = await startTestLake();
});
afterAll(() => lake.close());

async function ownLake(options: Parameters<typeof startTestLake>[0]) {
  const own = await startTestLake(options);
  onTestFinished(() => own.close());
  return own;
}

async function outcome(request: Promise<Response>) {
  const response = await request;
  return `${response.status} ${(await response.json()).errors?.[0].message}`;
}

describe('Data Catalog', () => {
  const CATALOG = '/IONSERVICES/datacatalog/v1';
  const post = (body: string) => outcome(lake.request(`${CATALOG}/object`, { method: 'POST', headers: json, body }));

  test('keeps a definition as written, until it is replaced or deleted', async () => {
    const exact =
      '{"x-stream":true,"properties":{"__proto__":{"maximum":9223372036854775807,"multipleOf":1e-400,"default":null}}}';
    await lake.register({ name: 'kept', schema: {} });
    await post(`{"name":"kept","type":"JSON","schema":${exact},"properties":{"VariationPath":"$.id"}}`);
    expect(await (await lake.request('/DATAFABRIC/datacatalog/v1/object/kept/schema')).text()).toBe(exact);
    expect(await lake.definition('KEPT')).toMatchObject({
      subType: 'JSONStream',
      properties: { VariationPath: '$.id' },
    });
    expect(await (await lake.request(`${CATALOG}/object/list?name=ke*&type=JSON`)).json()).toMatchObject({
      count: 1,
      objects: [{ name: 'kept' }],
    });
    expect(await post('{"name":"kept","type":"DSV","schema":{}}')).toMatch(/^400 .*already registered as JSON/);
    expect((await lake.request(`${CATALOG}/object/kept`, { method: 'DELETE', headers: json })).status).toBe(200);
    expect((await lake.request(`${CATALOG}/object/kept`)).status).toBe(404);
  });

  test.each([
    ['name', { name: 'with space' }],
    ['type', { type: 'XML' }],
    ['anyOf', { schema: { properties: { a: { anyOf: [{ type: 'string' }] } } } }],
    ['oneOf', { schema: { properties: { a: { oneOf: [{ type: 'string' }, { type: 'number' }] } } } }],
    ['properties/a/type', { schema: { properties: { a: { type: 'text' } } } }],
    ['draft-06', { schema: { $schema: 'http://json-schema.org/draft-07/schema#' } }],
    ['Colour', { properties: { Colour: 'red' } }],
    ['IdentifierPaths', { properties: { IdentifierPaths: ['id'] } }],
    ['DeleteIndicator.value', { properties: { DeleteIndicator: { path: '$.id' } } }],
  ])('refuses a definition and names %s', async (cause, change) => {
    expect(await post(JSON.stringify({ name: 'bad', type: 'JSON', schema, ...change }))).toMatch(
      new RegExp(`^400 .*${cause}`),
    );
  });
});

describe('batch ingestion', () => {
  const send = (change: object, to = lake) => {
    const body = formOf({
      dl_document_name: 'refused',
      dl_from_logical_id: LOGICAL_ID,
      file: deflateSync(line),
      ...change,
    });
    return to.request('/DATAFABRIC/ingestion/v1/dataobjects', { method: 'POST', body });
  };

  test('stores the bytes as they came, and serves them deflated or plain', async () => {
    const file = deflateSync('{"id":1}\n{"id":2}', { level: 0 });
    const { dl_id } = await (await send({ dl_document_name: 'stored', file, dl_batch_id: 'b1' })).json();
    expect(await lake.objects('stored')).toMatchObject([
      { dl_id, dl_instance_count: 2, dl_size: 17, dl_batch_id: 'b1' },
    ]);
    for (const [encoding, expected] of Object.entries({ deflate: file, identity: inflateSync(file) })) {
      const { body } = await rawRequest(`${lake.url}/${lake.ionapi.ti}/DATAFABRIC/datalake/v2/dataobjects/${dl_id}`, {
        headers: { authorization: `Bearer ${await lake.token()}`, 'accept-encoding': encoding },
      });
      expect(Buffer.from(await body.arrayBuffer())).toEqual(expected);
    }
  });

  test.each([
    ['gzip', '400 .*zlib', () => ({ file: gzipSync(line) })],
    ['raw deflate', '400 .*zlib', () => ({ file: deflateRawSync(line) })],
    ['a cut-off stream', '400 .*zlib', () => ({ file: deflateSync(line).subarray(0, -2) })],
    ['two streams', '400 .*goes on', () => ({ file: Buffer.concat([deflateSync(line), deflateSync(line)]) })],
    ['no file', '400 file: is missing', () => ({ file: undefined })],
    ['a bad name', '400 dl_document_name', () => ({ dl_document_name: '../x' })],
    ["Infor's own logical ID", '400 .*"infor"', () => ({ dl_from_logical_id: 'lid://infor.ims.shop' })],
    ['too much once inflated', '413 ', () => ({ file: deflateSync(Buffer.alloc(250_000_001), { level: 1 }) })],
    ['too large a request', '413 ', () => ({ file: Buffer.alloc(110_000_000) })],
  ])('refuses %s and stores nothing', async (_, answer, change) => {
    expect(await outcome(send(change()))).toMatch(new RegExp(`^${answer}`));
    expect(await lake.objects('refused')).toEqual([]);
  });

  test('refuses a body that ends early', async () => {
    const headers = { 'content-type': 'multipart/form-data; boundary=b' };
    const body = '--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nabc';
    expect(
      await outcome(lake.request('/DATAFABRIC/ingestion/v1/dataobjects', { method: 'POST', headers, body })),
    ).toMatch(/^400 .*broken/);
  });

  test('takes 200 calls a minute', async () => {
    const strict = await ownLake({ unlimited: false });
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    for (let call = 0; call < 200; call++) expect((await send({}, strict)).status).toBe(201);
    const refused = await send({}, strict);
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([429, '60']);
    vi.advanceTimersByTime(60_000);
    expect((await send({}, strict)).status).toBe(201);
  });
});

describe('streaming ingestion', () => {
  async function connect(to: TestLake) {
    const socket = new WebSocket(to.streamingUrl, { headers: { authorization: `Bearer ${await to.token()}` } });
    await once(socket, 'open');
    return socket;
  }

  async function stream(to: TestLake, changes: object[]) {
    const socket = await connect(to);
    const answers: any[] = [];
    socket.on('message', (data: Buffer) => answers.push(JSON.parse(data.toString())));
    for (const [index, change] of changes.entries()) {
      const message = {
        objectName: 'live',
        fromLogicalId: LOGICAL_ID,
        correlationId: String(index),
        payload: line.toString('base64'),
      };
      socket.send(JSON.stringify({ ...message, ...change }));
    }
    await expect.poll(() => answers.length).toBe(changes.length);
    socket.close();
    return answers
      .sort((left, right) => left.correlationId - right.correlationId)
      .map(({ code, result }) => code ?? result);
  }
  const payload = (text: string) => ({ payload: Buffer.from(text).toString('base64') });

  test('acknowledges each message, and good records are readable at once', async () => {
    await lake.register({ name: 'live', schema });
    const bad = [
      payload(''),
      payload('{}\n{}'),
      payload('{"id":'),
      { payload: '{"id":3}' },
      { fromLogicalId: 'lid://infor.a.b' },
    ];
    const large = payload(`{"id":"${'x'.repeat(4_500_000)}"}`);
    expect(await stream(lake, [{}, ...bad, large, payload('{"id":2}')])).toEqual([
      'ok',
      ...bad.map(() => 'InvalidProperty'),
      'PayloadTooLarge',
      'ok',
    ]);
    expect(await lake.query('SELECT id FROM live ORDER BY id')).toEqual([{ id: 1 }, { id: 2 }]);
  });

  test('closes on a message above 6 MB', async () => {
    const socket = await connect(lake);
    socket.send('x'.repeat(7_000_000));
    expect((await once(socket, 'close'))[0]).toBe(1009);
  });

  test('needs a token', async () => {
    await expect(once(new WebSocket(lake.streamingUrl), 'open')).rejects.toThrow('401');
  });

  test('takes 100 messages a second', async () => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const strict = await ownLake({ unlimited: false });
    const answers = await stream(
      strict,
      Array.from({ length: 1000 }, () => ({})),
    );
    expect(answers.slice(0, 100)).toEqual(Array(100).fill('ok'));
    expect(answers).toContain('RateLimitExceeded');
    const stored = (await strict.objects()).reduce((sum, object) => sum + object.dl_instance_count, 0);
    expect(stored).toBe(answers.filter((answer) => answer === 'ok').length);
  });

  test('records are dated when they came, although nobody was reading', async () => {
    await stream(lake, [{ objectName: 'dated' }]);
    vi.setSystemTime(Date.now() + 5000);
    onTestFinished(() => void vi.useRealTimers());
    const later = new Date().toISOString();
    await stream(lake, [{ objectName: 'dated' }]);
    expect(await lake.objects('dated')).toMatchObject([{ dl_instance_count: 1 }, { dl_document_date: later }]);
  });

  test('with a delay, records appear when their group is old or large enough', async () => {
    const slow = await ownLake({ streamingDelayMs: 600_000 });
    const large = { objectName: 'large', ...payload(`{"id":"${'x'.repeat(3_000_000)}"}`) };
    await stream(slow, [{}, large, {}, large]);
    expect(await slow.objects()).toMatchObject([{ dl_document_name: 'large', dl_instance_count: 2 }]);
    vi.setSystemTime(Date.now() + 600_000);
    onTestFinished(() => void vi.useRealTimers());
    expect(await slow.objects('live')).toMatchObject([{ dl_instance_count: 2 }]);
  });
});

describe('ION Messaging Service', () => {
  const IMS = '/IONSERVICES/api/ion/messaging/service';
  const routing = { documentName: 'messages', fromLogicalId: 'lid://infor.ims.shop', toLogicalId: 'lid://default' };
  const send = (version: string, change: object, MessagePayload: Buffer = line, headers = {}) => {
    const ParameterRequest = Buffer.from(
      JSON.stringify({ ...routing, encoding: 'NONE', characterSet: 'UTF-8', ...change }),
    );
    return lake.request(`${IMS}/${version}/multipartMessage`, {
      method: 'POST',
      headers,
      body: formOf({ MessagePayload, ParameterRequest }),
    });
  };
  beforeAll(() => lake.register({ name: 'messages', schema }));

  test('delivers every form of message into the lake, a repeated one twice', async () => {
    const document = { value: line.toString('base64'), encoding: 'BASE64', characterSet: 'UTF-8' };
    const answers = [
      await send('v2', { messageId: 'm' }),
      await send('v3', { messageId: 'm', encoding: 'DEFLATE', batchId: 'load', batchSequence: 1 }, deflateSync(line)),
      await lake.request(`${IMS}/v2/message`, {
        method: 'POST',
        headers: json,
        body: JSON.stringify({ ...routing, document }),
      }),
    ];
    expect(answers.map(({ status }) => status)).toEqual([201, 202, 201]);
    const suffixed = expect.stringMatching(/^m:-ION-:[\da-f]{32}$/);
    expect(await lake.objects('messages')).toMatchObject([
      { dl_message_id: suffixed },
      { dl_message_id: suffixed, dl_batch_id: 'load' },
      {},
    ]);
    expect(await lake.query('SELECT id FROM messages')).toEqual([{ id: 1 }, { id: 1 }, { id: 1 }]);
  });

  test('refuses what ION would', async () => {
    expect(await outcome(send('v3', { documentName: undefined }))).toBe('400 documentName: is missing');
    expect(await outcome(send('v3', { documentName: 'unknown' }))).toMatch(/^412 /);
    expect(await outcome(send('v3', {}, randomBytes(5_000_001)))).toMatch(/^413 /);
    expect(await outcome(send('v3', { encoding: 'DEFLATE' }, deflateSync(Buffer.alloc(5_000_001))))).toMatch(/^413 /);
    expect(await outcome(send('v3', {}, line, { 'x-tenantid': 'OTHER' }))).toMatch(/^403 /);
    expect(await outcome(lake.request(`${IMS}/v3/multipartMessage`, { method: 'POST', body: 'text' }))).toMatch(
      /^415 /,
    );
  });
});
