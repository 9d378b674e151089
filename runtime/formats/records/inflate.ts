import { constants, inflateRawSync } from 'node:zlib';
import type { Piece } from '../../model/payload.js';

/** The lines of these pieces. The buffer is never a slice of Node's pool, so it can be released. */
export function inflated(pieces: Piece[]): Buffer {
  const data = pieces.length === 1 ? pieces[0]!.data : Buffer.concat(pieces.map((piece) => piece.data));
  const chunkSize = pieces.reduce((sum, { bytes }) => sum + bytes, Buffer.poolSize);
  return inflateRawSync(data, { chunkSize, finishFlush: constants.Z_SYNC_FLUSH });
}
