import { Scratch } from './scratch.js';

const HEADER_BYTES = 5;

/** A cursor over the messages of PostgreSQL's wire protocol, however they are cut into chunks. It allocates nothing per message. */
export class Frames {
  /** The current message's type, and its body as `bytes[start, end)` until the next push. */
  type = 0;
  start = 0;
  end = 0;
  /** All bytes pushed so far. */
  received = 0;

  private readonly scratch = new Scratch();

  get bytes(): Buffer {
    return this.scratch.bytes;
  }

  /** The current message with its header. */
  get whole(): Buffer {
    return this.bytes.subarray(this.start - HEADER_BYTES, this.end);
  }

  /** Copies the chunk. */
  push(chunk: Buffer): void {
    if (this.end > 0) this.scratch.discard(this.end);
    this.start = this.end = 0;
    this.scratch.append(chunk, 0, chunk.length);
    this.received += chunk.length;
  }

  /** Moves to the next message, if all of it is here. */
  next(): boolean {
    const { bytes, length } = this.scratch;
    if (length - this.end < HEADER_BYTES) return false;
    const end = this.end + 1 + bytes.readInt32BE(this.end + 1);
    if (end > length) return false;
    this.type = bytes[this.end]!;
    this.start = this.end + HEADER_BYTES;
    this.end = end;
    return true;
  }
}
