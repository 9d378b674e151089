import { describe, expect, test } from 'vitest';
import { expressionProblem } from '../../runtime/transform/cel/compile.js';
import { planOf, run, tableOf, values, type Columns } from './support.js';

const ROW: Record<string, [Columns[string], string | null]> = {
  id: ['integer', '9007199254740993'],
  total: [{ type: 'decimal', precision: 10, scale: 2 }, '19.90'],
  tenth: ['decimal', '0.1'],
  ratio: ['float', '0.5'],
  name: ['text', ' Zoë 😀 '],
  paid: ['boolean', 'true'],
  nothing: ['decimal', null],
  due: ['date', '2026-03-31'],
  at: ['instant', '2026-03-31 23:30:00.000001'],
  until: ['instant', 'infinity'],
  zero: ['date', '0000-00-00'],
  tags: [{ type: 'text', array: true }, '["a",null,"b"]'],
  doc: ['any', '{"price":0.10,"to":{"city":"Oslo"},"n":[1,2]}'],
  'unit price': ['decimal', '2.5'],
  photo: [{ type: 'binary', excluded: true }, null],
};
const table = tableOf(Object.fromEntries(Object.entries(ROW).map(([name, [type]]) => [name, type])));
const calculate = (c: string) =>
  run(table, values([Object.values(ROW).map(([, text]) => text)]), [{ calculatedFields: { c } }]);

test.each([
  ['row.tenth * 3', '0.3'],
  ['[.5, -.25e1, 1.5, row.total * .5]', '[0.5,-2.5,1.5,9.950]'],
  ['".5" + r"\\" + r"""\\.5""" // .5 "', '".5\\\\\\\\.5"'],
  ['.row.`unit price`\f+ .size("`a`")', '5.5'],
  ['[1] == [1] && [1] != [1, 2] && row.doc.n == [1.0, 2] && row.tags == ["a", null, "b"]', 'true'],
  ['{"a": [1], "b": null} == {"b": null, "a": [1]} && {"a": null} != {"b": null} && [1, "a"] != [1, 2]', 'true'],
  ['[1] in [[2], [1]] && "a" in [1, "a"] && !(2 in [1, "a"])', 'true'],
  ['[1] + [2.5] + ["a"]', '[1,2.5,"a"]'],
  ['[.12345678901234567890123, true ? .5 : .0, (row . total)]', '[0.12345678901234567890123,0.5,19.90]'],
  ['[1] + [2] + []', '[1,2]'],
  ['[[1]] + [[2]] + row.tags', '[[1],[2],"a",null,"b"]'],
  ['row.doc.n + [3]', '[1,2,3]'],
  ['[1, 2, 3].map(x, x > 1, x * 2)', '[4,6]'],
  ['["a😀".replace("", "-"), "".replace("", "-"), "aaa".replace("a", "$&", 2)]', '["-a-😀-","-","$&$&a"]'],
  ['["a,b,c".split(",", 2), "a😀b".split("", 2), "a".split(",", 0)]', '[["a","b,c"],["a","😀b"],[]]'],
  ['["😀a😀a".indexOf("a", 2), "😀a😀a".lastIndexOf("a", 2), uint("7")]', '[3,1,7]'],
  ['"a😀".reverse()', '"😀a"'],
  ['bool("t") && !bool("0") && duration(".5s") + duration("0") == duration(duration("+500000000ns"))', 'true'],
  ['row.total * 1.19', '23.6810'],
  ['row.total + 0.12345678901234567890123', '20.02345678901234567890123'],
  ['row.total / 4', '4.975'],
  ['row.total / 3', '6.63333333333333333333'],
  ['row.id + 2', '9007199254740995'],
  ['row.id == 9007199254740992', 'false'],
  ['-row.id / 2', '-4503599627370496'],
  ['decimal(row.id) * row.id', '81129638414606699710187514626049'],
  ['-9223372036854775808', '-9223372036854775808'],
  ['row.ratio * row.tenth', '0.05'],
  ['math.round(-row.total)', '-20'],
  ['row["unit price"] * 2u', '5.0'],
  ['row.nothing + 1', 'null'],
  ['row.nothing == row.nothing', 'null'],
  ['row.nothing == null && null != row.total', 'true'],
  ['has(row.nothing) || !has(row.zero)', 'false'],
  ['row.nothing > 0 || row.paid', 'true'],
  ['row.id / (row.id - row.id) > 0 && false', 'false'],
  ['row.zero', '"0000-00-00"'],
  ['string(row.zero).startsWith("0000") && string(row.due) == "2026-03-31"', 'true'],
  ['string(row.tags) + string(row.doc.to)', String.raw`"[\"a\",null,\"b\"]{\"city\":\"Oslo\"}"`],
  ['sha256("abc")', '"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"'],
  [String.raw`regex.replace("ab 12-34 😀", "(\\d+)-(\\d+)", "\\2$&\\\\\\1")`, String.raw`"ab 34$&\\12 😀"`],
  ['row.name.regexReplace("[^ ]", "*")', '" *** * "'],
  ['row.name.trim().upper() + string(row.total)', '"ZOË 😀19.90"'],
  ['[size(row.name), row.name.indexOf("😀")]', '[7,5]'],
  ['row.name.substring(5, 6) + row.name.replace("Z", "$&")', '"😀 $&oë 😀 "'],
  ['row.name.matches("(?i)^ zo")', 'true'],
  ['row.due >= "2026-01-01" && row.due < row.at && row.at < row.until', 'true'],
  ['row.at + duration("1h30m")', '"2026-04-01T01:00:00.000001Z"'],
  ['row.due - duration("0.5s")', '"2026-03-30T23:59:59.5"'],
  ['(row.at - row.due).getMinutes()', '1410'],
  ['date(row.at, "Europe/Berlin")', '"2026-04-01"'],
  ['[row.at.getFullYear(), row.at.getMonth(), row.at.getDayOfYear(), row.at.getHours("-02:00")]', '[2026,2,89,21]'],
  ['"a" in row.tags', 'true'],
  ['"z" in row.tags', 'null'],
  ['row.tags.filter(t, t != null).map(t, t + row.tags[0]).join("-")', '"aa-ba"'],
  ['row.doc.n.exists(n, n > 1) && row.doc.n.all(n, n < 3)', 'true'],
  ['row.doc.price * 3', '0.30'],
  ['{"city": row.doc.to.city, "zip": row.doc.to.zip, "n": 1}', '{"city":"Oslo","zip":null,"n":1}'],
  ['{"Oslo": 0.25, "Bern": 1}[row.doc.to.city] * row.total', '4.9750'],
])('%s is %s', async (expression, json) => {
  const { lines, failed } = await calculate(expression);
  expect(failed?.message).toBeUndefined();
  expect(lines[0]!.split(',"c":')[1]).toBe(`${json}}`);
});

test.each([
  ['row.id + 1', { type: 'integer' }],
  ['row.total * 1.19', { type: 'decimal', precision: 13, scale: 4 }],
  ['round(row.total / 3, 2)', { type: 'decimal', precision: 11, scale: 2 }],
  ['row.paid ? row.total : 0', { type: 'decimal', precision: 10, scale: 2 }],
  ['row.tenth * 3', { type: 'decimal' }],
  ['row.ratio * 2', { type: 'float' }],
  ['row.total > 0', { type: 'boolean' }],
  ['row.paid ? null : "open"', { type: 'text' }],
  ['date(row.at)', { type: 'date' }],
  ['row.at + duration("1h")', { type: 'instant' }],
  ['row.name.split(" ")', { type: 'text', array: true }],
  ['row.doc.price * 2', { type: 'any' }],
  ['row.tags + ["c"]', { type: 'text', array: true }],
])('%s has its type in the schema', async (c, type) => {
  const { schema } = await planOf(table, { calculatedFields: { c } });
  expect(schema.columns.at(-1)).toEqual({ name: 'c', ...type });
});

test.each([
  ['row.total * * 2', '13: Unexpected token'],
  ['1 + row.Total', '9: sales.invoice has no column Total; did you mean total?'],
  ['.5 + .5 + nope', '11: nope is unknown'],
  ['total * 2', '1: total is unknown; a column is row.total'],
  ['(row.total) + row.name', '13: + cannot be applied to (decimal, string)'],
  ['row.name.shout()', '10: there is no function shout'],
  ['row.paid ? 1 : "no"', '10: int and string have no common type'],
  ['row.due > "tomorrow"', '9: a value is not a valid instant'],
  ['row.name.matches("(")', '10: not a regular expression'],
  ['row.at.getHours("Mars/Olympus")', '8: not a time zone'],
  ['size(row.photo)', '10: photo is left out by excludeColumnTypes'],
])('%s is refused before any row, with field and position', async (c, words) => {
  await expect(planOf(table, { calculatedFields: { c } })).rejects.toThrow(
    `calculatedFields.c of invoice, at position ${words}`,
  );
});

test('a filter must be a condition', async () => {
  await expect(planOf(table, { filter: 'row.total' })).rejects.toThrow(
    'filter of invoice, at position 1: expected a condition',
  );
});

test('without a table, only what is wrong for every table is refused', () => {
  expect(expressionProblem('(row.a - "2026-01-01").getHours() > row.b * 2', 'filter')).toBeUndefined();
  expect(expressionProblem('rnd(row.a)', 'field')).toBe('at position 1: there is no function rnd');
});

test.each([
  ['row.id * row.id', '8: the result does not fit 64 bits'],
  ['row.total / (row.tenth - 0.1)', '11: division by zero'],
  ['int(row.name)', '1: a value is not a valid int'],
  ['row.zero < row.due', '5: zero holds a value that is no ordinary date'],
  ['row.doc.to == 1', '12: == cannot be applied to (map, int)'],
])('%s fails the row, and the message holds no value', async (expression, words) => {
  const { lines, failed } = await calculate(expression);
  expect(lines).toEqual([]);
  expect(failed!.message).toContain(`calculatedFields.c of invoice, at position ${words}`);
  expect(failed!.message).not.toMatch(/Zoë|9007|19\.9|Oslo|0000/);
});

describe('rows', () => {
  const lines = tableOf({ id: 'integer', parts: 'integer', card: 'text' });
  const rows = () =>
    values([
      ['1', '2', '4111'],
      ['2', '-1', '4222'],
      ['3', null, '4333'],
      ['4', '0', '4444'],
    ]);

  test('that fail the filter are dropped from a load, and deleted when they change', async () => {
    const steps = [{ filter: 'row.parts > 0', excludeColumns: ['card'] }];
    const kept = '{"id":1,"parts":2}';
    expect((await run(lines, rows(), steps, { kind: 'load' })).lines).toEqual([kept]);
    expect((await run(lines, rows(), steps)).lines).toEqual([kept, '-{"id":2}', '-{"id":3}', '-{"id":4}']);
    expect((await run({ ...lines, key: [] }, rows(), steps)).lines).toEqual([kept]);
  });

  test('whose expression fails are set aside without their excluded columns, and the others flow', async () => {
    const steps = [
      { calculatedFields: { each: '10 / row.parts' }, rename: { id: 'no', card: 'pan' } },
      { calculatedFields: { card: '"**" + row.card.substring(2)' }, excludeColumns: ['card'] },
    ];
    const result = await run(lines, rows(), steps);
    expect(result.lines).toEqual([
      '{"no":1,"parts":2,"each":5,"card":"**11"}',
      '{"no":2,"parts":-1,"each":-10,"card":"**22"}',
      '{"no":3,"parts":null,"each":null,"card":"**33"}',
    ]);
    expect(result.failedLines).toEqual(['{"id":4,"parts":0}']);
  });
});
