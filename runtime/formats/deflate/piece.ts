import zlib from 'node:zlib';
import type { Piece } from '../../model/payload.js';
import { release } from '../../model/release.js';
import { MOST_DEFLATED_BYTES } from '../workspace/assembly/base/kinds.js';
import { inWorkspace, type Workspace } from '../workspace/workspace.js';

export function pieceOf(ndjson: Uint8Array, records: number): Piece {
  return { data: deflated(ndjson), records, bytes: ndjson.length, crc32: zlib.crc32(ndjson), adler32: adler32(ndjson) };
}

/** The result spans its buffer, so it can be moved to another thread. */
function deflated(text: Uint8Array): Uint8Array {
  const blocks: Uint8Array[] = [];
  for (let at = 0; at < text.length; at += MOST_DEFLATED_BYTES)
    blocks.push(inWorkspace({ text: [text.subarray(at, at + MOST_DEFLATED_BYTES)] }, blockOf));
  return blocks.length === 1 ? blocks[0]! : new Uint8Array(Buffer.concat(blocks));
}

function blockOf(space: Workspace): Uint8Array {
  return space.copyOf(space.routines.DEFLATED.value, space.routines.deflate(space.bytes.length));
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
