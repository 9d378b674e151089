import { promisify } from 'node:util';
import { deflateRaw, inflateRaw } from 'node:zlib';
import { bufferOf, PIECE_BYTES } from '../../model/payload.js';
import { releaseIfOwn } from '../../model/release.js';
import type { ObjectSchema } from '../../model/schema.js';
import { scoped } from '../../model/waiting.js';
import type { Fingerprinted } from '../../transform/fingerprinting.js';
import type { Flow } from '../flow.js';
import { Pipeline } from '../pipeline.js';
import { bytesInFlight } from '../staging.js';

/** Some records' fingerprints, once for each shape that they are compared in. */
export type Block = Fingerprinted[];
export type Take = (block: Block) => Promise<void>;

const LENGTH_BYTES = 4;

/** Has the worker threads fingerprint the records, and gives `take` the blocks in order. */
export function fingerprintRecords(
  { flow, signal }: { flow: Flow; signal: AbortSignal },
  shapes: ObjectSchema[],
  records: (signal: AbortSignal) => AsyncIterable<Buffer>,
  take: Take,
): Promise<void> {
  const takeEach = async (blocks: Block[]): Promise<void> => {
    for (const block of blocks) await take(block);
  };
  return scoped(signal, async (scope) => {
    const pipeline = new Pipeline(takeEach, bytesInFlight(flow, PIECE_BYTES), scope);
    for await (const lines of inBatches(records(scope.signal))) {
      const weight = lines.length * shapes.length;
      // A thread takes over the bytes that it is given.
      const work = shapes.map((schema, at) =>
        flow.pod.transformers.fingerprint({
          schema,
          ndjson: at === shapes.length - 1 ? lines : Buffer.copyBytesFrom(lines),
        }),
      );
      void pipeline.push(Promise.all(work), weight);
      await pipeline.ready();
    }
    await pipeline.drained();
  });
}

/** Copies of the lines, gathered until they are worth sending to a thread. */
async function* inBatches(records: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const gathered: Buffer[] = [];
  let bytes = 0;
  for await (const lines of records) {
    gathered.push(lines);
    bytes += lines.length;
    if (bytes < PIECE_BYTES) continue;
    yield joined(gathered.splice(0));
    bytes = 0;
  }
  if (bytes > 0) yield joined(gathered);
}

function joined(parts: Buffer[]): Buffer {
  const whole = Buffer.concat(parts);
  parts.forEach(releaseIfOwn);
  return whole;
}

/** A block as it is stored. Several can be joined. */
export async function deflateBlock(block: Block): Promise<Buffer> {
  const packs = framed(block.flatMap(({ rows, deletes }) => [rows, deletes]));
  return framed([await promisify(deflateRaw)(packs, { level: 1 })]);
}

export async function* inflateBlocks(stored: Uint8Array): AsyncGenerator<Block> {
  for (const deflated of unframed(bufferOf(stored))) {
    const packs = unframed(await promisify(inflateRaw)(deflated));
    yield Array.from({ length: packs.length / 2 }, (_, at) => ({ rows: packs[2 * at]!, deletes: packs[2 * at + 1]! }));
  }
}

/** Each item after its length. */
function framed(items: Uint8Array[]): Buffer {
  return Buffer.concat(
    items.flatMap((item) => {
      const length = Buffer.alloc(LENGTH_BYTES);
      length.writeUInt32LE(item.length);
      return [length, item];
    }),
  );
}

function unframed(bytes: Buffer): Buffer[] {
  const items: Buffer[] = [];
  for (let at = 0, end; at < bytes.length; at = end) {
    end = at + LENGTH_BYTES + bytes.readUInt32LE(at);
    items.push(bytes.subarray(at + LENGTH_BYTES, end));
  }
  return items;
}
