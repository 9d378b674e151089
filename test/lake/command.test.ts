import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { Agent, request } from 'undici';
import { expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { lakeAt, LOGICAL_ID } from '../support/lake.js';
import { freePort, run } from '../support/programs.js';
import { scratchDirectory, sluice, startSluice } from '../support/sluice.js';

async function serve(cwd: string, ...flags: string[]) {
  const process = startSluice(['lake', '--data', 'data', '--port', '0', '--write-ionapi', 'lake.ionapi', ...flags], {
    cwd,
  });
  await expect.poll(() => process.output.stdout + process.output.stderr).toContain('Page:');
  const ionapi = JSON.parse(readFileSync(join(cwd, 'lake.ionapi'), 'utf8'));
  return { ...process, ...lakeAt(ionapi), ionapi, streamingUrl: /wss?:\S+/.exec(process.output.stdout)![0] };
}

test('all that was acknowledged survives a kill, and so do credentials and tokens', async () => {
  const cwd = scratchDirectory();
  const first = await serve(cwd, '--streaming-delay', '--no-rate-limits');
  const headers = { authorization: `Bearer ${await first.token()}` };
  await first.register({ name: 'rows', schema: { properties: { id: { type: 'integer' } } } });
  await first.upload('rows', [{ id: -1 }]);

  const acknowledged = [-1];
  const socket = new WebSocket(first.streamingUrl, { headers });
  await once(socket, 'open');
  const send = (id: number) =>
    socket.send(
      JSON.stringify({
        objectName: 'rows',
        fromLogicalId: LOGICAL_ID,
        correlationId: `${id}`,
        payload: btoa(`{"id":${id}}`),
      }),
    );
  socket.on('error', () => {});
  socket.on('message', (answer: Buffer) => {
    const id = Number(JSON.parse(answer.toString()).correlationId);
    if (acknowledged.push(id) === 500) first.child.kill('SIGKILL');
    send(id + 50);
  });
  for (let id = 0; id < 50; id++) send(id);
  await first.ended;

  const second = await serve(cwd);
  expect((await second.query('SELECT id FROM rows')).map(({ id }) => id)).toEqual(expect.arrayContaining(acknowledged));
  expect({ ...second.ionapi, iu: '', pu: '' }).toEqual({
    ...first.ionapi,
    iu: '',
    pu: '',
    sluice_streaming_delay_ms: 0,
  });
  expect((await fetch(second.ionapi.iu, { headers })).status).toBe(200);

  for (const file of ['lake.ionapi', 'data', 'data/lake.db', 'data/lake.db-wal'])
    expect(statSync(join(cwd, file)).mode & 0o77).toBe(0);
  await once(new WebSocket(second.streamingUrl, { headers }), 'open');
  const { code, stdout, stderr } = await second.stop();
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/serving at http:\/\/127\.0\.0\.1:\d+\n/);
  expect(stdout).not.toMatch(/[\w-]{40}/);
});

test('serves HTTPS under its public URL', async () => {
  const cwd = scratchDirectory();
  const subject = ['-subj', '/CN=localhost', '-addext', 'subjectAltName=DNS:localhost'];
  await run(
    'openssl',
    ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', 'key.pem', '-out', 'cert.pem', ...subject],
    { cwd },
  );
  const port = await freePort();
  const { ionapi, streamingUrl } = await serve(
    cwd,
    ...`--port ${port} --public-url https://localhost:${port}/ --tls-cert cert.pem --tls-key key.pem --token-lifetime 5m --write-oauth1 oauth1.json`.split(
      ' ',
    ),
  );
  const { body } = await request(ionapi.pu + ionapi.ot, {
    dispatcher: new Agent({ connect: { ca: readFileSync(join(cwd, 'cert.pem')) } }),
    method: 'POST',
    headers: { 'content-type': 'application/x-www-form-urlencoded' },
    body: new URLSearchParams({
      grant_type: 'client_credentials',
      client_id: ionapi.ci,
      client_secret: ionapi.cs,
    }).toString(),
  });
  expect(await body.json()).toMatchObject({ expires_in: 300 });
  expect(streamingUrl).toContain(`wss://localhost:${port}/LOCAL_DEV/`);
  expect(Object.keys(JSON.parse(readFileSync(join(cwd, 'oauth1.json'), 'utf8')))).toEqual(['consumerKey', 'secretKey']);
});

test('says why it cannot start', async () => {
  const cwd = scratchDirectory();
  const refuses = async (cause: string, ...flags: string[]) =>
    expect(await sluice(['lake', '--port', '0', ...flags], { cwd })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(cause),
    });

  const running = await serve(cwd);
  await refuses('another lake is using it', '--data', 'data');
  await refuses('address already in use', '--data', 'other', '--port', new URL(running.ionapi.iu).port);
  await refuses('Cannot write', '--data', 'other', '--write-ionapi', 'data');
  await refuses('such as 30s', '--data', 'other', '--token-lifetime', '30');
  await running.stop();

  const database = new Sqlite(join(cwd, 'data/lake.db'));
  database.pragma('user_version = 99');
  database.close();
  await refuses('upgrade Sluice', '--data', 'data');
});
