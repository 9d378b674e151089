import { X509Certificate } from 'node:crypto';
import { pipeline, type Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { rootCertificates } from 'node:tls';
import { createUnzip } from 'node:zlib';
import { Agent, type Dispatcher, type FormData, Pool, ProxyAgent, request } from 'undici';
import type { z } from 'zod';
import type { HttpTransport } from '../../../crds/index.js';
import type { Resolver } from '../../model/context.js';
import { Stalled, Transient } from '../../model/errors.js';
import { fleeting } from '../../model/release.js';
import { abortable } from '../../model/waiting.js';
import { badReply, type Headers, transportError, validUrl } from './faults.js';
import { sharedBy } from './shared.js';

export const CONNECT_MS = 10_000;
/** How long to wait for a peer's next bytes. Time in which we do not read does not count. */
const SILENCE_MS = 30_000;

/** For a body that is read whole, however steadily it trickles in. */
const LONGEST_BODY_MS = 300_000;
/** More HTML than this is taken for a web page unseen. */
const PAGE_BYTES = 100_000;

export interface Request {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE' | 'HEAD';
  headers?: Record<string, string>;
  body?: string | Buffer | FormData;
  signal: AbortSignal;
}

const networks = sharedBy<Network>();

/** Sends requests, with an optional proxy and an optional private certificate authority. */
export class Network {
  readonly ca?: string[];
  private readonly dispatcher: Dispatcher;

  private constructor(
    privateCa: string | undefined,
    readonly proxyUrl: string | undefined,
  ) {
    // The public authorities stay: one connection may span an on-premises server and the cloud.
    this.ca = privateCa === undefined ? undefined : [...rootCertificates, certificatesOf(privateCa)];
    const tls = { ca: this.ca, timeout: CONNECT_MS };
    const deadlines = { headersTimeout: SILENCE_MS, bodyTimeout: SILENCE_MS };
    const clientFactory = (proxy: URL, options: object): Pool => new Pool(proxy, { ...options, ...deadlines });
    this.dispatcher = proxyUrl
      ? new ProxyAgent({ uri: proxyUrl, requestTls: tls, proxyTls: tls, clientFactory, ...deadlines })
      : new Agent({ connect: tls, ...deadlines });
  }

  /** Connections with the same settings share their sockets. */
  static of({ caSecretRef, proxyUrl }: HttpTransport, resolver: Resolver): Network {
    const ca = caSecretRef && resolver.secret(caSecretRef).trim();
    return networks([ca, proxyUrl], () => new Network(ca, proxyUrl && validUrl(proxyUrl, 'proxyUrl')));
  }

  /** Names a service in messages. */
  peer(service: string, url: string): string {
    return `${service} at ${new URL(url).host}${this.proxyUrl ? ` (through the proxy ${new URL(this.proxyUrl).host})` : ''}`;
  }

  async request(url: string, peer: string, options: Request): Promise<Reply> {
    try {
      // While it connects, undici does not heed the signal.
      const response = await abortable(request(url, { ...options, dispatcher: this.dispatcher }), options.signal);
      return new Reply(response, url, peer, options.signal);
    } catch (error) {
      options.signal.throwIfAborted();
      throw transportError(error, peer);
    }
  }
}

function certificatesOf(pem: string): string {
  try {
    new X509Certificate(pem);
    return pem;
  } catch {
    throw new Stalled('InvalidCa', 'caSecretRef holds no certificate. Put the CA there in PEM form.');
  }
}

/** Read or discard every reply, or its socket stays in use. */
export class Reply {
  readonly status: number;
  readonly headers: Headers;
  private readonly body: Dispatcher.ResponseData['body'];

  constructor(
    response: Dispatcher.ResponseData,
    readonly url: string,
    private readonly peer: string,
    private readonly signal: AbortSignal,
  ) {
    this.status = response.statusCode;
    this.headers = response.headers;
    // A fault that comes before the first read is thrown by that read.
    this.body = response.body.on('error', () => {});
  }

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  private get isCompressed(): boolean {
    return /deflate|gzip/i.test(String(this.headers['content-encoding']));
  }

  async *chunks(): AsyncGenerator<Buffer> {
    // Each chunk is a trip to another thread, so a large body gets large ones.
    const chunkSize = Number(this.headers['content-length']) < 1 << 16 ? 1 << 16 : 1 << 19;
    const bytes: Readable = this.isCompressed ? pipeline(this.body, createUnzip({ chunkSize }), () => {}) : this.body;
    try {
      yield* bytes;
    } catch (error) {
      this.signal.throwIfAborted();
      throw transportError(error, this.peer);
    }
  }

  /** As `chunks`, but each may be freed as soon as the next is asked for. */
  fleetingChunks(): AsyncGenerator<Buffer> {
    return this.isCompressed ? fleeting(this.chunks()) : this.chunks();
  }

  /** The body, or undefined as soon as it turns out larger than this once decompressed. */
  async bytes(most: number): Promise<Buffer | undefined> {
    const chunks: Buffer[] = [];
    const deadline = performance.now() + LONGEST_BODY_MS;
    let size = 0;
    for await (const chunk of this.chunks()) {
      if (performance.now() > deadline)
        throw new Transient('Timeout', `${this.peer} did not finish its answer in time.`);
      if ((size += chunk.length) > most) return undefined;
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  /** Throws if a successful reply is a web page: a sign-in page or a proxy's notice also comes with 200. */
  async accept(): Promise<void> {
    const isPage =
      /html/i.test(String(this.headers['content-type'])) && /^\s*</.test(String((await this.bytes(PAGE_BYTES)) ?? '<'));
    if (isPage) throw new Stalled('WrongUrl', `${this.peer} answered with a web page. Check its URL.`);
    await this.discard();
  }

  text(): Promise<string> {
    return text(this.chunks());
  }

  async json<T>(shape: z.ZodType<T>, parse: (text: string) => unknown = JSON.parse): Promise<T> {
    const body = await this.text();
    try {
      return shape.parse(parse(body));
    } catch {
      throw badReply(this.peer);
    }
  }

  async discard(): Promise<void> {
    await this.body.dump().catch(() => {});
  }
}
