import { QUOTE, SPACE } from '../ascii.js';
import { Literal, type Encoder } from './output.js';

const ESCAPES = Array.from(
  { length: 128 },
  (_, code) => new Literal(JSON.stringify(String.fromCharCode(code)).slice(1, -1)),
);

// Some readers of NDJSON take U+2028 and U+2029 for line ends.
const SEPARATOR_LEAD = 0xe2;
const SEPARATORS = [new Literal('\\u2028'), new Literal('\\u2029')];

const IS_PLAIN = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(byte < 128 ? ESCAPES[byte]!.length === 1 : byte !== SEPARATOR_LEAD),
);

function separatorAt(bytes: Buffer, at: number): Literal | undefined {
  return bytes[at] === SEPARATOR_LEAD && bytes[at + 1] === 0x80 ? SEPARATORS[bytes[at + 2]! - 0xa8] : undefined;
}

/** UTF-8 text as a JSON string. */
export const encodeString: Encoder = (out, bytes, start, end) => {
  const target = out.bytes;
  let to = out.length;
  target[to++] = QUOTE;
  for (let at = start; at < end; at++) {
    const byte = bytes[at]!;
    const escape = IS_PLAIN[byte] === 1 ? undefined : (ESCAPES[byte] ?? separatorAt(bytes, at));
    if (escape === undefined) {
      target[to++] = byte;
    } else {
      out.length = to;
      out.literal(escape);
      to = out.length;
      if (byte === SEPARATOR_LEAD) at += 2;
    }
  }
  target[to++] = QUOTE;
  out.length = to;
};

/** Valid JSON as it is, but for whatever could be taken for a line end. */
export const encodeJson: Encoder = (out, bytes, start, end) => {
  for (let at = start; at < end; at++) {
    const separator = separatorAt(bytes, at);
    if (separator === undefined) {
      out.bytes[out.length++] = Math.max(bytes[at]!, SPACE);
    } else {
      out.literal(separator);
      at += 2;
    }
  }
};

/** `JSON.stringify`, with the escapes of `encodeString`. */
export function quote(text: string): string {
  return JSON.stringify(text).replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029');
}
