import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type RequestListener,
  type ServerResponse,
} from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import jsonServer from 'json-server';
import { listenForTest } from '../../support/gateway.js';
import { readRecords, readState } from '../../support/records.js';
import { connection, flow, Project, publisher } from '../../support/sluice.js';

export interface Asked {
  method: string;
  /** As it was sent. */
  target: string;
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  body: string;
  at: number;
}

/** A `body` that is no string or Buffer is sent as JSON. */
export interface Answer {
  status?: number;
  headers?: Record<string, string>;
  body?: unknown;
}

export type Script = (asked: Asked) => Answer | Promise<Answer>;

export function scripted(script: Script, asked: Asked[] = []): RequestListener {
  const answer = async (request: IncomingMessage, response: ServerResponse) => {
    const { method = '', url: target = '', headers } = request;
    const query = new URL(target, 'http://any').searchParams;
    const seen = { method, target, query, headers, body: await text(request).catch(() => ''), at: performance.now() };
    asked.push(seen);
    const { status = 200, headers: own, body } = await script(seen);
    response
      .writeHead(status, own)
      .end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  };
  return (request, response) => void answer(request, response);
}

export async function serve(listener: RequestListener) {
  const port = await listenForTest(createServer(listener));
  return { port, url: `http://127.0.0.1:${port}` };
}

/** An application on loopback that answers as its script says, until the test ends. */
export async function application(script: Script) {
  const asked: Asked[] = [];
  return { ...(await serve(scripted(script, asked))), asked };
}

/** The real json-server. `before` runs ahead of each request. */
export async function startJsonServer(data: Record<string, object[]>, before: (target: string) => void = () => {}) {
  const router = jsonServer.router(data);
  const app = jsonServer.create();
  app.use((request: { url: string }, _: unknown, next: () => void) => (before(request.url), next()));
  app.use(jsonServer.bodyParser).use(router);
  return { ...(await serve(app)), rows: (name: string): any[] => router.db.getState()[name] };
}

export const listFlow = (list: object, source: object = {}, spec: object = {}) =>
  flow('erp', {
    source: {
      http: {
        connectionRef: { name: 'app' },
        objects: [{ name: 'contact', path: '/contacts', key: ['id'], ...list }],
        ...source,
      },
    },
    destination: { files: { connectionRef: { name: 'out' } } },
    ...spec,
  });

/** Flow `erp`, from an application's list of contacts into files. */
export class Contacts extends Project {
  readonly out = join(this.directory, 'out');

  constructor(
    private readonly url: string,
    list: object = {},
  ) {
    super();
    this.change(list);
  }

  change(list: object, spec?: object) {
    this.write([
      publisher({ transformers: 1 }),
      connection('app', { http: { url: this.url } }),
      connection('out', { files: { path: this.out } }),
      listFlow(list, {}, spec),
    ]);
  }

  rows = () => readState(this.out, 'contact');
  records = () => readRecords(this.out, 'contact');
}
