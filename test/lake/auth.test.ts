import { createHmac } from 'node:crypto';
import OAuth from 'oauth-1.0a';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { formOf, startTestLake, type TestLake } from '../support/lake.js';

const oauth1 = { consumerKey: 'key with spaces', secretKey: "s&cret (it's)" };
let lake: TestLake;

beforeAll(async () => {
  lake = await startTestLake({ oauth1, tokenLifetimeMs: 60_000 });
});
afterAll(() => lake.close());
afterEach(() => void vi.useRealTimers());

describe('OAuth 2.0', () => {
  async function post(suffix: string, form: Record<string, string>, headers = {}) {
    const { pu, ci, cs, saak, sask } = lake.ionapi;
    const body = new URLSearchParams({
      grant_type: 'password',
      client_id: ci,
      client_secret: cs,
      username: saak,
      password: sask,
      ...form,
    });
    const response = await fetch(pu + suffix, { method: 'POST', body, headers });
    return { status: response.status, ...(await response.json()) };
  }
  const grant = (form = {}, headers = {}) => post(lake.ionapi.ot, form, headers);
  const statusWith = async (token: string) =>
    (
      await fetch(`${lake.url}/local_dev/DATAFABRIC/datalake/v2/ping`, {
        headers: { authorization: `Bearer ${token}` },
      })
    ).status;

  test('wrong credentials get no token', async () => {
    expect(await grant({ client_secret: 'wrong' })).toMatchObject({ status: 401, error: 'invalid_client' });
    expect(await grant({ password: 'wrong' })).toMatchObject({ status: 400, error: 'invalid_grant' });
    expect(await grant({ grant_type: 'refresh_token' })).toMatchObject({ status: 400, error: 'invalid_grant' });
    expect(await grant({ grant_type: 'implicit' })).toMatchObject({ status: 400, error: 'unsupported_grant_type' });
  });

  test('a token works until it expires or is revoked, and can be refreshed', async () => {
    const basic = { authorization: `Basic ${btoa(`${lake.ionapi.ci}:${lake.ionapi.cs}`)}` };
    const { access_token, refresh_token, expires_in } = await grant({ client_secret: '' }, basic);
    expect([expires_in, await statusWith(access_token), await statusWith(refresh_token)]).toEqual([60, 200, 401]);
    vi.setSystemTime(Date.now() + 60_000);
    expect(await statusWith(access_token)).toBe(401);
    const renewed = (await grant({ grant_type: 'refresh_token', refresh_token })).access_token;
    expect(await statusWith(renewed)).toBe(200);
    await post(lake.ionapi.or, { token: renewed });
    expect(await statusWith(renewed)).toBe(401);
  });
});

test.each([
  '/page/overview',
  '/page/results/1/csv',
  '/datacatalog/v1/object/list',
  '/api/ion/messaging/service/ping',
  '/LOCAL_DEV/IONSERVICES/datacatalog/v1/object/list',
  '/LOCAL_DEV/IONSERVICES/api/ion/messaging/service/ping',
  '/LOCAL_DEV/IONSERVICES/datalakeapi/v1/payloads/list',
  '/LOCAL_DEV/DATAFABRIC/datacatalog/v1/object/list',
  '/LOCAL_DEV/DATAFABRIC/ingestion/v1/ping',
  '/LOCAL_DEV/DATAFABRIC/datalake/v2/dataobjects',
  '/LOCAL_DEV/DATAFABRIC/compass/v2/jobs/1/result',
])('%s needs credentials', async (path) => {
  for (const headers of [{}, { authorization: `Basic ${btoa(`${lake.ionapi.saak}:wrong`)}` }]) {
    const response = await fetch(lake.url + path, { headers });
    expect([response.status, await response.json()]).toEqual([401, { error: expect.any(String) }]);
  }
});

describe('OAuth 1.0a', () => {
  function signed(method: string, path: string, { hash = 'sha256', secret = oauth1.secretKey } = {}) {
    const signer = new OAuth({
      consumer: { key: oauth1.consumerKey, secret },
      signature_method: `HMAC-${hash.toUpperCase()}`,
      hash_function: (text, key) => createHmac(hash, key).update(text).digest('base64'),
    });
    return { ...signer.toHeader(signer.authorize({ method, url: lake.url + path })) };
  }
  const LIST = '/datacatalog/v1/object/list?name=a%20b%2A&name-2=%C3%A9';
  const statusWith = async (headers: Record<string, string>, path = LIST) =>
    (await fetch(lake.url + path, { headers })).status;

  test.each(['sha1', 'sha256'])('a %s signature is good for one request', async (hash) => {
    const headers = signed('GET', LIST, { hash });
    expect([await statusWith(headers), await statusWith(headers)]).toEqual([200, 401]);
  });

  test('a wrong secret, method, URL or time is refused, and so is a bearer token', async () => {
    expect(await statusWith(signed('GET', LIST, { secret: 'wrong' }))).toBe(401);
    expect(await statusWith(signed('POST', LIST))).toBe(401);
    expect(await statusWith(signed('GET', LIST), `${LIST}&type=JSON`)).toBe(401);
    expect(await statusWith({ authorization: `Bearer ${await lake.token()}` })).toBe(401);
    const old = signed('GET', LIST);
    vi.setSystemTime(Date.now() + 6 * 60_000);
    expect(await statusWith(old)).toBe(401);
  });

  test('the on-premises Catalog and IMS lead into the same lake', async () => {
    const post = async (path: string, body: string | FormData, headers = {}) =>
      (await fetch(lake.url + path, { method: 'POST', body, headers: { ...signed('POST', path), ...headers } })).status;
    const definition = JSON.stringify({ name: 'local', schema: { properties: { id: { type: 'integer' } } } });
    expect(await post('/datacatalog/v1/document/json', definition, { 'content-type': 'application/json' })).toBe(200);

    const routing = { documentName: 'local', fromLogicalId: 'lid://infor.ims.shop', toLogicalId: 'lid://default' };
    const message = formOf({
      ParameterRequest: JSON.stringify({ ...routing, encoding: 'NONE', characterSet: 'UTF-8' }),
      MessagePayload: '{"id":7}',
    });
    const IMS = '/api/ion/messaging/service/v3/multipartMessage';
    expect([await post(IMS, message), await post(IMS, message, { 'x-tenantid': 'local_dev' })]).toEqual([400, 202]);
    expect(await lake.query('SELECT * FROM local')).toEqual([{ id: 7 }]);
  });
});
