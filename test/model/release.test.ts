import { randomBytes } from 'node:crypto';
import { pipeline, Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { createGunzip, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { ndjson } from '../../runtime/formats/writing/ndjson.js';
import { fleeting } from '../../runtime/model/release.js';
import type { ObjectSchema } from '../../runtime/model/schema.js';

test.each([700, 9000, 100_000])(
  'lines stay whole while their chunks are freed, from %i bytes at a time',
  async (step) => {
    const lines = Array.from({ length: 300 }, (_, n) => `${randomBytes(n % 50 === 0 ? 40_000 : n).toString('hex')}\n`);
    const zipped = gzipSync(lines.join(''));
    const parts = Array.from({ length: Math.ceil(zipped.length / step) }, (_, n) =>
      zipped.subarray(n * step, (n + 1) * step),
    );
    const gunzip = pipeline(Readable.from(parts), createGunzip({ chunkSize: 2 ** 15 }), () => {});
    const kept: Buffer[] = [];
    for await (const some of ndjson.decode(fleeting(gunzip), {} as ObjectSchema)) {
      kept.push(some);
      // Meanwhile the stream gathers several chunks, which it then joins.
      for (let turn = 0; turn < kept.length % 20; turn++) await setImmediate();
    }
    expect(Buffer.concat(kept).toString() === lines.join('')).toBe(true);
  },
);
