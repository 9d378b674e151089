import { hash } from 'node:crypto';
import { deflateRawSync, gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pieceOf } from '../../runtime/formats/deflate/piece.js';
import { Payload } from '../../runtime/model/payload.js';

const BLOCK = 2 ** 19;

const survives = (text: Buffer) => gunzipSync(Buffer.concat(new Payload([pieceOf(text, 1)]).gzip())).equals(text);
const noise = (length: number, seed = 0) =>
  Buffer.concat(
    Array.from({ length: Math.ceil(length / 64) }, (_, at) => hash('sha512', `${seed} ${at}`, 'buffer')),
    length,
  );
const linesOf = (count: number, record: (n: number) => object) =>
  Buffer.from(Array.from({ length: count }, (_, n) => `${JSON.stringify(record(n))}\n`).join(''));

test('any bytes come back from zlib as they were, whatever was deflated before them', () => {
  const marks = fc.constantFrom(',"', '\n{', '\n', ',', ' ', '\t', '"', '\0', 'a', '"name":', '}');
  const part = fc.oneof(
    marks.map((mark) => Buffer.from(mark)),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    fc.tuple(marks, fc.nat(600)).map(([mark, times]) => Buffer.from(mark.repeat(times))),
  );
  const text = fc
    .tuple(fc.array(part, { minLength: 1, maxLength: 30 }), fc.array(fc.nat(), { size: 'large' }))
    .map(([parts, picks]) => Buffer.concat(picks.map((pick) => parts[pick % parts.length])));
  fc.assert(fc.property(text, survives), { numRuns: 500 });
});

test('records of changing shapes come back as they were', () => {
  const record = fc.dictionary(fc.constantFrom('id', 'name', 'name_2', 'a,', 'ü'), fc.jsonValue({ maxDepth: 2 }));
  fc.assert(
    fc.property(fc.array(record, { size: 'medium' }), (all) => survives(linesOf(all.length, (n) => all[n]))),
    { numRuns: 100 },
  );
});

test('a repeat of any length, at any distance up to the window and past it', () => {
  const repeat = (length: number, distance: number) => {
    const first = noise(distance, length);
    return Buffer.concat([first, Buffer.alloc(length, first), Buffer.from('end')]);
  };
  for (let length = 0; length < 800; length++) expect(survives(repeat(length, 100)), `${length} long`).toBe(true);
  for (let power = 1; power <= 2 ** 16; power *= 2) {
    for (const distance of [power, power + 1, power + (power >> 1), power + (power >> 1) + 1])
      expect(survives(repeat(2000, distance)), `${distance} away`).toBe(true);
  }
});

test.each([0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK + 5])(
  '%i bytes of noise, of one byte and of shortest matches',
  (length) => {
    const shortest = noise(length).map((byte, at) => (at % 6 < 5 ? 97 + (at % 6) : byte));
    for (const text of [noise(length), Buffer.alloc(length, 10), Buffer.from(shortest)])
      expect(survives(text)).toBe(true);
  },
);

test('bytes so unevenly common that the best code would have words too long for the format', () => {
  const random = noise(400_000);
  const text = Buffer.alloc(400_000);
  // Each rare byte is half as common as the one before. Noise in between keeps them from forming matches.
  for (let at = 0; at < text.length; at++) text[at] = at % 2 ? 128 + (random[at] >> 1) : 40 + Math.clz32(at & -at);
  expect(survives(text)).toBe(true);
});

test.each<[string, (n: number) => object]>([
  [
    'short values',
    (n) => ({ id: n, item: `ITEM-${(n * 7919) % 50_000}`, price: (n * 104_729) % 9973, open: n % 3 > 0 }),
  ],
  ['two shapes', (n) => (n % 4 ? { id: n, item: `ITEM-${n % 977}`, unit: 'kg', gone: false } : { id: n, gone: true })],
])('records of %s take about the room that zlib gives them', (_, record) => {
  const text = linesOf(3000, record);
  expect(pieceOf(text, 3000).data.length).toBeLessThan(1.15 * deflateRawSync(text, { level: 1 }).length);
});

test('a long value is found again, though it has no spaces and is not in the line above', () => {
  const text = linesOf(600, (n) => ({ id: n, scan: noise(600, n % 7).toString('base64') }));
  expect(pieceOf(text, 600).data.length).toBeLessThan(text.length / 20);
});

test('a byte that a long text has only once, wherever it is', () => {
  const text = linesOf(10_000, (n) => ({ id: n, code: `C${(n * 7919) % 5000}` }));
  for (let at = 0; at < 40_000; at += 997) expect(survives(Buffer.from(text).fill(0xfe, at, at + 1))).toBe(true);
});
