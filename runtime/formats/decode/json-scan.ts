import { BACKSLASH, CLOSE_BRACE, CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET, QUOTE, SPACE } from '../ascii.js';

// These functions scan JSON without building values. They end on any input, but do not validate it.

export function skipSpace(bytes: Buffer, from: number): number {
  let at = from;
  while (at < bytes.length && bytes[at]! <= SPACE) at++;
  return at;
}

export function endOfString(bytes: Buffer, start: number): number {
  let at = start + 1;
  while (at < bytes.length && bytes[at] !== QUOTE) at += bytes[at] === BACKSLASH ? 2 : 1;
  return at + 1;
}

export function endOfValue(bytes: Buffer, start: number): number {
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
