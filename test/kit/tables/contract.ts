import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { Destination } from '../../../runtime/model/destination.js';
import { Rejected } from '../../../runtime/model/errors.js';
import type { ObjectSchema } from '../../../runtime/model/schema.js';
import { deliver, Digits, messageOf, never, readBackState, schemaOf } from '../../support/messages.js';
import { bookkeepingContract } from './bookkeeping.js';
import type { DatabasePlace } from './places.js';

export const invoice = schemaOf({ id: 'integer', note: 'text' });

export async function opened(placing: Promise<DatabasePlace>) {
  const place = await placing;
  const destination = await place.open('first');
  onTestFinished(() => destination.close().then(place.stop));
  return { ...place, destination };
}

export function documentedGrants(engine: string) {
  const docs = readFileSync(new URL('../../../docs/destinations/database.md', import.meta.url), 'utf8');
  return new RegExp(`-- ${engine}.*\n([^\`]+)\n`).exec(docs)![1];
}

/** The statements that the one problem found by a check advises. */
export async function fixFor(destination: Destination, schemas: ObjectSchema[]) {
  const problems = await destination.check!(schemas, never);
  expect(problems).toMatchObject([{ reason: 'PermissionDenied' }]);
  return (problems[0] as Error).message.split('Run: ')[1];
}

/** What the destination promises on every database. `caseless` is a text type that takes `a` for `A`. */
export function databaseContract(
  name: string,
  place: () => Promise<DatabasePlace>,
  caseless: { type: string; setup?: string },
) {
  const open = () => opened(place());

  describe(`${name}: rows`, () => {
    test('a check finds what would stall an object, and changes nothing', async () => {
      const { destination, query } = await open();
      await query('CREATE TABLE strict (id integer PRIMARY KEY, owner integer NOT NULL)');
      expect(await destination.check!([invoice], never)).toEqual([]);
      for (const table of ['invoice', '_sluice_objects'])
        await expect(query(`SELECT 1 FROM ${table}`)).rejects.toThrow(table);
      await destination.prepare(invoice, never);
      const schemas = [
        { ...invoice, object: 'strict' },
        { ...invoice, object: '_sluice_x' },
        { ...invoice, origin: 'another' },
      ];
      const reasons = ['ColumnRequired', 'InvalidName', 'ObjectConflict'];
      expect(await destination.check!(schemas, never)).toMatchObject(reasons.map((reason) => ({ reason })));
    });

    test('an equal variation applies, to an update, a delete and a return', async () => {
      const { destination, state } = await open();
      const steps = [{ note: 'first' }, { note: 'second' }, { _deleted: true }, { note: 'third' }];
      for (const step of steps) {
        await deliver(destination, invoice, [{ id: 1, ...step }]);
        const expected = step.note ? [{ id: '1', note: step.note }] : [];
        expect(await state(invoice)).toEqual(expected);
        expect(await readBackState(destination, invoice)).toEqual(expected);
      }
    });

    test('a load neither undoes a change that overtook it nor hides a bad row', async () => {
      const { destination, state } = await open();
      const load = (ids: unknown[]) =>
        destination.send(
          messageOf(
            invoice,
            ids.map((id) => ({ id, note: 'loaded' })),
            { kind: 'load' },
          ),
          never,
        );
      await deliver(destination, invoice, [
        { id: 1, note: 'changed', _variation: 2 },
        { id: 2, _variation: 2, _deleted: true },
      ]);
      await load([2, 3]);
      await load([4, 1, 3]);
      await expect(load([5, '05.5'])).rejects.toBeInstanceOf(Rejected);
      expect(await state(invoice)).toEqual([
        { id: '1', note: 'changed' },
        { id: '3', note: 'loaded' },
        { id: '4', note: 'loaded' },
      ]);
    });

    test('loads that run beside deletes bring no row back', async () => {
      const { destination, state } = await open();
      await destination.prepare(invoice, never);
      const parts = [0, 1, 2, 3].map((part) => Array.from({ length: 500 }, (_, at) => part * 500 + at));
      const messages = parts.flatMap((ids, part) => [
        messageOf(
          invoice,
          ids.map((id) => ({ id })),
          { kind: 'load' },
        ),
        messageOf(
          invoice,
          ids.slice(1).map((id) => ({ id, _variation: 2, _deleted: true })),
          { kind: part % 2 ? 'load' : 'changes' },
        ),
      ]);
      await Promise.all(messages.map((message) => destination.send(message, never)));
      expect((await state(invoice)).map(({ id }) => id)).toEqual(['0', '500', '1000', '1500']);
    });

    test('variations keep all 64 bits, and a late delete removes nothing', async () => {
      const { destination, state } = await open();
      const at = (last: number) => new Digits(`922337203685477580${last}`);
      await deliver(destination, invoice, [
        { id: 1, note: 'new', _variation: at(7) },
        { id: 2, _variation: at(7), _deleted: true },
      ]);
      await deliver(destination, invoice, [
        { id: 1, _variation: at(6), _deleted: true },
        { id: 2, note: 'old', _variation: at(6) },
      ]);
      expect(await state(invoice)).toEqual([{ id: '1', note: 'new' }]);
    });

    test('publishers that write one table at once agree on its rows', async () => {
      const { open, state } = await opened(place());
      const pods = await Promise.all([1, 2, 3, 4].map(() => open('first')));
      onTestFinished(async () => {
        for (const pod of pods) await pod.close();
      });
      const ids = Array.from({ length: 300 }, (_, id) => id);
      await Promise.all(
        pods.map((pod, at) =>
          deliver(
            pod,
            invoice,
            ids.map((id) => ({ id, note: `pod ${at}`, _variation: (id + at) % 4, _deleted: at % 2 === 1 })),
          ),
        ),
      );
      const alive = ids.filter((id) => id % 2 === 1);
      expect(await state(invoice)).toEqual(alive.map((id) => ({ id: String(id), note: `pod ${3 - (id % 4)}` })));
    });

    test('a message without a key is appended once, equal rows and all', async () => {
      const { destination, query } = await open();
      const log = schemaOf({ note: 'text' }, { key: [] });
      const message = messageOf(log, [{ note: 'same' }, { note: 'same' }]);
      await destination.prepare(log, never);
      for (const each of [message, message, messageOf(log, [{ note: 'same' }])]) await destination.send(each, never);
      expect(await query('SELECT note FROM invoice')).toHaveLength(3);
    });

    test('messages that share a transaction apply in any order, and none does if a row is refused', async () => {
      const { destination, state } = await open();
      const messages = [
        [{ id: 1, _variation: 3, _deleted: true }],
        [{ id: 2, note: 'new', _variation: 4 }],
        [1, 2].map((id) => ({ id, note: 'old', _variation: 2 })),
      ].map((records) => messageOf(invoice, records));
      await destination.prepare(invoice, never);
      const refused = destination.commit!([...messages, messageOf(invoice, [{ id: '05.5' }])], never);
      await expect(refused).rejects.toBeInstanceOf(Rejected);
      expect(await state(invoice)).toEqual([]);
      await destination.commit!(messages, never);
      await destination.send(messages[2], never);
      expect(await state(invoice)).toEqual([{ id: '2', note: 'new' }]);
    });

    test('messages without a key are appended once, whichever others share their transaction', async () => {
      const { destination, query } = await open();
      const log = schemaOf({ note: 'text' }, { key: [] });
      const [a, b, c] = ['a', 'b', 'c'].map((note) => messageOf(log, [{ note }]));
      await destination.prepare(log, never);
      await destination.commit!([a, b], never);
      await destination.commit!([b, c, a], never);
      await destination.send(c, never);
      expect(await query('SELECT note FROM invoice ORDER BY note')).toEqual(['a', 'b', 'c'].map((note) => ({ note })));
    });

    test('keys differ by case, accent, trailing space, byte and their thousandth character', async () => {
      const { destination } = await open();
      const schema = schemaOf({ code: 'text', id: 'binary' }, { key: ['code', 'id'] });
      const codes = ['a', 'A', 'á', 'a ', '', `${'x'.repeat(1000)}1`, `${'x'.repeat(1000)}2`];
      const rows = codes.flatMap((code) => ['', 'AA==', 'AAA=', '/w=='].map((id) => ({ code, id })));
      await deliver(destination, schema, rows);
      await deliver(destination, schema, rows);
      await deliver(
        destination,
        schema,
        [rows[1], rows[21]].map((row) => ({ ...row, _deleted: true })),
      );
      const found = await readBackState(destination, schema);
      expect(found).toHaveLength(rows.length - 2);
      expect(found).toEqual(expect.arrayContaining(rows.filter((_, at) => at !== 1 && at !== 21)));
    });

    test('names never become SQL', async () => {
      const { destination, state } = await open();
      const names = ['select', 'a"b', 'a`b', "a'b\\", '? $1 :x', 'a.b', 'Größe', '); DROP TABLE t; --'];
      const schema = schemaOf(Object.fromEntries(names.map((column) => [column, 'text'])), {
        object: 'In"v`oi\'ce?; --',
        key: ['a"b'],
      });
      const row = Object.fromEntries(names.map((column) => [column, column]));
      await deliver(destination, schema, [row, { 'a"b': "'\\", _deleted: true }]);
      expect(await state(schema)).toEqual([row]);
      expect(await readBackState(destination, schema)).toEqual([row]);
    });

    test('every type reads back as the record showed it', async () => {
      const { destination } = await open();
      const schema = schemaOf({
        id: 'integer',
        huge: { type: 'integer', native: { engine: 'mysql', type: 'bigint(20) unsigned' } },
        paid: 'boolean',
        total: { type: 'decimal', precision: 40, scale: 10 },
        rate: 'float',
        day: 'date',
        local: 'timestamp',
        at: 'instant',
        scan: 'binary',
        tags: { type: 'text', array: true },
        loose: 'any',
      });
      const numbers = {
        id: '-9223372036854775808',
        huge: '18446744073709551615',
        total: '123456789012345678901234567890.0123456789',
        rate: '0.1',
      };
      const others = {
        paid: false,
        day: '1000-01-01',
        local: '2026-01-02T03:04:05',
        at: '9999-12-31T23:59:59.00001Z',
        scan: 'AP8AXA==',
        tags: [['a"', null], []],
      };
      const loose = ['text', '[1]', true, { a: 'b' }];
      const digits = Object.fromEntries(Object.entries(numbers).map(([column, text]) => [column, new Digits(text)]));
      await deliver(destination, schema, [
        { ...digits, ...others },
        ...loose.map((value, id) => ({ id, loose: value })),
      ]);
      const [first, ...rest] = await readBackState(destination, schema);
      expect(first).toEqual({ ...numbers, ...others, loose: null });
      expect(rest.map((row) => row.loose)).toEqual(loose);
    });

    test('an untyped column holds strings plainly, and tells 12 from "12" where its source does', async () => {
      const { destination, query } = await open();
      const schema = schemaOf({
        id: 'any',
        name: 'any',
        cell: { type: 'any', native: { engine: 'sqlite', type: '' } },
      });
      await deliver(destination, schema, [{ id: 'a', name: 'Ada', cell: '12' }]);
      expect(await query("SELECT 1 FROM invoice WHERE id = 'a' AND name = 'Ada'")).toHaveLength(1);
      let records = '';
      for await (const lines of destination.readBack!.records(schema, never)) records += lines.toString();
      expect(JSON.parse(records).cell).toBe('12');
    });

    test('a column follows the source to a wider type, and old messages still apply', async () => {
      const { destination } = await open();
      const narrow = schemaOf({
        id: 'integer',
        total: { type: 'decimal', precision: 4, scale: 2 },
        code: 'integer',
        due: 'date',
      });
      const wide = schemaOf({
        id: 'integer',
        total: { type: 'decimal', precision: 12, scale: 4 },
        code: 'text',
        due: 'timestamp',
      });
      const old = { id: 1, total: 1.25, code: 7, due: '2026-01-02' };
      await deliver(destination, narrow, [old]);
      await deliver(destination, wide, [{ id: 2, total: 12345678.1234, code: 'A7', due: '2026-01-02T03:04:05' }]);
      await deliver(destination, narrow, [{ ...old, id: 3 }]);
      const rows = await readBackState(destination, wide);
      expect(rows[1]).toEqual({ id: '2', total: '12345678.1234', code: 'A7', due: '2026-01-02T03:04:05' });
      expect([rows[0], rows[2]].map(({ total, code }) => [Number(total), code])).toEqual([
        [1.25, '7'],
        [1.25, '7'],
      ]);
    });

    test('reading back can stop early', async () => {
      const { destination } = await open();
      await deliver(
        destination,
        invoice,
        Array.from({ length: 3000 }, (_, id) => ({ id, note: 'x'.repeat(500) })),
      );
      for await (const _ of destination.readBack!.records(invoice, never)) break;
      await deliver(destination, invoice, [{ id: 0, _deleted: true }]);
      expect(await readBackState(destination, invoice)).toHaveLength(2999);
    });
  });

  describe(`${name}: tables that someone else made`, () => {
    test('rows, defaults and generated columns stay, and the table is not ours', async () => {
      const { destination, query } = await open();
      await query(`CREATE TABLE invoice (id integer PRIMARY KEY, mine varchar(9) NOT NULL DEFAULT 'default',
                                         twice integer GENERATED ALWAYS AS (id * 2) STORED)`);
      await query(`INSERT INTO invoice (id, mine) VALUES (1, 'kept'), (2, 'kept'), (3, 'kept')`);
      const schema = schemaOf({ id: 'integer', note: 'text', twice: 'integer' });
      await deliver(destination, schema, [
        { id: 0, note: 'new', twice: 0 },
        { id: 1, note: 'set', twice: 2 },
        { id: 2, _deleted: true },
      ]);
      expect(await query('SELECT id, mine, note, twice FROM invoice ORDER BY id')).toEqual([
        { id: '0', mine: 'default', note: 'new', twice: '0' },
        { id: '1', mine: 'kept', note: 'set', twice: '2' },
        { id: '3', mine: 'kept', note: null, twice: '6' },
      ]);
      expect(await readBackState(destination, schema)).toHaveLength(3);
      expect(await destination.readBack!.isOurs(schema, never)).toBe(false);
    });

    test.each([
      ['a check', { id: 2, note: 'secret', total: -1 }],
      ['a unique column', { id: 2, note: 'secret one', total: 1 }],
      ['a NOT NULL', { id: 2, note: 'secret', total: null }],
      ['a NULL key', { id: null, note: 'secret', total: 1 }],
      ['rounding', { id: 2, note: 'secret', total: new Digits('1.00000000000000000001') }],
    ])('a row that meets %s is rejected unquoted, and nothing of its message stays', async (_, bad) => {
      const { destination, query } = await open();
      await query(
        'CREATE TABLE invoice (id integer PRIMARY KEY, note varchar(20) UNIQUE, total numeric(8, 2) NOT NULL CHECK (total > 0))',
      );
      const schema = schemaOf({ id: 'integer', note: 'text', total: 'decimal' });
      await deliver(destination, schema, [{ id: 1, note: 'secret one', total: 1 }]);
      const error = await deliver(destination, schema, [{ id: 3, note: 'good', total: 1 }, bad]).catch(
        (thrown) => thrown,
      );
      expect(error).toBeInstanceOf(Rejected);
      expect(error.message).not.toMatch(/secret|00001/);
      expect(await query('SELECT id FROM invoice')).toEqual([{ id: '1' }]);
    });

    test('a refused row is let go once a newer version of it has arrived', async () => {
      const { destination, query } = await open();
      await query("CREATE TABLE invoice (id integer PRIMARY KEY, note varchar(9) CHECK (note <> 'bad'))");
      const bad = (_variation: number) => deliver(destination, invoice, [{ id: 1, note: 'bad', _variation }]);
      await expect(bad(1)).rejects.toBeInstanceOf(Rejected);
      await deliver(destination, invoice, [{ id: 1, note: 'mended', _variation: 2 }]);
      await bad(1);
      await expect(bad(3)).rejects.toBeInstanceOf(Rejected);
      expect(await query('SELECT note FROM invoice')).toEqual([{ note: 'mended' }]);
    });

    test('keys that the table takes for one neither overwrite nor delete each other', async () => {
      const { destination, query } = await open();
      if (caseless.setup) await query(caseless.setup);
      await query(`CREATE TABLE invoice (id ${caseless.type} PRIMARY KEY, note text)`);
      const schema = schemaOf({ id: 'text', note: 'text' });
      await deliver(destination, schema, [{ id: 'a', note: 'lower' }]);
      await expect(deliver(destination, schema, [{ id: 'A', note: 'upper' }])).rejects.toBeInstanceOf(Rejected);
      await deliver(destination, schema, [{ id: 'A', _deleted: true }]);
      expect(await query('SELECT id, note FROM invoice')).toEqual([{ id: 'a', note: 'lower' }]);
    });

    test('a table without a key, and with its names in another case, is adopted', async () => {
      const { destination, query } = await open();
      await query('CREATE TABLE invoice (code text, note varchar(20))');
      await query(`INSERT INTO invoice VALUES ('a', 'theirs'), ('b', 'theirs')`);
      await deliver(destination, schemaOf({ Code: 'text', NOTE: 'any' }, { key: ['Code'] }), [
        { Code: 'a', NOTE: 'ours' },
      ]);
      expect(await query('SELECT code, note FROM invoice ORDER BY code')).toEqual([
        { code: 'a', note: 'ours' },
        { code: 'b', note: 'theirs' },
      ]);
    });

    test.each([
      ['id integer, owner integer NOT NULL', /NOT NULL column owner/],
      ['note text', /lacks a column of the key \(id\)/],
    ])('a table that no row could enter stalls, unchanged (%s)', async (columns, cause) => {
      const { destination, query } = await open();
      await query(`CREATE TABLE invoice (${columns})`);
      await expect(destination.prepare(invoice, never)).rejects.toThrow(cause);
      await expect(query('SELECT _variation FROM invoice')).rejects.toThrow(/_variation/);
    });
  });

  bookkeepingContract(name, open);
}
