import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { type Lake, type LakeOptions, StartError, startLake } from '../../lake/index.js';
import { BadInput, stopSignal } from '../terminal/exit.js';
import { openDisplay } from '../terminal/progress.js';

interface Options {
  data: string;
  port: number;
  host: string;
  publicUrl?: string;
  writeIonapi?: string;
  writeOauth1?: string;
  tlsCert?: string;
  tlsKey?: string;
  rateLimits: boolean;
  streamingDelay?: number;
  tokenLifetime?: number;
}

export async function lake(options: Options): Promise<void> {
  const stopped = once(stopSignal(), 'abort');
  const server = await startLake({
    data: options.data,
    port: options.port,
    host: options.host,
    publicUrl: options.publicUrl,
    tls: await tlsOf(options),
    unlimited: !options.rateLimits,
    streamingDelayMs: options.streamingDelay,
    tokenLifetimeMs: options.tokenLifetime,
    logger: openDisplay().log,
  }).catch((error: unknown) => {
    throw error instanceof StartError ? new BadInput(error.message) : error;
  });
  try {
    if (options.writeOauth1) await writeCredentials(options.writeOauth1, server.oauth1);
    if (options.writeIonapi) await writeCredentials(options.writeIonapi, server.ionapi);
    console.log(greeting(server, options));
    await stopped;
  } finally {
    await server.close();
  }
}

async function tlsOf({ tlsCert, tlsKey }: Options): Promise<LakeOptions['tls']> {
  if (!tlsCert && !tlsKey) return undefined;
  if (!tlsCert || !tlsKey) throw new BadInput('Give both --tls-cert and --tls-key.');
  try {
    return { cert: await readFile(tlsCert, 'utf8'), key: await readFile(tlsKey, 'utf8') };
  } catch (error) {
    throw new BadInput(`Cannot read the certificate or its key: ${(error as Error).message}`);
  }
}

/** For its owner alone, and never seen half written: scripts wait for this file to appear. */
async function writeCredentials(file: string, credentials: object): Promise<void> {
  const draft = `${file}.${randomUUID()}`;
  try {
    await mkdir(dirname(file), { recursive: true });
    await writeFile(draft, `${JSON.stringify(credentials, undefined, 2)}\n`, { mode: 0o600 });
    await rename(draft, file).finally(() => rm(draft, { force: true }));
  } catch (error) {
    throw new BadInput(`Cannot write ${file}: ${(error as NodeJS.ErrnoException).code}`);
  }
}

function greeting({ url, streamingUrl, pageUrl, ionapi }: Lake, { writeIonapi }: Options): string {
  return [
    `The local Data Lake is serving at ${url}`,
    `  Tenant:       ${ionapi.ti}`,
    `  Credentials:  ${writeIonapi ?? 'get them with --write-ionapi FILE'}`,
    `  Streaming:    ${streamingUrl}`,
    // Output that is not a terminal may end up in a log, where the link's key does not belong.
    `  Page:         ${process.stdout.isTTY ? pageUrl : `${url}/ (log in with the .ionapi file)`}`,
  ].join('\n');
}
