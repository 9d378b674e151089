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
  /** Part of the current message was cut out while it arrived. */
  shortened = false;

  private readonly scratch = new Scratch();
  private shortening = false;
  /** Bytes that were cut out before they arrived. */
  private unwanted = 0;

  get bytes(): Buffer {
    return this.scratch.bytes;
  }

  /** The current message with its header. */
  get whole(): Buffer {
    return this.bytes.subarray(this.start - HEADER_BYTES, this.end);
  }

  /** The length of the body of the message after the current one, once its header is here. */
  get comingLength(): number {
    return this.scratch.length - this.end < HEADER_BYTES ? 0 : this.bytes.readInt32BE(this.end + 1) - 4;
  }

  /** What has arrived of that body, while `next` waits for the rest. */
  get coming(): Buffer {
    return this.bytes.subarray(this.end + HEADER_BYTES, this.scratch.length);
  }

  /** Takes `count` bytes from `coming[at]` on out of their message, whether or not they have all arrived. */
  cutOut(at: number, count: number): void {
    const { scratch, bytes } = this;
    const from = this.end + HEADER_BYTES + at;
    const arrived = Math.min(count, scratch.length - from);
    bytes.copyWithin(from, from + arrived, scratch.length);
    bytes.writeInt32BE(bytes.readInt32BE(this.end + 1) - count, this.end + 1);
    scratch.length -= arrived;
    this.unwanted += count - arrived;
    this.shortening = true;
  }

  /** Copies the chunk. */
  push(chunk: Buffer): void {
    if (this.end > 0) this.scratch.discard(this.end);
    this.start = this.end = 0;
    const skipped = Math.min(this.unwanted, chunk.length);
    this.unwanted -= skipped;
    this.scratch.append(chunk, skipped, chunk.length);
    this.received += chunk.length;
  }

  free(): void {
    this.scratch.free();
  }

  /** Moves to the next message, if all of it is here. */
  next(): boolean {
    const { bytes, length } = this.scratch;
    if (length - this.end < HEADER_BYTES) return false;
    const end = this.end + 1 + bytes.readInt32BE(this.end + 1);
    if (end > length) return false;
    this.shortened = this.shortening;
    this.shortening = false;
    this.type = bytes[this.end]!;
    this.start = this.end + HEADER_BYTES;
    this.end = end;
    return true;
  }
}
