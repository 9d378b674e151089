import { HttpsProxyAgent } from 'https-proxy-agent';
import { WebSocket } from 'ws';
import { Transient } from '../../../model/errors.js';
import { abortable } from '../../../model/waiting.js';
import { transportError } from '../../../kit/http/faults.js';
import { CONNECT_MS } from '../../../kit/http/network.js';
import { STREAMING } from './protocol.js';
import type { Service } from './service.js';

const PING_MS = 5000;
const SILENT_PINGS = 4;

/** A WebSocket that notices a peer gone quiet. */
export class StreamSocket {
  private readonly closing = new AbortController();
  /** Aborted, with a classified error, once the socket is of no more use. */
  readonly closed: AbortSignal = this.closing.signal;
  onAnswer?: (text: string) => void;

  /** Connects with a valid token, and once more with a new one after a 401. */
  static async open(service: Service, signal: AbortSignal, retry = true): Promise<StreamSocket> {
    const { url, credentials } = service.endpoint;
    await service.turn(signal);
    const authorization = await credentials.authorization('GET', url, signal);
    const connect = async (): Promise<StreamSocket> =>
      new StreamSocket(service, authorization, dial(service, authorization));
    const socket: StreamSocket = await service.counted(connect, signal);
    let unauthorized = false;
    socket.ws.once('unexpected-response', (_request, { statusCode = 0, headers }) => {
      unauthorized = statusCode === 401 && credentials.forget(authorization, !retry);
      socket.close(service.refusal(statusCode, headers, STREAMING.rate));
    });
    try {
      await abortable(socket.opened(), signal);
      return socket;
    } catch (error) {
      socket.close();
      if (unauthorized) return StreamSocket.open(service, signal, false);
      throw error;
    }
  }

  private constructor(
    private readonly service: Service,
    readonly authorization: string,
    private readonly ws: WebSocket,
  ) {
    ws.on('error', (error) => this.close(transportError(error, service.peer)));
    ws.on('close', (code) => this.close(new Transient('ConnectionLost', `${service.peer} hung up (${code}).`)));
    ws.on('message', (data: Buffer) => this.onAnswer?.(data.toString()));
    ws.once('open', () => this.keepPinging());
  }

  send(frame: string): void {
    this.ws.send(frame);
  }

  close(reason?: unknown): void {
    if (this.closed.aborted) return;
    this.closing.abort(reason);
    // Say goodbye, but do not wait for a reply that may never come.
    this.ws.close(1000);
    this.ws.terminate();
  }

  private opened(): Promise<unknown> {
    const deadline = setTimeout(() => this.timeOut(), 2 * CONNECT_MS);
    const open = new Promise((resolve) => this.ws.once('open', resolve));
    return abortable(open, this.closed).finally(() => clearTimeout(deadline));
  }

  private keepPinging(): void {
    let unanswered = 0;
    for (const event of ['pong', 'message']) this.ws.on(event, () => (unanswered = 0));
    const timer = setInterval(() => (unanswered++ < SILENT_PINGS ? this.ws.ping() : this.timeOut()), PING_MS);
    this.closed.addEventListener('abort', () => clearInterval(timer));
  }

  private timeOut(): void {
    this.close(new Transient('Timeout', `${this.service.peer} did not answer in time.`));
  }
}

function dial({ endpoint }: Service, authorization: string): WebSocket {
  const { ca, proxyUrl } = endpoint.network;
  return new WebSocket(endpoint.url, {
    headers: { authorization, 'X-TenantId': endpoint.tenant },
    ca,
    agent: proxyUrl ? new HttpsProxyAgent(proxyUrl, { ca }) : undefined,
    perMessageDeflate: false,
  });
}
