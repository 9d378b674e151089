import { Duplex } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Arrears } from '../../../../runtime/connectors/mysql/log/arrears.js';
import { gtidSetOf } from '../../../../runtime/connectors/mysql/log/gtids.js';
import { effectOf, mayName } from '../../../../runtime/connectors/mysql/log/statements.js';
import { type Packet, Wire } from '../../../../runtime/connectors/mysql/log/wire.js';
import { parseName } from '../../../../runtime/model/table-names.js';
import { tableOf } from '../../../transform/support.js';

const TABLES = ['erp.invoice', 'erp.line', 'erp.größe', 'crm.invoice'];

test.each([
  ['/* gh-ost */ alter table `Invoice` add x int', 'erp.invoice'],
  ['ALTER TABLE crm . "invoice" DROP PARTITION p1', 'crm.invoice'],
  ['ALTER TABLE other EXCHANGE PARTITION p WITH TABLE line', 'erp.line'],
  ['ALTER TABLE other ADD invoice int, ADD FOREIGN KEY (a) REFERENCES line (id)', ''],
  ['ALTER TABLE invoice ADD INDEX (a, b), DROP c', 'erp.invoice'],
  ['ALTER IGNORE TABLE invoice ADD UNIQUE KEY (a)', 'erp.invoice'],
  [String.raw`ALTER TABLE invoice COMMENT 'a\', DROP b, COMMENT ''`, 'erp.invoice'],
  ["ALTER TABLE invoice ADD UNIQUE KEY u (a, b), ALTER c SET DEFAULT 'it''s, DROP', ALGORITHM = INPLACE", 'Catalog'],
  ['SET STATEMENT max_statement_time = 1 FOR TRUNCATE TABLE erp.line', 'erp.line'],
  ['/*!40000 DROP TABLE IF EXISTS a, line, crm.invoice */', 'erp.line crm.invoice'],
  ['-- why\nRENAME TABLE x TO y, invoice TO z', 'erp.invoice'],
  ['TRUNCATE größe', 'erp.größe'],
  ['CREATE OR REPLACE TABLE line (id int)', 'erp.line'],
  ['DROP DATABASE IF EXISTS crm', 'crm.invoice'],
  ['CREATE TABLE copy LIKE invoice', 'Catalog'],
  ['CREATE DEFINER=`a`@`%` TRIGGER t AFTER INSERT ON invoice FOR EACH ROW DELETE FROM line', 'Catalog'],
  ['DROP /*!40005 TEMPORARY */ TABLE IF EXISTS invoice', 'None'],
  ['INSERT INTO mysql.rds_heartbeat2 (id, value) VALUES (1, 2) ON DUPLICATE KEY UPDATE value = 2', 'None'],
  ['UPDATE mysql.a, invoice SET total = 0', 'Writes'],
  ['ANALYZE DELETE FROM invoice', 'Unknown'],
  ['CREATE TABLE copy SELECT f()', 'Writes'],
  ['SELECT `erp`.`f`()', 'Writes'],
  ['FROBNICATE invoice', 'Unknown'],
])('the statement %s concerns: %s', (sql, expected) => {
  const effect = effectOf(Buffer.from(sql), 'erp');
  const named =
    effect.kind === 'Tables' && TABLES.filter((name) => effect.tables.some((each) => mayName(each, parseName(name))));
  expect(named ? named.join(' ') : effect.kind).toBe(expected);
});

test("MySQL's set of GTIDs holds what was added to it, in whatever order", () => {
  const property = fc.property(fc.array(fc.bigInt(1n, 12n)), fc.bigInt(1n, 12n), (numbers, other) => {
    const set = gtidSetOf(false, '');
    for (const number of numbers) set.add({ source: 'a:tag', number });
    expect(gtidSetOf(false, `a:tag:${other}`).isWithin(set.toString())).toBe(numbers.includes(other));
    expect(set.isWithin('b:1,\na:3:tag:1-12')).toBe(true);
  });
  fc.assert(property);
});

test("MariaDB's GTIDs are within a server's only if each came from the same server", () => {
  const within = (server: string) => gtidSetOf(true, '0-1-10,5-1-3').isWithin(server);
  expect(['0-1-10,0-2-99,5-1-4', '0-1-9,0-2-99,5-1-3', '0-1-10'].map(within)).toEqual([true, false, false]);
});

function wireOf(limits = { packetBytes: 40_000_000, silenceMs: 60_000 }) {
  const stream = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  const wire = new Wire(stream, Buffer.of(0), limits);
  const next = async (): Promise<Packet> => wire.next() ?? wire.wait().then(next);
  return { stream, next };
}

function framed(payload: Buffer): Buffer[] {
  const [header, part] = [Buffer.alloc(4), payload.subarray(0, 0xffffff)];
  header.writeUIntLE(part.length, 0, 3);
  return [header, part, ...(part.length === 0xffffff ? framed(payload.subarray(0xffffff)) : [])];
}

test('packets come out whole, however the network cuts them', async () => {
  const property = fc.asyncProperty(
    fc.array(fc.uint8Array()),
    fc.integer({ min: 1, max: 20 }),
    async (payloads, size) => {
      const { stream, next } = wireOf();
      const sent = Buffer.concat(payloads.flatMap((payload) => framed(Buffer.from(payload))));
      for (let at = 0; at < sent.length; at += size) stream.push(sent.subarray(at, at + size));
      for (const payload of payloads) expect([...(await next()).bytes]).toEqual([...payload]);
    },
  );
  await fc.assert(property);
});

test('of a packet that is too large only the beginning is kept, and the next is whole', async () => {
  const { stream, next } = wireOf();
  for (const size of [0xffffff, 60_000_000, 3]) for (const part of framed(Buffer.alloc(size))) stream.push(part);
  const packets = [await next(), await next(), await next()];
  expect(packets.map(({ bytes, isCut }) => [bytes.length, isCut])).toEqual([
    [0xffffff, false],
    [0xffffff, true],
    [3, false],
  ]);
});

test('a connection that has gone silent is given up', async () => {
  await expect(wireOf({ packetBytes: 1, silenceMs: 30 }).next()).rejects.toMatchObject({ reason: 'ConnectionLost' });
});

test('a table rests four times as long as its reload took', () => {
  const [arrears, table] = [new Arrears([]), tableOf({ id: 'integer' })];
  const asked = (now: number, ...loading: string[]) => {
    arrears.add(table, { reason: 'Cascade', message: '' });
    return arrears.take(loading, false, now).length;
  };
  expect([asked(0), asked(500, table.name), asked(1000), asked(4999), asked(5000)]).toEqual([1, 0, 0, 0, 1]);
});
