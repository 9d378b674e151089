import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Output } from '../../runtime/formats/encode/output.js';
import { copyingPlain } from '../../runtime/formats/encode/plain.js';
import { portableEncoder } from '../../runtime/formats/encode/portable.js';
import { Packer } from '../../runtime/formats/decode/packed.js';
import type { Flaw } from '../../runtime/formats/reading/records.js';
import type { ColumnType } from '../../runtime/model/schema.js';
import { run, tableOf, values } from '../transform/support.js';
import { type Declared, read } from './support.js';

/** The JSON of each value of a declared column, or the flaw. */
async function column(type: ColumnType, written: string[], declared: Declared = {}, mark = ';') {
  const data = `id${mark}value\n${written.map((text, id) => `K${id}${mark}"${text}"\n`).join('')}`;
  return read('a.csv', data, { columns: [{ name: 'value', type }], totalRow: false, ...declared }).then(
    (lines) => lines.map((line) => /"value":"?(.*?)"?,"id"/.exec(line)![1]).join(' '),
    (flaw: Flaw) => `${flaw.line}: ${flaw.message}`,
  );
}

test.each<[ColumnType, string[], string]>([
  ['decimal', ['1.234,50', '87,25'], '1234.50 87.25'],
  ['decimal', ['1,234.50', '1,234', '12,34,567.5'], '1234.50 1234 1234567.5'],
  ['decimal', ['1.234', '7', '2,5'], '1234 7 2.5'],
  ['decimal', ['1.234', '0.125'], '1.234 0.125'],
  ['decimal', ['1\u00a0234,5', "1'000", '(2,5)', '3-', '−4', '１２'], '1234.5 1000 -2.5 -3 -4 12'],
  ['float', ['1,5E+3', '-inf'], '1.5E+3 -Infinity'],
  ['integer', ['1.234', '12'], '1234 12'],
  ['integer', ['1,234,567', '1,000', '1.25E+2'], '1234567 1000 125'],
  [
    'date',
    ['14.03.2026', '2026/03/14', '14 Mar 2026', 'March 14, 2026', '20260314'],
    Array(5).fill('2026-03-14').join(' '),
  ],
  ['date', ['01.02.2026', '2026-02-01 00:00:00'], '2026-02-01 2026-02-01'],
  ['date', ['01/02/2026', '13/02/2026'], '2026-02-01 2026-02-13'],
  ['date', ['1/2/2026', '2/13/2026'], '2026-01-02 2026-02-13'],
  ['date', ['05/05/2026'], '2026-05-05'],
  ['timestamp', ['3/14/2026 12:05 AM', '3/1/2026 1:05:07 PM'], '2026-03-14T00:05:00 2026-03-01T13:05:07'],
  ['instant', ['14.03.2026 01:00 +0200', '2026-03-14 01:00:00 UTC'], '2026-03-13T23:00:00Z 2026-03-14T01:00:00Z'],
])('the %s column %j can mean one thing only', async (type, written, json) => {
  expect(await column(type, written)).toBe(json);
});

test.each<[ColumnType, string[], Declared, string]>([
  ['decimal', ['7', '1.234'], { decimalMark: ',' }, '7 1234'],
  ['decimal', ['7', '1,234'], { decimalMark: ',' }, '7 1.234'],
  ['integer', ['7', '1.000'], { decimalMark: '.' }, '7 1'],
  ['integer', ['7', '1,234'], { decimalMark: '.' }, '7 1234'],
  ['date', ['2026-03-14', '01/02/2026'], { dateFormat: 'MM/DD/YYYY' }, '2026-03-14 2026-01-02'],
  ['date', ['2026-03-14', '01.02.26'], { dateFormat: 'dd.MM.yy' }, '2026-03-14 2026-02-01'],
  ['date', ['2026-03-14', '01022026'], { dateFormat: 'DDMMYYYY' }, '2026-03-14 2026-02-01'],
])('the %s column %j needs %j', async (type, written, declared, json) => {
  expect(await column(type, written)).toMatch(new RegExp(`^3: value .*${Object.keys(declared)[0]}`));
  expect(await column(type, written, declared)).toBe(json);
});

test('a column keeps to one notation, which the other columns may show', async () => {
  expect(await column('decimal', ['1.5', '2,5'])).toMatch(/^3: value is written in another way/);
  expect(await column('date', ['13/02/2026', '02/13/2026'])).toMatch(/^3: value is written in another way/);
  expect(await column('integer', ['1.234'], {}, ',')).toContain('decimalMark');
  const columns: Declared['columns'] = ['a', 'b'].map((name) => ({ name, type: 'decimal' }));
  expect(await read('a.csv', 'a;b\n1.234;2,5\n', { columns })).toEqual(['{"a":1234,"b":2.5}']);
  expect(await read('a.json', '[{"a":1.234,"b":"1.234"}]', { columns })).toEqual(['{"a":1.234,"b":1.234}']);
  expect(await read('a.json', '[{"a":1.234,"b":"1.234"}]', { columns, decimalMark: ',' })).toEqual([
    '{"a":1.234,"b":1234}',
  ]);
});

test('amounts that any locale formats are read exactly', async () => {
  const locales = fc.constantFrom('en-US', 'de-DE', 'fr-FR', 'de-CH', 'en-IN', 'sv-SE');
  const cents = fc.array(fc.integer({ min: -1e12, max: 1e12 }), { minLength: 1 });
  await fc.assert(
    fc.asyncProperty(locales, cents, async (locale, amounts) => {
      const formatter = new Intl.NumberFormat(locale, { minimumFractionDigits: 2 });
      const written = amounts.map((amount) => formatter.format(amount / 100));
      expect(await column('decimal', written)).toBe(amounts.map((amount) => (amount / 100).toFixed(2)).join(' '));
    }),
  );
});

test('copying plain values gives what converting them gives', () => {
  const types = fc.constantFrom<ColumnType>('integer', 'decimal', 'boolean', 'timestamp', 'instant');
  const texts = fc.oneof(
    fc.stringMatching(/^-?[0-2]{0,3}\.?[0-2]{0,3}e?$/),
    fc.stringMatching(/^202[04]-[01][0-3]-[0-3][019][ T:][012][34]:[056]9:[056]0(\.[01]{0,3})?(Z|\+00|\+00:00|\+01)?$/),
    fc.constantFrom('true', 'false', 'truer', '1', ''),
  );
  fc.assert(
    fc.property(types, texts, (type, text) => {
      const [input, portable] = [new Output(256), portableEncoder({ name: '', type })];
      input.text(`${text}.5Z`);
      const [converted, copied] = [portable, copyingPlain({ name: '', type }, portable)].map((encode) => {
        const out = new Output(256);
        encode(out, input, 0, text.length);
        return out.bytes.toString('utf8', 0, out.length);
      });
      expect(copied).toBe(converted);
    }),
    { numRuns: 3000 },
  );
});

test('rows that cross to a thread as one text give the same records', async () => {
  const cell = fc.option(fc.string({ unit: fc.constantFrom('a', 'é', '😀', '"', '\n', ',', '€', '\0'), maxLength: 2 }));
  const table = tableOf({ id: 'text', note: 'text' });
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(cell, cell), { maxLength: 4 }), async (rows) => {
      const packed = new Packer().add(rows.slice(0, 2)).add(rows.slice(2)).take();
      expect((await run(table, packed)).text).toBe((await run(table, values(rows))).text);
    }),
  );
  await expect(run(table, new Packer().add([['\ud83d', '\ude00']]).take())).rejects.toThrow('not valid text');
});

test('values that look finished are still converted if another column shows a decimal comma', async () => {
  const columns = ['price', 'total'].map((name) => ({ name, type: 'decimal' as const }));
  const lines = await read('a.csv', 'id;price;total\nK1;2,5;1.234\nK2;3;12\n', { columns, totalRow: false });
  expect(lines.map((line) => JSON.parse(line).total)).toEqual([1234, 12]);
});
