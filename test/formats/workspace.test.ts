import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Output } from '../../runtime/formats/encode/output.js';
import { fingerprintsOf } from '../../runtime/formats/fingerprints/fingerprints.js';
import { pack, unpack } from '../../runtime/formats/fingerprints/packed.js';
import { boundsOf } from '../../runtime/formats/parquet/columns/bounds.js';
import { type FieldType, integerOf, physicalOf, type Raw } from '../../runtime/formats/parquet/columns/fields.js';
import { converterOf } from '../../runtime/formats/parquet/write/convert.js';
import { putRaw } from '../../runtime/formats/parquet/write/plain.js';
import { Grid, rowsOf } from '../../runtime/formats/records/grid.js';
import { inWorkspace } from '../../runtime/formats/workspace/workspace.js';
import type { Column, ColumnType } from '../../runtime/model/schema.js';
import { bytes, recordFields, run, tableOf, values } from '../transform/support.js';

const texts = fc.string({
  unit: fc.oneof(
    { arbitrary: fc.constantFrom(...'aN 0'.split('')), weight: 6 },
    fc.constantFrom(...'"\\\t\n\r\b\f\v\u0001\u001f\u007fé€\u2028'.split(''), '😀'),
  ),
  maxLength: 40,
});
const numbers = fc.stringMatching(/^-?(0|[1-9]\d{0,20})(\.\d{1,8})?$/);
const days = fc
  .tuple(fc.oneof(fc.nat(9999), fc.constantFrom(0, 1900, 2000, 2024)), fc.nat(13), fc.nat(32))
  .map((parts) => parts.map((part, at) => String(part).padStart(at === 0 ? 4 : 2, '0')).join('-'));
const moments = (between: string, zone: string) =>
  fc.tuple(days, fc.stringMatching(/^[0-2]\d:[0-6]\d:[0-6]\d(\.\d{1,7})?$/)).map((parts) => parts.join(between) + zone);
const quoted = (all: fc.Arbitrary<string>) => all.map((text) => JSON.stringify(text));

const IN_POSTGRES: [ColumnType, fc.Arbitrary<string>][] = [
  ['text', texts],
  ['decimal', fc.oneof(numbers, fc.constantFrom('NaN', '-Infinity', '1e+30'))],
  ['boolean', fc.constantFrom('t', 'f')],
  ['timestamp', fc.oneof(moments(' ', ''), fc.constantFrom('infinity', '12345-01-02 03:04:05'))],
  ['instant', fc.oneof(moments(' ', '+00'), fc.constantFrom('-infinity', '0044-03-15 12:00:00+00 BC'))],
  ['any', texts.map((text) => JSON.stringify({ text }, null, text.length % 2))],
  ['binary', fc.constant('\\x00ff')],
];
const ESCAPES: Record<string, string> = {
  '\\': '\\',
  '\t': 't',
  '\n': 'n',
  '\r': 'r',
  '\b': 'b',
  '\f': 'f',
  '\v': 'v',
};
const copyCellOf = (cell: string | null) =>
  cell?.replaceAll(/./gs, (character) => (character in ESCAPES ? `\\${ESCAPES[character]}` : character)) ?? '\\N';

/** Rows of `values` never reach the routines. */
async function bothWays(columns: [name: string, type: ColumnType][], rows: (string | null)[][]) {
  const native = { engine: 'postgres', type: 'other' } as const;
  const table = tableOf(Object.fromEntries(columns.map(([name, type]) => [name, { type, native }])));
  const copy = rows.map((row) => `${row.map(copyCellOf).join('\t')}\n`).join('');
  return [(await run(table, bytes('copy', copy))).text, (await run(table, values(rows))).text];
}

test('the routines make the same records of COPY lines as the encoders make of their values', async () => {
  const row = fc.tuple(...IN_POSTGRES.map(([, cells]) => fc.option(cells)));
  await fc.assert(
    fc.asyncProperty(fc.nat(120), fc.array(row, { minLength: 20, maxLength: 60 }), async (length, rows) => {
      const columns = IN_POSTGRES.map(([type], at): [string, ColumnType] => [`c${at}${'n'.repeat(length)}`, type]);
      const [quick, slow] = await bothWays(columns, rows);
      expect(quick).toBe(slow);
    }),
    { numRuns: 150 },
  );
});

test.each([499_900, 999_900, 3_000_000])('so they do around a value of %i bytes', async (length) => {
  const rows = [
    ['a', 'b'],
    ['c', 'x'.repeat(length)],
    ['y'.repeat(length), 'd'],
    ['e', null],
  ];
  const [quick, slow] = await bothWays(
    [
      ['one', 'text'],
      ['two', 'text'],
    ],
    rows,
  );
  expect(quick.length).toBeGreaterThan(2 * length);
  expect(quick === slow).toBe(true);
});

const IN_PARQUET: [FieldType, fc.Arbitrary<string>][] = [
  [{ type: 'boolean' }, fc.constantFrom('true', 'false')],
  [{ type: 'integer' }, numbers],
  [{ type: 'integer', form: 'int32' }, fc.oneof(numbers, fc.constantFrom('2147483647', '2147483648', '-2147483649'))],
  [{ type: 'decimal', precision: 3, scale: 3 }, fc.oneof(numbers, fc.constantFrom('0.999', '-0.5', '1'))],
  [{ type: 'decimal', precision: 14, scale: 4 }, numbers],
  [{ type: 'decimal', precision: 20, scale: 0 }, numbers],
  [{ type: 'decimal', precision: 38, scale: 8 }, numbers],
  [{ type: 'float' }, fc.oneof(numbers, fc.constantFrom('-0', '0.1', '1e3'))],
  [{ type: 'date' }, quoted(days)],
  [{ type: 'timestamp' }, quoted(moments('T', ''))],
  [{ type: 'instant' }, quoted(moments('T', 'Z'))],
  [{ type: 'text' }, quoted(texts)],
  [{ type: 'text', form: 'uuid' }, quoted(fc.oneof(fc.uuid(), fc.stringMatching(/^[\dA-Fa-g-]{36}$/)))],
];

function plainOf(raws: Raw[], type: FieldType) {
  const out = new Output(64);
  for (const raw of raws) putRaw(out, raw, physicalOf(type));
  return out.bytes.subarray(0, out.length);
}

test.each(IN_PARQUET)('what the routine writes as %j is exact, and what converting gives', (type, own) => {
  const column: Column = { name: 'value', type: type.type };
  const { usual, convert } = converterOf(column, type);
  const anyValue = fc.oneof({ arbitrary: own, weight: 3 }, fc.oneof(...IN_PARQUET.map(([, cells]) => cells)));
  let taken = 0;
  fc.assert(
    fc.property(anyValue, (json) =>
      Grid.ofAll(Buffer.from(`{"value":${json}}\n`), [column], 1, (grid) => {
        const { space, starts, ends } = grid;
        if (
          space.routines.writePlain(
            space.table([usual!]),
            grid.list([0]),
            0,
            1,
            starts.byteOffset,
            ends.byteOffset,
            1,
          ) === 0
        )
          return;
        taken++;
        const written = space.window.bytes.toString('hex', 0, space.results[0]);
        const { value, isExact } = convert(json);
        expect({ isExact, plain: plainOf([value as Raw], type).toString('hex') }).toEqual({
          isExact: true,
          plain: written,
        });
      }),
    ),
    { numRuns: 2000 },
  );
  expect(taken).toBeGreaterThan(50);
});

const byValue = (a: Raw, b: Raw) => (integerOf(a) < integerOf(b) ? -1 : 1);
const byBytes = (a: Raw, b: Raw) => Buffer.compare(a as Uint8Array, b as Uint8Array);
const byDouble = (a: Raw, b: Raw) => (a < b || (Object.is(a, -0) && b === 0) ? -1 : 1);

test.each<[FieldType, fc.Arbitrary<Raw>, (a: Raw, b: Raw) => number]>([
  [{ type: 'date' }, fc.integer(), byValue],
  [{ type: 'integer' }, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), byValue],
  [{ type: 'decimal', precision: 38, scale: 0 }, fc.bigInt(-(10n ** 37n), 10n ** 37n), byValue],
  [{ type: 'float' }, fc.oneof(fc.double(), fc.constantFrom(0, -0, NaN)), byDouble],
  [{ type: 'text' }, texts.map((text) => Buffer.from(`same beginning ${text}`.slice(text.length % 16))), byBytes],
])('the bounds of %j are the ends of its sorted values', (type, raws, order) => {
  const physical = physicalOf(type);
  const boundOf = (raw: Raw) => new Uint8Array(plainOf([raw], type).subarray(physical.width > 0 ? 0 : 4));
  fc.assert(
    fc.property(fc.array(raws), (all) => {
      const sorted = all.filter((raw) => !Number.isNaN(raw)).sort(order);
      expect(boundsOf(plainOf(all, type), physical)).toEqual({
        nans: all.length - sorted.length,
        bounds:
          sorted.length > 0 ? { min: boundOf(sorted[0]), max: boundOf(sorted.at(-1)!), isExact: true } : undefined,
      });
    }),
    { numRuns: 300 },
  );
});

test('a key that is copied gets the same fingerprint as one that is spelled out', () => {
  const columns: Column[] = [
    { name: 'a', type: 'any' },
    { name: 'b', type: 'any' },
  ];
  const schema = { object: 'o', origin: '', columns, key: ['a', 'b'], recordFields };
  const part = fc.oneof(numbers, quoted(texts), fc.constantFrom('null', '7', '"x"'));
  fc.assert(
    fc.property(part, part, (a, b) => {
      const packed = fingerprintsOf(Buffer.from(`{"a":${a},"b":${b}}\n`), schema);
      // With sealed keys, none is copied.
      const [spelled] = unpack(fingerprintsOf(Buffer.from(`{"a":${a},"b":${b}}\n`), schema, true));
      expect(packed).toEqual(pack([{ ...spelled, sealedKey: undefined }]));
    }),
    { numRuns: 500 },
  );
});

test('a line that is cut short is never completed by what earlier work left behind it', () => {
  const line = '{"name":"secret","total":123456}\n';
  const columns: Column[] = [
    { name: 'name', type: 'text' },
    { name: 'total', type: 'integer' },
  ];
  for (let length = 1; length < line.length; length++) {
    rowsOf(Buffer.from(line), columns);
    const part = line.slice(0, length);
    for (const cell of rowsOf(Buffer.from(part), columns).flat()) expect(part).toContain(cell ?? '');
  }
});

test('work within work has a memory of its own, however large', () => {
  const large = Buffer.alloc(40 << 20, 'inner');
  inWorkspace({ text: [Buffer.from('outer')] }, (outer) => {
    expect(inWorkspace({ text: [large] }, (inner) => inner.bytes.equals(large))).toBe(true);
    expect(outer.bytes.toString()).toBe('outer');
  });
});

test('lines are all read, in however many steps, and a grid that is too small for them is refused', () => {
  const columns: Column[] = [{ name: 'id', type: 'integer' }];
  const ids = Array.from({ length: 50_000 }, (_, id) => String(id));
  const lines = Buffer.from(ids.map((id) => `{"id":${id}}\n`).join(''));
  expect(rowsOf(lines, columns).join()).toBe(ids.join());
  expect(() => Grid.ofAll(lines, columns, ids.length - 1, () => {})).toThrow('more than 49999 records');
});
