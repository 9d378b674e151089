import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import { createGunzip, gzipSync } from 'node:zlib';
import { expect, test, vi } from 'vitest';
import { ndjson } from '../../runtime/formats/writing/ndjson.js';
import { feeding, fleeting } from '../../runtime/model/release.js';
import type { ObjectSchema } from '../../runtime/model/schema.js';

test.each([700, 9000, 100_000])(
  'lines stay whole while their chunks are freed, from %i bytes at a time',
  async (step) => {
    const lines = Array.from({ length: 300 }, (_, n) => `${randomBytes(n % 50 === 0 ? 40_000 : n).toString('hex')}\n`);
    const zipped = gzipSync(lines.join(''));
    const parts = Array.from({ length: Math.ceil(zipped.length / step) }, (_, n) =>
      Buffer.from(zipped.subarray(n * step, (n + 1) * step)),
    );
    const gunzip = feeding(createGunzip({ chunkSize: 2 ** 15 }), Readable.from(parts));
    const kept: Buffer[] = [];
    for await (const some of ndjson.decode(fleeting(gunzip), {} as ObjectSchema)) {
      kept.push(some);
      // Meanwhile the stream gathers several chunks, which it then joins.
      for (let turn = 0; turn < kept.length % 20; turn++) await setImmediate();
    }
    expect(Buffer.concat(kept).toString() === lines.join('')).toBe(true);
  },
);

test('a compressed chunk is freed once it is inflated', async () => {
  const text = randomBytes(200_000);
  const chunk = Buffer.from(gzipSync(text));
  expect((await buffer(feeding(createGunzip(), Readable.from([chunk])))).equals(text)).toBe(true);
  expect(chunk.length).toBe(0);
});

test('a file that cannot be inflated is closed', async () => {
  const file = Readable.from(Array.from({ length: 100 }, () => Buffer.alloc(100_000, 'x')));
  await expect(buffer(feeding(createGunzip(), file))).rejects.toThrow('incorrect header check');
  await vi.waitFor(() => expect(file.destroyed).toBe(true), 10_000);
});
