import type { Readable } from 'node:stream';
import { promisify } from 'node:util';
import zlib from 'node:zlib';
import { Refusal } from './errors.js';

/** The bytes of a data object, as the lake stores them. */
export interface Content {
  zlib: Buffer;
  /** Before compression. */
  bytes: number;
  /** Those that are not blank. */
  lines: number;
}

export const NEWLINE = 0x0a;
const SPACE = 0x20;
export const FAST = { level: 1 };
const deflate = promisify(zlib.deflate);

export function inflating(compressed: Buffer): Readable & zlib.Zlib {
  return zlib.createInflate({ chunkSize: 256 * 1024 }).end(compressed);
}

export function countNewlines(bytes: Buffer): number {
  let count = 0;
  for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) count++;
  return count;
}

/** Inflates only to check and measure, a chunk at a time, and keeps the bytes as they came. */
export async function contentOfZlib(compressed: Buffer, maxBytes: number): Promise<Content> {
  const stream = inflating(compressed);
  try {
    const size = await measure(stream, maxBytes);
    if (stream.bytesWritten < compressed.length) throw new Refusal(400, 'The payload goes on after its zlib stream');
    return { zlib: compressed, ...size };
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal(400, `The payload is not zlib-wrapped deflate (RFC 1950): ${(error as Error).message}`);
  }
}

export async function contentOfPlain(plain: Buffer, maxBytes: number): Promise<Content> {
  const size = await measure([plain], maxBytes);
  return { zlib: await deflate(plain, FAST), ...size };
}

async function measure(chunks: AsyncIterable<Buffer> | Buffer[], maxBytes: number): Promise<Omit<Content, 'zlib'>> {
  let bytes = 0;
  let lines = 0;
  let isInLine = false;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw new Refusal(413, `The payload is larger than ${maxBytes} bytes before compression`);
    for (let at = 0; at < chunk.length; at++) {
      if (!isInLine && chunk[at]! <= SPACE) continue;
      if (!isInLine) lines++;
      at = chunk.indexOf(NEWLINE, at);
      isInLine = at < 0;
      if (isInLine) break;
    }
  }
  if (bytes === 0) throw new Refusal(400, 'The payload is empty');
  return { bytes, lines };
}
