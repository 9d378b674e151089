import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Arrears } from '../../../../runtime/connectors/mysql/log/arrears.js';
import { Changes } from '../../../../runtime/connectors/mysql/log/changes.js';
import { Decoder } from '../../../../runtime/connectors/mysql/log/decoder.js';
import { dump, eventIn } from '../../../../runtime/connectors/mysql/log/dump.js';
import { Event, endOf, typeOf } from '../../../../runtime/connectors/mysql/log/events.js';
import { Prepared } from '../../../../runtime/connectors/mysql/log/prepared.js';
import { Progress } from '../../../../runtime/connectors/mysql/log/progress.js';
import { Watch } from '../../../../runtime/connectors/mysql/log/watch.js';
import { problemOf } from '../../../../runtime/model/errors.js';
import { IS_MYSQL, type TestMariaDb } from '../../../support/mariadb.js';
import { linesOf, Reading, runs } from './support.js';

const SCHEMA = `CREATE TABLE item (id bigint PRIMARY KEY, price decimal(20, 4), ratio float, at datetime(3), span time(2),
  seen timestamp(6) NULL, size enum('s', 'l'), tags set('a', 'b'), bits bit(9), code binary(3), note text, body json)`;
const WRITES = `
  INSERT INTO item VALUES (1, -12.5, 0.1, NOW(), '-1:2:3.4', NOW(), 'l', 'a,b', 5, x'01', 'größe', '{"a": [1, 2.5, "x", null, {}]}');
  INSERT INTO item (id) VALUES (2), (3); UPDATE item SET id = id + 10, note = REPEAT('z', 300); DELETE FROM item WHERE id = 12;
  XA START 'x'; DELETE FROM item; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x';`;
const compression = (on: number) =>
  `SET ${IS_MYSQL ? 'binlog_transaction_compression' : 'GLOBAL log_bin_compress'} = ${on};`;

/** Real events, and a way to decode any list of events as a reader at their beginning would. */
async function record(server: TestMariaDb) {
  const erp = await Reading.of(server, SCHEMA);
  const log = await erp.openLog();
  const from = await log.end();
  await erp.write(`${WRITES} ${compression(1)} ${WRITES} ${compression(0)}`);
  const end = await log.end();
  const wire = await dump(log.session, log.server, from);
  const events: Buffer[] = [];
  while (events.length < 3 || endOf(events.at(-1)!) < end.offset) {
    const packet = wire.next();
    if (packet) events.push(Buffer.from(eventIn(packet, log.server)));
    else await wire.wait();
  }

  async function decode(given: Buffer[]) {
    const watch = new Watch([], [], false, false);
    watch.adopt({ tables: erp.feed.known, refused: [], warnings: [], unlisted: [] }, from);
    const progress = new Progress({ id: '1', isMaria: !IS_MYSQL }, { from, end, time: 0 });
    const [changes, arrears] = [new Changes(), new Arrears([])];
    const decoder = new Decoder({ progress, watch, changes, arrears, prepared: new Prepared([]) });
    for (const event of given) Array.from(decoder.read(Buffer.from(event)));
    return { lines: await linesOf(changes.take().rows), hasGap: watch.unsettled.length + arrears.stored.length > 0 };
  }
  return { events, decode };
}

/** With a length and a checksum that fit. */
function sealed(content: Buffer) {
  const event = Buffer.concat([content, Buffer.alloc(4)]);
  if (event.length >= 13) event.writeUInt32LE(event.length, 9);
  event.writeUInt32LE(crc32(event.subarray(0, -4)), content.length);
  return event;
}

const damage = fc.record({
  pick: fc.nat(),
  cut: fc.option(fc.nat(), { freq: 2 }),
  flips: fc.array(fc.tuple(fc.nat(), fc.integer({ min: 1, max: 255 })), { minLength: 1, maxLength: 3 }),
});

export function damageTests(held: { server: TestMariaDb }) {
  test('a truncated or mutated event gives a clear error, and never a crash or a broken record', async () => {
    const { events, decode } = await record(held.server);
    const sound = await decode(events);
    expect([sound.lines.length, sound.hasGap]).toEqual([24, false]);

    const reasons = new Set<string>();
    const property = fc.asyncProperty(damage, async ({ pick, cut, flips }) => {
      // The first two name the file, and say whether there are checksums.
      const index = 2 + (pick % (events.length - 2));
      const content = Buffer.from(events[index]!.subarray(0, -4));
      if (cut === null) for (const [at, bits] of flips) content[at % content.length]! ^= bits;
      const damaged = cut === null ? content : content.subarray(0, cut % content.length);
      const seen = Buffer.concat([damaged, events[index]!.subarray(-4)]);
      fc.pre(!seen.equals(events[index]!) && damaged[4] !== Event.Format);
      await expect(decode(events.with(index, seen))).rejects.toMatchObject({ reason: 'LogDamaged' });

      const outcome = await decode(events.with(index, sealed(damaged))).catch(problemOf);
      if ('reason' in outcome) expect(outcome).toMatchObject({ reason: 'LogDamaged' });
      else for (const line of outcome.lines) JSON.parse(line.replace(/^(-|failed )/, ''));
      if ('reason' in outcome) reasons.add(outcome.message);
    });
    await fc.assert(property, runs(600));
    expect(reasons.size).toBeGreaterThan(3);
  });

  test('an incident, or an event of an unknown type, opens a gap', async () => {
    const { events, decode } = await record(held.server);
    const index = events.findIndex((event) => typeOf(event) === Event.TableMap) + 1;
    for (const type of [Event.Incident, 20, 99]) {
      const content = Buffer.from(events[index]!.subarray(0, -4)).fill(type, 4, 5);
      expect(await decode(events.with(index, sealed(content)))).toEqual({ lines: [], hasGap: true });
    }
  });
}
