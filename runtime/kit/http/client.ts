import type { HttpAccess } from '../../../crds/index.js';
import type { Allowance, Meter } from '../../model/allowance.js';
import type { Resolver } from '../../model/context.js';
import { type SluiceError, Stalled, Throttled, Transient } from '../../model/errors.js';
import { backoff, sleep } from '../../model/waiting.js';
import { type Credentials, credentialsOf } from './credentials.js';
import { type Headers, statusError, validUrl } from './faults.js';
import { Gate, type Rate, UNLIMITED } from './gate.js';
import { Network, type Reply, type Request } from './network.js';
import { sharedBy } from './shared.js';

export interface Endpoint {
  /** For messages, such as `the Data Catalog`. */
  name: string;
  /** Calls may go to any URL of this one's origin, and to no other. */
  url: string;
  network: Network;
  credentials?: Credentials;
  /** Sent with every call. */
  headers?: Record<string, string>;
  /** Whose quota the calls use, where a host has several. */
  tenant?: string;
  /** For calls that name no rate of their own. */
  rate?: Rate;
  /** Where a tenant's calls are rationed. `peak` is one more gate, which all its services share. */
  ration?: { meter: Meter; allowance: Allowance; service: string; peak: Gate };
}

export interface Call extends Request {
  /** Calls with the same rate count together. */
  rate?: Rate;
  /** Statuses outside 2xx that the caller reads itself. */
  expect?: number[];
  /** It fetches what is known to be new, so it is no routine call. */
  bringsRows?: boolean;
}

const MOST_REDIRECTS = 5;
const ATTEMPTS = 4;
/** Being asked to slow down is no fault, so it takes longer to count as one. */
const THROTTLED_ATTEMPTS = 30;

const gates = sharedBy<Gate>();

/** Authenticates the calls to one server, keeps them within its quota, and classifies what goes wrong. */
export class HttpClient<Where extends Endpoint = Endpoint> {
  readonly peer: string;

  constructor(readonly endpoint: Where) {
    this.peer = endpoint.network.peer(endpoint.name, endpoint.url);
  }

  gate(rate: Rate = this.endpoint.rate ?? UNLIMITED): Gate {
    const { name, url, tenant } = this.endpoint;
    return gates([name, new URL(url).host, tenant?.toLowerCase(), rate], () => new Gate(rate));
  }

  /** Classifies a refusal. One that asks for a pause also holds back every other flow that shares the quota. */
  refusal(status: number, headers: Headers, rate?: Rate): SluiceError {
    const error = statusError(this.peer, status, headers);
    if (error instanceof Throttled) this.gate(rate).pause(error.retryAfterMs);
    return error;
  }

  /** One call, made once more with a new token after a 401. It follows no redirect. */
  async request(url: string, { rate, expect = [], bringsRows, ...request }: Call): Promise<Reply> {
    const { credentials, network } = this.endpoint;
    this.confine(url);
    await this.turn(request.signal);
    for (let first = true; ; first = false) {
      const leave = await this.gate(rate).enter(request.signal);
      try {
        const headers: Record<string, string> = {
          accept: 'application/json',
          ...this.endpoint.headers,
          ...request.headers,
        };
        const authorization = await credentials?.authorization(request.method ?? 'GET', url, request.signal);
        if (authorization !== undefined) headers[credentials!.header ?? 'authorization'] = authorization;
        const reply = await this.counted(
          () => network.request(url, this.peer, { ...request, headers }),
          request.signal,
          bringsRows,
        );
        if (reply.ok || expect.includes(reply.status)) return reply;
        const error = this.refusal(reply.status, reply.headers, rate);
        await reply.discard();
        if (!(reply.status === 401 && credentials?.forget(authorization!, !first))) throw error;
      } finally {
        leave();
      }
    }
  }

  /** Waits until the allowance has room, if this client makes only routine calls. */
  async turn(signal: AbortSignal): Promise<void> {
    const { ration } = this.endpoint;
    await ration?.meter.turn(ration.allowance, signal);
  }

  /** Makes a call as one of the tenant's. */
  counted<T>(call: () => Promise<T>, signal: AbortSignal, bringsRows?: boolean): Promise<T> {
    const { ration } = this.endpoint;
    if (!ration) return call();
    return ration.peak.pass(signal, () => {
      ration.meter.count(ration.allowance, ration.service, bringsRows);
      return call();
    });
  }

  /** As `request`, following redirects within the origin. A write follows only those that keep its method and body. */
  async follow(url: string, call: Call): Promise<Reply> {
    const redirects = (call.method ?? 'GET') === 'GET' ? [301, 302, 303, 307, 308] : [307, 308];
    for (let hops = 0, next = url; hops <= MOST_REDIRECTS; hops++) {
      const reply = await this.request(next, { ...call, expect: [...(call.expect ?? []), ...redirects] });
      if (!redirects.includes(reply.status)) return reply;
      await reply.discard();
      next = URL.parse(String(reply.headers.location ?? ''), next)?.href ?? next;
    }
    throw new Stalled('WrongUrl', `${this.peer} redirects more than ${MOST_REDIRECTS} times. Check its URL.`);
  }

  private confine(url: string): void {
    const { origin } = new URL(url);
    if (origin === new URL(this.endpoint.url).origin) return;
    throw new Stalled(
      'OtherOrigin',
      `${this.peer} leads on to ${origin}, by a link or a redirect. Its credentials go to no other origin, so Sluice ` +
        "stops there. Check the credentials, and that the connection's URL is the one that the server gives for itself.",
    );
  }
}

/** The client for a connection's fields. It dials nothing, and throws `Stalled` if they fall short. */
export function httpClientOf(name: string, spec: HttpAccess, resolver: Resolver): HttpClient {
  const { url, headers, requestsPerMinute } = spec;
  const network = Network.of(spec, resolver);
  const { username, password } = new URL(validUrl(url, 'url'));
  if (username || password)
    throw new Stalled('WrongUrl', 'url holds a user name or password. Move them to a Secret, and set basic.');
  return new HttpClient({
    name,
    url,
    network,
    credentials: credentialsOf(spec, resolver, network),
    headers: inLowerCase(headers),
    rate: requestsPerMinute === undefined ? undefined : { calls: requestsPerMinute, perMs: 60_000 },
  });
}

/** Does work again after a fault that may pass. It must be safe to repeat. The client's gate sees to any `Retry-After`. */
export async function insisting<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (let [failures, pauses] = [0, 0]; ;) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof Transient)) throw error;
      if (error instanceof Throttled ? ++pauses === THROTTLED_ATTEMPTS : ++failures === ATTEMPTS) throw error;
      await sleep(backoff(failures + pauses, 2000, 100), signal);
    }
  }
}

/** Header names ignore case, so one spelling lets the later of two replace the earlier. */
export function inLowerCase(headers: Record<string, string> = {}): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
}
