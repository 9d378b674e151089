import { z } from 'zod';
import type { ConnectionSpec } from '../../../../crds/index.js';
import { type HttpClient, httpClientOf } from '../../../kit/http/client.js';
import { badReply } from '../../../kit/http/faults.js';
import type { Resolver } from '../../../model/context.js';
import { Stalled } from '../../../model/errors.js';
import { jsonOf, parseJson } from '../format/metadata.js';
import type { Signer } from './sigv4.js';

export type CatalogSpec = NonNullable<ConnectionSpec['icebergCatalog']>;

export interface Call {
  /** Makes it a POST. */
  body?: object;
  /** Statuses outside 2xx that the caller reads itself. */
  expect?: number[];
  signal: AbortSignal;
}

const MOST_REPLY_BYTES = 256 * 2 ** 20;
const BAD_REQUEST = 400;

const settings = z.object({ prefix: z.string().optional() }).optional();
const config = z.object({ defaults: settings, overrides: settings });
const refusal = z.object({ error: z.object({ message: z.string() }) });

/** Calls an Iceberg REST catalog. It dials nothing until the first call. */
export class RestClient {
  readonly peer: string;
  private readonly http: HttpClient;
  private signer?: Promise<Signer>;
  private prefix?: string;

  constructor(
    private readonly spec: CatalogSpec,
    private readonly resolver: Resolver,
  ) {
    this.http = httpClientOf('the Iceberg catalog', spec, resolver);
    this.peer = this.http.peer;
  }

  /** `path` lies below the prefix that the catalog gives for the warehouse. */
  async call(path: string, call: Call): Promise<{ status: number; json: unknown }> {
    this.prefix ??= await this.findPrefix(call.signal);
    return this.send(`${this.prefix}${path}`, call);
  }

  async findPrefix(signal: AbortSignal): Promise<string> {
    const { warehouse } = this.spec;
    const { json } = await this.send(warehouse ? `config?warehouse=${encodeURIComponent(warehouse)}` : 'config', {
      signal,
    });
    const { data } = config.safeParse(json);
    if (!data) throw badReply(this.peer);
    const prefix = data.overrides?.prefix ?? data.defaults?.prefix;
    return prefix ? `${prefix}/` : '';
  }

  private async send(path: string, { body, expect = [], signal }: Call): ReturnType<RestClient['call']> {
    const url = `${this.spec.url.replace(/(\/v1)?\/*$/, '')}/v1/${path}`;
    const request = { method: body ? ('POST' as const) : ('GET' as const), body: body && jsonOf(body) };
    const { sigv4 } = this.spec;
    if (sigv4) this.signer ??= import('./sigv4.js').then(({ signerOf }) => signerOf(sigv4, this.resolver, this.peer));
    const headers = {
      ...(body && { 'content-type': 'application/json' }),
      ...(await (
        await this.signer
      )?.(url, request)),
    };
    const reply = await this.http.request(url, { ...request, headers, expect: [...expect, BAD_REQUEST], signal });
    const text = (await reply.bytes(MOST_REPLY_BYTES))?.toString();
    let json: unknown;
    try {
      json = parseJson(text!);
    } catch {
      if (reply.ok) throw badReply(this.peer);
    }
    if (reply.status !== BAD_REQUEST) return { status: reply.status, json };
    // A request holds names and paths, but no row, so the answer can be shown.
    const cause = refusal.safeParse(json).data?.error.message.slice(0, 300) ?? 'It gives no cause.';
    throw new Stalled('RequestRefused', `${this.peer} refused a request: ${cause}`);
  }
}

export async function check(spec: CatalogSpec, resolver: Resolver, signal: AbortSignal): Promise<void> {
  await new RestClient(spec, resolver).call('namespaces?pageSize=1', { signal });
}
