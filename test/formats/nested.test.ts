import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { Flaw } from '../../runtime/formats/reading/records.js';
import { scratchDirectory } from '../support/sluice.js';
import { type Declared, read, rowsOf } from './support.js';

const outcome = (name: string, data: string | Buffer, declared?: Declared, chunkSize?: number) =>
  read(name, data, declared, chunkSize).then(
    (lines) => lines.join(),
    (flaw: Flaw) => flaw.message,
  );

describe('JSON', () => {
  test.each<[string, Declared]>([
    ['{"data":[{"id":1},{"id":2}]}', {}],
    ['{"orders":[{"id":1},{"id":2}]}', {}],
    ['{"count":2,"orders":[ {"id":1} ,\n{"id":2} ],"next":"a,b"}', { key: ['id'] }],
    ['{"a":[{"id":9}],"r":{"x":{"b":[]},"b":[{"id":1},{"id":2}]}}', { rowPath: 'r/b' }],
    ['{"r":[{"id":1}]}\n{"r":{"id":2}}\n{"r":null}', { rowPath: 'r' }],
  ])('the rows of %s are found', async (data, declared) => {
    for (const size of [1, 7, 1000]) expect(await outcome('a.json', data, declared, size)).toBe('{"id":1},{"id":2}');
  });

  test('a row that has a list of its own stays a row', async () => {
    const order = '{"id":7,"items":[{"id":1}]}';
    expect(await outcome('a.json', order, { key: ['id'] })).toBe(order);
    expect(await outcome('a.json', order, { rowPath: '.' })).toBe(order);
    expect(await outcome('a.ndjson', order)).toBe(order);
    expect(await outcome('a.json', order + order)).toBe(`${order},${order}`);
    expect(await outcome('a.json', order)).toContain('Set rowPath');
  });

  test.each<[string, Declared, string]>([
    ['{"a":[{"id":1}],"b":[{"id":2}]}', {}, 'Set rowPath'],
    [`{"data":[${'{"id":1},'.repeat(40_000)}{"id":1}],"id":5}`, { key: ['id'] }, 'Set rowPath'],
    ['{"no":7,"lines":[{"id":1}]}', { columns: [{ name: 'total', type: 'text' }] }, 'Set rowPath'],
    ['{"data":[{"id":1}]}', { rowPath: 'rows' }, 'has no rows'],
    ['{"data":[{"id":1},2]}', {}, 'expected a JSON object'],
    ['{"data":[{"id":1}] "next":1}', { rowPath: 'data' }, 'not valid JSON'],
    ['{"data":[{"id":1}]', {}, 'never closed'],
    [`{"a":${'['.repeat(2000)}`, {}, 'levels deep'],
  ])('a wrapper in doubt is refused (%#)', async (data, declared, cause) => {
    expect(await outcome('a.json', data, declared)).toContain(cause);
  });
});

describe('XML', () => {
  const items = { rowPath: 'DataArea/ItemMaster' };
  const BOD = `<?xml version="1.0" encoding="ISO-8859-1"?>
    <o:SyncItemMaster xmlns:o="urn:oagis" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
      <o:ApplicationArea><o:ItemMaster>not a row</o:ItemMaster></o:ApplicationArea>
      <o:DataArea>
        <o:ItemMaster type="part" id="7" xmlns="urn:other">
          <o:ID scheme="erp">A1</o:ID> <Name>Müller <![CDATA[<&>]]></Name> <Note xsi:nil="true"/>
          <Price currency="EUR">1.250</Price>
          <Size><Width unit="mm">5</Width><Tag>a</Tag><Tag>b</Tag></Size>
        </o:ItemMaster>
        <o:ItemMaster><ID>A2</ID><Name>x</Name><Name>y</Name></o:ItemMaster>
      </o:DataArea>
    </o:SyncItemMaster>`;

  test('attributes and children become columns, and nested ones JSON', async () => {
    const declared: Declared = { ...items, key: ['ID'], columns: [{ name: 'Price', type: 'decimal' }] };
    const [first, second] = await rowsOf('a.xml', Buffer.from(BOD, 'latin1'), declared, 5);
    expect(first).toEqual({
      ID: 'A1',
      ID_scheme: 'erp',
      '@id': '7',
      type: 'part',
      Name: 'Müller <&>',
      Note: null,
      Price: 1.25,
      Price_currency: 'EUR',
      Size: { Width: { unit: 'mm', '#text': '5' }, Tag: ['a', 'b'] },
    });
    expect(second).toMatchObject({ ID: 'A2', Name: ['x', 'y'], Size: null });
  });

  test.each([
    '<r card="1"><card>2</card></r>',
    '<r><a:card>1</a:card><b:card>2</b:card></r>',
    '<r><card cvv="1">2</card></r>',
  ])('no part of an excluded column in %s gets out under another name', async (data) => {
    const transformed = { hidden: ['card'], named: ['card'] };
    const declared: Declared = { rowPath: 'r', columns: [{ name: 'card', type: 'text' }], transformed };
    expect(await outcome('a.xml', data, declared)).toContain('card is held back');
  });

  test('any rows survive, cut at any byte', async () => {
    const text = fc.string({
      unit: fc.oneof(fc.constantFrom(...'<>&"\' \n\r\t]'.split('')), fc.constantFrom('a', 'é', '😀')),
    });
    const escaped = (value: string) => value.replaceAll(/[<>&"\n\r\t]/g, (mark) => `&#${mark.charCodeAt(0)};`);
    const row = fc.record({ code: text, name: text, tags: fc.array(text, { minLength: 2 }) });
    const style = fc.record({
      prefix: fc.constantFrom('', 'p:'),
      gap: fc.constantFrom('', '\r\n  ', '<!-- <row/> -->'),
    });
    await fc.assert(
      fc.asyncProperty(fc.array(row), style, fc.integer({ min: 1, max: 60 }), async (rows, { prefix, gap }, size) => {
        const element = (name: string, content: string, more = '') =>
          `${gap}<${prefix}${name}${more}>${content}</${prefix}${name}>`;
        const elements = rows.map(({ code, name, tags }) => {
          const nested = element('tags', tags.map((tag) => element('tag', escaped(tag))).join(''));
          return element('row', element('name', escaped(name)) + nested + gap, ` code="${escaped(code)}"`);
        });
        expect(
          await rowsOf('a.xml', element('rows', elements.join(''), ' xmlns:p="urn:p"'), { rowPath: 'rows/row' }, size),
        ).toEqual(
          rows.map(({ code, name, tags }) => ({
            code: code || null,
            name: name || null,
            tags: { tag: tags.map((tag) => tag || null) },
          })),
        );
      }),
    );
  });

  test('a file that is cut short anywhere is refused', async () => {
    const whole = BOD.replace('ISO-8859-1', 'UTF-8');
    await fc.assert(
      fc.asyncProperty(fc.integer({ min: 1, max: whole.length - 1 }), async (length) => {
        expect(await outcome('a.xml', whole.slice(0, length), items)).toContain('not well-formed');
      }),
    );
  });

  test('entities that the file defines are expanded, and no other file is read', async () => {
    const path = join(scratchDirectory(), 'private.txt');
    writeFileSync(path, 'private');
    const using = (definitions: string) =>
      outcome('a.xml', `<!DOCTYPE r [${definitions}]><r><a>&e;</a></r>`, { rowPath: 'r' });
    expect(await using('<!ENTITY co "Acme &amp; S&#246;hne"><!ENTITY e "&co; AG">')).toBe('{"a":"Acme & Söhne AG"}');
    expect(await using(`<!ENTITY e SYSTEM "file://${path}">`)).toContain('External entities are never read');
    expect(await using('<!ENTITY e "&e;">')).toContain('entities expand');
    const doubling = Array.from({ length: 8 }, (_, at) => `<!ENTITY e${at || ''} "${`&e${at + 1};`.repeat(10)}">`);
    expect(await using(`${doubling.join('')}<!ENTITY e8 "text">`)).toContain('entities expand');
  });

  test.each([
    ['<a>'.repeat(200), 'levels deep'],
    ['<r><item/></r>', 'has no element DataArea/ItemMaster'],
    ['<r><secret></r>', /^the XML is not well-formed \(unexpected close tag\)$/],
  ])('a flaw is named (%#)', async (data, cause) => {
    expect(await outcome('a.xml', data, items)).toMatch(cause);
  });

  test('an empty list has no rows', async () => {
    expect(await outcome('a.xml', '<r><Head/><DataArea> </DataArea></r>', items)).toBe('');
  });
});
