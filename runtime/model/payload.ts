import { promisify } from 'node:util';
import zlib from 'node:zlib';
import { release, releaseIfOwn } from './release.js';

/** Whole NDJSON lines, deflated once and ended by a sync flush, so that pieces can be joined without recompressing. */
export interface Piece {
  data: Uint8Array;
  records: number;
  /** Before compression, as are the checksums. */
  bytes: number;
  crc32: number;
  adler32: number;
}

/** A piece grows to about this size before compression, which is how closely messages can be fitted to a limit. */
export const PIECE_BYTES = 500_000;

const SYNC_FLUSH = { finishFlush: zlib.constants.Z_SYNC_FLUSH };
const GZIP_HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3]);
const ZLIB_HEADER = Buffer.from([0x78, 0x01]);
const FINAL_BLOCK = Buffer.from([3, 0]);
const inflateRaw = promisify(zlib.inflateRaw);

/** Bytes that crossed between threads, as a Buffer again. */
export const bufferOf = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** Splits on the newline byte alone. Each line keeps its newline. */
export function* linesOf(ndjson: Buffer): Generator<Buffer> {
  for (let start = 0; start < ndjson.length;) {
    const end = ndjson.indexOf(0x0a, start) + 1 || ndjson.length;
    yield ndjson.subarray(start, end);
    start = end;
  }
}

/** The records of a message, in whichever wrapping a destination needs. */
export class Payload {
  readonly records: number;
  readonly bytes: number;

  constructor(readonly pieces: Piece[]) {
    this.records = pieces.reduce((sum, piece) => sum + piece.records, 0);
    this.bytes = pieces.reduce((sum, piece) => sum + piece.bytes, 0);
  }

  /** The parts of one gzip member. */
  gzip(): Uint8Array[] {
    const trailer = Buffer.alloc(8);
    trailer.writeUInt32LE(this.pieces.reduce(appendCrc32, 0));
    trailer.writeUInt32LE(this.bytes % 2 ** 32, 4);
    return [GZIP_HEADER, ...this.pieces.map((piece) => piece.data), FINAL_BLOCK, trailer];
  }

  /** The parts of one zlib stream. */
  zlib(): Uint8Array[] {
    const trailer = Buffer.alloc(4);
    trailer.writeUInt32BE(this.pieces.reduce(appendAdler32, 1));
    return [ZLIB_HEADER, ...this.pieces.map((piece) => piece.data), FINAL_BLOCK, trailer];
  }

  /** Frees the pieces, which nothing may read afterwards. */
  release(): void {
    for (const { data } of this.pieces) releaseIfOwn(data);
  }

  /** Whole lines, a piece at a time. */
  async *ndjson(): AsyncGenerator<Buffer> {
    for (const piece of this.pieces) yield await inflateRaw(piece.data, { chunkSize: piece.bytes + 64, ...SYNC_FLUSH });
  }

  /** As `ndjson`, but each buffer is freed when the next is asked for. */
  async *fleetingNdjson(): AsyncGenerator<Buffer> {
    for await (const lines of this.ndjson()) {
      yield lines;
      if (lines.length > Buffer.poolSize) release(lines);
    }
  }

  /** The same lines as one piece. */
  joined(): Piece {
    const { pieces, records, bytes } = this;
    const data = Buffer.concat(pieces.map((piece) => piece.data));
    return { data, records, bytes, crc32: pieces.reduce(appendCrc32, 0), adler32: pieces.reduce(appendAdler32, 1) };
  }
}

const ADLER_MODULUS = 65521;

function appendAdler32(before: number, piece: Piece): number {
  const lowBefore = (before & 0xffff) + ADLER_MODULUS - 1;
  const low = (lowBefore + (piece.adler32 & 0xffff)) % ADLER_MODULUS;
  const high = ((before >>> 16) + (piece.adler32 >>> 16) + (piece.bytes % ADLER_MODULUS) * lowBefore) % ADLER_MODULUS;
  return high * 0x10000 + low;
}

/** Appending n bytes multiplies the earlier CRC by x^(8n), which is found by repeated squaring. */
function appendCrc32(before: number, piece: Piece): number {
  let shifted = before;
  for (let bytes = piece.bytes, power = 0x00800000; bytes > 0; bytes >>>= 1, power = crcProduct(power, power)) {
    if (bytes & 1) shifted = crcProduct(shifted, power);
  }
  return (shifted ^ piece.crc32) >>> 0;
}

/** The product of two bit-reversed polynomials, modulo that of CRC-32. */
function crcProduct(left: number, right: number): number {
  let product = 0;
  for (let bits = left, term = right; bits !== 0; bits <<= 1, term = (term >>> 1) ^ (term & 1 ? 0xedb88320 : 0)) {
    if (bits & 0x80000000) product ^= term;
  }
  return product;
}
