import type { Column, ColumnType } from '../../model/schema.js';
import {
  BACKSLASH,
  CLOSE_BRACE,
  CLOSE_BRACKET,
  codeOf,
  COMMA,
  MINUS,
  NINE,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
  SPACE,
} from '../ascii.js';
import { Kind } from '../workspace/assembly/base/kinds.js';
import { encodeJson, encodeString } from './json.js';
import { type Encoder, Literal, ofKind, Output } from './output.js';
import { jsonNumber } from './portable.js';

const TRUE = new Literal('true');
const FALSE = new Literal('false');
const NULL = new Literal('null');
const [LOWER_T, UPPER_T] = [codeOf('t'), codeOf('T')];
const DATE_LENGTH = 'YYYY-MM-DD'.length;

const encodeBoolean: Encoder = (out, { bytes }, start) => out.literal(bytes[start] === LOWER_T ? TRUE : FALSE);

/** NaN and the infinities end in a letter, and become strings. */
const encodeNumber: Encoder = ofKind(Kind.Decimal, (out, input, start, end) => {
  if (input.bytes[end - 1]! <= NINE) out.copy(input, start, end);
  else encodeString(out, input, start, end);
});

/** The C locale shows two decimals whatever the currency: `-$12.34` is -1234 yen. */
function moneyEncoder(scale: number): Encoder {
  return (out, { bytes }, start, end) => {
    const digits = bytes.toString('latin1', start, end).replaceAll(/\D/g, '').padStart(scale, '0');
    const point = digits.length - scale;
    out.text(jsonNumber(`${bytes[start] === MINUS ? '-' : ''}${digits.slice(0, point)}.${digits.slice(point)}`)!);
  };
}

/** False for the infinities, years of five digits and years BC, which keep their text. */
function fitsIso(bytes: Buffer, start: number, end: number): boolean {
  return bytes[start + 4] === MINUS && bytes[start + DATE_LENGTH] === SPACE && bytes[end - 1]! <= NINE;
}

function timestampEncoder(offset: '+00' | '', zone: 'Z' | ''): Encoder {
  const ending = new Literal(`${zone}"`);
  return (out, input, start, end) => {
    if (!fitsIso(input.bytes, start, end)) return encodeString(out, input, start, end);
    out.bytes[out.length++] = QUOTE;
    const separator = out.length + DATE_LENGTH;
    out.copy(input, start, end - offset.length);
    out.bytes[separator] = UPPER_T;
    out.literal(ending);
  };
}

/** Three bytes make four of Base64, so slices of a multiple of six hex digits can be converted apart. */
const HEX_SLICE = 6 * 8192;

const encodeBytea: Encoder = (out, { bytes }, start, end) => {
  out.bytes[out.length++] = QUOTE;
  for (let at = start + '\\x'.length; at < end; at += HEX_SLICE) {
    out.text(Buffer.from(bytes.toString('latin1', at, Math.min(at + HEX_SLICE, end)), 'hex').toString('base64'));
  }
  out.bytes[out.length++] = QUOTE;
};

const SCALARS: Record<ColumnType, Encoder> = {
  boolean: ofKind(Kind.Boolean, encodeBoolean),
  integer: encodeNumber,
  decimal: encodeNumber,
  float: encodeNumber,
  text: encodeString,
  date: encodeString,
  timestamp: ofKind(Kind.Timestamp, timestampEncoder('', '')),
  instant: ofKind(Kind.Instant, timestampEncoder('+00', 'Z')),
  binary: encodeBytea,
  any: encodeJson,
};

/** Copies the quoted element that opens at `from` without its escapes, and returns where it ends. */
function unquote(element: Output, bytes: Buffer, from: number, end: number): number {
  element.length = 0;
  element.reserve(end - from);
  let at = from + 1;
  for (; at < end && bytes[at] !== QUOTE; at++) {
    element.bytes[element.length++] = bytes[bytes[at] === BACKSLASH ? ++at : at]!;
  }
  return at + 1;
}

function isNullElement(bytes: Buffer, start: number, end: number): boolean {
  return end - start === 4 && bytes.toString('latin1', start, end) === 'NULL';
}

function arrayEncoder(encodeElement: Encoder): Encoder {
  const element = new Output(64);
  return (out, input, start, end) => {
    const { bytes } = input;
    // Like PostgreSQL's own JSON, this drops unusual bounds: `[0:1]={a,b}`.
    let at = bytes[start] === OPEN_BRACKET ? bytes.indexOf(OPEN_BRACE, start) : start;
    if (bytes[at] !== OPEN_BRACE) return encodeString(out, input, start, end);
    while (at < end) {
      const byte = bytes[at];
      if (byte === OPEN_BRACE || byte === CLOSE_BRACE || byte === COMMA) {
        out.bytes[out.length++] = byte === COMMA ? COMMA : byte === OPEN_BRACE ? OPEN_BRACKET : CLOSE_BRACKET;
        at++;
      } else if (byte === QUOTE) {
        at = unquote(element, bytes, at, end);
        encodeElement(out, element, 0, element.length);
      } else {
        const from = at;
        while (at < end && bytes[at] !== COMMA && bytes[at] !== CLOSE_BRACE) at++;
        if (isNullElement(bytes, from, at)) out.literal(NULL);
        else encodeElement(out, input, from, at);
      }
    }
  };
}

/** For values in PostgreSQL's text form, which COPY, pgoutput and queries share. */
export function postgresEncoder({ type, array, native, scale = 2 }: Column): Encoder {
  const scalar = native?.type === 'money' || native?.type === 'money[]' ? moneyEncoder(scale) : SCALARS[type];
  return array ? arrayEncoder(scalar) : scalar;
}
