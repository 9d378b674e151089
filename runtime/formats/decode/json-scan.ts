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
  while (bytes[at]! > COMMA && bytes[at] !== CLOSE_BRACE) at++;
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
    const { input } = cells;
    const { bytes } = input;
    // Sluice's own records, and most others, have their properties in order and no spaces.
    let at = from;
    for (let cell = 0; cell < this.labels.length && this.labels[cell]!.isAt(input, at + 1); cell++) {
      const start = at + 1 + this.labels[cell]!.length;
      if (bytes[start]! <= SPACE) break;
      const end = bytes[start] === QUOTE ? endOfLongString(input, start) : endOfWord(bytes, start);
      if (bytes[end] !== COMMA && bytes[end] !== CLOSE_BRACE) break;
      cells.set(cell, bytes[start] === LOWER_N ? NULL_CELL : start, end);
      if (bytes[end] === CLOSE_BRACE) return end + 1;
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
      const follows = this.labels[expected]?.isAt(input, nameStart);
      const name = follows ? '' : unquote(bytes.toString('utf8', nameStart, nameEnd));
      const cell = follows ? expected : this.cellOf.get(name);
      if (cell === undefined) return this.onUnknown?.(name);
      cells.set(cell, bytes[start] === LOWER_N ? NULL_CELL : start, end);
      expected = cell + 1;
    });
  }
}

/** Constant text, prepared for being compared four bytes at a time. The last word may overlap the one before. */
class Label {
  readonly length: number;
  private readonly words: Int32Array;

  constructor(text: string) {
    const bytes = Buffer.from(text);
    this.length = bytes.length;
    this.words = new Int32Array(bytes.length < 4 ? 0 : Math.ceil(bytes.length / 4)).map((_, word) =>
      bytes.readInt32LE(Math.min(4 * word, bytes.length - 4)),
    );
  }

  isAt({ bytes, view }: Input, start: number): boolean {
    const { words, length } = this;
    const last = words.length - 1;
    if (last < 0 || start + length > bytes.length) return false;
    for (let word = 0; word < last; word++) if (view.getInt32(start + 4 * word, true) !== words[word]) return false;
    return view.getInt32(start + length - 4, true) === words[last];
  }
}

/** As `endOfString`, four bytes at a time up to the first quote or backslash. */
function endOfLongString({ bytes, view }: Input, start: number): number {
  for (let at = start + 1, lastWord = bytes.length - 4; at <= lastWord; at += 4) {
    const word = view.getInt32(at, true);
    const quotes = word ^ 0x22222222;
    const backslashes = word ^ 0x5c5c5c5c;
    const found = (((quotes - 0x01010101) & ~quotes) | ((backslashes - 0x01010101) & ~backslashes)) & 0x80808080;
    if (found !== 0) return endOfString(bytes, at - 1 + ((31 - Math.clz32(found & -found)) >> 3));
  }
  return endOfString(bytes, start);
}
