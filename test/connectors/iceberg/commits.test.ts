import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connectors } from '../../../runtime/connectors/index.js';
import { Transient } from '../../../runtime/model/errors.js';
import { contextOf } from '../../support/context.js';
import { CATALOG_CLIENT } from '../../support/iceberg-catalog.js';
import { filesIn, pathOf, scan } from '../../support/iceberg.js';
import { deliver, messageOf, never, readBackState, schemaOf } from '../../support/messages.js';
import { secret } from '../../support/sluice.js';
import { tracesOf } from '../../support/traces.js';
import { compactElsewhere } from './other-engine.js';
import { catalogPlace, folderPlace, opened, send, writerOf } from './places.js';

const invoice = schemaOf({ id: 'integer', note: 'text' });
const log = schemaOf({ note: 'text' }, { object: 'log', key: [] });
const row = (id: number, note: string, _variation = 1) => ({ id, note, _variation });
const gone = (id: number, _variation: number) => ({ id, _variation, _deleted: true });
const range = (count: number) => Array.from({ length: count }, (_, at) => at);
const rows = (count: number, note = 'old', variation = 1) => range(count).map((id) => row(id, note, variation));
const notesOf = (state: Record<string, any>[]) => state.map(({ id, note }) => `${id} ${note}`);
const LOADING = { kind: 'load', duringLoad: true };

function travel(days: number) {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + days * 86_400_000 });
  onTestFinished(() => void vi.useRealTimers());
}

const filesBelow = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true }).flatMap((entry) =>
    entry.isFile() ? join(entry.parentPath, entry.name) : [],
  );

describe.each([
  ['without a catalog', folderPlace],
  ['with a catalog', catalogPlace],
])('%s', (_, placeOf) => {
  test.each(['Position', 'Rewrite'])(
    'three pods that race and tend end at the newest state (deletes: %s)',
    async (deletes) => {
      const { open, state, metadata } = await opened(placeOf({ deletes }));
      const pods = await Promise.all(range(3).map(open));
      const change = fc.record({ id: fc.nat(30), _deleted: fc.nat(3).map((n) => n === 0) });
      let variation = 0;
      const batches = fc.sample(fc.array(change, { minLength: 1, maxLength: 12 }), 24).map((batch) =>
        batch.map((each) => ({
          ...each,
          _variation: ++variation,
          note: each._deleted ? undefined : `v${variation}`,
        })),
      );
      const order = fc.sample(fc.shuffledSubarray([...batches, ...batches.slice(0, 6)], { minLength: 30 }), 1)[0];
      await Promise.all(
        pods.map(async (pod, at) => {
          await pod.prepare(invoice, never);
          for (const batch of order.filter((_, index) => index % 3 === at)) {
            await send(pod, invoice, batch);
            if (at === 0) await pod.tend(invoice, never);
          }
        }),
      );
      const newest = [...new Map(batches.flat().map((each) => [each.id, each])).values()];
      const expected = newest.filter(({ _deleted }) => !_deleted).sort((a, b) => a.id - b.id);
      expect(notesOf(await state(invoice)), JSON.stringify(order)).toEqual(notesOf(expected));
      if (deletes === 'Rewrite') expect((await filesIn(metadata(invoice))).deletes).toEqual([]);
    },
  );

  test('a first load appears whole, with the changes that overtook it', async () => {
    const { destination, open, state, metadata } = await opened(placeOf());
    const other = await open();
    for (const pod of [destination, other]) await pod.prepare(invoice, never);
    await send(destination, invoice, [row(1, 'changed', 20), gone(2, 21)], { duringLoad: true });
    await send(other, invoice, [row(1, 'loaded', 10), row(2, 'loaded', 10)], LOADING);
    await send(destination, invoice, [row(3, 'loaded', 10), row(4, 'loaded', 10)], LOADING);
    await send(destination, invoice, [row(4, 'loaded', 10)], LOADING);
    expect(await state(invoice)).toEqual([]);
    expect(await readBackState(destination, invoice)).toHaveLength(3);

    await Promise.all([other.endLoad(invoice, never), destination.endLoad(invoice, never)]);
    expect(notesOf(await state(invoice))).toEqual(['1 changed', '3 loaded', '4 loaded']);
    expect([metadata(invoice).snapshots.length, Object.keys(metadata(invoice).refs)]).toEqual([1, ['main']]);
  });

  test('a reload replaces the files of the first load at once, while changes go on showing', async () => {
    const { destination, state, metadata } = await opened(placeOf());
    await deliver(destination, invoice, rows(3));
    await send(destination, invoice, rows(3, 'reloaded', 10), LOADING);
    await send(destination, invoice, [row(0, 'changed', 20)], { duringLoad: true });
    expect(notesOf(await state(invoice))).toEqual(['0 changed', '1 old', '2 old']);
    await destination.endLoad(invoice, never);
    expect(notesOf(await state(invoice))).toEqual(['0 changed', '1 reloaded', '2 reloaded']);
    expect((await filesIn(metadata(invoice))).data).toHaveLength(2);
  });

  test('messages without a key are appended once, whatever they are grouped with', async () => {
    const { destination, open, state, metadata } = await opened(placeOf());
    const other = await open();
    const [a, b, c] = ['a', 'b', 'c'].map((note) => messageOf(log, [{ note }, { note }]));
    for (const pod of [destination, other]) await pod.prepare(log, never);
    await destination.commit([a, b], never);
    expect(metadata(log).snapshots).toHaveLength(1);
    await Promise.all([destination.commit([b, c], never), other.commit([c, a], never), other.send(c, never)]);
    for (const _ of range(10)) await send(destination, log, [{ note: 'd' }]);
    await (await open()).commit([a, b, c], never);
    expect(
      (await state(log))
        .map(({ note }) => note)
        .sort()
        .join(''),
    ).toBe('aabbccdddddddddd');
  });

  test('old snapshots give time travel, until they expire with their files and the orphans', async () => {
    const { destination, state, metadata } = await opened(placeOf());
    await deliver(destination, invoice, rows(2, 'FIRST'));
    const first = metadata(invoice)['current-snapshot-id'];
    const folder = pathOf(metadata(invoice).location);
    const [ours, theirs] = [`51c1ce00-0000-4000-8000-000000000000-m0.parquet`, 'spark-running.parquet'].map((name) =>
      join(folder, 'data', name),
    );
    for (const path of [ours, theirs]) writeFileSync(path, '');
    travel(30);
    await send(destination, invoice, rows(2, 'second', 2));

    travel(6.9);
    await destination.tend(invoice, never);
    expect(notesOf(await scan(metadata(invoice), first))).toEqual(['0 FIRST', '1 FIRST']);
    expect([existsSync(ours), existsSync(theirs)]).toEqual([false, true]);
    rmSync(theirs);

    travel(1.1);
    await destination.tend(invoice, never);
    expect(metadata(invoice).snapshots.map((each: any) => each['snapshot-id'])).not.toContain(first);
    expect(await tracesOf(/FIRST/, folder)).toEqual([]);
    expect(notesOf(await state(invoice))).toEqual(['0 second', '1 second']);
  });
});

test('a load of more keys than are judged at a time keeps each once', async () => {
  const { destination, metadata } = await opened(folderPlace());
  const ids = schemaOf({ id: 'integer' });
  await destination.prepare(ids, never);
  for (const first of [0, 100_000, 200_000])
    await send(
      destination,
      ids,
      range(140_000).map((at) => ({ id: first + at })),
      LOADING,
    );
  await destination.endLoad(ids, never);
  const { summary } = (await filesIn(metadata(ids))).snapshot;
  expect([summary['total-records'], summary['total-position-deletes']]).toEqual(['420000', '80000']);
});

test('many small commits leave few files, and tombstones go once nothing older can arrive', async () => {
  const { destination, state, metadata } = await opened(folderPlace());
  await deliver(destination, invoice, rows(2000));
  for (const at of range(40))
    await send(destination, invoice, [row(at, 'new', 2), row(2000 + at, 'new', 2), gone(100 + at, 10 + at)]);
  const { data, deletes } = await filesIn(metadata(invoice));
  const ledger = () => JSON.parse(metadata(invoice).properties['sluice.ledger']);
  expect(Math.max(data.length, deletes.length, ledger().length)).toBeLessThanOrEqual(10);

  await send(
    destination,
    invoice,
    range(40).map((at) => row(100 + at, 'late', 5)),
  );
  expect(await state(invoice)).toHaveLength(2000);
  await destination.maintain(invoice, { flows: ['default/another'], below: 100, before: 0 }, never);
  expect(ledger()).not.toEqual([]);
  await destination.maintain(invoice, { flows: ['default/first'], below: 100, before: 0 }, never);
  expect(ledger()).toEqual([]);
});

describe('between a plan and its commit', () => {
  async function withTwoPods() {
    const place = await opened(catalogPlace());
    const other = await place.open();
    await deliver(place.destination, invoice, rows(6));
    await deliver(other, invoice, [row(0, 'new', 2), row(9, 'new', 2)]);
    return { ...place, other };
  }

  test('rows that are deleted do not return with a compaction that began earlier', async () => {
    const { destination, other, catalog, state, metadata } = await withTwoPods();
    const before = (await filesIn(metadata(invoice))).data[0].file_path;
    catalog.beforeCommit = async () => void (await send(other, invoice, [gone(2, 3), row(4, 'newer', 3)]));
    await destination.tend(invoice, never);
    expect(catalog.conflicts).toBe(1);
    expect((await filesIn(metadata(invoice))).data.map(({ file_path }) => file_path)).not.toContain(before);
    expect(notesOf(await state(invoice))).toEqual(['0 new', '1 old', '3 old', '4 newer', '5 old', '9 new']);
  });

  test("deletes find their rows again after another engine's compaction", async () => {
    const { destination, catalog, state, metadata } = await withTwoPods();
    catalog.beforeCommit = () => compactElsewhere(metadata(invoice));
    await send(destination, invoice, [gone(2, 3), row(9, 'newer', 3), row(0, 'late', 1)]);
    expect(catalog.conflicts).toBe(1);
    expect(notesOf(await state(invoice))).toEqual(['0 new', '1 old', '3 old', '4 old', '5 old', '9 newer']);
    await destination.tend(invoice, never);
    expect(await readBackState(destination, invoice)).toEqual(await state(invoice));
  });

  test('a writer whose files were removed as orphans writes them again', async () => {
    const { destination, other, catalog, state, metadata } = await withTwoPods();
    const data = join(pathOf(metadata(invoice).location), 'data');
    let removed: string[] = [];
    catalog.beforeCommit = async () => {
      const before = readdirSync(data);
      travel(2);
      await other.tend(invoice, never);
      removed = before.filter((name) => !existsSync(join(data, name)));
    };
    await send(destination, invoice, [row(7, 'frozen', 3)]);
    expect(removed).not.toEqual([]);
    expect(notesOf(await state(invoice))).toContain('7 frozen');
  });

  test.each([
    ['a conflict for a commit that it kept', { status: 409, isKept: true }],
    ['success for a commit that it dropped', { status: 200, isKept: false }],
    ['a failure for a commit that it kept', { status: 504, isKept: true }],
  ])('a catalog may answer %s', async (_, lie) => {
    const { destination, catalog, state } = await opened(catalogPlace());
    for (const schema of [invoice, log]) {
      const message = messageOf(schema, [schema === log ? { note: 'once' } : row(1, 'once')]);
      await destination.prepare(schema, never);
      catalog.beforeCommit = async () => lie;
      if (lie.status === 504) await expect(destination.send(message, never)).rejects.toBeInstanceOf(Transient);
      await destination.send(message, never);
      expect(await state(schema)).toMatchObject([{ note: 'once' }]);
    }
  });
});

test('a hint that a kill left behind is mended by the next start', async () => {
  const { destination, open, path, state } = await opened(folderPlace());
  await deliver(destination, invoice, rows(1));
  const hint = join(path, 'invoice/metadata/version-hint.text');
  writeFileSync(hint, '1');
  await (await open()).prepare(invoice, never);
  expect(await state(invoice)).toHaveLength(1);
});

test('a table that Sluice did not create is refused and left as it is', async () => {
  const { destination, path, metadata } = await opened(folderPlace());
  await destination.prepare(invoice, never);
  const foreign = JSON.stringify({ ...metadata(invoice), properties: {} });
  for (const [object, file] of [
    ['hadoop', 'metadata/v1.metadata.json'],
    ['hive', 'metadata/00000-a.metadata.json'],
    ['plain', 'part.parquet'],
  ]) {
    mkdirSync(join(path, object, 'metadata'), { recursive: true });
    writeFileSync(join(path, object, file), foreign);
    await expect(destination.prepare({ ...invoice, object }, never)).rejects.toThrow(/was not created by Sluice/);
    expect(filesBelow(join(path, object))).toHaveLength(1);
  }
});

test('a table that was removed is made again, and says so if it had rows', async () => {
  const { destination, path } = await opened(folderPlace());
  expect(await destination.prepare(invoice, never, writerOf(invoice))).toMatchObject({ emptied: false });
  rmSync(join(path, 'invoice'), { recursive: true });
  await expect(send(destination, invoice, rows(1))).rejects.toBeInstanceOf(Transient);
  expect(await destination.prepare(invoice, never, writerOf(invoice, [], { wasDelivered: true }))).toMatchObject({
    emptied: true,
  });
});

test('what another engine adds that Sluice cannot keep right stalls the table', async () => {
  const { destination, metadata } = await opened(catalogPlace());
  await deliver(destination, invoice, rows(1));
  metadata(invoice)['partition-specs'][0].fields.push({ 'source-id': 1, transform: 'identity' });
  await expect(send(destination, invoice, rows(1))).rejects.toThrow(/Another engine gave .* partitions/);
  metadata(invoice)['format-version'] = 3;
  await expect(send(destination, invoice, rows(1))).rejects.toThrow(/format version 3/);
});

test('a damaged file is named', async () => {
  const { destination, open, metadata } = await opened(folderPlace());
  await deliver(destination, invoice, rows(1));
  const { snapshot, data } = await filesIn(metadata(invoice));
  for (const url of [data[0].file_path, snapshot['manifest-list']]) {
    writeFileSync(pathOf(url), readFileSync(pathOf(url)).subarray(0, statSync(pathOf(url)).size - 20));
    await expect(readBackState(await open(), invoice)).rejects.toThrow(`${url} is damaged`);
  }
});

test('no object name leaves the path, and a table goes on after its volume has moved', async () => {
  const [here, there] = [await opened(folderPlace()), await opened(folderPlace())];
  for (const object of ['..', 'a/b', 'a#b?', 'Größe 1'])
    await deliver(here.destination, { ...invoice, object }, rows(1));
  expect(readdirSync(here.path).sort()).toEqual(['%2E.', '.sluice', 'Größe 1', 'a%23b%3F', 'a%2Fb']);

  cpSync(here.path, there.path, { recursive: true });
  rmSync(join(here.path, 'a%2Fb'), { recursive: true });
  const moved = { ...invoice, object: 'a/b' };
  await deliver(there.destination, moved, [row(0, 'new', 2)]);
  expect(await readBackState(there.destination, moved)).toEqual([{ id: '0', note: 'new' }]);
});

test('the check of a catalog signs in with OAuth 2.0, and names wrong credentials', async () => {
  const ref = (key: string) => ({ name: 'client', key });
  const { manifests } = await opened(
    catalogPlace({}, (url) => ({
      oauth2: { tokenUrl: `${url}/token`, clientIdSecretRef: ref('id'), clientSecretSecretRef: ref('secret') },
    })).then((place) => (place.manifests.push(secret('client', CATALOG_CLIENT)), place)),
  );
  const check = (client: Record<string, string>) => {
    const context = contextOf([...manifests.slice(0, -1), secret('client', client)]);
    const spec = context.connection({ name: 'catalog' });
    return connectors.connection(spec).check(spec, context, never, { flows: [], isRead: false });
  };
  await check(CATALOG_CLIENT);
  await expect(check({ ...CATALOG_CLIENT, secret: 'wrong' })).rejects.toMatchObject({ reason: 'AuthenticationFailed' });
});
