import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { type Declared, read } from './support.js';

const CLEAN = 'id,name,zip\n1,"Müller, ""A""",01234\n2,,00501\n';
const RECORDS = ['{"id":"1","name":"Müller, \\"A\\"","zip":"01234"}', '{"id":"2","name":null,"zip":"00501"}'];
const withDelimiter = (delimiter: string) => CLEAN.replaceAll(/,(?! )/g, delimiter);
const NAMED: Declared = { key: ['id'], columns: ['id', 'name', 'zip'].map((name) => ({ name, type: 'text' })) };

describe.each([
  ['declared columns', NAMED],
  ['nothing declared', {}],
])('with %s, a CSV file gives the same records', (_, declared) => {
  test.each([
    ['as it is', CLEAN],
    ['gzipped', gzipSync(CLEAN)],
    ['with a BOM and CRLF', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
    ['with CR and no last line end', CLEAN.replaceAll('\n', '\r').trimEnd()],
    ['in UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
    ['in big-endian UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le').swap16()],
    ['with a delimiter ending only the rows', CLEAN.replaceAll(/(\d)\n/g, '$1,\n')],
    ['as sqlcmd writes it', `${CLEAN.replace('\n', '\n--,----,---\n')}\n(2 rows affected)\n`],
    ['with semicolons', withDelimiter(';')],
    ['with tabs', withDelimiter('\t')],
    ['with a space after each comma', withDelimiter(', ')],
    ['with every value quoted', '"id","name","zip"\n"1","Müller, ""A""","01234"\n"2","","00501"\n'],
    ['with empty rows', `\n${CLEAN.replace('\n2', '\n\n  \n,,\n2')},,\n\n`],
    ['with a title', `Invoices "March" 2026\n\n${CLEAN}`],
    ['with a padded title', `Invoices, March;;\n;;\n${withDelimiter(';')}`],
    ["with Excel's sep line", `sep=;\n${withDelimiter(';')}`],
    ['with a delimiter ending each line', CLEAN.replaceAll('\n', ',\n')],
    ['with its header repeated', CLEAN.replace('\n2', '\nid,name,zip\n2')],
  ])('%s', async (_, data) => {
    expect(await read('a.csv', data, declared)).toEqual(RECORDS);
    expect(await read('a.csv', data, declared, 1)).toEqual(RECORDS);
  });
});

test('declared names find the header below export details, in any case and order', async () => {
  expect(await read('a.csv', 'Exported,today\nZIP , Name,ID\n01234,"Müller, ""A""",1\n00501,,2\n', NAMED)).toEqual(
    RECORDS,
  );
});

test('units and totals are not taken for rows, and rows that resemble them can be', async () => {
  const rows = 'Shell,2.5,10\nBP,1,5\n';
  const flawed = (data: string) => expect(read('a.csv', `name,weight,price\n${data}`)).rejects;
  await flawed(`,kg,$\n${rows}`).toMatchObject({ line: 2, message: expect.stringContaining('units') });
  await flawed(`${rows}Total,3.5,15\n\n`).toMatchObject({ line: 4, message: expect.stringContaining('totals') });
  expect(await read('a.csv', `name,weight,price\nEsso,-,-\nTotal,1,2\n${rows}`)).toHaveLength(4);
  expect(
    await read('a.csv', `name,weight,price\n${rows}Total,1,2\n`, { columns: [{ name: 'name', type: 'text' }] }),
  ).toHaveLength(3);
});

test('delimiters inside values are not taken for the delimiter', async () => {
  expect(await read('a.csv', 'id,tags\n1,a;b;c\n2,d;e;f\n')).toEqual([
    '{"id":"1","tags":"a;b;c"}',
    '{"id":"2","tags":"d;e;f"}',
  ]);
  expect(await read('a.csv', 'tags\na;b\nc\n')).toEqual(['{"tags":"a;b"}', '{"tags":"c"}']);
});

test('any text survives CSV and JSON, cut at any byte', async () => {
  const unit = fc.oneof(fc.constantFrom(...',;"\\{}[]\t\r\n'.split('')), fc.string({ unit: 'binary', maxLength: 3 }));
  const notes = fc.array(fc.string({ unit, minLength: 1 }).filter(Boolean), { minLength: 1 });
  await fc.assert(
    fc.asyncProperty(notes, fc.integer({ min: 1, max: 40 }), async (texts, chunkSize) => {
      const rows = texts.map((note, id) => ({ id: String(id), note }));
      const files = {
        'a.csv': `id,note\n${rows.map(({ id, note }) => `${id},"${note.replaceAll('"', '""')}"\n`).join('')}`,
        'a.json': JSON.stringify(rows, null, 2),
        'b.json': JSON.stringify({ page: { of: [1, '}'] }, data: rows, next: null }, null, 1),
        'a.txt': rows.map((row) => JSON.stringify(row)).join('\n'),
      };
      for (const [key, data] of Object.entries(files)) {
        expect(
          (await read(key, data, { header: true, quote: '"', totalRow: false, delimiter: ',' }, chunkSize)).map(
            (line) => JSON.parse(line),
          ),
        ).toEqual(rows);
      }
    }),
  );
});

test('JSON keeps its digits and nesting, and later rows may bring more columns', async () => {
  const data = '[{"id": "007", "total": 0.10},\n {"ID": 9007199254740993, "to": {"a b":\n [1.0]}}]';
  expect(await read('a.json', data, { columns: [{ name: 'id', type: 'integer' }] })).toEqual([
    '{"id":7,"total":0.10,"to":null}',
    '{"id":9007199254740993,"total":null,"to":{"a b":[1.0]}}',
  ]);
});

const typed = (type: string, text: string, digits = {}) =>
  read('a.csv', `id;value\n1;${text}\n`, { columns: [{ name: 'value', type, ...digits }] } as Declared);

test.each([
  ['integer', ' +012.0 ', '12'],
  ['integer', ' ', 'null'],
  ['decimal', '12345678901234567890.10', '12345678901234567890.10'],
  ['decimal', '1.5E+3', '1500'],
  ['float', '.5e-7', '0.5e-7'],
  ['boolean', 'FALSE', 'false'],
  ['date', '2024-02-29', '"2024-02-29"'],
  ['timestamp', '2026-01-02 03:04', '"2026-01-02T03:04:00"'],
  ['instant', '2026-01-01T00:30:00.123456789+01:00', '"2025-12-31T23:30:00.123456789Z"'],
  ['text', ' 007 ', '" 007 "'],
])('the %s %j is read as %s', async (type, text, json) => {
  expect(await typed(type, text)).toEqual([`{"value":${json},"id":"1"}`]);
});

test.each([
  ['integer', '1.23457E+15', {}],
  ['integer', '9223372036854775808', {}],
  ['decimal', '1.005', { precision: 5, scale: 2 }],
  ['decimal', '1000', { precision: 5, scale: 2 }],
  ['date', '2026-02-29', {}],
  ['timestamp', '2026-01-02T03:04:05+02:00', {}],
  ['binary', 'not base64', {}],
])('the %s %j is refused rather than guessed at', async (type, text, digits) => {
  await expect(typed(type, text, digits)).rejects.toMatchObject({
    line: 2,
    message: expect.stringMatching(/^value must be/),
  });
});

test.each([
  ['a.csv', 'id,name,zip\r\n1,"a\r\nb",3\r\n2,b\r\n', 4, 'the row has 2 values, but the header on line 1 has 3'],
  ['a.csv', 'Title\n\nid,name,zip\n1,Acme, Inc.,\n', 4, 'the row has 4 values'],
  ['a.csv', 'id,name,zip\n1,a,2\n2,"b,3\n3,c,4\n', 3, 'a quote is never closed'],
  ['a.csv', 'id,name,zip\n1,"3/4" hose,2\n', 2, 'goes on after its closing quote'],
  ['a.csv', 'id,name,zip\n1,a,2\n,Total,2\n', 3, 'the key id is empty'],
  ['a.csv', 'id,name,postcode\n1,a,2\n', 1, 'the header lacks zip'],
  ['a.ndjson', '{"id":1,"name":"a","Name":"b"}', 1, 'columns 2 and 3 have the name name'],
  ['a.csv', 'id,name,zip,\n1,a,2,b\n', 2, 'column 4 has a value, but no name'],
  ['a.csv', Buffer.from(CLEAN, 'latin1'), 2, 'not UTF-8. Set encoding'],
  ['a.csv', Buffer.from('id,name,zip\n', 'utf16le'), 1, 'Set encoding'],
  ['a.csv.gz', gzipSync(CLEAN).subarray(0, -9), undefined, 'cut short'],
  ['a.ndjson', '{"id":1}\n{"id":2,}\n', 2, 'not valid JSON'],
  ['a.ndjson', '{"id":1}\n{"id":2', 2, 'never closed'],
  ['a.json', '[\n{"id":1},\n', 3, 'before its array is closed'],
  ['a.json', '[1, 2]', 1, 'expected a JSON object'],
])('a flaw is named with its line (%#)', async (key, data, line, cause) => {
  await expect(read(key, data, NAMED)).rejects.toMatchObject({ line, message: expect.stringContaining(cause) });
});
