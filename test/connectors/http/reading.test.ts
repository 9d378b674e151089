import { createServer } from 'node:https';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { Cursor } from '../../../runtime/connectors/http/source/cursor.js';
import { tableOf } from '../../../runtime/connectors/http/source/records.js';
import type { ValueRows } from '../../../runtime/model/source.js';
import { selfSigned } from '../../support/certificates.js';
import { contextOf, openSource } from '../../support/context.js';
import { listenForTest, startTunnel } from '../../support/gateway.js';
import { inforConnection } from '../../support/infor.js';
import { connection, scratchDirectory, secret } from '../../support/sluice.js';
import { type Answer, application, type Asked, listFlow, type Script, scripted } from './support.js';

const ref = (key: string) => ({ name: 'keys', key });
const keys = secret('keys', { user: 'ann', password: 'p@ss word' });

/** Reads the list whole, and gives its rows by column. */
async function read(manifests: object[]) {
  const context = contextOf(manifests);
  const source = await openSource(context);
  const table = tableOf(context.flow.spec.source.http!.objects[0]!, 'server');
  const rows: Record<string, string | null>[] = [];
  for await (const step of source.loader!.read(table, {}, new AbortController().signal)) {
    const { table: shape, rows: cells } = step.rows as ValueRows;
    rows.push(...cells.map((row) => Object.fromEntries(shape.columns.map(({ name }, at) => [name, row[at]!]))));
  }
  return rows;
}

async function readFrom(script: Script, list: object = {}, http: object = {}, source: object = {}) {
  const { url } = await application(script);
  return read([keys, connection('app', { http: { url, ...http } }), listFlow(list, source)]);
}

/** Five records in pages of two. `wrap` is told where the next page begins, if there is one. */
function paged(from: (asked: Asked) => number, wrap: (records: object[], next?: number) => Answer): Script {
  return (asked) => {
    const at = from(asked);
    const records = [1, 2, 3, 4, 5].slice(at, at + 2).map((id) => ({ id }));
    return wrap(records, at + 2 < 5 ? at + 2 : undefined);
  };
}

const at = ({ query }: Asked) => Number(query.get('at'));

test.each<[string, object, Script]>([
  [
    'Link headers',
    {},
    paged(at, (body, next) => ({
      body,
      headers: { link: `<?at=0>; rel="first"${next ? `, <?at=${next}&a=1,2>; rel="next"` : ''}` },
    })),
  ],
  [
    'OData 4 links',
    {},
    paged(at, (value, next) => ({ body: { value, '@odata.nextLink': next && `contacts?at=${next}` } })),
  ],
  [
    'OData 2 links',
    {},
    paged(at, (results, next) => ({ body: { d: { results, __next: next && `/contacts?at=${next}` } } })),
  ],
  [
    'links that name an inner host',
    { ownLinks: true },
    paged(at, (value, next) => ({ body: { value, '@odata.nextLink': next && `http://127.0.0.1:1/x?at=${next}` } })),
  ],
  [
    'a next URL',
    { records: 'data.items', paging: { next: 'links.next' } },
    paged(at, (items, next) => ({ body: { data: { items }, links: { next: next ? `?at=${next}` : null } } })),
  ],
  [
    'a token',
    { records: 'items', paging: { token: { field: 'more', parameter: 'at' } } },
    paged(
      ({ query }) => Number(query.get('at')?.replace('+/&', '') ?? 0),
      (items, next) => ({ body: { items, more: next ? `+/&${next}` : '' } }),
    ),
  ],
  [
    'an offset, with pages shorter than asked for',
    { path: '/contacts?limit=100', paging: { offset: 'at' } },
    paged(at, (body) => ({ body })),
  ],
  [
    'page numbers',
    { paging: { page: 'page' } },
    paged(
      ({ query }) => 2 * Number(query.get('page')) - 2,
      (body) => ({ body }),
    ),
  ],
])('every page is read by %s', async (_, list, script) => {
  expect((await readFrom(script, list)).map(({ id }) => id).join()).toBe('1,2,3,4,5');
});

test.each<[string, object, Answer, string]>([
  ['a sign-in page', {}, { body: '<html>Sign in</html>' }, 'NotJson'],
  ['an error beside an empty list', {}, { body: { value: [], error: { code: 'PRIVATE' } } }, 'ErrorReply'],
  ['an object without the list', { records: 'items' }, { body: { message: 'PRIVATE' } }, 'NoRecords'],
  ['a reply that is cut short', {}, { body: '[{"id":"PRIVATE"' }, 'BadReply'],
  ['no content', {}, { status: 204 }, 'BadReply'],
  ['a first page that is not all', {}, { body: [{ id: 1 }], headers: { 'x-total-count': '2' } }, 'PagingNeeded'],
  [
    'a first page that tells of more',
    { records: 'data' },
    { body: { data: [{ id: 1 }], has_more: true } },
    'PagingNeeded',
  ],
  [
    'a first page with a nested link',
    { records: 'data' },
    { body: { data: [{ id: 1 }], links: { next: '?page=2' } } },
    'PagingNeeded',
  ],
  [
    'a first page with a nested total',
    { records: 'data' },
    { body: { data: [{ id: 1 }], meta: { total_count: 2 } } },
    'PagingNeeded',
  ],
  ['a server that ignores the offset', { paging: { offset: 'skip' } }, { body: [{ id: 1 }] }, 'PagingIgnored'],
  ['a link in a circle', {}, { body: [], headers: { link: '</contacts>; rel=next' } }, 'PagingIgnored'],
  ['several pages without a key', { key: [], paging: { page: 'page' } }, { body: [{ id: 1 }] }, 'NoUsableKey'],
  [
    'a reply that unpacks to more than the limit',
    {},
    { body: gzipSync(`[${' '.repeat(17 << 20)}]`), headers: { 'content-encoding': 'gzip' } },
    'ReplyTooLarge',
  ],
])('%s is no complete read', async (_, list, answer, reason) => {
  await expect(readFrom(() => answer, list)).rejects.toMatchObject({
    reason,
    message: expect.not.stringContaining('PRIVATE'),
  });
});

test('numbers keep their digits, and declared columns get their types', async () => {
  const body = `\ufeff[{"id": 9007199254740993, "total": 12.50, "at": "2026-01-02T03:04:05+01:00", "@odata.etag": "1",
    "lines": [\n {"price": 0.10}\n ], "count": "many"}]`;
  const columns = [
    { name: 'at', type: 'instant' },
    { name: 'count', type: 'integer' },
  ];
  expect(await readFrom(() => ({ body }), { columns })).toEqual([
    { id: '9007199254740993', total: '12.50', at: '2026-01-02T02:04:05', lines: '[{"price": 0.10}]', count: 'many' },
  ]);
});

test('credentials follow a redirect within their origin, and go to no other', async () => {
  const other = await application(() => ({ body: [] }));
  const signedIn = { tokenSecretRef: ref('user') };
  const moved: Script = ({ target, headers }) =>
    target === '/contacts'
      ? { status: 302, headers: { location: '/moved' } }
      : { body: [{ id: headers.authorization }] };
  expect(await readFrom(moved, {}, signedIn)).toEqual([{ id: '"Bearer ann"' }]);
  for (const answer of [
    { status: 307, headers: { location: other.url } },
    { body: { value: [], '@odata.nextLink': other.url } },
  ])
    await expect(readFrom(() => answer, {}, signedIn)).rejects.toMatchObject({ reason: 'OtherOrigin' });
  expect(other.asked).toEqual([]);
});

test.each([
  [
    { basic: { userSecretRef: ref('user'), passwordSecretRef: ref('password') } },
    'authorization',
    `Basic ${btoa('ann:p@ss word')}`,
  ],
  [{ header: { name: 'X-Api-Key', valueSecretRef: ref('password') } }, 'x-api-key', 'p@ss word'],
])('it signs in with %j', async (http, header, value) => {
  expect(await readFrom(({ headers }) => ({ body: [{ id: headers[header] }] }), {}, http)).toEqual([
    { id: `"${value}"` },
  ]);
});

test.each(['the form', 'a header'])(
  'OAuth 2.0 takes its secret in %s, and renews a token that is refused',
  async (where) => {
    let issued = 0;
    const { url: tokenUrl } = await application(({ body, headers }) => {
      const form = new URLSearchParams(body);
      const isKnown =
        where === 'the form'
          ? form.get('client_secret') === 'p@ss word'
          : headers.authorization === `Basic ${btoa('ann:p%40ss%20word')}`;
      return isKnown && form.get('scope') === 'read'
        ? { body: { access_token: `token-${++issued}` } }
        : { status: 401 };
    });
    const oauth2 = { tokenUrl, clientIdSecretRef: ref('user'), clientSecretSecretRef: ref('password'), scope: 'read' };
    const script: Script = ({ headers }) =>
      headers.authorization === 'Bearer token-2' ? { body: [{ id: 1 }] } : { status: 401 };
    expect(await readFrom(script, {}, { oauth2 })).toHaveLength(1);
  },
);

test('a private CA is trusted through a proxy', async () => {
  const { key, crt } = await selfSigned(scratchDirectory(), 'app');
  const port = await listenForTest(
    createServer(
      { key, cert: crt },
      scripted(() => ({ body: [{ id: 1 }] })),
    ),
  );
  const proxy = await startTunnel(port);
  const http = { url: `https://localhost:${port}`, proxyUrl: proxy.url };
  await expect(read([connection('app', { http }), listFlow({})])).rejects.toMatchObject({ reason: 'TlsFailed' });
  const trusting = connection('app', { http: { ...http, caSecretRef: { name: 'ca', key: 'crt' } } });
  expect(await read([secret('ca', { crt }), trusting, listFlow({})])).toHaveLength(1);
  expect(proxy.asked).toContain(`localhost:${port}`);
});

test("an infor connection leads to the APIs behind its tenant's gateway", async () => {
  const { url } = await application(({ target, headers }) =>
    target === '/token'
      ? { body: { access_token: 'infor' } }
      : { body: [{ id: `${target} ${headers.authorization}` }] },
  );
  const ionapi = JSON.stringify({ ti: 'ACME', ci: 'id', cs: 'secret', iu: url, pu: url, ot: 'token' });
  expect(await read([...inforConnection('app', ionapi), listFlow({ path: '/LN/odata/Items' })])).toEqual([
    { id: '"/ACME/LN/odata/Items Bearer infor"' },
  ]);
});

test('a page is asked for again after a passing fault, and no sooner than Retry-After', async () => {
  const answers: Answer[] = [
    { status: 502 },
    { body: '[{' },
    { status: 429, headers: { 'retry-after': '1' } },
    { body: [{ id: 1 }] },
  ];
  const { url, asked } = await application(() => answers.shift()!);
  expect(await read([connection('app', { http: { url } }), listFlow({})])).toHaveLength(1);
  expect(asked[3]!.at - asked[2]!.at).toBeGreaterThanOrEqual(1000);
});

test('no more calls are made than requestsPerMinute', async () => {
  const { url, asked } = await application(paged(at, (body) => ({ body })));
  const context = contextOf([
    connection('app', { http: { url, requestsPerMinute: 2 } }),
    listFlow({ paging: { offset: 'at' } }),
  ]);
  const stop = new AbortController();
  const steps = (await openSource(context)).loader!.read(
    tableOf(context.flow.spec.source.http!.objects[0]!, ''),
    {},
    stop.signal,
  );
  const pages = steps[Symbol.asyncIterator]();
  await pages.next();
  await pages.next();
  setTimeout(() => stop.abort(new Error('still waiting')), 200);
  await expect(pages.next()).rejects.toThrow('still waiting');
  expect(asked).toHaveLength(2);
});

test.each([
  ['"2026-01-02T03:04:05.678Z"', '2026-01-02T02:04:0'],
  ['"2026-01-02 00:30:05.5+05:30"', '2026-01-01 23:30:0'],
  ['"2026-01-02"', '2026-01-01'],
  ['"2999-01-01T00:00:00Z"', '2026-05-31T2'],
  ['1767323045', '176731944'],
  ['1767323045678', '176731944'],
  ['5000', '1400'],
])('after %s, the cursor begins an overlap earlier, in the same form', (json, start) => {
  const cursor = new Cursor({ field: 'meta.at', overlap: '1h' });
  for (const value of ['null', json]) cursor.see(new Map([['meta', `{"at":${value}}`]]));
  const { text } = cursor.next(undefined, Date.parse('2026-06-01T00:00:00Z'))!;
  expect([text.slice(0, start.length), text.replace(/\d/g, '0')]).toEqual([
    start,
    json.replaceAll('"', '').replace(/\d/g, '0'),
  ]);
});
