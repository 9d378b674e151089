import type { Column } from '../../model/schema.js';
import { codeOf, QUOTE } from '../ascii.js';
import { encodeString } from '../encode/json.js';
import { type Encoder, Literal } from '../encode/output.js';
import { portableEncoder } from '../encode/portable.js';

const [TRUE, FALSE] = [new Literal('true'), new Literal('false')];
const [ZERO, ONE, POINT, UPPER_T] = [codeOf('0'), codeOf('1'), codeOf('.'), codeOf('T')];
const DATE_LENGTH = 'YYYY-MM-DD'.length;
const SECONDS_LENGTH = 'YYYY-MM-DD hh:mm:ss'.length;
const DAYS_IN_EVERY_YEAR = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

const twoDigits = (bytes: Buffer, at: number): number => (bytes[at]! - ZERO) * 10 + bytes[at + 1]! - ZERO;

function timestampEncoder(column: Column): Encoder {
  const ending = new Literal(column.type === 'instant' ? 'Z"' : '"');
  const encodeUnusual = portableEncoder(column);
  return (out, input, start, end) => {
    const { bytes } = input;
    const day = twoDigits(bytes, start + 8);
    const isUsual = day > 0 && day <= (DAYS_IN_EVERY_YEAR[twoDigits(bytes, start + 5)] ?? 0);
    if (!isUsual) return encodeUnusual(out, input, start, end);
    let last = end;
    while (last > start + SECONDS_LENGTH && (bytes[last - 1] === ZERO || bytes[last - 1] === POINT)) last--;
    out.bytes[out.length++] = QUOTE;
    const separator = out.length + DATE_LENGTH;
    out.copy(input, start, last);
    out.bytes[separator] = UPPER_T;
    out.literal(ending);
  };
}

/** For values as MySQL prints them. It gives what `portableEncoder` does, without making strings. */
export function mysqlEncoder(column: Column): Encoder {
  switch (column.type) {
    case 'boolean':
      return (out, { bytes }, start) => out.literal(bytes[start] === ONE ? TRUE : FALSE);
    case 'integer':
    case 'decimal':
    case 'float':
      return (out, input, start, end) => out.copy(input, start, end);
    case 'timestamp':
    case 'instant':
      return timestampEncoder(column);
    default:
      return encodeString;
  }
}
