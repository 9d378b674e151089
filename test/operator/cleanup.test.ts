import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test } from 'vitest';
import { pack, unpack } from '../../operator/children/kept.js';
import { accessIn, recordOf } from '../../operator/cleanup/leftovers.js';
import { hasFootprint, leftBehind, removalSql } from '../../operator/cleanup/notices.js';
import { accessTo, contextOf, isTakenUp } from '../../operator/cleanup/source.js';
import { copiesOf } from '../../operator/cleanup/tls-files.js';
import { reconcileLeftover } from '../../operator/reconcilers/leftover.js';
import { connectors } from '../../runtime/connectors/index.js';
import { dropSource } from '../../runtime/engine/footprint/former-source.js';
import { certificatesIn } from '../../runtime/engine/membership/certificates.js';
import { selfSigned } from '../support/certificates.js';
import { startPostgres } from '../support/postgres.js';
import { connection, flow, publisher, scratchDirectory } from '../support/sluice.js';
import { privateCa } from './private-ca.js';

const log = pino({ level: 'silent' });

function access(
  url: string,
  { database = {}, tlsFiles = {}, namespace = 'erp', name = 'invoice', kind = 'postgres' } = {},
) {
  const source = { database: { connectionRef: { name: 'db' }, tables: [{ name: 'a' }], ...database } };
  const spec = { source, destination: { infor: { connectionRef: { name: 'gone' } } } };
  const shelf: any = {
    connection: () => connection('db', { [kind]: { urlSecretRef: { name: 'db', key: 'url' } } }, { namespace }),
    secret: () => ({ metadata: {}, data: { url: btoa(url) } }),
  };
  return accessTo(flow(name, spec, { namespace, uid: 'one' }) as any, [shelf], tlsFiles);
}

const drop = (...args: Parameters<typeof access>) => {
  const record = recordOf(access(...args), 'Unreachable', '', 'system');
  return dropSource({ connectors }, contextOf(accessIn(record), log), AbortSignal.timeout(30_000));
};

test("the operator verifies a server with its copy of a pod's CA file, and never opens a file of its own", async () => {
  const { ca, client, options } = await privateCa('127.0.0.1');
  const server = await startPostgres(options);
  onTestFinished(() => server.stop());
  const database = await server.createDatabase(
    `CREATE PUBLICATION ${connectors.footprints.nameOf('erp/invoice', 'Log')}`,
  );
  const file = join(scratchDirectory(), 'ca.crt');
  writeFileSync(file, ca);
  const url = `${database.url}?sslmode=verify-full&sslrootcert=${file}`;

  await expect(drop(url)).rejects.toMatchObject({ reason: 'FileOnlyInPod' });
  await expect(
    drop(`mysql://a:b@127.0.0.1:${server.port}/a?ssl-ca=${file}`, { kind: 'mysql', database: { capture: 'Triggers' } }),
  ).rejects.toMatchObject({ reason: 'FileOnlyInPod' });
  await expect(drop(url, { tlsFiles: { [file]: client.crt } })).rejects.toMatchObject({ reason: 'TlsFailed' });
  expect(await drop(url, { tlsFiles: { [file]: ca } })).toEqual([expect.stringContaining('publication')]);
});

test('a leftover is removed only within an hour, and never while a flow of its name exists', async () => {
  const server = await startPostgres();
  onTestFinished(() => server.stop());
  const database = await server.createDatabase(
    `CREATE PUBLICATION ${connectors.footprints.nameOf('erp/invoice', 'Log')}`,
  );
  const remainsAfterPass = async (ageMinutes: number, flows: object[] = []) => {
    const record = recordOf(access(database.url), 'Unreachable', '', 'system');
    record.metadata.creationTimestamp = new Date(Date.now() - ageMinutes * 60_000).toISOString();
    const api = { call: async () => ({ items: flows }), delete: async () => undefined };
    const settings = { namespace: 'system', watchNamespaces: [] };
    const scope: any = { api, log, settings, leftovers: { get: () => record }, looks: new Map(), answers: new Map() };
    await reconcileLeftover(scope, [scope], record.metadata.name);
    return (await database.query('SELECT pubname FROM pg_publication')).length > 0;
  };
  expect(await remainsAfterPass(61)).toBe(true);
  expect(await remainsAfterPass(1, [{ metadata: { uid: 'another' } }])).toBe(true);
  expect(await remainsAfterPass(1)).toBe(false);
});

test("a short host name is looked up in the flow's namespace, and not in the operator's", () => {
  const context = contextOf(access('postgres://a'), log);
  expect(['erp-rw', 'db.example', '10.0.0.1', '::1'].map((name) => context.host(name))).toEqual([
    'erp-rw.erp.svc',
    'db.example',
    '10.0.0.1',
    '::1',
  ]);
});

describe('the files that a URL names', () => {
  test('leave a pod as certificates and nothing else', async () => {
    const { key, crt } = await selfSigned(scratchDirectory(), 'a');
    const forged = `-----BEGIN CERTIFICATE-----\n${btoa('a password')}\n-----END CERTIFICATE-----`;
    expect(certificatesIn(`password: x\n${key}${crt}${forged}`)).toBe(crt);
  });

  test('include a private key only if its Secret is labelled for Sluice', () => {
    const volumes = [
      { name: 'whole', secret: { secretName: 'labelled' } },
      { name: 'items', secret: { secretName: 'labelled', items: [{ key: 'tls.key', path: 'in/key' }] } },
      { name: 'other', secret: { secretName: 'unlabelled' } },
    ];
    const volumeMounts = [
      { name: 'whole', mountPath: '/a/' },
      { name: 'other', mountPath: '/a/inner' },
      { name: 'items', mountPath: '/b' },
      { name: 'whole', mountPath: '/c.key', subPath: 'tls.key' },
    ];
    const shelf: any = {
      secret: (name: string) => (name === 'labelled' ? { data: { 'tls.key': btoa('key') } } : undefined),
    };
    const found = ['/a/tls.key', '/b/in/key', '/c.key'];
    const reported = Object.fromEntries(
      [...found, '/a/inner/tls.key', '/b/tls.key', '/ab/tls.key'].map((path) => [path, '']),
    );
    expect(
      copiesOf({ ...reported, '/a/inner/ca': 'ca' }, publisher({ pod: { volumes, volumeMounts } }) as any, shelf),
    ).toEqual({
      ...Object.fromEntries(found.map((path) => [path, 'key'])),
      '/a/inner/ca': 'ca',
    });
  });

  test('fit a Secret though a hundred flows name one large bundle', () => {
    const bundle = Array.from({ length: 5000 }, () => crypto.randomUUID()).join('');
    const tlsFiles = Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`flow${n}`, { '/ca': bundle }]));
    expect(unpack({ data: pack({ manifests: [], tlsFiles }) } as any).tlsFiles().flow99).toEqual({ '/ca': bundle });
  });
});

test('what the first release kept is still read', () => {
  const data = { 'references.json': btoa('{"format":1,"manifests":[{"kind":"Secret","metadata":{"name":"db"}}]}') };
  const shelf = unpack({ data } as any);
  expect([shelf.secret('db')?.kind, shelf.publisher('main'), shelf.tlsFiles()]).toEqual(['Secret', undefined, {}]);
});

test('a new flow takes up a leftover only with the same database and capture', () => {
  const left = access('postgres://a:old@one/erp');
  expect(isTakenUp(left, access('postgres://a:new@one/erp'))).toBe(true);
  expect(isTakenUp(left, access('postgres://a:old@two/erp'))).toBe(false);
  expect(isTakenUp(left, access('postgres://a:old@one/erp', { database: { capture: 'Triggers' } }))).toBe(false);
});

test.each([
  ['postgres', 'Log', true],
  ['mysql', 'Log', false],
  ['mysql', 'Triggers', true],
  ['postgres', 'Compare', false],
])('whether a flow on %s with capture: %s can leave something behind', (kind, capture, expected) => {
  expect(hasFootprint(access(`${kind}://a`, { kind, database: { capture } }))).toBe(expected);
});

describe('the Event about a leftover', () => {
  const noticeOf = (options = {}) => {
    const left = access('postgres://a', options);
    return leftBehind(left.flow, recordOf(left, 'Unreachable', removalSql(left), 'sluice-system')).message;
  };

  test("does not name the publication of the database's owner", () => {
    expect(noticeOf()).toContain('the publication sluice_erp_invoice');
    expect(noticeOf({ database: { publication: 'theirs' } })).not.toMatch(/the publication|theirs/);
  });

  test('fits an Event whole with long names', () => {
    expect(noticeOf({ namespace: 'n'.repeat(63), name: 'f'.repeat(63) }).length).toBeLessThan(1024);
  });
});
