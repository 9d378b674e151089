import { release } from '../../../model/release.js';

const KEPT_BYTES = 256 << 10;

/** A buffer that is filled again and again. It grows as needed, and shrinks once it is mostly unused. */
export class Scratch {
  bytes = Buffer.alloc(0);
  length = 0;

  /** Makes room for `count` more bytes, and gives their offset. */
  extend(count: number): number {
    const at = this.length;
    if (at + count > this.bytes.length) this.moveTo(Math.max(at + count, 2 * this.bytes.length), 0);
    this.length += count;
    return at;
  }

  append(source: Buffer, start: number, end: number): void {
    const at = this.extend(end - start);
    source.copy(this.bytes, at, start, end);
  }

  /** Drops the first `count` bytes. */
  discard(count: number): void {
    if (this.bytes.length > Math.max(KEPT_BYTES, 16 * this.length)) this.moveTo(this.length, count);
    else this.bytes.copyWithin(0, count, this.length);
    this.length -= count;
  }

  /** Moves the bytes into a new buffer, which can be handed to another thread. */
  take(): Buffer {
    const taken = Buffer.allocUnsafeSlow(this.length);
    this.bytes.copy(taken);
    this.length = 0;
    return taken;
  }

  /** As `take` without the copy, so the bytes may not span their buffer. */
  handOver(): Buffer {
    const taken = this.bytes.subarray(0, this.length);
    this.bytes = Buffer.allocUnsafeSlow(this.length + KEPT_BYTES);
    this.length = 0;
    return taken;
  }

  /** Nothing may use its bytes afterwards. */
  free(): void {
    if (this.bytes.length > 0) release(this.bytes);
  }

  private moveTo(capacity: number, from: number): void {
    const moved = Buffer.allocUnsafeSlow(capacity);
    this.bytes.copy(moved, 0, from, this.length);
    this.free();
    this.bytes = moved;
  }
}
