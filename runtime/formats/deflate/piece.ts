import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import zlib from 'node:zlib';
import type { Piece } from '../../model/payload.js';
import { release } from '../../model/release.js';

/** What `assembly/index.ts` exports. */
interface Deflater {
  memory: { buffer: ArrayBuffer };
  TEXT: { value: number };
  OUTPUT: { value: number };
  MOST_BYTES: { value: number };
  deflate: (length: number) => number;
}

/** Node's types leave it out. */
declare const WebAssembly: {
  Module: new (code: Buffer) => object;
  Instance: new (module: object) => { exports: Deflater };
};

let deflater: Deflater | undefined;

export function pieceOf(ndjson: Uint8Array, records: number): Piece {
  return { data: deflated(ndjson), records, bytes: ndjson.length, crc32: zlib.crc32(ndjson), adler32: adler32(ndjson) };
}

/** The result spans its buffer, so it can be moved to another thread. */
function deflated(text: Uint8Array): Uint8Array {
  const { memory, TEXT, OUTPUT, MOST_BYTES, deflate } = (deflater ??= instantiate());
  const heap = new Uint8Array(memory.buffer);
  const blocks: Uint8Array[] = [];
  for (let at = 0; at < text.length; at += MOST_BYTES.value) {
    const part = text.subarray(at, at + MOST_BYTES.value);
    heap.set(part, TEXT.value);
    blocks.push(heap.slice(OUTPUT.value, OUTPUT.value + deflate(part.length)));
  }
  return blocks.length === 1 ? blocks[0]! : new Uint8Array(Buffer.concat(blocks));
}

function instantiate(): Deflater {
  const code = readFileSync(createRequire(import.meta.url).resolve('#deflate'));
  return new WebAssembly.Instance(new WebAssembly.Module(code)).exports;
}

/** Node offers no Adler-32, but an uncompressed zlib stream ends in one. */
function adler32(bytes: Uint8Array): number {
  // Large enough to be the only chunk, and to stay out of Buffer's shared pool.
  const chunkSize = bytes.length + (bytes.length >> 6) + Buffer.poolSize;
  const stored = zlib.deflateSync(bytes, { level: 0, windowBits: 9, memLevel: 1, chunkSize });
  const checksum = stored.readUInt32BE(stored.length - 4);
  release(stored);
  return checksum;
}
