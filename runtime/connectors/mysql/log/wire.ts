import type { Duplex } from 'node:stream';
import { Transient } from '../../../model/errors.js';
import { MAX_ROW_BYTES } from '../../../model/limits.js';
import { release } from '../../../model/release.js';

const HEADER_BYTES = 4;
/** A packet of this size is continued by the next. */
const FULL_PACKET = 0xffffff;
/** Past this the socket is paused, and the server waits. */
const QUEUED_BYTES = 1 << 20;
/** The server sends a heartbeat each second, but none while it searches a file for a GTID. */
const SILENCE_MS = 30_000;
/** Silence is counted in short waits, so that a pod that was frozen does not blame the server. */
const SILENT_LOOKS = 30;

export const streamEnded = (detail = ''): Transient =>
  new Transient('ConnectionLost', `The server has ended the stream of its binary log${detail}.`);

export interface Packet {
  bytes: Buffer;
  /** It was too large to hold, and `bytes` is only its beginning. */
  isCut: boolean;
}

/** The packets that a server sends in reply to one command, read no faster than they are taken. */
export class Wire {
  private chunks: Buffer[] = [];
  /** How much of the first chunk has been taken. */
  private taken = 0;
  private queued = 0;
  /** The pieces so far of a packet that is continued. */
  private pieces: Buffer[] = [];
  private piecesBytes = 0;
  private silentLooks = 0;
  private isWoken = false;
  private wakeReader?: () => void;

  constructor(
    private readonly stream: Duplex,
    command: Buffer,
    private readonly limits = { packetBytes: MAX_ROW_BYTES, silenceMs: SILENCE_MS },
  ) {
    stream.on('close', () => this.wake());
    stream.on('data', (chunk: Buffer) => {
      this.chunks.push(chunk);
      this.queued += chunk.length;
      this.silentLooks = 0;
      if (this.queued > QUEUED_BYTES) stream.pause();
      this.wake();
    });
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUIntLE(command.length, 0, 3);
    stream.write(Buffer.concat([header, command]));
  }

  get isDrained(): boolean {
    return this.queued === 0;
  }

  /** Undefined until a whole packet has arrived. */
  next(): Packet | undefined {
    for (;;) {
      if (this.queued < HEADER_BYTES) return undefined;
      while (this.chunks[0]!.length - this.taken < HEADER_BYTES) {
        this.chunks.splice(0, 2, Buffer.concat([this.chunks[0]!.subarray(this.taken), this.chunks[1]!]));
        this.taken = 0;
      }
      const length = this.chunks[0]!.readUIntLE(this.taken, 3);
      if (this.queued < HEADER_BYTES + length) return undefined;
      const bytes = this.take(length);
      if (length < FULL_PACKET && this.pieces.length === 0) return { bytes, isCut: false };
      const isCut = (this.piecesBytes += length) > this.limits.packetBytes;
      this.pieces.push(bytes);
      if (isCut) this.pieces.splice(1).forEach(free);
      if (length < FULL_PACKET) return this.join(isCut);
    }
  }

  /** Resolves when more has arrived, on `wake`, or after a while. Throws if the connection is lost or has gone silent. */
  async wait(): Promise<void> {
    const { silenceMs } = this.limits;
    if (!this.isWoken) {
      if (this.stream.destroyed) throw streamEnded();
      if (this.silentLooks === SILENT_LOOKS) {
        throw new Transient(
          'ConnectionLost',
          `The server has sent nothing of its binary log for ${silenceMs / 1000} s.`,
        );
      }
      this.stream.resume();
      await new Promise<void>((resolve) => {
        const timer = setTimeout(() => (this.silentLooks++, resolve()), silenceMs / SILENT_LOOKS);
        this.wakeReader = () => (clearTimeout(timer), resolve());
      });
    }
    this.isWoken = false;
  }

  wake(): void {
    this.isWoken = true;
    this.wakeReader?.();
  }

  close(): void {
    this.stream.destroy();
  }

  private join(isCut: boolean): Packet {
    const bytes = Buffer.concat(this.pieces);
    this.pieces.splice(0).forEach(free);
    this.piecesBytes = 0;
    return { bytes, isCut };
  }

  /** The payload after the header. It is copied only if it spans chunks. */
  private take(length: number): Buffer {
    const { chunks } = this;
    const start = this.taken + HEADER_BYTES;
    let [spanned, end] = [0, start + length];
    while (end > chunks[spanned]!.length) end -= chunks[spanned++]!.length;
    const bytes =
      spanned === 0
        ? chunks[0]!.subarray(start, end)
        : Buffer.concat([chunks[0]!.subarray(start), ...chunks.slice(1, spanned + 1)], length);
    const isUsedUp = end === chunks[spanned]!.length;
    if (spanned > 0 || isUsedUp) chunks.splice(0, spanned + Number(isUsedUp));
    this.taken = isUsedUp ? 0 : end;
    this.queued -= HEADER_BYTES + length;
    return bytes;
  }
}

/** Only a full packet is sure to have a buffer to itself. */
function free(piece: Buffer): void {
  if (piece.length === FULL_PACKET && piece.buffer.byteLength === FULL_PACKET) release(piece);
}
