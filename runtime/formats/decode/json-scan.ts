import { BACKSLASH, CLOSE_BRACE, CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET, QUOTE, SPACE } from '../ascii.js';
import type { Input } from '../encode/output.js';
import { type Cells, NULL_CELL } from './cells.js';

const LOWER_N = 0x6e;

// These functions scan JSON without building values. They end on any input, but do not validate it.

export function skipSpace(bytes: Buffer, from: number): number {
  let at = from;
  while (at < bytes.length && bytes[at]! <= SPACE) at++;
  return at;
}

function endOfString(bytes: Buffer, start: number): number {
  let at = start + 1;
  while (at < bytes.length && bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1;
  return at + 1;
}

function endOfValue(bytes: Buffer, start: number): number {
  let at = start;
  for (let depth = 0; at < bytes.length;) {
    const byte = bytes[at]!;
    const closes = byte === CLOSE_BRACE || byte === CLOSE_BRACKET;
    if (depth === 0 && (byte === COMMA || closes || byte <= SPACE)) break;
    if (byte === OPEN_BRACE || byte === OPEN_BRACKET) depth++;
    else if (closes) depth--;
    at = byte === QUOTE ? endOfString(bytes, at) : at + 1;
  }
  return at;
}

/** As `endOfValue`, but quicker for a number or a literal. It may stop short, at the plus of an exponent. */
function endOfWord(bytes: Buffer, start: number): number {
  if (bytes[start] === OPEN_BRACE || bytes[start] === OPEN_BRACKET) return endOfValue(bytes, start);
  let at = start;
  for (let byte = bytes[at]!; byte > COMMA && byte !== CLOSE_BRACE;) byte = bytes[++at]!;
  return at;
}

export const unquote = (json: string): string =>
  json.includes('\\') ? (JSON.parse(json) as string) : json.slice(1, -1);

/** The text of a JSON string. Any other value is its own text. */
export const textOf = (json: string): string => (json.startsWith('"') ? unquote(json) : json);

/** Calls `visit` for each property of the object at `from`, with its quoted name and its value. Returns where it ends. */
export function eachProperty(
  bytes: Buffer,
  from: number,
  visit: (nameStart: number, nameEnd: number, start: number, end: number) => void,
): number {
  let at = skipSpace(bytes, from + 1);
  while (bytes[at] === QUOTE) {
    const nameEnd = endOfString(bytes, at);
    const start = skipSpace(bytes, skipSpace(bytes, nameEnd) + ':'.length);
    const end = endOfValue(bytes, start);
    visit(at, nameEnd, start, end);
    at = skipSpace(bytes, end);
    if (bytes[at] === COMMA) at = skipSpace(bytes, at + 1);
  }
  return at + 1;
}

/** Reads the named properties of objects into cells. */
export class ObjectReader {
  private readonly cellOf: Map<string, number>;
  /** `"name":` */
  private readonly labels: Label[];

  constructor(
    names: string[],
    private readonly onUnknown?: (name: string) => void,
  ) {
    this.cellOf = new Map(names.map((name, cell) => [name, cell]));
    this.labels = names.map((name) => new Label(`${JSON.stringify(name)}:`));
  }

  /** Sets the cells that the object at `from` has properties for, and returns where it ends. */
  read(cells: Cells, from: number): number {
    const { input, starts, ends } = cells;
    const { bytes, view } = input;
    const { labels } = this;
    const size = bytes.length;
    // Sluice's own records, and most others, have their properties in order and no spaces.
    let at = from;
    for (let cell = 0; cell < labels.length; cell++) {
      const label = labels[cell]!;
      const start = at + 1 + label.length;
      if (start >= size || !label.isAt(view, at + 1)) break;
      const first = bytes[start]!;
      if (first <= SPACE) break;
      const end = first === QUOTE ? endOfLongString(input, start) : endOfWord(bytes, start);
      const next = bytes[end];
      if (next !== COMMA && next !== CLOSE_BRACE) break;
      starts[cell] = first === LOWER_N ? NULL_CELL : start;
      ends[cell] = end;
      if (next === CLOSE_BRACE) return end + 1;
      at = end;
    }
    return this.readInAnyOrder(cells, at);
  }

  /** Reads the remaining properties. `from` is the brace or comma before the first of them. */
  private readInAnyOrder(cells: Cells, from: number): number {
    const { input } = cells;
    const { bytes } = input;
    let expected = 0;
    return eachProperty(bytes, from, (nameStart, nameEnd, start, end) => {
      // A property mostly follows the one before it, which spares making a string of its name.
      const label = this.labels[expected];
      const follows = label && nameStart + label.length <= bytes.length && label.isAt(input.view, nameStart);
      const name = follows ? '' : unquote(bytes.toString('utf8', nameStart, nameEnd));
      const cell = follows ? expected : this.cellOf.get(name);
      if (cell === undefined) return this.onUnknown?.(name);
      cells.set(cell, bytes[start] === LOWER_N ? NULL_CELL : start, end);
      expected = cell + 1;
    });
  }
}

/** Constant text, prepared for being compared eight bytes at a time, or four if it is short. The words may overlap. */
class Label {
  readonly length: number;
  /** No UTF-8 reads as a NaN, and no JSON as a zero, so equal numbers are equal bytes. */
  private readonly head: number = NaN;
  private readonly tail: number = NaN;
  private readonly middle: number[] = [];

  constructor(text: string) {
    const bytes = Buffer.from(text);
    const { length } = bytes;
    this.length = length;
    if (length >= 8) [this.head, this.tail] = [bytes.readDoubleLE(0), bytes.readDoubleLE(length - 8)];
    else if (length >= 4) [this.head, this.tail] = [bytes.readInt32LE(0), bytes.readInt32LE(length - 4)];
    for (let at = 8; at < length - 8; at += 8) this.middle.push(bytes.readDoubleLE(at));
  }

  /** The caller has made sure that so many bytes follow. */
  isAt(view: DataView, start: number): boolean {
    const { length, head, tail } = this;
    if (length < 8)
      return length >= 4 && view.getInt32(start, true) === head && view.getInt32(start + length - 4, true) === tail;
    for (let at = 8; at < length - 8; at += 8)
      if (view.getFloat64(start + at, true) !== this.middle[(at >> 3) - 1]) return false;
    return view.getFloat64(start, true) === head && view.getFloat64(start + length - 8, true) === tail;
  }
}

/** As `endOfString`, four bytes at a time up to the first quote or backslash. */
function endOfLongString({ bytes, view }: Input, start: number): number {
  for (let at = start + 1, lastWord = bytes.length - 4; at <= lastWord; at += 4) {
    const word = view.getInt32(at, true);
    const quotes = word ^ 0x22222222;
    const backslashes = word ^ 0x5c5c5c5c;
    const found = (((quotes - 0x01010101) & ~quotes) | ((backslashes - 0x01010101) & ~backslashes)) & 0x80808080;
    if (found === 0) continue;
    const first = at + ((31 - Math.clz32(found & -found)) >> 3);
    return bytes[first] === QUOTE ? first + 1 : endOfString(bytes, first - 1);
  }
  return endOfString(bytes, start);
}
