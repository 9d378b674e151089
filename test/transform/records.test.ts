import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Piscina } from 'piscina';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { POOL } from '../../runtime/formats/threads.js';
import { Stalled } from '../../runtime/model/errors.js';
import { MAX_COLUMNS, MAX_RECORD_BYTES } from '../../runtime/model/limits.js';
import { PIECE_BYTES } from '../../runtime/model/payload.js';
import { planTable } from '../../runtime/transform/plan.js';
import { startTransformers } from '../../runtime/transform/pool.js';
import { scratchDirectory } from '../support/sluice.js';
import { brief, bytes, jobOf, planOf, recordFields, run, tableOf, textOf, values } from './support.js';

const invoice = tableOf({ id: 'integer', note: 'text' });
const UNCHANGED = Symbol();

/** One entry of `PgOutputRows`, committed a microsecond after the start of 2000. */
function change(kind: string, tuples: Record<string, (string | null | symbol)[]>) {
  const int32 = (value: number) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
  const cell = (value: string | null | symbol) =>
    typeof value === 'string'
      ? [Buffer.from('t'), int32(value.length), Buffer.from(value)]
      : [Buffer.from(value ? 'u' : 'n')];
  const parts = Object.entries(tuples).flatMap(([tag, cells]) => [
    Buffer.from([tag.charCodeAt(0), 0, cells.length]),
    ...cells.flatMap(cell),
  ]);
  const message = Buffer.concat([Buffer.from(kind), int32(1), ...parts]);
  return Buffer.concat([int32(0), int32(1), int32(message.length), message]);
}

const changes = (...entries: Buffer[]) =>
  ({ format: 'pgoutput', count: entries.length, bytes: Buffer.concat(entries) }) as const;

describe('changes', () => {
  test('take rising variations, and a changed key deletes the old one first', async () => {
    const variation = 9_007_199_254_740_980;
    const rows = changes(
      change('I', { N: ['1', 'a'] }),
      change('U', { K: ['1', null], N: ['2', 'b'] }),
      change('U', { O: ['2', 'large'], N: ['2', UNCHANGED] }),
      change('D', { O: ['2', 'large'] }),
    );
    const { text, deletes, committedAt } = await run(invoice, rows, [], { variation });
    const end = (step: number, deleted: boolean) =>
      `"_variation":${variation + step},"_timestamp":"2000-01-01T00:00:00.000001Z","_deleted":${deleted}}\n`;
    expect(text).toBe(
      `{"id":1,"note":"a",${end(1, false)}{"id":1,${end(2, true)}{"id":2,"note":"b",${end(3, false)}` +
        `{"id":2,"note":"large",${end(5, false)}{"id":2,${end(7, true)}`,
    );
    expect([deletes, committedAt]).toEqual([2, Date.UTC(2000, 0, 1)]);
  });

  test('never give null for a value that was left out as unchanged', async () => {
    const rows = changes(change('U', { K: ['1', null], N: ['2', UNCHANGED] }));
    await expect(run(invoice, rows)).rejects.toThrow('lacks the value of note');
  });

  test('have the constant column first in the record and in the key', async () => {
    const table = { ...invoice, constant: { name: 'compnr', value: '100' } };
    const steps = [{ rename: { compnr: 'company' }, calculatedFields: { tag: 'row.compnr + "/" + row.note' } }];
    expect((await planOf(table, ...steps)).schema.key).toEqual(['company', 'id']);
    expect(
      (
        await run(
          table,
          values(
            [
              ['1', 'a'],
              ['2', 'b'],
            ],
            [1],
          ),
          steps,
        )
      ).lines,
    ).toEqual(['{"company":"100","id":1,"note":"a","tag":"100/a"}', '-{"company":"100","id":2}']);
  });
});

test('any text comes back whole, in pieces that keep to their size', async () => {
  const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };
  const note = fc.option(
    fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii', maxLength: 80, size: 'max' })),
  );
  await fc.assert(
    fc.asyncProperty(
      fc.array(note, { maxLength: 30 }),
      fc.integer({ min: 1, max: 2000 }),
      async (notes, pieceBytes) => {
        const copy = notes.map(
          (text, id) => `${id}\t${text?.replaceAll(/[\\\t\n\r]/g, (found) => ESCAPES[found]!) ?? '\\N'}\n`,
        );
        const json = notes.map((text, id) => `${JSON.stringify({ note: text, id })}\n`);
        const given = [
          bytes('copy', copy.join('')),
          bytes('json', json.join('')),
          values(notes.map((text, id) => [`${id}`, text])),
        ];
        for (const rows of given) {
          const { lines, pieces } = await run(invoice, rows, [], { pieceBytes });
          expect(lines.map((line) => JSON.parse(line).note)).toEqual(notes);
          expect(pieces.filter((piece) => piece.bytes > pieceBytes && piece.records > 1)).toEqual([]);
          expect(pieces.reduce((sum, piece) => sum + piece.records, 0)).toBe(notes.length);
        }
      },
    ),
  );
});

test('pieces stay small for a destination that takes large messages', async () => {
  const rows = values(Array.from({ length: 3000 }, (_, id) => [`${id}`, 'x'.repeat(1000)]));
  const { lines, pieces } = await run(invoice, rows, [], { pieceBytes: 50_000_000 });
  expect(lines).toHaveLength(3000);
  expect(Math.max(...pieces.map((piece) => piece.bytes))).toBeLessThanOrEqual(PIECE_BYTES);
});

test.each([
  ['integer', '18446744073709551615', '18446744073709551615'],
  ['integer', '0042', '42'],
  ['integer', 'twelve', '"twelve"'],
  ['decimal', '-.50', '-0.50'],
  ['float', '1.0e+300', '1.0e+300'],
  ['float', 'Infinity', '"Infinity"'],
  ['boolean', '1', 'true'],
  ['boolean', '2', '"2"'],
  ['timestamp', '2026-01-02 03:04:10.678000', '"2026-01-02T03:04:10.678"'],
  ['timestamp', '0000-00-00 00:00:00', '"0000-00-00 00:00:00"'],
  ['timestamp', '2026-02-30 00:00:00', '"2026-02-30 00:00:00"'],
  ['instant', '2026-01-02 03:04:00.000', '"2026-01-02T03:04:00Z"'],
  ['any', '{"a":\n1.10}', '{"a": 1.10}'],
  ['any', '{broken', '"{broken"'],
] as const)('the %s %j of another database is published as %s', async (type, text, json) => {
  expect((await run(tableOf({ value: type }), values([[text]]))).lines).toEqual([`{"value":${json}}`]);
});

test.each([
  [2, '-$1,234.50', '-1234.50'],
  [0, '$12.34', '1234'],
  [3, '$0.05', '0.005'],
])('money with %i decimals is exact', async (scale, text, json) => {
  const table = tableOf({ sum: { type: 'decimal', scale, native: { engine: 'postgres', type: 'money' } } });
  expect((await run(table, bytes('copy', `${text}\n`))).lines).toEqual([`{"sum":${json}}`]);
});

describe('JSON rows', () => {
  test('keep their digits, and bring new columns through the transforms', async () => {
    const rows = {
      ...bytes('json', ' { "x" : [1.10, {"y":"}"}], "card":"4111", "\\u0069d":9007199254740993 }\r\n\n'),
      open: true,
    };
    const steps = [{ excludeColumns: ['card'], rename: { x: 'z' }, calculatedFields: { first: 'row.x[0]' } }];
    const { lines, addedColumns } = await run({ ...invoice, open: true }, { ...rows, added: { day: '"mon"' } }, steps);
    expect(lines).toEqual(['{"id":9007199254740993,"note":null,"day":"mon","z":[1.10, {"y":"}"}],"first":1.10}']);
    expect(addedColumns?.map(({ name }) => name)).toEqual(['day', 'z']);
  });

  test('pass an incoming variation on exactly', async () => {
    const incoming = { variation: 'v', timestamp: 't', deleted: { property: 'gone', value: true } };
    const text =
      '{"id":1,"v":9223372036854775807,"t":"then"}\n{"id":2,"note":"a","v":"1970-01-01T01:00:01.000002+01:00","gone":true}\n';
    expect((await run(invoice, { ...bytes('json', text), incoming })).text).toBe(
      '{"id":1,"note":null,"_variation":9223372036854775807,"_timestamp":"then","_deleted":false}\n' +
        '{"id":2,"_variation":1000002,"_timestamp":"1970-01-01T00:00:00.000000Z","_deleted":true}\n',
    );
  });

  test.each(['{"id":1', '[1]', '{"id":01}', '{"id":1}{"id":2}'])('are refused when a line is %s', async (line) => {
    await expect(run(invoice, bytes('json', `${line}\n`))).rejects.toThrow('is not a JSON object');
  });
});

describe('a plan is refused', () => {
  const wide = Object.fromEntries(Array.from({ length: MAX_COLUMNS + 1 }, (_, at) => [`c${at}`, 'text' as const]));
  test.each([
    ['ReservedColumn', tableOf({ _Deleted: 'boolean' }), {}, 'recordFields'],
    ['ReservedColumn', invoice, { rename: { note: '_variation' } }, 'recordFields'],
    ['KeyExcluded', invoice, { excludeColumns: ['id'] }, 'id is part of the key'],
    ['KeyExcluded', tableOf({ id: { type: 'binary', excluded: true } }), {}, 'id is part of the key'],
    ['ColumnClash', invoice, { rename: { note: 'ID' } }, 'two columns named ID'],
    ['ColumnClash', invoice, { calculatedFields: { note: '1' } }, 'two columns named note'],
    ['UnknownColumn', invoice, { excludeColumns: ['notes'] }, 'excludeColumns of invoice names notes'],
    ['UnknownColumn', invoice, { rename: { notes: 'x' } }, 'rename of invoice names notes'],
    ['TooManyColumns', tableOf(wide), {}, 'the limit is 4096'],
  ])('for %s (%#)', async (reason, table, steps, words) => {
    await expect(planOf(table, steps)).rejects.toMatchObject({ reason, message: expect.stringContaining(words) });
  });

  test('but not for a record field that has another name, or a pattern that names a missing column', async () => {
    const transforms = [
      { object: 'inv*', excludeColumns: ['card', 'NOTE'] },
      { object: 'other', excludeColumns: ['id'] },
    ];
    const table = tableOf({ id: 'integer', note: 'text', _deleted: 'boolean' });
    const { schema } = await planTable(table, { transforms, recordFields: { ...recordFields, deleted: 'gone' } });
    expect(schema.columns.map(({ name }) => name)).toEqual(['id', '_deleted']);
  });
});

test('a row at the size limit passes, and one past it is refused by name', async () => {
  const rowOf = (length: number) => bytes('copy', `1\t${'x'.repeat(length)}\n`);
  const { pieces } = await run(invoice, rowOf(MAX_RECORD_BYTES - 200));
  expect(pieces).toMatchObject([{ records: 1 }]);
  await expect(run(invoice, rowOf(MAX_RECORD_BYTES))).rejects.toThrow(
    'A row of sales.invoice gives a record of more than 64 MiB',
  );
});

test("a database's row past the limit is set aside by its key, and holds up no other", async () => {
  const native = { engine: 'postgres', type: 'any' } as const;
  const table = tableOf({ id: { type: 'integer', native }, note: { type: 'text', native } });
  const rows = bytes('copy', `1\ta\n2\t${'x'.repeat(MAX_RECORD_BYTES)}\n3\tc\n`);
  expect(await run(table, rows, [{ rename: { id: 'no' } }])).toMatchObject({
    lines: ['{"no":1,"note":"a"}', '{"no":3,"note":"c"}'],
    failedLines: ['{"id":2}'],
    failed: { reason: 'RowTooLarge' },
  });
});

test('threads take over the bytes of a job, and report a bad row without ending', async () => {
  const transformers = startTransformers(2);
  onTestFinished(() => transformers.close());
  const bad = transformers.run([await jobOf(invoice, bytes('copy', '1\tsecret\tmore\n'))]);
  await expect(bad).rejects.toEqual(new Stalled('UndecodableRow', 'A row of sales.invoice has 3 values for 2 columns'));

  const own = bytes('copy', '1\ta\n');
  const shared = { ...own, bytes: Buffer.from('2\tb\n') };
  const results = await transformers.run([await jobOf(invoice, own), await jobOf(invoice, shared)]);
  expect(brief(await textOf(results.flatMap(({ pieces }) => pieces)))).toEqual([
    '{"id":1,"note":"a"}',
    '{"id":2,"note":"b"}',
  ]);
  expect([own.bytes.length, shared.bytes.length]).toEqual([0, 4]);
});

test('a thread imports its module, since ending it during a `require` of one would abort the process', async () => {
  const filename = join(scratchDirectory(), 'worker.mjs');
  writeFileSync(filename, 'const { stack } = new Error(); export default () => stack;');
  const pool = new Piscina({ ...POOL, filename });
  onTestFinished(() => pool.destroy());
  expect(await pool.run(0)).not.toMatch(/runSync|ForRequire/);
});
