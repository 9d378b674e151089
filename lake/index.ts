import { isIPv6, type AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import type { FastifyInstance } from 'fastify';
import type { Services } from './api/services.js';
import { type Consumer, credentialsOf, type IonApi, ionApiOf, randomSecret, TENANT } from './auth/credentials.js';
import { Tokens } from './auth/tokens.js';
import { Jobs } from './compass/jobs.js';
import { StartError } from './model/errors.js';
import { Rates } from './model/rates.js';
import { createServer, type ServerOptions } from './server.js';
import { Catalog } from './store/catalog.js';
import { type Database, openDatabase } from './store/database.js';
import { Objects } from './store/objects.js';
import { Streamed } from './store/streamed.js';

export { StartError };
export type { Consumer, IonApi };

export interface LakeOptions extends ServerOptions {
  /** The data directory, made if it is missing. */
  data: string;
  /** Any free one by default. */
  port?: number;
  /** Loopback by default. */
  host?: string;
  /** Lifts the documented call and message rates. */
  unlimited?: boolean;
  /** How long streamed records stay unreadable: none by default, 10 minutes in the real service. */
  streamingDelayMs?: number;
  tokenLifetimeMs?: number;
  /** In place of the consumer that the lake made for itself. */
  oauth1?: Consumer;
}

export interface Lake {
  url: string;
  /** The port it listens on, which `url` hides if a public one is given. */
  port: number;
  ionapi: IonApi;
  streamingUrl: string;
  /** A link to the lake's page that needs no login, and so is a secret. */
  pageUrl: string;
  oauth1: Consumer;
  close(): Promise<void>;
}

/** Starts a local Data Lake that speaks Infor's protocols. */
export async function startLake(options: LakeOptions): Promise<Lake> {
  const publicUrl = options.publicUrl?.replace(/\/+$/, '');
  const database = openDatabase(options.data);
  const services = servicesOf(database, options);
  let app: FastifyInstance | undefined;

  async function close(): Promise<void> {
    await app?.close();
    await services.jobs.close();
    database.close();
  }

  const { host = '127.0.0.1' } = options;
  try {
    app = await createServer(services, { ...options, publicUrl });
    await app.listen({ host, port: options.port ?? 0 });
  } catch (error) {
    await close();
    throw new StartError(`Cannot serve on ${host}, port ${options.port ?? 0}: ${(error as Error).message}`);
  }

  const { port } = app.server.address() as AddressInfo;
  const url = publicUrl ?? `${options.tls ? 'https' : 'http'}://${reachableAt(host)}:${port}`;
  return {
    url,
    port,
    ionapi: ionApiOf(services.credentials, url, options.streamingDelayMs),
    streamingUrl: `${url.replace(/^http/, 'ws')}/${TENANT}/DATAFABRIC/streaming/v1/ingestion`,
    pageUrl: `${url}/#key=${services.pageKey}`,
    oauth1: services.credentials.oauth1,
    close,
  };
}

function servicesOf(database: Database, options: LakeOptions): Services {
  const stored = credentialsOf(database);
  const catalog = new Catalog(database);
  const objects = new Objects(database);
  return {
    credentials: { ...stored, oauth1: options.oauth1 ?? stored.oauth1 },
    pageKey: randomSecret(),
    tokens: new Tokens(database),
    tokenLifetimeMs: options.tokenLifetimeMs ?? 2 * 3_600_000,
    rates: new Rates(options.unlimited ?? false),
    catalog,
    objects,
    streamed: new Streamed(database, objects, options.streamingDelayMs ?? 0),
    jobs: new Jobs(resolve(options.data, 'compass-jobs'), { catalog, objects }),
  };
}

function reachableAt(host: string): string {
  if (host === '0.0.0.0' || host === '::') return '127.0.0.1';
  return isIPv6(host) ? `[${host}]` : host;
}
