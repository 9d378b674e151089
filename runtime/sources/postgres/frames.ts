const HEADER_BYTES = 5;

/** A cursor over the messages of PostgreSQL's wire protocol, however they are cut into chunks. It allocates nothing per message. */
export class Frames {
  /** The current message's type, and its body as `bytes[start, end)`. */
  type = 0;
  bytes: Buffer = Buffer.alloc(0);
  start = 0;
  end = 0;
  /** All bytes pushed so far. */
  received = 0;

  private queued: Buffer[] = [];
  private queuedBytes = 0;

  /** The current message with its header. */
  get whole(): Buffer {
    return this.bytes.subarray(this.start - HEADER_BYTES, this.end);
  }

  push(chunk: Buffer): void {
    this.queued.push(chunk);
    this.queuedBytes += chunk.length;
    this.received += chunk.length;
  }

  /** Moves to the next message, if all of it is here. */
  next(): boolean {
    if (!this.holds(HEADER_BYTES)) return false;
    const length = 1 + this.bytes.readInt32BE(this.end + 1);
    if (!this.holds(length)) return false;
    this.type = this.bytes[this.end]!;
    this.start = this.end + HEADER_BYTES;
    this.end += length;
    return true;
  }

  /** Chunks are joined only once they complete a message, so that a huge one is copied just once. */
  private holds(length: number): boolean {
    const left = this.bytes.length - this.end;
    if (left >= length) return true;
    if (left + this.queuedBytes < length) return false;
    const parts = left > 0 ? [this.bytes.subarray(this.end), ...this.queued] : this.queued;
    this.bytes = parts.length === 1 ? parts[0]! : Buffer.concat(parts);
    this.queued = [];
    this.queuedBytes = this.start = this.end = 0;
    return true;
  }
}
