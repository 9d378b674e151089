import { pipeline } from 'node:stream';
import { MessageChannel } from 'node:worker_threads';
import type { Gunzip } from 'node:zlib';

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Frees the buffer behind these bytes now, by transferring it to a closed port. The garbage collector would let tens
 * of megabytes pile up in each thread first. Nothing else may use that buffer.
 */
export function release({ buffer }: Uint8Array): void {
  nowhere.postMessage(undefined, [buffer as ArrayBuffer]);
}

/** As `release`, if the bytes have a large buffer to themselves. Small ones may be slices of Node's pool. */
export function releaseIfOwn(bytes: Uint8Array): void {
  if (bytes.length > Buffer.poolSize && bytes.length === bytes.buffer.byteLength) release(bytes);
}

/** Passes on the chunks of a zlib stream. Each may be freed as soon as the next is asked for. */
export async function* fleeting(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let unfilled: Buffer | undefined;
  for await (const chunk of chunks) {
    // zlib goes on writing into a buffer until that is full, or the stream has ended.
    const isLarge = chunk.buffer.byteLength > Buffer.poolSize;
    const isFull = chunk.byteOffset + chunk.length === chunk.buffer.byteLength;
    unfilled = isLarge && !isFull ? chunk : undefined;
    yield chunk;
    if (isLarge && isFull) release(chunk);
  }
  if (unfilled) release(unfilled);
}

/** Pipes the chunks into `gunzip`, and frees each that it is done with. */
export function feeding(gunzip: Gunzip, chunks: AsyncIterable<Buffer>): Gunzip {
  async function* freed(): AsyncGenerator<Buffer> {
    let given = 0;
    for await (const chunk of chunks) {
      given += chunk.length;
      yield chunk;
      if (gunzip.bytesWritten === given && gunzip.writableLength === 0) releaseIfOwn(chunk);
    }
  }
  return pipeline(freed(), gunzip, () => {});
}
