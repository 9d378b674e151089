import type { ConnectionSpec } from '../../../crds/index.js';
import { type HttpClient, httpClientOf } from '../../kit/http/client.js';
import type { Use } from '../../model/connector.js';
import type { Resolver } from '../../model/context.js';

/** An application need serve nothing at its root, so these show no more than that it is there. */
const ANY_ROOT = [301, 302, 303, 307, 308, 400, 403, 404, 405, 406, 410, 415, 422, 500, 501];

export function clientOf({ http }: ConnectionSpec, resolver: Resolver): HttpClient {
  return httpClientOf('the application', http!, resolver);
}

export async function check(spec: ConnectionSpec, resolver: Resolver, signal: AbortSignal, use?: Use): Promise<void> {
  const client = clientOf(spec, resolver);
  if (!use?.isRoutine) client.endpoint.credentials?.tryAgain?.();
  await (await client.request(client.endpoint.url, { method: 'HEAD', expect: ANY_ROOT, signal })).discard();
}
