import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tallyOf } from '../../runtime/formats/decode/json-lines.js';

function parsesAsObject(line: string) {
  try {
    JSON.parse(line);
    return line.trimStart().startsWith('{');
  } catch {
    return false;
  }
}

const passes = (line: string) => tallyOf(Buffer.from(`${line}\n`)).records === 1;

test('with any one character changed, added or removed, a line passes exactly when JSON.parse gives an object', () => {
  const line = String.raw`{"a":-10.25e+3,"long name of a":"é \" \\ \/ \b\f\n\r\t \u00aF x","b":true,"c":false,"":null,"d":0,"e":1E5}`;
  const characters = ['', 'é', ...Array.from({ length: 128 }, (_, code) => String.fromCharCode(code))];
  const variants = characters
    .filter((character) => character !== '\n')
    .flatMap((added) =>
      Array.from(line, (_, at) => [0, 1].map((removed) => line.slice(0, at) + added + line.slice(at + removed))).flat(),
    );
  const cutShort = Array.from(line, (_, at) => line.slice(0, at));
  expect([...variants, ...cutShort].filter((each) => passes(each) !== parsesAsObject(each))).toEqual([]);
  expect(variants.filter(passes).length).toBeGreaterThan(1000);
});

test('a nested object that is spliced anywhere passes exactly when JSON.parse gives an object', () => {
  const splice = fc.tuple(
    fc.nat(),
    fc.nat(3),
    fc.string({ unit: fc.constantFrom(...'{}[]",:\\ 0-.eu'.split('')), maxLength: 2 }),
  );
  fc.assert(
    fc.property(fc.jsonValue(), splice, (value, [place, removed, added]) => {
      const whole = JSON.stringify({ a: [value, { b: value }], c: 1 });
      const at = place % whole.length;
      const line = whole.slice(0, at) + added + whole.slice(at + removed);
      expect(passes(line)).toBe(parsesAsObject(line));
    }),
    { numRuns: 3000 },
  );
});

test('any object passes, whatever it holds', () => {
  fc.assert(
    fc.property(fc.array(fc.dictionary(fc.string({ unit: 'binary' }), fc.jsonValue())), (objects) => {
      const ndjson = Buffer.from(objects.map((object) => JSON.stringify(object)).join('\n'));
      expect(tallyOf(ndjson)).toEqual({ lines: objects.length, records: objects.length });
    }),
  );
});

test.each(['{"a":"b\nc"}', '{"a":1}{"a":2}', '{"a":"\\u00', '{"a":1', '[1]', '1'])(
  'the tally stops at %j, and counts blank lines as lines only',
  (flawed) => {
    const tally = tallyOf(Buffer.from(`{"a":1}\n\n \r\n{"a":[2]}\r\n${flawed}`));
    expect(tally).toEqual({ lines: 5, records: 2, flaw: 'NoObject' });
  },
);

const LONG = 'v'.repeat(300);

test.each([
  ['{"v":12}', true],
  ['{"v":"12"}', true],
  ['{"v":-9223372036854775808}', true],
  ['{"v":"2026-01-01T00:00:00Z"}', true],
  ['{ "v": 1, "a": {"v": null} }', true],
  ['{"\\u0076":1}', true],
  ['{"v":null,"v":1}', true],
  ['{"v":1,"v":null}', false],
  ['{"v":1,"\\u0076":null}', false],
  ['{"v":9223372036854775808}', false],
  ['{"v":1.0}', false],
  ['{"v":"soon"}', false],
  ['{"w":1}', false],
  ['{"a":{"v":1}}', false],
  ['{"a":"\\"v\\":1"}', false],
])('%s has a variation: %s', (line, isRanked) => {
  const expected = { lines: 2, records: 2, ...(!isRanked && { flaw: 'NoVariation' }) };
  expect(tallyOf(Buffer.from(`{"v":1}\n${line}\n`), 'v')).toEqual(expected);
  const named = `{"v":1}\n${line}\n`.replaceAll('"v', `"${LONG}`).replaceAll('u0076', `u0076${LONG.slice(1)}`);
  expect(tallyOf(Buffer.from(named), LONG)).toEqual(expected);
});
