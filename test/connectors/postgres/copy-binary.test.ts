import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { binaryCopyOf } from '../../../runtime/connectors/postgres/destination/copy-binary.js';
import { postgresDatabase } from '../../../runtime/connectors/postgres/destination/dialect.js';
import { Grid } from '../../../runtime/formats/records/grid.js';
import type { Rows, TableDialect } from '../../../runtime/kit/tables/dialect.js';
import type { Resolver } from '../../../runtime/model/context.js';
import { Rejected } from '../../../runtime/model/errors.js';
import type { ColumnType } from '../../../runtime/model/schema.js';
import { never } from '../../support/messages.js';
import { startPostgres, type TestPostgres } from '../../support/postgres.js';

let server: TestPostgres;
let db: TableDialect;
beforeAll(async () => {
  server = await startPostgres();
  const resolver = { secret: () => server.admin.url, host: String } as unknown as Resolver;
  db = await postgresDatabase({ postgres: { urlSecretRef: { name: 'out', key: 'url' } } }, resolver).connect(never);
  await db.query('CREATE DOMAIN amount AS numeric(9,3) CHECK (VALUE <> 10000)');
});
afterAll(async () => {
  db?.close();
  await server?.stop();
});

const json = (values: fc.Arbitrary<unknown>) => values.map((value) => JSON.stringify(value));
const integers = (bits: bigint) => fc.bigInt(1n - 2n ** bits, 2n ** bits - 1n).map(String);
const decimals = (whole: number, places: number) =>
  fc.stringMatching(new RegExp(`^-?(0|[1-9]\\d{0,${whole - 1}})(\\.[0-9]{1,${places}})?$`));
const isoOf = (from: string, to: string) =>
  fc.date({ min: new Date(from), max: new Date(to), noInvalidDate: true }).map((date) => date.toISOString());
const times = (places: number, zone: string) =>
  fc
    .tuple(isoOf('0001-01-01', '9999-12-31'), fc.stringMatching(new RegExp(`^(\\.\\d{1,${places}})?$`)))
    .map(([iso, fraction]) => `"${iso.slice(0, 19)}${fraction}${zone}"`);
const texts = (maxLength: number) =>
  fc.string({
    unit: fc.oneof(fc.constantFrom(...'"\\\t\n a'.split('')), fc.constantFrom('é', '😀', '\u0001')),
    maxLength,
  });
const documents = json(fc.jsonValue({ maxDepth: 2 }));

/** The table's type, the records' type, and values in their usual spelling. */
const TYPES: [string, ColumnType, fc.Arbitrary<string>][] = [
  ['boolean', 'boolean', json(fc.boolean())],
  ['smallint', 'integer', integers(15n)],
  ['integer', 'integer', integers(31n)],
  ['bigint', 'integer', fc.oneof(integers(63n), integers(54n))],
  ['numeric', 'decimal', decimals(40, 40)],
  ['numeric(9,3)', 'decimal', decimals(6, 3)],
  ['amount', 'decimal', decimals(4, 3)],
  ['double precision', 'float', fc.oneof(json(fc.double({ noNaN: true, noDefaultInfinity: true })), decimals(9, 9))],
  ['date', 'date', isoOf('0001-01-01', '9999-12-31').map((iso) => `"${iso.slice(0, 10)}"`)],
  ['timestamp', 'timestamp', times(6, '')],
  ['timestamptz', 'instant', times(6, 'Z')],
  ['timestamptz(2)', 'instant', times(2, 'Z')],
  ['uuid', 'text', json(fc.uuid())],
  ['text', 'text', json(texts(30))],
  ['varchar(5)', 'text', json(texts(5))],
  ['char(5)', 'text', json(texts(5))],
  ['text', 'any', documents],
  ['json', 'any', documents],
  ['jsonb', 'any', documents],
  ['bytea', 'binary', json(fc.uint8Array().map((bytes) => Buffer.from(bytes).toString('base64')))],
];

/** Values at the edges of one type or another. Each is tried in every column. */
const EDGES = [
  'true -0 -0.000 0.0001 10000 1.0 1.2345 999999.9995 1000000 32768 -32768 2147483648 9007199254740993 1e2 1e-400 1e400',
  '-9223372036854775808 9223372036854775808 [] {} "" "7" "NaN" "abcdef" "a\\u0000" "\\ud800" "\\u2028" "infinity"',
  '"2100-02-29" "2026-04-31" "2026-13-01" "2026-01-02T03:04:05.Z" "2026-01-02T03:04:05.1.2" "2000-02-29" "0000-01-01" "2026-01-02T24:00:00" "2026-01-02T03:04:05.123Z" "2026-01-02T03:04:05+02:00"',
  '"1700-01-01T00:00:00.000001" "9999-12-31T23:59:59.999999Z" "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"',
].flatMap((line) => line.split(' '));

test.each(TYPES)('binary COPY into %s from %s stores or refuses just what text does', async (sql, type, usual) => {
  await db.query(`DROP TABLE IF EXISTS sample; CREATE TABLE sample (value ${sql})`);
  const column = { name: 'value', type };
  const bindings = [{ column, stored: (await db.describe('sample'))!.columns[0], cell: 0 }];

  const outcomeOf = async (rowsOf: () => Rows | undefined) => {
    try {
      const rows = rowsOf();
      if (!rows) return undefined;
      return await db.locked('sample', async () => db.query(`TABLE ${await db.stage('sample', bindings, rows)}`));
    } catch (error) {
      if (!(error instanceof Rejected)) throw error;
      await db.query('ROLLBACK');
      return 'refused';
    }
  };
  const bothWays = async (values: string[]) => {
    const lines = Buffer.from(values.map((value) => `{"value":${value}}\n`).join(''));
    const packed = (pack: (grid: Grid) => Rows | undefined) => () => Grid.ofAll(lines, [column], values.length, pack);
    const binary = await outcomeOf(packed((grid) => binaryCopyOf(grid, grid.everyRow(), bindings)));
    return { binary, text: binary && (await outcomeOf(packed((grid) => grid.cellsOf(grid.everyRow())))) };
  };

  await fc.assert(
    fc.asyncProperty(fc.array(fc.option(usual, { nil: 'null' }), { minLength: 200 }), async (values) => {
      const { binary, text } = await bothWays(values);
      expect(binary).toHaveLength(values.length);
      expect(binary).toEqual(text);
    }),
    { numRuns: 3, endOnFailure: true },
  );
  for (const value of EDGES) {
    const { binary, text } = await bothWays([value]);
    expect(binary, value).toEqual(text);
  }
});
