import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

export type Fault =
  /** Resets the connection before the server sees the request. */
  (
    | { kind: 'refuse' }
    | { kind: 'delay'; ms: number }
    /** Nothing passes any more in either direction, not even the end of the connection. */
    | { kind: 'hang' }
    /** The server is told that the connection ended; the client hears nothing. */
    | { kind: 'halfOpen' }
    /** Answers an HTTP request in place of the server. */
    | { kind: 'status'; status: number; headers?: Record<string, string>; body?: string }
    /** The server gets the request, and the connection is reset in place of its reply. */
    | { kind: 'loseReply' }
  ) & {
    /** Strikes only bytes from the client that match, such as /^PUT / or /COMMIT/. By default, any. */
    when?: RegExp;
    /** How often it strikes. By default, until `heal`. */
    times?: number;
  };

export type FaultProxy = Awaited<ReturnType<typeof startProxy>>;

/** A TCP proxy on loopback in front of a server of the test's own. Faults strike open connections and new ones. */
export async function startProxy(serverPort: number) {
  const sockets = new Set<Socket>();
  let fault: Fault | undefined;
  let strikes = 0;

  function strike(request: Uint8Array) {
    if (!fault || strikes >= (fault.times ?? Infinity)) return undefined;
    if (fault.when && !fault.when.test(Buffer.from(request).toString('latin1'))) return undefined;
    strikes++;
    return fault;
  }

  function track(socket: Socket) {
    sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  }

  function relay(client: Socket) {
    const server = track(connect({ host: '127.0.0.1', port: serverPort, noDelay: true }));
    let severed = false;
    let forwarded = Promise.resolve();
    server.pipe(client, { end: false });
    server.on('close', () => severed || client.end());
    client.on('close', () => void forwarded.then(() => severed || server.end()));

    async function forward(request: Uint8Array) {
      const struck = severed ? undefined : strike(request);
      if (struck && struck.kind !== 'delay') server.unpipe(client);
      switch (struck?.kind) {
        case 'refuse':
          return void client.resetAndDestroy();
        case 'delay':
          await sleep(struck.ms);
          break;
        case 'loseReply':
          server.once('data', () => client.resetAndDestroy()).resume();
          break;
        case 'status':
          client.end(httpReply(struck));
        // falls through
        case 'halfOpen':
          server.destroy();
        // falls through
        case 'hang':
          severed = true;
          abandoned.add(server);
          stranded.add(client);
      }
      if (!severed) await new Promise((resolve) => server.write(request, resolve));
    }

    client.on('data', (request) => {
      client.pause();
      forwarded = forwarded.then(() => forward(request)).then(() => void client.resume());
    });
  }

  const abandoned = new Set<Socket>();
  const stranded = new WeakSet<Socket>();
  const listener = createServer({ noDelay: true }, (client) => relay(track(client))).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address() as AddressInfo;
  const cut = () => sockets.forEach((socket) => socket.destroy());
  return {
    port,
    /** The same URL, through this proxy. */
    route: (url: string) => url.replace(/(127\.0\.0\.1|localhost):\d+/, `127.0.0.1:${port}`),
    /** How often the last injected fault has struck. */
    get strikes() {
      return strikes;
    },
    /** How many clients still hold a connection on which they will never hear anything. */
    get stranded() {
      return [...sockets].filter((socket) => stranded.has(socket)).length;
    },
    inject(next: Fault) {
      [fault, strikes] = [next, 0];
    },
    /** New requests pass again, and the server learns of the connections that hung. Their clients still hear nothing. */
    heal() {
      fault = undefined;
      abandoned.forEach((server) => server.destroy());
      abandoned.clear();
    },
    /** Drops every open connection. */
    cut,
    async stop() {
      cut();
      await new Promise((resolve) => listener.close(resolve));
    },
  };
}

function httpReply({ status, headers, body = '' }: Extract<Fault, { kind: 'status' }>) {
  const all = { ...headers, connection: 'close', 'content-length': String(Buffer.byteLength(body)) };
  const lines = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`);
  return `HTTP/1.1 ${status} Injected\r\n${lines.join('')}\r\n${body}`;
}
