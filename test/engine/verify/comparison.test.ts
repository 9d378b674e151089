import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Comparison } from '../../../runtime/engine/verify/comparison.js';
import { pack, unpack } from '../../../runtime/formats/fingerprints/packed.js';

const NOTHING_NEWER = { above: Infinity, upTo: Infinity };

const print = (id: number, value: number | null, variation = 0) => ({
  key: `[${id}]`,
  spelledKey: `[${id}]`,
  hash: value === null ? null : id * 10 + value,
  variation,
});

async function found(pages: AsyncIterable<{ kind: string; key: string }[]>) {
  const all = [];
  for await (const page of pages) all.push(...page.map(({ kind, key }) => `${kind} ${key}`));
  return all.sort();
}

test('fingerprints come back from their bytes as they were', () => {
  const key = fc.jsonValue().map((value) => JSON.stringify([value]));
  const fingerprint = fc.record(
    {
      key,
      spelledKey: key,
      sourceKey: key,
      sealedKey: fc.base64String(),
      hash: fc.option(fc.maxSafeNat()),
      variation: fc.maxSafeNat(),
    },
    { requiredKeys: ['key', 'spelledKey', 'hash', 'variation'] },
  );
  fc.assert(
    fc.property(fc.array(fingerprint), (all) => {
      expect(unpack(pack(all))).toEqual(all);
    }),
  );
});

test('a comparison finds exactly the keys whose highest variation differs from the source', async () => {
  const history = fc.record({
    source: fc.option(fc.nat(1)),
    versions: fc.uniqueArray(fc.tuple(fc.option(fc.nat(1)), fc.nat(9)), {
      selector: ([, variation]) => variation,
      maxLength: 3,
    }),
    spared: fc.boolean(),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(history, { size: 'large' }), async (keys) => {
      const comparison = new Comparison({});
      const expected = [];
      for (const [id, { source, versions, spared }] of keys.entries()) {
        if (source !== null) comparison.addSource(0, pack([print(id, source)]));
        if (spared) comparison.spare(0, pack([print(id, 0)]));
        comparison.addDestination(0, pack(versions.map((version) => print(id, ...version))));
        comparison.addDestination(1, pack([print(id, 5, 99)]));
        const current = versions.toSorted((a, b) => b[1] - a[1])[0]?.[0] ?? null;
        if (current === source || (source === null && spared)) continue;
        expected.push(`${source === null ? 'leftOver' : current === null ? 'missing' : 'different'} [${id}]`);
      }
      expect(await found(comparison.differences(0, NOTHING_NEWER))).toEqual(expected.sort());
      comparison.close();
    }),
    { numRuns: 30 },
  );
});

test.each([10, 100_000])(
  'a destination of %i rows that is forgotten and read again counts only as it is now',
  async (rows) => {
    const ids = Array.from({ length: rows }, (_, id) => id);
    const comparison = new Comparison({});
    comparison.addSource(0, pack(ids.map((id) => print(id, 1))));
    comparison.addDestination(0, pack(ids.map((id) => print(id, 2, 9))));
    comparison.addDestination(0, pack([print(rows, 2, 9)]));
    comparison.addSource(1, pack([print(0, 1)]));
    comparison.forgetDestination(0);
    comparison.addDestination(0, pack(ids.slice(2).map((id) => print(id, 1, 5))));
    comparison.addDestination(0, pack([print(1, 1, 5)]));
    expect(await found(comparison.differences(0, NOTHING_NEWER))).toEqual(['missing [0]']);
    expect(await found(comparison.differences(1, NOTHING_NEWER))).toEqual(['missing [0]']);
    comparison.close();
  },
);

test('single differences are found among many equal rows, and beside a key with a long history', async () => {
  const ids = Array.from({ length: 100_000 }, (_, id) => id);
  const comparison = new Comparison({});
  comparison.addSource(0, pack(ids.filter((id) => id !== 7).map((id) => print(id, 0))));
  comparison.addDestination(0, pack(ids.filter((id) => id !== 8).map((id) => print(id, Number(id === 9), 1))));
  comparison.addDestination(0, pack(ids.map((variation) => print(10, Number(variation < 99_999), variation))));
  expect(await found(comparison.differences(0, NOTHING_NEWER))).toEqual([
    'different [9]',
    'leftOver [7]',
    'missing [8]',
  ]);

  comparison.forgetDestination(0);
  expect(await found(comparison.differences(0, NOTHING_NEWER))).toHaveLength(99_999);
  comparison.close();
});
