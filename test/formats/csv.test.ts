import { gzipSync } from 'node:zlib';
import { stringify } from 'csv-stringify/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Splitter } from '../../runtime/formats/reading/delimited.js';
import { Flaw } from '../../runtime/formats/reading/records.js';
import { type Declared, read, rowsOf } from './support.js';

const texts = (...names: string[]): Declared => ({ columns: names.map((name) => ({ name, type: 'text' })) });
const refusal = (data: string | Buffer, declared?: Declared) =>
  read('a.csv', data, declared).then(JSON.stringify, (flaw: Flaw) => `${flaw.line}: ${flaw.message}`);

const unit = fc.oneof(fc.constantFrom(...',;|"\' \t\r\n'.split('')), fc.string({ unit: 'grapheme', maxLength: 2 }));
const tables = fc
  .integer({ min: 2, max: 5 })
  .chain((width) => fc.array(fc.array(fc.string({ unit }), { minLength: width, maxLength: width }), { minLength: 1 }));

test('whatever another writer writes is cut into the same cells, in chunks of any size', () => {
  const dialects = fc.record({
    delimiter: fc.constantFrom(',', ';', '\t', '|', '~^'),
    quote: fc.constantFrom('"', "'"),
    record_delimiter: fc.constantFrom('\n', '\r\n', '\r'),
    quoted: fc.boolean(),
    eof: fc.boolean(),
  });
  fc.assert(
    fc.property(tables, dialects, fc.integer({ min: 1, max: 30 }), (rows, dialect, size) => {
      const text = stringify(rows, { ...dialect, escape: dialect.quote, quoted_match: /[\r\n~^]/ });
      const splitter = new Splitter({ ...dialect, spaced: false, isQuoteCertain: true });
      const chunks = Array.from({ length: Math.ceil(text.length / size) }, (_, at) =>
        text.slice(at * size, (at + 1) * size),
      );
      const lines = [...chunks.flatMap((chunk) => splitter.split(chunk)), ...splitter.end()];
      expect(lines.map(({ cells }) => cells)).toEqual(rows);
    }),
    { numRuns: 500 },
  );
});

test('a table whose names are declared is read right or refused, however it is saved', async () => {
  const savings = fc.record({
    delimiter: fc.constantFrom(',', ';', '\t', '|'),
    record_delimiter: fc.constantFrom('\n', '\r\n'),
    title: fc.constantFrom('', 'Report, March\n\n'),
    encoding: fc.constantFrom<BufferEncoding>('utf8', 'utf16le'),
  });
  let taken = 0;
  await fc.assert(
    fc.asyncProperty(tables, savings, async (cells, { title, encoding, ...dialect }) => {
      const names = ['id', ...cells[0]!.map((_, at) => `note${at}`)];
      const rows = cells.map((row, id) => [`K${id}`, ...row]);
      const data = Buffer.from(
        `\ufeff${title}${stringify([names, ...rows], { ...dialect, quoted_match: /[\r\n]/ })}`,
        encoding,
      );
      const found = await rowsOf('a.csv', data, texts(...names)).catch((error: unknown) => error);
      if (found instanceof Flaw) return;
      expect(found).toEqual(rows.map((row) => Object.fromEntries(names.map((name, at) => [name, row[at] || null]))));
      taken++;
    }),
  );
  expect(taken).toBeGreaterThan(80);
});

test('any bytes give rows or a flaw', async () => {
  const junk = fc.string({ unit: fc.constantFrom(...'ab1,;\t"\r\n -<>{}[]:=(\\'.split('')), maxLength: 40 });
  await fc.assert(
    fc.asyncProperty(
      junk,
      fc.constantFrom<Declared>({}, { key: ['a'] }, { header: false }, { rowPath: 'a' }),
      async (text, declared) => {
        await read('a.txt', text, declared).catch((error: unknown) => expect(error).toBeInstanceOf(Flaw));
      },
    ),
    { numRuns: 300 },
  );
});

test.each([
  '1,Bolt,5,2026-03-14\n2,Nut,7,2026-03-15\n3,Pin,9,2026-03-16\n',
  '1,Bolt\n',
  'SO-1001;Bolt\nSO-1002;Nut\n',
  'Bolt,EUR\nNut,EUR\n',
  'Ann,ann@example.com\nBo,bo@example.com\n',
  'Bolt,2024\nNut,2025\n',
  '4711\n4712\n',
])('the first row of %j is not lost as a header', async (data) => {
  expect(await refusal(data)).toMatch(/^1: .*header: false/);
  const rows = data.split('\n').length - 1;
  expect(await read('a.csv', data, { header: false })).toHaveLength(rows);
  expect(await read('a.csv', data, { header: true })).toHaveLength(rows - 1);
});

test('without a header, the declared columns name the values in order', async () => {
  expect(await refusal('1,Bolt,5\n', { key: ['id'] })).toContain('header: false');
  expect(await rowsOf('a.csv', '1,,\n2,Nut,7\n', { header: false, key: ['id'], ...texts('id', 'name') })).toEqual([
    { id: '1', name: null, column_3: null },
    { id: '2', name: 'Nut', column_3: '7' },
  ]);
});

test('a delimiter that is only punctuation is not taken, and two that fit alike are asked about', async () => {
  const prices = [{ Artikel: 'A', 'Preis, netto': '1,50', 'Preis, brutto': '1,79' }];
  const data = 'Artikel;Preis, netto;Preis, brutto\nA;1,50;1,79\n';
  for (const declared of [{}, { key: ['Artikel'] }])
    for (const mark of [';', '\t', '|'])
      expect(await rowsOf('a.csv', data.replaceAll(';', mark), declared)).toEqual(prices);
  expect(await refusal(`${data}B;1,50;1,79;x\n`)).toContain('the row has 4 values');
  const names = 'Name, Vorname;Ort\nMüller, Hans;Köln\n';
  expect(await refusal(names)).toContain('Set delimiter');
  expect(await rowsOf('a.csv', names, { delimiter: ';' })).toEqual([{ 'Name, Vorname': 'Müller, Hans', Ort: 'Köln' }]);
});

test.each(['\t', ',', '|'])('stray quotes do not join rows that %j divides', async (mark) => {
  const data = 'id,name\n1,"Open\n2,Shut\n3,24"\n'.replaceAll(',', mark);
  expect(await refusal(data)).toMatch(/^2: .*quote: None/);
  expect((await rowsOf('a.csv', data, { quote: 'None' })).map(({ name }) => name)).toEqual(['"Open', 'Shut', '24"']);
  expect(await read('a.csv', data, { quote: '"' })).toHaveLength(1);
  expect(await read('a.csv', `${data}4${mark}"a ""b"""\n`)).toHaveLength(2);
});

test.each([
  ['an inch mark', 'id,name\n1,Pipe 3/4" brass\n', { id: '1', name: 'Pipe 3/4" brass' }],
  ['an address', 'id,to\n1,"Main St\nLeeds, UK"\n', { id: '1', to: 'Main St\nLeeds, UK' }],
  ["pandas' row numbers", ',name\n0,a\n', { column_1: '0', name: 'a' }],
  ['named rows', ',x,y\nfirst,1,2\n', { column_1: 'first', x: '1', y: '2' }],
  ['an empty first column', ',x,y\n,1,2\n', { x: '1', y: '2' }],
  ['repeated headings', 'a,a,a_2,A\n1,2,3,4\n', { a: '1', a_3: '2', a_2: '3', A_4: '4' }],
  ['a trailing delimiter', 'id;name\n1;a;\n', { id: '1', name: 'a' }],
  ['dashes as values', 'name,note\n--,-\n', { name: '--', note: '-' }],
  ['names in angle brackets', '<DATE>,<OPEN>\n20260314,1.5\n', { '<DATE>': '20260314', '<OPEN>': '1.5' }],
])('a file with %s is read', async (_, data, row) => {
  expect(await rowsOf('a.csv', data)).toEqual([row]);
});

test('a long value keeps all its quotes', async () => {
  const note = `a${'"'.repeat(100_000)}`;
  expect(await rowsOf('a.csv', stringify([{ id: 1, note }], { header: true }))).toEqual([{ id: '1', note }]);
});

test('a repeated heading does not get past the exclusion of its name', async () => {
  const data = 'id,card,card\n1,4111,4112\n';
  expect(await refusal(data, { transformed: { hidden: ['Card'], named: ['Card'] } })).toContain('as card_2');
  expect(await read('a.csv', data, { transformed: { hidden: ['card'], named: ['card', 'card_2'] } })).toHaveLength(1);
});

test('headings above the header are not taken for it', async () => {
  const data = 'Details,,Values\nid,name,price\n1,a,2\n';
  expect(await refusal(data)).toContain('a row of headings');
  expect(await rowsOf('a.csv', data, { key: ['id'] })).toEqual([{ id: '1', name: 'a', price: '2' }]);
});

test.each([
  'name;sum\nA;1,50\nB;2,25\nGesamt;3,75\n',
  'name;sum\nA;1.001,50\nB;2,25\nUkupno;1.003,75\n',
  'name;unit;sum\nA;kg;1\nB;kg;4\nΣύνολο;;5\n',
  'id;sum\n1;10\n2;20\nJumlah;30\n',
  'name;sum\nA;10\nB;20\n;30\n',
  'name;currency;sum\nA;EUR;10\nB;EUR;20\nTotal;EUR;30\n',
])('the totals in %j are not published, whatever is declared', async (data) => {
  for (const declared of [{}, texts(...data.split('\n')[0]!.split(';'))]) {
    expect(await refusal(data, declared)).toMatch(/^4: .*totalRow/);
    expect(await read('a.csv', data, { ...declared, totalRow: true }, 3)).toHaveLength(2);
    expect(await read('a.csv', data, { ...declared, totalRow: false })).toHaveLength(3);
  }
});

test.each(['name,n\na,1\nb,2\nc,3\n', 'id,name,note\n0,a,x\n1,b,x\n2,c,x\n3,d,\n', 'name,n\na,100\nb,300\nc,400\n'])(
  'the last row of %j adds up by chance, and is data',
  async (data) => {
    expect(await read('a.csv', data)).toHaveLength(data.split('\n').length - 2);
  },
);

test('totals under an unknown label are found in a table of any size, and a firm called Total is data', async () => {
  const table = `name,price\n${`${'x'.repeat(1000)},1.25\n`.repeat(2500)}`;
  expect(await refusal(`${table}Jumlah,3125.00\n`)).toMatch(/^2502: .*totalRow/);
  expect(await read('a.csv', `${table}Jumlah,3125.01\n`)).toHaveLength(2501);
  expect(await read('a.csv', 'name,city,n\nBP,London,10\nEni,Rome,20\nTotal,Paris,31\n')).toHaveLength(3);
});

test('encoding and nullValues say what the bytes mean', async () => {
  const data = Buffer.from('id,name\n1,\x80 M\xfcller\n2,NULL\n', 'latin1');
  expect(await rowsOf('a.csv', data, { encoding: 'windows-1252', nullValues: ['NULL'] })).toEqual([
    { id: '1', name: '€ Müller' },
    { id: '2', name: null },
  ]);
  expect(await refusal(data, { encoding: 'ansi' })).toContain('there is no encoding ansi');
});

test('what is no table is not read as one', async () => {
  expect(await refusal('<?xml version="1.0"?>\n<SyncItemMaster>\n</SyncItemMaster>')).toContain('rowPath');
  expect(await refusal('<SyncItemMaster>\n  <ID>1</ID>\n</SyncItemMaster>')).toContain('rowPath');
  expect(await refusal('%PDF-1.7\n1 0 obj\n')).toContain('format: Document');
  expect(await refusal(gzipSync(`a,b\n1,2\n${','.repeat(300_000)}`))).toMatch(/^3: .*more than 4096 columns/);
});
