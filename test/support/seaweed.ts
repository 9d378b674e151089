import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { SignatureV4 } from '@smithy/signature-v4';
import { expect, onTestFinished } from 'vitest';
import { freePort } from './programs.js';
import { scratchDirectory } from './sluice.js';

const credentials = { accessKeyId: 'sluice-tester', secretAccessKey: 'seaweed-secret-key' };
const region = 'us-east-1';
const SERVERS = ['master', 'volume', 'filer', 's3'];

/** SeaweedFS with an ordinary bucket, and a table bucket behind its Iceberg REST catalog. It lasts as long as the test. */
export async function startSeaweed(weed: string) {
  const folder = scratchDirectory();
  const names = [...SERVERS.flatMap((name) => [`${name}.port`, `${name}.port.grpc`]), 's3.port.iceberg'];
  const ports = Object.fromEntries(await Promise.all(names.map(async (name) => [name, await freePort()])));
  const keys = { accessKey: credentials.accessKeyId, secretKey: credentials.secretAccessKey };
  const identities = [{ name: 'admin', credentials: [keys], actions: ['Admin', 'Read', 'Write', 'List', 'Tagging'] }];
  writeFileSync(join(folder, 's3.json'), JSON.stringify({ identities }));
  const options = {
    ...ports,
    dir: folder,
    ip: '127.0.0.1',
    'ip.bind': '127.0.0.1',
    'master.telemetry': false,
    'master.volumeSizeLimitMB': 64,
    'volume.max': 100,
    filer: true,
    'filer.localSocket': join(folder, 'filer.sock'),
    s3: true,
    's3.localSocket': join(folder, 's3.sock'),
    's3.config': join(folder, 's3.json'),
  };
  const server = spawn(weed, ['server', ...Object.entries(options).map(([name, value]) => `-${name}=${value}`)], {
    cwd: folder,
    stdio: 'ignore',
  });
  const exited = once(server, 'exit');
  const [endpoint, catalog] = ['s3.port', 's3.port.iceberg'].map((name) => `http://127.0.0.1:${ports[name]}`);
  const client = new S3Client({
    endpoint,
    credentials,
    region,
    forcePathStyle: true,
    requestChecksumCalculation: 'WHEN_REQUIRED',
  });
  onTestFinished(async () => {
    client.destroy();
    server.kill('SIGKILL');
    await exited;
  });

  // This catalog serves the table bucket of this name, whatever warehouse it is asked for.
  const [bucket, tableBucket] = ['plain', 'warehouse'];
  const isWritable = async () => {
    await client.send(new CreateBucketCommand({ Bucket: bucket })).catch(() => undefined);
    return client.send(new PutObjectCommand({ Bucket: bucket, Key: 'ready', Body: 'x'.repeat(10_000) }));
  };
  await expect.poll(isWritable, { timeout: 180_000, interval: 500 }).toBeDefined();

  const { host, hostname } = new URL(endpoint);
  const request = { method: 'PUT', body: JSON.stringify({ name: tableBucket }) };
  const signature = new SignatureV4({ service: 's3tables', region, credentials, sha256: client.config.sha256 });
  const { headers } = await signature.sign({
    ...request,
    protocol: 'http:',
    hostname,
    path: '/buckets',
    headers: { host, 'content-type': 'application/json' },
  });
  const created = await fetch(`${endpoint}/buckets`, { ...request, headers });
  expect(created.status, await created.text()).toBe(200);
  return { endpoint, catalog, bucket, tableBucket, region, ...credentials };
}
