import { v7 as uuid } from 'uuid';
import { describe, expect, test } from 'vitest';
import type { Destination } from '../../../runtime/model/destination.js';
import { Stalled, Transient } from '../../../runtime/model/errors.js';
import { Payload } from '../../../runtime/model/payload.js';
import { deliver, messageOf, never, schemaOf } from '../../support/messages.js';
import type { DatabasePlace } from './places.js';

const invoice = schemaOf({ id: 'integer', note: 'text' });

/** What the destination promises of its own tables, on every database. */
export function bookkeepingContract(name: string, open: () => Promise<DatabasePlace & { destination: Destination }>) {
  describe(`${name}: bookkeeping`, () => {
    test('dropping the table gives the object up, tombstones and all', async () => {
      const { destination, query, state } = await open();
      await deliver(destination, invoice, [{ id: 1, _variation: 9, _deleted: true }]);
      await query('DROP TABLE invoice');
      await expect(destination.send(messageOf(invoice, [{ id: 1 }]), never)).rejects.toBeInstanceOf(Transient);
      await deliver(destination, { ...invoice, origin: 'sqlite:other/invoice' }, [{ id: 1, note: 'other' }]);
      expect(await state(invoice)).toEqual([{ id: '1', note: 'other' }]);
    });

    test.each(['load', 'changes'] as const)(
      'the newest of each key wins across the batches of a message (%s)',
      async (kind) => {
        const { destination, query } = await open();
        const batches = [
          [
            { id: 1, note: 'old' },
            { id: 2, note: 'new', _variation: 3 },
          ],
          [
            { id: 3, note: 'new', _variation: 2 },
            { id: 3, note: 'old' },
            { id: 1, note: 'new', _variation: 2 },
          ],
          [
            { id: 4, _variation: 5, _deleted: true },
            { id: 2, _variation: 2, _deleted: true },
          ],
          [{ id: 4, _variation: 3, _deleted: true }],
          // No database could store this text, which does not matter in a row that has been deleted since.
          [
            { id: 4, note: '\ud800', _variation: 4 },
            { id: 5, note: 'new' },
          ],
        ];
        const filler = { id: 0, note: 'x'.repeat(1_000_000) };
        const payload = new Payload(batches.flatMap((rows) => messageOf(invoice, [...rows, filler]).payload.pieces));
        await destination.prepare(invoice, never);
        await destination.send(messageOf(invoice, [], { kind, payload }), never);
        expect(await query('SELECT id, note FROM invoice WHERE id > 0 ORDER BY id')).toEqual(
          ['1', '2', '3', '5'].map((id) => ({ id, note: 'new' })),
        );
      },
    );

    test.each(['load', 'changes'] as const)(
      'a row is not refused for the values of a version that its message replaces (%s)',
      async (kind) => {
        const { destination, state } = await open();
        const rows = [
          { id: 1, note: '\ud800' },
          { id: 1, note: 'mended', _variation: 2 },
        ];
        await destination.prepare(invoice, never);
        await destination.send(messageOf(invoice, rows, { kind }), never);
        expect(await state(invoice)).toEqual([{ id: '1', note: 'mended' }]);
      },
    );

    test.each([[['id']], [[]]])('a piece without records writes nothing (key %j)', async (key) => {
      const { destination, query } = await open();
      await deliver(destination, { ...invoice, key }, []);
      expect(await query('SELECT id FROM invoice')).toEqual([]);
    });

    test('a key that is deleted twice keeps its higher tombstone, and so does a new one beside it', async () => {
      const { destination, state } = await open();
      const gone = (id: number, _variation: number) => ({ id, _variation, _deleted: true });
      await deliver(destination, invoice, [gone(1, 2), gone(2, 6)]);
      await deliver(destination, invoice, [gone(1, 6), gone(2, 2), gone(3, 6)]);
      await deliver(
        destination,
        invoice,
        [1, 2, 3, 4].map((id) => ({ id, note: 'late', _variation: 4 })),
      );
      expect(await state(invoice)).toEqual([{ id: '4', note: 'late' }]);
    });

    test.each([
      ['its only writer', 'default/first', 2],
      ['another flow', 'default/another', 3],
    ])('a delete needs no tombstone where nothing older can come from %s', async (_, flow, tombstones) => {
      const { destination, query } = await open();
      const gone = (id: number, _variation: number) => ({ id, _variation, _deleted: true });
      await deliver(destination, invoice, [gone(1, 2), { id: 2 }, { id: 3 }]);
      const settled = async () => ({ flows: [flow], below: 5, before: 0 });
      await destination.send(messageOf(invoice, [gone(2, 4), gone(3, 5)], { settled }), never);
      expect(await query('SELECT id FROM invoice')).toEqual([]);
      expect(await query('SELECT 1 FROM _sluice_tombstones')).toHaveLength(tombstones);
    });

    test('nor does an older record later in the same commit bring such a row back', async () => {
      const { destination, state } = await open();
      await deliver(destination, invoice, [{ id: 1, _deleted: true }, { id: 2 }]);
      const settled = async () => ({ flows: ['default/first'], below: 9, before: 0 });
      // The long note ends a batch.
      const first = [
        { id: 2, _variation: 4, _deleted: true },
        { id: 3, note: 'x'.repeat(2e6), _variation: 5 },
      ];
      const late = [
        { id: 2, note: 'late', _variation: 3 },
        { id: 3, note: 'short', _variation: 6 },
      ];
      await destination.commit!(
        [first, late].map((records) => messageOf(invoice, records, { settled })),
        never,
      );
      expect(await state(invoice)).toEqual([{ id: '3', note: 'short' }]);
    });

    test('a tombstone ranks by every digit of its variation, and keeps apart keys with escapes', async () => {
      const { destination, query } = await open();
      const schema = schemaOf({ id: 'text', note: 'text' });
      const [late, kept] = ['a\\"\t\n😀', 'a\\\\"\t\n😀'];
      const at = 2n ** 62n + 1n;
      await deliver(destination, schema, [{ id: late, _variation: at, _deleted: true }]);
      await deliver(destination, schema, [
        { id: late, note: 'late', _variation: at - 1n },
        { id: kept, note: 'kept', _variation: at - 1n },
      ]);
      expect(await query('SELECT id, note FROM invoice')).toEqual([{ id: kept, note: 'kept' }]);
    });

    test('a message without a key is remembered only until it can no longer come again', async () => {
      const { destination, query } = await open();
      const log = schemaOf({ note: 'text' }, { key: [] });
      const [old, recent] = [1000, 3000].map((msecs) => messageOf(log, [{ note: 'a' }], { id: uuid({ msecs }) }));
      await destination.prepare(log, never);
      for (const message of [old, recent]) await destination.send(message, never);
      const remembered = async (flows: string[]) => {
        await destination.maintain!(log, { flows, below: 1, before: 2000 }, never);
        return (await query('SELECT 1 FROM _sluice_messages')).length;
      };
      expect([await remembered(['default/another']), await remembered(['default/first'])]).toEqual([2, 1]);
      await destination.send(recent, never);
      expect(await query('SELECT note FROM invoice')).toHaveLength(2);
    });

    test('a newer format, and the names of our own tables, are refused', async () => {
      const { destination, query } = await open();
      await destination.prepare(invoice, never);
      await query(`UPDATE _sluice_objects SET claim = '{"formatVersion":3}'`);
      await expect(destination.prepare(invoice, never)).rejects.toMatchObject({ reason: 'NewerFormat' });
      await expect(destination.prepare({ ...invoice, object: '_sluice_objects' }, never)).rejects.toBeInstanceOf(
        Stalled,
      );
    });
  });
}
