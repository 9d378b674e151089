import { LogDamaged } from '../../../formats/mysql/images.js';

/** Reads the fields of an event in turn, and never past its end. Numbers are little-endian. */
export class Cursor {
  constructor(
    readonly bytes: Buffer,
    public at = 0,
  ) {}

  get isAtEnd(): boolean {
    return this.at >= this.bytes.length;
  }

  /** Returns where the skipped bytes begin. */
  skip(count: number): number {
    if (!(count >= 0 && this.at + count <= this.bytes.length)) throw new LogDamaged('is cut short');
    return (this.at += count) - count;
  }

  take(count = this.bytes.length - this.at): Buffer {
    return this.bytes.subarray(this.skip(count), this.at);
  }

  text(count?: number): string {
    return this.take(count).toString();
  }

  /** Exact up to 2^53. */
  number(size: number): number {
    const start = this.skip(size);
    let value = 0;
    for (let at = start + size - 1; at >= start; at--) value = value * 256 + this.bytes[at]!;
    return value;
  }

  bigint(): bigint {
    return this.bytes.readBigUInt64LE(this.skip(8));
  }

  /** The protocol's integer of variable length. */
  packed(): number {
    const first = this.number(1);
    return first < 0xfc ? first : this.number(first === 0xfc ? 2 : first === 0xfd ? 3 : 8);
  }

  /** The integer of MySQL's newer events, whose lowest bits that are set count its further bytes. */
  serialized(): bigint {
    const first = this.number(1);
    const more = 31 - Math.clz32(~first & (first + 1));
    const rest = this.take(more).reduceRight((value, byte) => (value << 8n) | BigInt(byte), 0n);
    return more === 8 ? rest : ((rest << 8n) | BigInt(first)) >> BigInt(more + 1);
  }
}
