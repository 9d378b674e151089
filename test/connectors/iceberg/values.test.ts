import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Rejected } from '../../../runtime/model/errors.js';
import { fieldsOf, filesIn, hinted, pathOf, scan, typesOf } from '../../support/iceberg.js';
import { deliver, Digits, never, readBackState, schemaOf, stateOf } from '../../support/messages.js';
import { duck } from '../../support/traces.js';
import { folderPlace, opened, send, writerOf } from './places.js';

const postgres = (type: string) => ({ engine: 'postgres' as const, type });
const everyType = schemaOf({
  id: 'integer',
  small: { type: 'integer', native: postgres('integer') },
  paid: 'boolean',
  price: { type: 'decimal', precision: 9, scale: 2 },
  sum: { type: 'decimal', precision: 18, scale: 4 },
  total: { type: 'decimal', precision: 38, scale: 10 },
  rate: 'float',
  note: 'text',
  code: { type: 'text', native: postgres('uuid') },
  day: 'date',
  local: 'timestamp',
  at: 'instant',
  scan: 'binary',
  tags: { type: 'text', array: true },
  loose: 'any',
});
const nulls = Object.fromEntries(everyType.columns.map(({ name }) => [name, null]));
const low = {
  id: new Digits('-9223372036854775808'),
  small: -2147483648,
  paid: false,
  price: new Digits('-1.28'),
  sum: new Digits('-99999999999999.9999'),
  total: new Digits('-1234567890123456789012345678.0123456789'),
  rate: -0.1,
  note: '',
  code: '00000000-0000-0000-0000-00000000000a',
  day: '0001-01-01',
  local: '1969-12-31T23:59:59.999999',
  at: '0001-01-01T00:00:00Z',
  scan: 'AP8AXA==',
  tags: [],
  loose: { a: [new Digits('9007199254740993')] },
};
const high = {
  ...low,
  id: new Digits('9223372036854775807'),
  small: 2147483647,
  paid: true,
  price: new Digits('1.28'),
  sum: new Digits('0.0001'),
  total: new Digits('0.0000000128'),
  rate: 'Infinity',
  note: `é${'x'.repeat(100)}`,
  code: 'ffffffff-0000-4000-8000-00000000000a',
  day: '2024-02-29',
  local: '9999-12-31T23:59:59.5',
  at: '2026-01-02T03:04:05.000006Z',
  tags: ['a', null, '"b"\n'],
  loose: 'text',
};

test('fields have real types, and every value reads back as the record showed it', async () => {
  const { destination, metadata } = await opened(folderPlace());
  const records = [low, { ...nulls, id: 0, rate: 'NaN' }, high];
  await deliver(destination, everyType, records);

  expect(Object.values(typesOf(metadata(everyType))).join('; ')).toBe(
    'long; int; boolean; decimal(9, 2); decimal(18, 4); decimal(38, 10); double; string; uuid; date; timestamp; ' +
      'timestamptz; binary; list<string>; string; long; timestamptz; string',
  );
  expect(metadata(everyType)).toMatchObject({ 'format-version': 2, schemas: [{ 'identifier-field-ids': [1] }] });
  expect(await readBackState(destination, everyType)).toEqual(stateOf(everyType, records));
  expect((await scan(metadata(everyType))).find(({ paid }) => paid === 'true')).toMatchObject({
    total: '0.0000000128',
    code: high.code,
    at: '2026-01-02 03:04:05.000006+00',
    scan: '\\x00\\xFF\\x00\\x5C',
    _rescued: null,
  });
});

test("a file's statistics are exact, and long text is bounded by its start", async () => {
  const { destination, metadata } = await opened(folderPlace());
  await deliver(destination, everyType, [high, { ...nulls, id: 0, rate: 'NaN' }, low]);
  const [file] = (await filesIn(metadata(everyType))).data;
  const byName = (list: { key: number; value: any }[], show = (value: any) => value) =>
    Object.fromEntries(
      list.map(({ key, value }) => [fieldsOf(metadata(everyType)).find(({ id }) => id === key)!.name, show(value)]),
    );
  const hex = (value: Buffer) => value.toString('hex');

  expect(byName(file.value_counts)).toMatchObject({ id: 3, note: 3 });
  expect(byName(file.null_value_counts)).toMatchObject({ id: 0, note: 1, rate: 0, _rescued: 3 });
  expect(byName(file.nan_value_counts)).toEqual({ rate: 1 });
  expect(byName(file.lower_bounds, hex)).toMatchObject({
    id: '0000000000000080',
    small: '00000080',
    paid: '00',
    price: '80',
    rate: '9a9999999999b9bf',
    note: '',
    code: '0000000000000000000000000000000a',
    local: 'ffffffffffffffff',
  });
  expect(byName(file.upper_bounds, hex)).toMatchObject({
    id: 'ffffffffffffff7f',
    price: '0080',
    sum: '01',
    total: '0080',
    rate: '000000000000f07f',
    note: hex(Buffer.from(`é${'x'.repeat(61)}y`)),
  });
  // A reader that skips by the file's own bounds must still find the NaN.
  expect(await duck(`SELECT id FROM '${pathOf(file.file_path)}' WHERE rate > 'Infinity'::DOUBLE`)).toEqual([
    { id: '0' },
  ]);
});

test('numbers and times arrive as DuckDB itself reads their text', async () => {
  const { destination, metadata } = await opened(folderPlace());
  const decimal = (precision: number, scale: number) =>
    fc.bigInt({ min: 1n - 10n ** BigInt(precision), max: 10n ** BigInt(precision) - 1n }).map((value) => {
      const digits = String(value < 0n ? -value : value).padStart(scale + 1, '0');
      return `${value < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
    });
  const moment = fc
    .date({ min: new Date('0001-01-01'), max: new Date('9999-12-31'), noInvalidDate: true })
    .map((date) => date.toISOString().replace(/\.?0*Z$/, ''));
  const shape = {
    price: decimal(9, 2),
    sum: decimal(18, 4),
    total: fc.oneof(decimal(38, 10), decimal(15, 10)),
    local: moment,
  };
  const rows = fc.sample(fc.record(shape), 3000);
  await deliver(
    destination,
    everyType,
    rows.map(({ price, sum, total, local }, id) => ({
      id,
      price: new Digits(price),
      sum: new Digits(sum),
      total: new Digits(total),
      local,
      day: local.slice(0, 10),
      note: [price, sum, total, local].join(),
    })),
  );
  const [file] = (await filesIn(metadata(everyType))).data;
  const wrong = await duck(`
    SELECT note FROM (SELECT *, split(note, ',') AS text FROM '${pathOf(file.file_path)}')
    WHERE (price, sum, total, local, day, _rescued) IS DISTINCT FROM
      (text[1]::DECIMAL(9,2), text[2]::DECIMAL(18,4), text[3]::DECIMAL(38,10), text[4]::TIMESTAMP, text[4][:10]::DATE, NULL)`);
  expect([file.record_count, wrong]).toEqual([rows.length, []]);
});

test('a value that does not fit is rescued, and a key that does not is refused', async () => {
  const { destination, metadata } = await opened(folderPlace());
  const odd = {
    ...nulls,
    id: 1,
    small: 2 ** 31,
    price: new Digits('1.005'),
    code: 'none',
    day: 'infinity',
    tags: [['a']],
  };
  await destination.prepare(everyType, never);
  expect(await send(destination, everyType, [odd])).toEqual({ rescued: 1 });
  const [row] = await scan(metadata(everyType));
  expect(row).toMatchObject({ small: null, price: '1.01', code: null, day: '9999-12-31', tags: null });
  expect(JSON.parse(row._rescued)).toEqual({
    small: '2147483648',
    price: '1.005',
    code: 'none',
    day: 'infinity',
    tags: '[["a"]]',
  });
  expect(await readBackState(destination, everyType)).toEqual(stateOf(everyType, [odd]));

  for (const id of ['a-row-value', null, 1.5]) {
    const error = await send(destination, everyType, [{ id: 2 }, { id }]).catch((caught: Error) => caught);
    expect([error instanceof Rejected, String(error)]).toEqual([true, expect.not.stringContaining('a-row-value')]);
  }
  await send(destination, everyType, [{ id: 'never there', _deleted: true }]);
  expect(await scan(metadata(everyType))).toEqual([row]);
});

test('keys are told apart by value, however long they are', async () => {
  const { destination, state } = await opened(folderPlace());
  const line = schemaOf(
    { a: 'text', b: 'text', n: { type: 'decimal', precision: 5, scale: 2 }, note: 'text' },
    { key: ['a', 'b', 'n'] },
  );
  const long = 'x'.repeat(500);
  const keys = [
    ['ab', 'c'],
    ['a', 'bc'],
    ['a', 'BC'],
    [long, '1'],
    [long, '2'],
  ];
  await deliver(
    destination,
    line,
    keys.map(([a, b]) => ({ a, b, n: new Digits('1.00'), note: 'old' })),
  );
  await send(
    destination,
    line,
    keys.slice(1, 4).map(([a, b]) => ({ a, b, n: 1, note: 'new', _variation: 2 })),
  );
  const notes = new Map((await state(line)).map(({ a, b, note }) => [`${a}/${b}`, note]));
  expect(keys.map((key) => notes.get(key.join('/')))).toEqual(['old', 'new', 'new', 'new', 'old']);
});

const invoice = schemaOf({
  id: { type: 'integer', native: postgres('integer') },
  note: 'text',
  total: { type: 'decimal', precision: 8, scale: 2 },
  n: 'text',
});
const idsOf = (metadata: object) => Object.fromEntries(fieldsOf(metadata).map(({ name, id }) => [name, id]));

async function withInvoices() {
  const place = await opened(folderPlace());
  await place.destination.prepare(invoice, never, writerOf(invoice));
  await send(place.destination, invoice, [
    { id: 1, note: 'a', total: 1.5, n: '12' },
    { id: 2, note: 'b', total: 2, n: 'many' },
  ]);
  await send(place.destination, invoice, [{ id: 3, _variation: 5, _deleted: true }]);
  return { ...place, before: place.metadata(invoice) };
}

test('adding, renaming, dropping and widening rewrite nothing, and an older message still fits', async () => {
  const { destination, metadata, state, before } = await withInvoices();
  const next = schemaOf({
    id: 'integer',
    remark: 'text',
    total: { type: 'decimal', precision: 30, scale: 2 },
    due: 'date',
  });
  const writer = writerOf(next, ['note', 'n'], { identities: ['id', 'note', 'total', 'due'] });
  await destination.prepare(next, never, writer);
  expect(idsOf(metadata(next))).toMatchObject({ id: 1, remark: 2, total: 3, due: 8 });
  expect(typesOf(metadata(next))).toMatchObject({ id: 'long', total: 'decimal(30, 2)' });
  expect(metadata(next).snapshots).toEqual(before.snapshots);

  await send(destination, next, [
    { id: 2, remark: 'B', total: new Digits('123456789012345678901.25'), due: '2026-01-02', _variation: 2 },
  ]);
  await destination.prepare(invoice, never, writer);
  await send(destination, invoice, [
    { id: 3, note: 'deleted since', n: 'x' },
    { id: 4, note: 'late', n: 'x' },
  ]);
  expect(await state(next)).toEqual([
    { id: '1', remark: 'a', total: '1.50', due: null },
    { id: '2', remark: 'B', total: '123456789012345678901.25', due: '2026-01-02' },
    { id: '4', remark: 'late', total: null, due: null },
  ]);
  expect(await readBackState(destination, next)).toMatchObject([{ total: '1.50' }, {}, {}]);
});

test('any other retype is a new field of the same name, which keeps the old values', async () => {
  const { destination, metadata, before } = await withInvoices();
  const next = {
    ...invoice,
    columns: invoice.columns.map((column) => (column.name === 'n' ? { name: 'n', type: 'integer' as const } : column)),
  };
  await destination.prepare(next, never, writerOf(next));
  expect(idsOf(metadata(next))).toEqual({ ...idsOf(before), n: 8 });
  expect(await scan(metadata(next))).toMatchObject([
    { n: '12', note: 'a' },
    { n: null, _rescued: '{"n":"many"}' },
  ]);
  expect(await scan(metadata(next), before['current-snapshot-id'])).toMatchObject([{ n: '12' }, { n: 'many' }]);

  await destination.prepare(invoice, never, writerOf(next));
  expect(typesOf(metadata(next)).n).toBe('long');
});

test('a retyped key keeps its rows and tombstones, unless rows would be lost for good', async () => {
  const { destination, state, path } = await withInvoices();
  const keyed = (type: 'text' | 'date') => ({
    ...invoice,
    columns: [{ name: 'id', type }, ...invoice.columns.slice(1)],
  });
  await destination.prepare(keyed('text'), never, writerOf(keyed('text')));
  await send(destination, keyed('text'), [
    { id: '1', note: 'new', _variation: 2 },
    { id: '3', note: 'deleted since', _variation: 2 },
  ]);
  await send(destination, invoice, [{ id: 2, _variation: 2, _deleted: true }]);
  expect(await state(invoice)).toMatchObject([{ id: '1', note: 'new' }]);

  await expect(destination.prepare(keyed('date'), never, writerOf(keyed('date')))).rejects.toThrow(
    /keys that do not fit/,
  );
  expect(typesOf(hinted(join(path, 'invoice'))!).id).toBe('string');
});
