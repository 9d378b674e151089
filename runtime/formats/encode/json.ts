import { QUOTE, SPACE } from '../ascii.js';
import { Kind } from '../workspace/assembly/base/kinds.js';
import { type Encoder, Literal, ofKind, type Output } from './output.js';

const ESCAPES = Array.from(
  { length: 128 },
  (_, code) => new Literal(JSON.stringify(String.fromCharCode(code)).slice(1, -1)),
);

// Some readers of NDJSON take U+2028 and U+2029 for line ends.
const SEPARATOR_LEAD = 0xe2;
const SEPARATORS = [new Literal('\\u2028'), new Literal('\\u2029')];

function separatorAt(bytes: Buffer, at: number): Literal | undefined {
  return bytes[at] === SEPARATOR_LEAD && bytes[at + 1] === 0x80 ? SEPARATORS[bytes[at + 2]! - 0xa8] : undefined;
}

/** Four bytes, with a letter in place of each that lies beyond `end`. */
function wordAt(view: DataView, at: number, end: number): number {
  const word = view.getInt32(at, true);
  if (end - at >= 4) return word;
  const beyond = -1 << ((end - at) * 8);
  return (word & ~beyond) | (0x61616161 & beyond);
}

/** Tests four bytes at once for a control character, a quote, a backslash or anything beyond ASCII. */
function isPlainWord(word: number): boolean {
  const borrows = (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101);
  return ((borrows | word) & 0x80808080) === 0;
}

/** Writes one byte of a string, or the three of a separator, and returns where the next is. */
function escapeAt(out: Output, bytes: Buffer, at: number): number {
  const escape = bytes[at]! < 128 ? ESCAPES[bytes[at]!] : separatorAt(bytes, at);
  if (escape === undefined) out.bytes[out.length++] = bytes[at]!;
  else out.literal(escape);
  return escape !== undefined && bytes[at] === SEPARATOR_LEAD ? at + 3 : at + 1;
}

/** UTF-8 text as a JSON string. */
export const encodeString: Encoder = ofKind(Kind.Text, (out, { bytes, view }, start, end) => {
  out.bytes[out.length++] = QUOTE;
  // A word may reach past the cell, though not past the input. What it writes too much is overwritten.
  const lastWord = Math.min(end - 1, bytes.length - 4);
  for (let at = start; at < end;) {
    const target = out.view;
    const shift = out.length - at;
    for (let word; at <= lastWord && isPlainWord((word = wordAt(view, at, end))); at += 4) {
      target.setInt32(at + shift, word, true);
    }
    out.length = Math.min(at, end) + shift;
    if (at < end) at = escapeAt(out, bytes, at);
  }
  out.bytes[out.length++] = QUOTE;
});

/** Copies valid JSON, replacing whatever could be taken for a line end. */
export const encodeJson: Encoder = ofKind(Kind.Json, (out, { bytes, view }, start, end) => {
  for (let at = start; at < end;) {
    const word = at + 4 <= end ? view.getInt32(at, true) : 0;
    if ((((word - 0x20202020) | word) & 0x80808080) === 0) {
      out.view.setInt32(out.length, word, true);
      out.length += 4;
      at += 4;
    } else if (bytes[at] === SEPARATOR_LEAD) at = escapeAt(out, bytes, at);
    else out.bytes[out.length++] = Math.max(bytes[at++]!, SPACE);
  }
});

/** `JSON.stringify`, with the escapes of `encodeString`. */
export function quote(text: string): string {
  return JSON.stringify(text).replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029');
}
