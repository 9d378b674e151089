import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Rows } from '../../../../runtime/model/source.js';
import { IS_MYSQL, type TestMariaDb } from '../../../support/mariadb.js';
import { linesOf, Reading, runs } from './support.js';

// Each column's type, with SQL for its values. The server's own SELECT says what they are.

type Columns = [type: string, values: fc.Arbitrary<string>][];

const quoted = (text: string) => `_utf8mb4 x'${Buffer.from(text).toString('hex')}'`;
const padded = (max: number, width: number) => fc.nat(max).map((value) => String(value).padStart(width, '0'));
const joined = (...parts: (fc.Arbitrary<string> | string)[]) =>
  fc.tuple(...parts.map((part) => (typeof part === 'string' ? fc.constant(part) : part))).map((all) => all.join(''));
const digits = (most: number) => fc.stringMatching(new RegExp(`^[0-9]{0,${most}}$`));
const sign = fc.constantFrom('', '-');

const bytes = (maxLength: number) =>
  fc
    .array(fc.oneof(fc.constantFrom(0, 32), fc.nat(255)), { maxLength })
    .map((all) => `x'${Buffer.from(all).toString('hex')}'`);
const letter = fc.oneof(
  fc.constantFrom(...Array.from(' \0\n"\\\'?aZ~\x7fäé€Жяソ表中가😀\u2028')),
  fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
);
const words = (maxLength: number) => fc.oneof(fc.string({ maxLength }), fc.string({ unit: letter, maxLength }));
const text = (maxLength: number) => words(maxLength).map(quoted);
const double = fc.oneof(
  fc.double({ noNaN: true, noDefaultInfinity: true }),
  fc
    .tuple(fc.oneof(fc.integer({ min: -99, max: 99 }), fc.maxSafeInteger()), fc.integer({ min: -35, max: 20 }))
    .map(([digits, power]) => Number(`${digits}e${power}`)),
);
const real = fc.oneof(
  double.map((value) => value.toExponential()),
  fc.constant('-0e0'),
);
const day = fc.oneof(
  joined(padded(9999, 4), '-', padded(12, 2), '-', padded(31, 2)),
  fc.constantFrom('0000-00-00', '2024-02-29', '2023-02-29'),
);
const clock = (hours: number) => joined(padded(hours, 2), ':', padded(59, 2), ':', padded(59, 2), '.', digits(6), '0');
const precisions = (type: string, values: fc.Arbitrary<string>): Columns =>
  [0, 1, 2, 3, 4, 5, 6].map((places) => [`${type}(${places}) NULL`, values]);
const labels = (count: number) => Array.from({ length: count }, (_, index) => `'l${index}'`).join();

const jsonText = fc.jsonValue({ maxDepth: 3, stringUnit: letter }).map((value) => quoted(JSON.stringify(value)));
const json = IS_MYSQL
  ? fc.oneof(
      jsonText,
      joined(
        'JSON_ARRAY(',
        real,
        ', 1e0, ',
        sign,
        '1',
        digits(12),
        '.',
        digits(12),
        '0, ',
        fc.bigInt(-(2n ** 63n), 2n ** 64n - 1n).map(String),
        ')',
      ),
      joined(
        "JSON_OBJECT('t', CAST('",
        sign,
        clock(837),
        "' AS TIME(6)), 'd', DATE '2026-01-02', 'dt', TIMESTAMP '2026-01-02 ",
        clock(22),
        "', 'b', ",
        bytes(130),
        ')',
      ),
      joined(
        "JSON_OBJECT('large', JSON_ARRAY(REPEAT('x', 70000), true, ",
        fc.integer().map(String),
        ', 4294967295, -1), ',
        "'n', null)",
      ),
    )
  : jsonText;

const INTEGERS = Object.entries({ tinyint: 8n, smallint: 16n, mediumint: 24n, int: 32n, bigint: 64n });
const near = (least: bigint, most: bigint) =>
  fc.oneof(fc.bigInt(least, most), fc.bigInt(-(2n ** 33n), 2n ** 33n), fc.constantFrom(least, most, 0n)).map(String);

/** The transformers read these from the log alone. */
const FROM_THE_LOG: Columns = [
  ...INTEGERS.flatMap(([type, bits]): Columns => [
    [type, near(-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n)],
    [`${type} unsigned`, near(0n, 2n ** bits - 1n)],
  ]),
  ['int(8) zerofill', near(0n, 999n)],
  ...['1,0', '5,5', '9,0', '10,1', '18,9', '14,4', '30,12', '65,30', '65,0'].map((size): Columns[0] => {
    const [precision, scale] = size.split(',').map(Number) as [number, number];
    return [`decimal(${size})`, joined(sign, '0', digits(precision - scale), '.', digits(scale), '0')];
  }),
  ['decimal(8,2) zerofill', joined('0', digits(5), '.5')],
  ...[
    'float',
    'double',
    'float(12,3)',
    'double(30,8)',
    'double(200,0)',
    'float zerofill',
    'double zerofill',
    'double(12,2) zerofill',
    'float(9,2) zerofill',
  ].map((type): Columns[0] => [type, real]),
  ...[1, 7, 8, 9, 33, 64].map((bits): Columns[0] => [
    `bit(${bits})`,
    fc.bigInt(0n, 2n ** BigInt(bits) - 1n).map(String),
  ]),
  ['year', fc.oneof(fc.constant(0), fc.integer({ min: 1901, max: 2155 })).map(String)],
  ['date', joined("'", day, "'")],
  ...precisions('time', joined("'", sign, fc.oneof(clock(838), joined('00:00:00.', digits(6), '0')), "'")),
  ...precisions('datetime', joined("'", day, ' ', fc.oneof(clock(23), fc.constant('00:00:00')), "'")),
  ...precisions(
    'timestamp',
    fc.oneof(fc.constant('0'), joined('FROM_UNIXTIME(', fc.nat(2 ** 31 - 2).map(String), '.', digits(5), '0)')),
  ),
  ...['binary(5)', 'binary(255)', 'varbinary(9)', 'varbinary(300)', 'tinyblob', 'blob', 'mediumblob', 'longblob'].map(
    (type): Columns[0] => [type, bytes(9)],
  ),
  ...[
    'char(9)',
    'char(255)',
    'varchar(9)',
    'varchar(300)',
    'tinytext',
    'text',
    'longtext',
    'char(9) CHARSET utf8mb3',
  ].map((type): Columns[0] => [type, text(9)]),
  ['varchar(9) CHARSET latin1', bytes(9)],
  ['char(9) CHARSET latin1', bytes(9)],
  ['varchar(9) CHARSET cp1251', fc.string({ maxLength: 9 }).map(quoted)],
  [String.raw`enum('', 'it''s', 'a\\b', 'a,b', 'é\n', 'x)', 'nul\0.', 'sub\Z.', 'tab\t.')`, fc.nat(9).map(String)],
  [`enum(${labels(300)}) CHARSET latin1`, fc.nat(300).map(String)],
  [`set('', 'é', 'it''s')`, fc.nat(7).map(String)],
  [`set(${labels(64)})`, fc.bigInt(0n, 2n ** 63n - 1n).map(String)],
  ['json', json],
  ...(IS_MYSQL
    ? []
    : ([
        [
          'uuid',
          fc
            .oneof(fc.uuid(), fc.uuid({ version: 1 }), fc.constant('12345678-0000-1000-8000-000000000000'))
            .map((id) => `'${id}'`),
        ],
      ] satisfies Columns)),
];

const point = joined(
  fc.integer({ min: -80, max: 80 }).map(String),
  '.5 ',
  fc.integer({ min: -80, max: 80 }).map(String),
);
const shape = fc.oneof(
  joined('POINT(', point, ')'),
  joined('MULTIPOINT(', point, ',', point, ')'),
  joined('LINESTRING(', point, ',', point, ')'),
);

/** The server has to print some of these values. */
const BY_KEY: Columns = [
  ['geometry', joined("ST_GeomFromText('", shape, "', ", fc.constantFrom('0', '4326'), ')')],
  [`enum(x'F09F9880', 'why?')`, fc.nat(2).map(String)],
  ['int AS (id * 2) VIRTUAL', fc.constant('DEFAULT')],
  ...(IS_MYSQL
    ? []
    : ([
        ['inet6', fc.ipV6().map((address) => `'${address}'`)],
        ['inet4', fc.ipV4().map((address) => `'${address}'`)],
        ['text COMPRESSED', joined('REPEAT(', text(9), ', 40)')],
        ['varchar(400) COMPRESSED', joined('REPEAT(', text(9), ', 40)')],
      ] satisfies Columns)),
];

const LAX = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:30';";
const orNull = (values: fc.Arbitrary<string>) => fc.option(values, { nil: 'NULL', freq: 12 });
const definitionOf = (name: string, columns: Columns) =>
  `CREATE TABLE ${name} (id int PRIMARY KEY, ${columns.map(([type], index) => `c${index} ${type}`).join()});`;

/** Writes random rows, and compares what the log, a load and a SELECT by key make of them. Returns the log's formats. */
async function expectAlike(reading: Reading, tables: [string, Columns][], rowCount: number, count: number) {
  const formats = new Set<string>();
  const rowsOf = (columns: Columns) =>
    fc.array(fc.tuple(...columns.map(([type, values]) => (type.includes(' AS ') ? values : orNull(values)))), {
      minLength: rowCount,
      maxLength: rowCount,
    });
  const { loader } = await reading.source();
  const property = fc.asyncProperty(fc.tuple(...tables.map(([, columns]) => rowsOf(columns))), async (all) => {
    for (const [index, [name]] of tables.entries()) {
      const values = all[index]!.map((row, id) => `(${id}, ${row.join()})`).join();
      await reading.write(`${LAX} DELETE FROM ${name}; INSERT IGNORE INTO ${name} VALUES ${values}`);
      const logged = await reading.take();
      for (const format of logged.formats) formats.add(format);
      const table = reading.feed.known.find(({ object }) => object === name)!;
      const selected: Rows[] = [];
      for await (const rows of loader!.fetch!(
        table,
        all[index]!.map((_, id) => [String(id)]),
        reading.feed.signal,
      ))
        selected.push(rows);
      const idOf = (line: string) => Number(/\d+/.exec(line)![0]);
      const cellsOf = (lines: string[]) =>
        [...new Map(lines.map((line) => [idOf(line), line]))]
          .sort(([a], [b]) => a - b)
          .flatMap(([id, line]) => line.split(/,(?="c\d+":)/).map((cell) => `${name} ${id} ${cell}`));
      const expected = cellsOf(await linesOf(selected));
      expect(selected.reduce((sum, rows) => sum + rows.count, 0)).toBe(rowCount);
      expect(cellsOf(logged.lines)).toEqual(expected);
      expect(cellsOf(await reading.loaded(name))).toEqual(expected);
      expect(logged.reloads).toEqual([]);
    }
  });
  // Shrinking a table of random rows would take thousands of rounds, and the difference already names the cell.
  const { failed, errorInstance } = await fc.check(property, { ...runs(count), endOnFailure: true });
  if (failed) throw errorInstance;
  return [...formats].sort();
}

export function valueTests(held: { server: TestMariaDb }) {
  test('every type gives the same bytes from the log as from a load and from a SELECT', async () => {
    const reading = await Reading.of(held.server, definitionOf('plain', FROM_THE_LOG));
    expect(await expectAlike(reading, [['plain', FROM_THE_LOG]], 60, 3)).toEqual(['binlog']);
  });

  test('so do the types that only the server can print, and every character set', async () => {
    const probe = await held.server.createDatabase();
    const charsets = await probe.query(
      "SELECT character_set_name AS name FROM information_schema.character_sets WHERE character_set_name <> 'binary'",
    );
    const ascii = fc.string({ unit: 'binary-ascii', maxLength: 9 }).map(quoted);
    const tables: [string, Columns][] = [
      ...BY_KEY.map((column, index): [string, Columns] => [`special${index}`, [column]]),
      ['any', charsets.map(({ name }) => [`varchar(9) CHARSET ${name}`, text(9)])],
      // Rows of ASCII alone are not read again, in the character sets that leave it as it is.
      [
        'ascii',
        charsets
          .filter(({ name }) => !/^(ucs2|utf16|utf32|swe7)/.test(name))
          .map(({ name }) => [`char(9) CHARSET ${name}`, ascii]),
      ],
    ];
    const reading = await Reading.of(held.server, tables.map((table) => definitionOf(...table)).join(''));
    expect(await expectAlike(reading, tables, 20, 1)).toEqual(['binlog', 'values']);
  });

  test('a key of any type is found, changed and deleted, also from a partial image', async () => {
    const keys: [string, string, string][] = [
      ['varchar(9) CHARSET sjis', quoted('ソ表'), quoted('表')],
      ['varchar(9) CHARSET cp932', "x'8790'", "x'ED40'"],
      ['char(9) CHARSET utf16', quoted('😀'), quoted('a')],
      ['varchar(9) CHARSET latin1', quoted('€a'), quoted('€A')],
      ['binary(4)', "x'0100'", "x'02'"],
      ['bit(1)', '1', '0'],
      ['float', '1.1', '2.2'],
      ['timestamp(3)', 'FROM_UNIXTIME(1700000000.5)', 'FROM_UNIXTIME(1700000000)'],
      ["enum('b', 'a')", "'a'", "'b'"],
      ['time(2)', "'-00:00:00.5'", "'100:00:00'"],
      ...(IS_MYSQL ? [] : [['inet6', "'1::'", "'::ffff:1.2.3.4'"] as [string, string, string]]),
    ];
    const reading = await Reading.of(
      held.server,
      keys.map(([type], n) => `CREATE TABLE t${n} (id ${type} PRIMARY KEY, n int);`).join(''),
    );
    for (const [n, [, first, second]] of keys.entries()) {
      for (const image of ['FULL', 'MINIMAL']) {
        const after = async (sql: string) => {
          await reading.write(`SET binlog_row_image = ${image}; ${sql}`);
          return (await reading.take()).lines;
        };
        const deleteOf = (line = '') => `-${line.replace(',"n":1', '')}`;
        const inserted = await after(`INSERT INTO t${n} VALUES (${first}, 1)`);
        const [old] = await reading.loaded(`t${n}`);
        expect(inserted.at(-1)).toBe(old);
        const updated = await after(`UPDATE t${n} SET id = ${second}`);
        const [changed] = await reading.loaded(`t${n}`);
        expect([updated.includes(deleteOf(old)), updated.at(-1)]).toEqual([true, changed]);
        expect(await after(`DELETE FROM t${n}`)).toEqual([deleteOf(changed)]);
      }
    }
  });
}
