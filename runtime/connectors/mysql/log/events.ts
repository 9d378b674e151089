import { crc32, inflateSync } from 'node:zlib';
import { Decompress } from 'fzstd';
import { LogDamaged } from '../../../formats/mysql/images.js';
import { MAX_ROW_BYTES } from '../../../model/limits.js';
import { Cursor } from './cursor.js';

// An event begins with: uint32 time in seconds, uint8 type, uint32 server id, uint32 length, uint32 offset of its end,
// and uint16 flags.

export const HEADER_BYTES = 19;
const CHECKSUM_BYTES = 4;
const FLAGS_AT = 17;
const FILE_IN_USE = 1;

export const Event = {
  Query: 2,
  Rotate: 4,
  Format: 15,
  Commit: 16,
  LoadData: 18,
  TableMap: 19,
  Incident: 26,
  Heartbeat: 27,
  Gtid: 33,
  AnonymousGtid: 34,
  XaPrepare: 38,
  CompressedTransaction: 40,
  TaggedGtid: 42,
  MariaGtid: 162,
  CompressedQuery: 165,
} as const;

/** Events that change no row: by themselves they only mark a file, or serve the statement that follows. */
export const INERT_EVENTS = new Set(
  Object.values({
    Stop: 3,
    IntegerVariable: 5,
    AppendBlock: 9,
    DeleteFile: 11,
    RandomSeed: 13,
    UserVariable: 14,
    BeginLoadData: 17,
    Padding: 28,
    RowsQuery: 29,
    PreviousGtids: 35,
    TransactionContext: 36,
    ViewChange: 37,
    AnnotateRows: 160,
    Checkpoint: 161,
    GtidList: 163,
    StartEncryption: 164,
  }),
);

export const secondsOf = (event: Buffer): number => event.readUInt32LE(0);
export const typeOf = (event: Buffer): number => event[4]!;
export const endOf = (event: Buffer): number => event.readUInt32LE(13);
export const bodyOf = (event: Buffer): Cursor => new Cursor(event, HEADER_BYTES);

/** Whether the events of the file that this format event begins have checksums. */
export function announcesChecksums(format: Buffer): boolean {
  const algorithm = format.at(-1 - CHECKSUM_BYTES);
  if (algorithm !== 0 && algorithm !== 1) throw new LogDamaged('names an unknown kind of checksum');
  return algorithm === 1;
}

/** Checks an event's length and checksum, and returns it without the latter. */
export function verified(event: Buffer, hasChecksum: boolean): Buffer {
  const end = event.length - (hasChecksum ? CHECKSUM_BYTES : 0);
  if (end < HEADER_BYTES || event.readUInt32LE(9) !== event.length) throw new LogDamaged('has the wrong length');
  if (!hasChecksum) return event;
  // The server sets and clears this flag in place, and leaves the checksum as it is.
  if (typeOf(event) === Event.Format) event[FLAGS_AT]! &= ~FILE_IN_USE;
  const checked = event.subarray(0, end);
  if (crc32(checked) !== event.readUInt32LE(end)) throw new LogDamaged('has the wrong checksum');
  return checked;
}

/** The rest of one of MariaDB's compressed events. Undefined if it is too large to hold. */
export function inflated(body: Cursor): Buffer | undefined {
  const size = body.take(body.number(1) & 7).reduce((sum, byte) => sum * 256 + byte, 0);
  if (size > MAX_ROW_BYTES) return undefined;
  try {
    return inflateSync(body.take(), { maxOutputLength: size, chunkSize: Math.max(size + 1, 64) });
  } catch {
    throw new LogDamaged('cannot be decompressed');
  }
}

export function queryOf(event: Buffer): { database: string; text: Buffer | undefined } {
  const body = bodyOf(event);
  body.skip(8);
  const databaseBytes = body.number(1);
  body.skip(2);
  body.skip(body.number(2));
  const database = body.text(databaseBytes);
  body.skip(1);
  return { database, text: typeOf(event) === Event.Query ? body.take() : inflated(body) };
}

const Payload = { End: 0, Compression: 2, Zstandard: 0, None: 255 };
/** A few bytes can stand for a block of 128 KiB, so little is decompressed at a time. */
const SLICE_BYTES = 1024;

/** The events in one of MySQL's compressed transactions. One that is too large to hold ends them with undefined. */
export function* eventsWithin(transaction: Buffer): Generator<Buffer | undefined> {
  const body = bodyOf(transaction);
  let compression = Payload.None;
  for (let field = body.packed(); field !== Payload.End; field = body.packed()) {
    const value = new Cursor(body.take(body.packed()));
    if (field === Payload.Compression) compression = value.packed();
  }
  if (compression !== Payload.None && compression !== Payload.Zstandard)
    throw new LogDamaged('has an unknown compression');

  let [pieces, held, needed] = [[] as Uint8Array[], 0, HEADER_BYTES];
  for (const piece of compression === Payload.None ? [body.take()] : decompressed(body.take())) {
    pieces.push(piece);
    if ((held += piece.length) < needed) continue;
    let bytes = Buffer.concat(pieces);
    for (; ; bytes = bytes.subarray(needed)) {
      needed = bytes.length < HEADER_BYTES ? HEADER_BYTES : bytes.readUInt32LE(9);
      if (needed < HEADER_BYTES) throw new LogDamaged('has the wrong length');
      if (needed > MAX_ROW_BYTES) return yield undefined;
      if (bytes.length < needed) break;
      yield bytes.subarray(0, needed);
    }
    [pieces, held] = [[bytes], bytes.length];
  }
  if (held > 0) throw new LogDamaged('is cut short');
}

function* decompressed(bytes: Buffer): Generator<Uint8Array> {
  const pieces: Uint8Array[] = [];
  const stream = new Decompress((piece) => pieces.push(piece));
  for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
    try {
      stream.push(bytes.subarray(at, at + SLICE_BYTES), at + SLICE_BYTES >= bytes.length);
    } catch {
      throw new LogDamaged('cannot be decompressed');
    }
    yield* pieces.splice(0);
  }
}
