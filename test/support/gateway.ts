import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, request, type Server } from 'node:http';
import { type AddressInfo, connect, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export interface Seen {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
  at: number;
}

export interface Answer {
  status: number;
  headers?: Record<string, any>;
  body?: string | Buffer;
}

/** Returns an answer of its own, or nothing to let the server answer. */
export type Script = (
  seen: Seen,
  forward: (body?: string) => Promise<Answer>,
) => Answer | void | Promise<Answer | void>;

/** Listens on loopback until the test ends, and gives the port. */
export async function listenForTest(server: Server) {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return (server.address() as AddressInfo).port;
}

/** Stands before an HTTP server of the test's own, notes every request, and answers as its script says. */
export async function startGateway(serverPort: number) {
  const server = createServer((incoming, response) => {
    const serve = async () => {
      const { method = '', url = '', headers } = incoming;
      const seen = { method, url, headers, body: await buffer(incoming), at: performance.now() };
      gateway.seen.push(seen);
      const answer = (await gateway.script?.(seen, (body) => forward(seen, body))) ?? (await forward(seen));
      response.writeHead(answer.status, answer.headers).end(answer.body);
    };
    serve().catch(() => response.destroy());
  });

  async function forward({ method, url: path, headers, body }: Seen, other?: string): Promise<Answer> {
    const { 'content-length': _, ...kept } = headers;
    const outgoing = request({ host: '127.0.0.1', port: serverPort, method, path, headers: kept }).end(other ?? body);
    const [reply] = await once(outgoing, 'response');
    const { 'content-length': __, 'transfer-encoding': ___, ...replyHeaders } = reply.headers;
    return { status: reply.statusCode, headers: replyHeaders, body: await buffer(reply) };
  }

  const port = await listenForTest(server);
  const gateway = {
    port,
    seen: [] as Seen[],
    script: undefined as Script | undefined,
    route: (text: string) => text.replaceAll(`127.0.0.1:${serverPort}`, `127.0.0.1:${port}`),
    requests: (pattern: RegExp) => gateway.seen.filter(({ method, url }) => pattern.test(`${method} ${url}`)),
  };
  return gateway;
}

/** An HTTP proxy that leads every tunnel to one port on loopback, whatever host was asked for. */
export async function startTunnel(serverPort: number, status = 200) {
  const asked: string[] = [];
  const server = createServer().on('connect', ({ url }, client: Socket) => {
    asked.push(url!);
    client.on('error', () => {}).write(`HTTP/1.1 ${status} Answer\r\n\r\n`);
    if (status !== 200) return void client.end();
    const upstream = connect(serverPort, '127.0.0.1').on('error', () => client.destroy());
    client.pipe(upstream).pipe(client);
  });
  return { asked, url: `http://127.0.0.1:${await listenForTest(server)}` };
}
