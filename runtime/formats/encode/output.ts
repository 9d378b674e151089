import type { Kind } from '../workspace/assembly/base/kinds.js';

/** From this length on, a call to copy bytes is quicker than a loop. */
const LONG_BYTES = 96;

/** Constant text, prepared for being written eight bytes at a time. No valid UTF-8 reads as a NaN, so no bit is lost. */
export class Literal {
  readonly length: number;
  readonly words: number[];

  constructor(text: string) {
    this.length = Buffer.byteLength(text);
    const padded = Buffer.allocUnsafe(Math.ceil(this.length / 8) * 8).fill(0);
    padded.write(text);
    this.words = [];
    for (let at = 0; at < padded.length; at += 8) this.words.push(padded.readDoubleLE(at));
  }
}

/** The same memory, to be read by the byte or by the word. */
export interface Input {
  readonly bytes: Buffer;
  readonly view: DataView;
}

export function inputOf(bytes: Buffer): Input {
  return { bytes, view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length) };
}

/** Writes the JSON for one cell. The caller has reserved `roomFor` its length. */
export interface Encoder {
  (out: Output, input: Input, start: number, end: number): void;
  /** Set if a routine writes the same for the usual values. */
  kind?: Kind;
}

export const ofKind = (kind: Kind, encode: Encoder): Encoder => Object.assign(encode, { kind });

/** The worst case is a control character, which becomes `\u0000`. */
export const roomFor = (cellBytes: number): number => cellBytes * 6 + 16;

/** A growing buffer that is written in place. */
export class Output {
  bytes: Buffer;
  length = 0;
  view: DataView;

  /** Takes its first buffer, or the size of that. */
  constructor(first: Buffer | number) {
    this.bytes = typeof first === 'number' ? Buffer.allocUnsafeSlow(first) : first;
    this.view = inputOf(this.bytes).view;
  }

  reserve(room: number): void {
    if (this.length + room > this.bytes.length) this.grow(room);
  }

  literal({ words, length }: Literal): void {
    this.reserve(length + 8);
    const { view, length: at } = this;
    for (let word = 0; word < words.length; word++) view.setFloat64(at + word * 8, words[word]!, true);
    this.length = at + length;
  }

  /** Copies bytes into room that the caller has reserved. The last word may overlap the one before. */
  copy({ bytes, view }: Input, start: number, end: number): void {
    const shift = this.length - start;
    if (end - start < 4) {
      for (let at = start; at < end; at++) this.bytes[at + shift] = bytes[at]!;
    } else {
      const target = this.view;
      for (let at = start; at < end - 4; at += 4) target.setInt32(at + shift, view.getInt32(at, true), true);
      target.setInt32(end - 4 + shift, view.getInt32(end - 4, true), true);
    }
    this.length = end + shift;
  }

  /** Appends the first bytes of an input. */
  append(input: Input, length: number): void {
    this.reserve(length);
    if (length < LONG_BYTES) this.copy(input, 0, length);
    else this.length += input.bytes.copy(this.bytes, this.length, 0, length);
  }

  text(text: string): void {
    this.reserve(text.length * 3);
    this.length += this.bytes.write(text, this.length);
  }

  /** Writes a safe integer that is not negative. Splitting it in two keeps the arithmetic within 32 bits. */
  integer(value: number): void {
    if (value < 1e15) return this.text(String(value));
    this.reserve(16);
    const { bytes, length: at } = this;
    let high = Math.floor(value / 1e8) | 0;
    let low = (value - high * 1e8) | 0;
    for (let digit = 7; digit >= 0; digit--, high = (high / 10) | 0, low = (low / 10) | 0) {
      bytes[at + digit] = 0x30 + (high % 10);
      bytes[at + digit + 8] = 0x30 + (low % 10);
    }
    this.length = at + 16;
  }

  private grow(room: number): void {
    const grown = Buffer.allocUnsafeSlow(this.bytes.length * 2 + room);
    this.bytes.copy(grown, 0, 0, this.length);
    this.bytes = grown;
    this.view = new DataView(grown.buffer);
  }
}
