import { expect, test } from 'vitest';
import { sheetOf, STYLE, workbookOf } from '../support/workbook.js';
import { type Declared, read, rowsOf } from './support.js';

const styled = (style: number, value: number | string) => ({ xml: `s="${style}"><v>${value}</v>` });
const PRICES = sheetOf([['Prices'], [], [null, 'id', 'price'], [null, 1, 1.234], [null, 2, null]]);
const NOTES = sheetOf([['Exported today']]);

test('cells are read as the spreadsheet means them', async () => {
  const cells = {
    shared: [{ xml: 't="s"><v>1</v>' }, 'Mül\rler'],
    rounded: [{ xml: '><v>0.30000000000000004</v>' }, '0.3'],
    tiny: [{ xml: '><v>1E-7</v>' }, '0.0000001'],
    long: [{ xml: '><v>12345678901234567</v>' }, '12345678901234567'],
    zip: [styled(STYLE.fiveDigits, 501), '00501'],
    money: [styled(STYLE.money, 12.5), '12.5'],
    day: [styled(STYLE.date, 46_095), '2026-03-14'],
    moment: [styled(STYLE.datetime, '46095.572916666664'), '2026-03-14 13:45:00'],
    duration: [styled(STYLE.time, 1.5), '36:00:00'],
    flag: [{ xml: 't="b"><v>1</v>' }, 'true'],
    formula: [{ xml: '><f>1+1</f><v>2</v>' }, '2'],
  } as const;
  const texts = '<si><t>x</t></si><si><r><t>Mül</t></r><r><t>_x000D_ler</t></r><rPh><t>guide</t></rPh></si>';
  const book = await workbookOf(
    { Data: sheetOf([Object.keys(cells), Object.values(cells).map(([cell]) => cell)]) },
    { texts },
  );
  expect(await rowsOf('a.xlsx', book)).toEqual([
    Object.fromEntries(Object.entries(cells).map(([name, [, text]]) => [name, text])),
  ]);
  const old = await workbookOf({ Data: sheetOf([['day'], [styled(STYLE.date, 46_095 - 1462)]]) }, { is1904: true });
  expect(await rowsOf('a.xlsx', old)).toEqual([{ day: '2026-03-14' }]);
});

test('the sheet is the one that is named, or the only one that fits', async () => {
  const book = await workbookOf({ Notes: NOTES, Prices: PRICES, Empty: '' });
  const declared: Declared = { columns: [{ name: 'price', type: 'decimal' }], decimalMark: ',' };
  expect(await read('a.xlsx', book, declared)).toEqual(['{"price":1.234,"id":"1"}', '{"price":null,"id":"2"}']);
  expect(await read('a.xlsx', book, { sheet: 'prices' })).toHaveLength(2);
  await expect(read('a.xlsx', book)).rejects.toThrow('Set sheet to one of: Notes, Prices, Empty');
  await expect(read('a.xlsx', book, { sheet: 'Costs' })).rejects.toThrow('no such sheet');
});

test.each([
  [
    sheetOf([
      ['id', 'sum'],
      [1, { xml: '><f>1+1</f><v/>' }],
    ]),
    'never calculated',
  ],
  [
    sheetOf([
      ['id', 'sum'],
      [1, 5],
      [2, 7],
      ['Total', 12],
    ]),
    'totalRow',
  ],
  [
    sheetOf([
      [1, 'Bolt'],
      [2, 'Nut'],
    ]),
    'header: false',
  ],
  ['<row r="1"><c r="XFD1"><v>1</v></c></row>', 'more than 4096 columns'],
])('a sheet that would be misread is refused (%#)', async (sheet, cause) => {
  await expect(read('a.xlsx', await workbookOf({ Data: sheet }))).rejects.toThrow(cause);
});

test('a damaged workbook is a bad file', async () => {
  const book = await workbookOf({ Prices: PRICES });
  await expect(read('a.xlsx', book.subarray(0, -30))).rejects.toThrow('damaged');
  await expect(read('a.xlsx', Buffer.from(book).fill(0xff, 45, 60))).rejects.toThrow('damaged');
});
