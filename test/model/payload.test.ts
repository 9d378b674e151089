import { gunzipSync, inflateSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pieceOf } from '../../runtime/formats/deflate/piece.js';
import { Payload } from '../../runtime/model/payload.js';

test('joined pieces are valid gzip and zlib streams of the same lines', async () => {
  const text = fc.tuple(fc.string({ unit: 'binary' }), fc.integer({ min: 1, max: 4000 }));
  await fc.assert(
    fc.asyncProperty(fc.array(text), async (texts) => {
      const parts = texts.map(([line, times]) => Buffer.from(`${JSON.stringify(line)}\n`.repeat(times)));
      const payload = new Payload(parts.map((part, index) => pieceOf(part, texts[index][1])));
      const whole = Buffer.concat(parts);
      expect(gunzipSync(Buffer.concat(payload.gzip())).equals(whole)).toBe(true);
      expect(inflateSync(Buffer.concat(payload.zlib())).equals(whole)).toBe(true);
      const inflated = [];
      for await (const lines of payload.ndjson()) inflated.push(lines);
      expect(Buffer.concat(inflated).equals(whole)).toBe(true);
      const rejoined = new Payload([payload.joined(), payload.joined()]);
      expect(gunzipSync(Buffer.concat(rejoined.gzip())).equals(Buffer.concat([whole, whole]))).toBe(true);
      expect(inflateSync(Buffer.concat(rejoined.zlib())).length).toBe(2 * whole.length);
    }),
  );
});
