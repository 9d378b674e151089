import { Readable } from 'node:stream';
import Sqlite from 'better-sqlite3';
import { describe, expect, test } from 'vitest';
import { blocksOf } from '../../../../runtime/connectors/infor/client/lines.js';
import { named } from '../../../../runtime/connectors/infor/client/retrieval.js';
import { Tenant } from '../../../../runtime/connectors/infor/client/tenant.js';
import { csvLines, dialectOf } from '../../../../runtime/connectors/infor/source/csv.js';
import { checked, ndjsonLines, withoutFirst } from '../../../../runtime/connectors/infor/source/ndjson.js';
import { expand } from '../../../../runtime/connectors/infor/source/variables.js';
import { contextOf } from '../../../support/context.js';
import { lakeForTest } from '../../../support/infor.js';
import { never } from '../../../support/messages.js';
import { parseRecords, readRecords } from '../../../support/records.js';
import { FETCH, item, log, pulling, seeded } from './support.js';

const HOUR = 3_600_000;

describe('queryAll', () => {
  test("the lake's variations decide, not arrival, and a second run fetches no payload", async () => {
    const { lake, gateway, project, path, state } = await pulling({ objects: [{ name: 'item' }] });
    await lake.register(item);
    await lake.upload(
      'item',
      '\uFEFF{"id":1,"note":"new","extra":1.50,"variationNumber":9007199254740993}\r\n\r\n{"id":2,"deleted":true,"variationNumber":7}',
    );
    await lake.upload(
      'item',
      '{"id":1,"note":"old","variationNumber":9007199254740992}\n{"id":2,"variationNumber":6}\n',
    );
    await project.runOnce();
    const [{ dl_document_indexed_date: dlDocumentDate }] = await lake.objects('item');
    expect(state('item')).toEqual([
      { id: '1', note: 'new', variationNumber: '9007199254740993', deleted: null, extra: '1.50', dlDocumentDate },
    ]);
    expect(readRecords(path, 'item').map(({ _variation }) => _variation)).toContain('9007199254740993');

    await project.runOnce();
    expect(gateway.requests(FETCH)).toHaveLength(2);
    await project.succeed('reload', 'pull');
    await project.runOnce();
    expect(gateway.requests(FETCH)).toHaveLength(4);
  });

  test('an object that appears late is taken, and none twice, not even under another filter', async () => {
    const objects = [0, HOUR, HOUR + 4000].map((date, id) => ({ date: Date.UTC(2026) + date, text: `{"id":${id}}` }));
    const { lake, gateway, project, pull, ids } = await pulling(
      { objects: [{ name: 'log' }] },
      { data: await seeded('log', objects) },
    );
    await lake.register(log);
    gateway.script = async ({ url }, forward) => {
      if (!url.includes('dataobjects?')) return;
      const { fields } = JSON.parse(String((await forward()).body));
      return { status: 200, body: JSON.stringify({ numFound: 2, fields: fields.toSpliced(1, 1) }) };
    };
    await project.runOnce();
    expect(ids('log')).toEqual([0, 2]);
    gateway.script = undefined;
    await project.runOnce();
    expect(ids('log')).toEqual([0, 1, 2]);
    pull({ objects: [{ name: 'log', filter: 'dl_instance_count gt 0' }] });
    await project.runOnce();
    expect(ids('log')).toEqual([0, 1, 2]);
  });

  test('a download that breaks off goes on without repeating a row', async () => {
    const { lake, gateway, project, ids } = await pulling({ objects: [{ name: 'log' }] });
    await lake.register(log);
    const rows = Array.from({ length: 4000 }, (_, id) => ({ id, note: 'x'.repeat(1000) }));
    await lake.upload('log', rows);
    gateway.script = async ({ url }, forward) => {
      if (!url.includes('dataobjects/1-') || gateway.requests(FETCH).length > 1) return;
      const whole = await forward();
      return { ...whole, body: whole.body!.slice(0, whole.body!.length * 0.8) };
    };
    await project.runOnce();
    expect(gateway.requests(FETCH)).toHaveLength(2);
    expect(ids('log')).toEqual(rows.map(({ id }) => id));
  });

  test('a bad data object is named, holds up no other table, and can be marked as corrupt', async () => {
    const { lake, project, ids } = await pulling({ objects: [{ name: 'item' }, { name: 'log' }] });
    await Promise.all([item, log].map((definition) => lake.register(definition)));
    const bad = await lake.upload('item', '{"id":1,"variationNumber":1}\n{"id":hush}\n');
    await lake.upload('item', [{ id: 2, variationNumber: 1 }]);
    await lake.upload('log', [{ id: 7 }]);
    const { code, stdout, stderr } = await project.sluice('run', '--once');
    expect(code).toBe(1);
    expect(stdout + stderr).toMatch(new RegExp(`${bad}.*line 2`));
    expect(stdout + stderr).not.toContain('hush');
    expect(ids('log')).toEqual([7]);

    await lake.request(`/DATAFABRIC/datalake/v2/dataobjects/markcorrupt?filter=dl_id eq '${bad}'`, { method: 'PUT' });
    await project.runOnce();
    expect(ids('item')).toEqual([2]);
  });

  test('an adopted table goes on from its highest dlDocumentDate', async () => {
    const objects = [1, 2, 3].map((id) => ({ date: Date.UTC(2026, 0, id), text: `{"id":${id},"variationNumber":1}` }));
    const data = await seeded('item', objects);
    const { lake, gateway, project, path } = await pulling(
      { objects: [{ name: 'item', adopt: true }] },
      { data, into: 'database' },
    );
    await lake.register(item);
    const target = new Sqlite(path);
    target.exec(`CREATE TABLE item (id INTEGER PRIMARY KEY, note TEXT, dlDocumentDate TEXT);
      INSERT INTO item VALUES (1, 'theirs', '2026-01-01 00:00:00'), (2, 'theirs', '2026-01-02 00:00:00')`);
    expect(await project.sluice('run', '--once')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('The adopted rows have no variation'),
    });
    await project.succeed('reset', 'pull');
    await project.runOnce();
    expect(gateway.requests(FETCH)).toHaveLength(1);
    expect(target.prepare('SELECT id, note FROM item ORDER BY id').raw().all()).toEqual([
      [1, 'theirs'],
      [2, 'theirs'],
      [3, null],
    ]);
    target.close();
  });

  test('listing passes 10,000 objects, however their dates tie, and gives each once', async () => {
    const dates = Array.from({ length: 10_300 }, (_, index) => (index < 2500 ? 0 : Math.floor(index / 7)));
    const { manifests } = await lakeForTest({
      data: await seeded(
        'log',
        dates.map((date) => ({ date, text: '{}' })),
      ),
    });
    const context = contextOf(manifests());
    const retrieval = new Tenant(context.connection({ name: 'lake' }, 'infor').infor!, context).retrieval();
    const listed = (await Readable.from(retrieval.list([named('log')], 0, never)).toArray()).flat();
    expect(listed.map(({ date }) => date)).toEqual(dates);
    expect(new Set(listed.map(({ id }) => id)).size).toBe(dates.length);
  });
});

describe('a filter with DATALAKE_HOURS', () => {
  const filter = "dl_document_date ge '$time.addHours(${DATALAKE_HOURS})'";
  const variables = { DATALAKE_HOURS: -2 };
  const dated = (texts: string[]) => texts.map((text, index) => ({ text, date: Date.now() - (index ? 1 : 3) * HOUR }));

  test('queryAllCsv reads the CSV objects of those hours once', async () => {
    const data = await seeded('price', dated(['id;code\n1;a\n', 'Prices\nID;code\r\n2;007\r\n3;""\r\n4;\r\n']));
    const source = { function: 'queryAllCsv', variables, objects: [{ name: 'price', filter }] };
    const { lake, project, state, ids } = await pulling(source, { data });
    const dialect = { separator: ';', skipLines: 2, headerLine: 2 };
    await lake.register({ name: 'price', type: 'DSV', schema: { dialect, properties: { id: { type: 'integer' } } } });
    await project.runOnce();
    await project.runOnce();
    expect(ids('price')).toEqual([2, 3, 4]);
    expect(state('price')).toEqual([
      { id: '2', code: '007' },
      { id: '3', code: null },
      { id: '4', code: null },
    ]);
  });

  test('queryAllOld uses streambyid, adds no date, and points to queryAll', async () => {
    const data = await seeded('log', dated(['{"id":1}', '{"id":2}']));
    const source = { function: 'queryAllOld', variables, objects: [{ name: 'log', filter }] };
    const { lake, gateway, project, state } = await pulling(source, { data });
    await lake.register(log);
    await project.runOnce();
    await project.runOnce();
    expect(state('log')).toEqual([{ id: '2' }]);
    expect(gateway.requests(/streambyid/)).toHaveLength(1);
    expect((await project.status()).flows[0].warnings).toEqual([expect.stringMatching(/deprecated.*Use queryAll/)]);
  });

  test('is expanded, or refused with the fix', () => {
    expect(expand(filter, { DATALAKE_HOURS: '-24' }, Date.UTC(2026, 0, 2))).toBe(
      "dl_document_date ge '2026-01-01T00:00:00.000Z'",
    );
    expect(() => expand(filter, {})).toThrow(/Set DATALAKE_HOURS/);
    expect(() => expand(filter, { DATALAKE_HOURS: 'a day' })).toThrow(/Write \$time.addHours/);
  });
});

describe('a payload that arrives a byte at a time', () => {
  async function* trickle(text: string | Buffer) {
    for (const byte of Buffer.from(text)) yield Buffer.of(byte);
  }
  async function csv(text: string | Buffer) {
    const blocks = await Readable.from(
      csvLines(trickle(text), 'x', { dialect: dialectOf(undefined), listed: [], columns: [] }),
    ).toArray();
    return parseRecords(Buffer.concat(blocks.map(({ bytes }) => bytes)));
  }

  test('goes on after the records that were staged, whatever blank lines lie between them', async () => {
    const lines = ndjsonLines(blocksOf(trickle('\n{"a":1}\r\n \n{"a":2}\n\n{"a":3}'), 'x'));
    const [block] = await Readable.from(checked(lines, 'x')).toArray();
    expect(block.count).toBe(3);
    expect(withoutFirst(2, block)).toEqual({ bytes: Buffer.from('{"a":3}\n'), count: 1 });
    expect(withoutFirst(4, block)).toEqual({ bytes: Buffer.alloc(0), count: 0 });
  });

  test('gives whole lines', async () => {
    const blocks = await Readable.from(blocksOf(trickle('\uFEFF{"a":"é\u2028"}\n{}'), 'x')).toArray();
    expect(String(Buffer.concat(blocks))).toBe('{"a":"é\u2028"}\n{}\n');
  });

  test.each([
    'a,b\n01,"é,;\n"',
    '\uFEFFa;b\r\n\r\n01;"é,;\n"\r\n;\r\n',
    '\n a \tb\t\r01\t"é,;\n"\t\r',
    'sep=;\na;b\n01;"é,;\n"',
  ])('gives the same rows however its CSV was saved: %j', async (text) =>
    expect(await csv(text)).toEqual([{ a: '01', b: 'é,;\n' }]),
  );

  test.each([
    ['a,b\n1,2,3', /3 cells in row 2/],
    ['a,b\n1,"hush', /not CSV at line 2/],
    ['a,A\n1,2', /repeated name/],
    [Buffer.from('a\né', 'latin1'), /not UTF-8/],
  ])('is refused with the cause if its CSV is unclear: %j', (text, cause) => expect(csv(text)).rejects.toThrow(cause));
});
