import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import mockServer from '@sap-ux/fe-mockserver-core';
import { expect, onTestFinished, test } from 'vitest';
import { json } from '../../engine/support.js';
import { filesOf } from '../../support/records.js';
import { connection, scratchDirectory } from '../../support/sluice.js';
import { sourceContract } from '../source-contract.js';
import { type Answer, application, Contacts, serve, startJsonServer } from './support.js';

const send = (url: string, method: string, body?: object) =>
  fetch(url, { method, headers: { 'content-type': 'application/json' }, body: body && JSON.stringify(body) });

const contacts = (count: number, at = '2026-01-01T10:00:00Z') =>
  Array.from({ length: count }, (_, index) => ({ id: index + 1, name: 'first', at }));
const asRead = (rows: any[]) => rows.map((row) => ({ ...row, id: String(row.id) }));

sourceContract('json-server', {
  deletes: true,
  async origin() {
    const { url } = await startJsonServer({ invoices: [] });
    const objects = [{ name: 'invoice', path: '/invoices?_page=1&_limit=2', key: ['id'] }];
    return {
      manifests: [connection('app', { http: { url } })],
      source: { http: { connectionRef: { name: 'app' }, interval: '100ms', objects } },
      async write(versions) {
        for (const { deleted, ...row } of versions) {
          const { status } = await send(`${url}/invoices/${row.id}`, deleted ? 'DELETE' : 'PUT', row);
          if (status === 404) await send(`${url}/invoices`, 'POST', row);
        }
      },
    };
  },
});

test('json-server: a record that slips between two pages is not deleted, and the flow can be verified', async () => {
  let meanwhile: (() => void) | undefined;
  const app = await startJsonServer({ contacts: contacts(9) }, (target) => {
    if (!target.includes('_page=2')) return;
    meanwhile?.();
    meanwhile = undefined;
  });
  const project = new Contacts(app.url, { path: '/contacts?_page=1&_limit=3' });
  await project.runOnce();
  meanwhile = () => app.rows('contacts').shift();
  await project.runOnce();
  expect([meanwhile, project.records().length]).toEqual([undefined, 9]);

  await project.runOnce();
  expect(project.rows()).toEqual(asRead(app.rows('contacts')));
  expect(project.records().flatMap(({ id, _deleted }) => (_deleted ? id : []))).toEqual(['1']);

  for (const file of filesOf(project.out, 'contact')) rmSync(file);
  expect(await json(project, 'verify', 'erp', '--repair')).toMatchObject({ missing: 8 });
  await project.runOnce();
  expect(project.rows()).toEqual(asRead(app.rows('contacts')));
});

test('json-server: a cursor finds ties, late records and new fields, and a complete read finds deletes', async () => {
  const targets: string[] = [];
  const app = await startJsonServer(
    { contacts: [...contacts(5, '2026-01-01T08:00:00Z'), { id: 6, name: 'first', at: '2026-01-01T10:00:00Z' }] },
    (target) => targets.push(target),
  );
  const list = { path: '/contacts?_limit=4', paging: { page: '_page' }, cursor: { field: 'at', parameter: 'at_gte' } };
  const project = new Contacts(app.url, list);
  await project.runOnce();
  await send(`${app.url}/contacts/1`, 'PATCH', { name: 'tied', at: '2026-01-01T10:00:00Z' });
  await send(`${app.url}/contacts`, 'POST', { id: 7, name: 'late', at: '2026-01-01T09:58:00Z', vip: true });
  await send(`${app.url}/contacts/2`, 'DELETE');
  targets.length = 0;
  await project.runOnce();
  expect(targets.filter((target) => target.startsWith('/contacts'))).toEqual(
    [1, 2].map(() => expect.stringContaining('at_gte=2026-01-01T09')),
  );
  expect([project.records().length, project.rows().at(-1)]).toMatchObject([8, { name: 'late', vip: true }]);

  project.change({ ...list, cursor: { ...list.cursor, completeEvery: '1ms' } });
  await project.runOnce();
  expect(
    project
      .rows()
      .map(({ id }) => id)
      .join(),
  ).toBe('1,3,4,5,6,7');
  expect(project.records()).toHaveLength(9);
});

const METADATA = `<edmx:Edmx Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx"><edmx:DataServices>
  <Schema Namespace="crm" xmlns="http://docs.oasis-open.org/odata/ns/edm">
    <EntityType Name="Contact">
      <Key><PropertyRef Name="id"/></Key>
      <Property Name="id" Type="Edm.Int32" Nullable="false"/>
      <Property Name="name" Type="Edm.String"/>
      <Property Name="at" Type="Edm.DateTimeOffset"/>
    </EntityType>
    <EntityContainer Name="Container"><EntitySet Name="Contacts" EntityType="crm.Contact"/></EntityContainer>
  </Schema></edmx:DataServices></edmx:Edmx>`;

test('an OData server is read by $skip and $filter while its data changes', async () => {
  const folder = scratchDirectory();
  mkdirSync(join(folder, 'data'));
  writeFileSync(join(folder, 'metadata.xml'), METADATA);
  writeFileSync(join(folder, 'data/Contacts.json'), JSON.stringify(contacts(7)));
  const service = { urlPath: '/odata', metadataPath: join(folder, 'metadata.xml'), mockdataPath: join(folder, 'data') };
  const server = new ((mockServer as any).default ?? mockServer)({ services: [service], annotations: [] });
  await server.isReady;
  onTestFinished(() => server.dispose?.());
  const targets: string[] = [];
  const meanwhile: (() => Promise<unknown>)[] = [];
  const { url } = await serve((request, response) => {
    targets.push(decodeURIComponent(request.url!));
    const change = request.url!.includes('$skip=3') && meanwhile.pop()?.();
    void Promise.resolve(change).then(() => server.getRouter()(request, response, () => response.writeHead(404).end()));
  });
  const cursor = { field: 'at', parameter: '$filter', value: 'at ge {cursor}' };
  const list = { path: "/Contacts?$top=3&$orderby=id&$filter=name ne 'hidden'", paging: { offset: '$skip' }, cursor };
  const project = new Contacts(`${url}/odata`, list);
  const names = () => project.rows().map(({ id, name }) => `${id} ${name}`);
  meanwhile.push(() => send(`${url}/odata/Contacts(1)`, 'DELETE'));
  await project.runOnce();
  expect(names()).toEqual([2, 3, 4, 5, 6, 7].map((id) => `${id} first`));

  await send(`${url}/odata/Contacts(2)`, 'PATCH', { name: 'changed', at: '2026-01-02T10:00:00Z' });
  await send(`${url}/odata/Contacts`, 'POST', { id: 8, name: 'hidden', at: '2026-01-02T10:00:00Z' });
  const before = project.records().length;
  await project.runOnce();
  expect([names()[0], project.records().length]).toEqual(['2 changed', before + 1]);
  expect(targets.at(-1)).toMatch(/\$filter=\(name ne 'hidden'\) and \(at ge 2026-01-01T09:5/);
  await project.succeed('verify', 'erp');
});

test('delta links bring changes and deletes, and a whole read makes up for one that is partial or expired', async () => {
  let all = contacts(4);
  let delta: Answer = {};
  const linked = (value: object[]) => ({ body: { value, '@odata.deltaLink': '/contacts?delta=1' } });
  const app = await application(({ query }) => (query.has('delta') ? delta : linked(all)));
  const project = new Contacts(app.url, { cursor: { delta: true } });
  const run = async (answer: Answer) => {
    [delta, app.asked.length] = [answer, 0];
    await project.runOnce();
    expect(project.rows()).toEqual(asRead(all));
    return app.asked.filter(({ method }) => method === 'GET').map(({ target }) => target);
  };
  await run({});
  expect(app.asked.at(-1)!.headers.prefer).toBe('odata.track-changes');

  all = [{ ...all[0]!, name: 'new' }, all[3]!];
  const removed = [
    { id: 2, '@removed': {} },
    { '@odata.context': '#Contacts/$deletedEntity', id: 'Contacts(3)' },
  ];
  expect(await run(linked([all[0]!, ...removed]))).toEqual(['/contacts?delta=1']);
  all[1]!.name = 'partial';
  expect(await run(linked([{ id: 4, name: 'partial' }]))).toEqual(['/contacts?delta=1', '/contacts']);
  all.pop();
  expect(await run({ status: 410 })).toContain('/contacts');
});

test('a read that fails half-way deletes nothing and shows why, until one succeeds', async () => {
  let second: Answer = { body: [{ id: 2 }] };
  const app = await application(({ query }) =>
    query.has('more') ? second : { body: [{ id: 1 }], headers: { link: '<?more>; rel=next' } },
  );
  const project = new Contacts(app.url);
  await project.runOnce();
  second = { body: '<html>Sign in' };
  expect(await project.sluice('run', '--once')).toMatchObject({ code: 1, stderr: expect.stringContaining('web page') });
  expect(project.rows()).toHaveLength(2);
  second = { body: [] };
  await project.runOnce();
  expect(project.rows()).toEqual([{ id: '1' }]);
});

test('a reload that missed a record sweeps nothing until a second read has succeeded', async () => {
  const answers: Answer[] = [];
  const app = await application(({ method }) => (method === 'GET' && answers.shift()) || { body: contacts(2) });
  const project = new Contacts(app.url);
  await project.runOnce();
  await project.succeed('reload', 'erp');
  answers.push({ body: contacts(1) }, ...Array.from({ length: 9 }, () => ({ status: 403 })));
  expect((await project.sluice('run', '--once')).code).toBe(1);
  answers.length = 0;
  await project.runOnce();
  expect([project.rows().length, project.records().filter(({ _deleted }) => _deleted)]).toEqual([2, []]);
});

test('a key that two pages have is refused, unless its record changed between them', async () => {
  let version = 0;
  let name: (page: number) => string = () => `version ${++version}`;
  const app = await application(({ query }) =>
    query.has('more')
      ? { body: [{ id: 1, name: name(2) }] }
      : { body: [{ id: 1, name: name(1) }], headers: { link: '<?more>; rel=next' } },
  );
  const project = new Contacts(app.url);
  await project.runOnce();
  expect(project.rows()).toEqual([{ id: '1', name: `version ${version}` }]);
  name = (page) => `of page ${page}`;
  expect(await project.sluice('run', '--once')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('(id) of contact is not unique'),
  });
});
