import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Cells, NULL_CELL } from '../../runtime/formats/decode/cells.js';
import { ObjectReader, propertiesBesides } from '../../runtime/formats/decode/object-reader.js';
import { fingerprintsOf } from '../../runtime/formats/fingerprints/fingerprints.js';
import { unpack } from '../../runtime/formats/fingerprints/packed.js';
import { inWorkspace } from '../../runtime/formats/workspace/workspace.js';
import type { ObjectSchema } from '../../runtime/model/schema.js';

const text = fc.string({ unit: fc.constantFrom('a', '#', '!', '"', '\\', ']', ',', '}', ':', ' ', '\n', 'é', '😀') });
const space = fc.oneof({ arbitrary: fc.constant(''), weight: 12 }, fc.constantFrom(' ', '\t '));
const property = fc.record({
  name: text,
  json: fc.oneof(text, fc.jsonValue({ maxDepth: 2 })).map((value) => JSON.stringify(value)),
  spaces: fc.tuple(space, space, space, space),
  role: fc.oneof({ arbitrary: fc.constant('column'), weight: 8 }, fc.constantFrom('absent', 'unknown', 'last')),
});

test('the cells of an object are found whatever its order, spaces and escapes', () => {
  fc.assert(
    fc.property(fc.uniqueArray(property, { selector: ({ name }) => name }), (properties) => {
      const having = (...roles: string[]) => properties.filter(({ role }) => roles.includes(role));
      const members = [...having('column', 'unknown'), ...having('last')].map(
        ({ name, json, spaces: [a, b, c, d] }) => `${a}${JSON.stringify(name)}${b}:${c}${json}${d}`,
      );
      const bytes = Buffer.from(`{${members.join()}}`);
      const columns = having('column', 'absent', 'last');
      const unknown: string[] = [];
      const names = columns.map(({ name }) => name);
      const found = inWorkspace({ text: [bytes], columns: names.length }, (space) => {
        const cells = new Cells(space, names.length);
        cells.clear();
        expect(new ObjectReader(space, names, (name) => unknown.push(name)).read(cells, 0)).toBe(bytes.length);
        return [...cells.starts].map((start, cell) =>
          start === NULL_CELL ? 'null' : bytes.toString('utf8', start, cells.ends[cell]),
        );
      });
      expect(found).toEqual(columns.map(({ role, json }) => (role === 'absent' ? 'null' : json)));
      expect(unknown).toEqual(having('unknown').map(({ name }) => name));
    }),
    { numRuns: 2000 },
  );
});

test('a name is not taken for one that differs in a single character, at any length', () => {
  for (let length = 1; length <= 120; length++) {
    const name = 'a'.repeat(length);
    for (let at = 0; at < length; at++) {
      const other = `${name.slice(0, at)}b${name.slice(at + 1)}`;
      expect([...propertiesBesides([name], Buffer.from(`{"${other}":1}\n{"${name}":1}`))]).toEqual([other]);
    }
  }
});

test('two records have one fingerprint exactly if they hold the same values', () => {
  const schema: ObjectSchema = {
    object: 'o',
    origin: '',
    columns: ['a', 'b'].map((name) => ({ name, type: 'any' })),
    key: [],
    recordFields: { variation: 'v', timestamp: 't', deleted: 'd' },
  };
  const value = fc.oneof(text, fc.constantFrom(null, 1, 11, 111, 1111, 11_111, true));
  fc.assert(
    fc.property(fc.array(fc.record({ a: value, b: value }), { minLength: 200 }), (rows) => {
      const lines = rows.map((row) => JSON.stringify(row));
      const respelled = lines.map((line) => line.replaceAll('é', '\\u00e9'));
      const hashes = unpack(fingerprintsOf(Buffer.from([...lines, ...respelled].join('\n')), schema)).map(
        ({ hash }) => hash,
      );
      expect(hashes.slice(lines.length)).toEqual(hashes.slice(0, lines.length));
      expect(new Set(hashes).size).toBe(new Set(lines).size);
    }),
    { numRuns: 20 },
  );
});
