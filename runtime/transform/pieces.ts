import { pieceOf } from '../formats/deflate/piece.js';
import { Output } from '../formats/encode/output.js';
import { type Piece, PIECE_BYTES } from '../model/payload.js';
import type { Job } from './job.js';

function plainPiece(ndjson: Uint8Array, records: number): Piece {
  const data = Buffer.allocUnsafeSlow(ndjson.length);
  data.set(ndjson);
  return { data, records, bytes: data.length, crc32: 0, adler32: 0 };
}

/** An output that is cut into pieces, between records, as it fills. */
export class Pieces {
  private readonly pieces: Piece[] = [];
  private readonly mostBytes: number;
  private records = 0;

  constructor(
    private readonly job: Pick<Job, 'pieceBytes' | 'forComparison'>,
    readonly out = new Output(4096),
  ) {
    this.mostBytes = Math.min(job.pieceBytes ?? Infinity, PIECE_BYTES);
  }

  /** Counts the record that was written from `start` on. */
  endRecord(start: number): void {
    if (this.out.length > this.mostBytes) this.cut(start);
    this.records++;
  }

  finish(): Piece[] {
    this.cut(this.out.length);
    return this.pieces;
  }

  private cut(end: number): void {
    if (this.records === 0) return;
    const { out } = this;
    this.pieces.push((this.job.forComparison ? plainPiece : pieceOf)(out.bytes.subarray(0, end), this.records));
    out.bytes.copyWithin(0, end, out.length);
    out.length -= end;
    this.records = 0;
  }
}
