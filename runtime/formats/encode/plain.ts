import type { Column } from '../../model/schema.js';
import { codeOf, MINUS, NINE, QUOTE, SPACE } from '../ascii.js';
import { type Encoder, Literal } from './output.js';

const [ZERO, POINT, UPPER_T] = [codeOf('0'), codeOf('.'), codeOf('T')];
/** The least and the greatest byte in each place of a time that is on every calendar. */
const EARLIEST = Buffer.from('0000-00-00 00:00:00');
const LATEST = Buffer.from('9999-19-39T29:59:59');
const DAYS = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

function endOfDigits(bytes: Buffer, from: number, end: number): number {
  let at = from;
  while (at < end && bytes[at]! >= ZERO && bytes[at]! <= NINE) at++;
  return at;
}

function isJsonNumber(bytes: Buffer, start: number, end: number, mayHaveFraction: boolean): boolean {
  const first = bytes[start] === MINUS ? start + 1 : start;
  const point = endOfDigits(bytes, first, end);
  if (point === first || (bytes[first] === ZERO && point > first + 1)) return false;
  if (point === end) return true;
  return mayHaveFraction && bytes[point] === POINT && point + 1 < end && endOfDigits(bytes, point + 1, end) === end;
}

const twoDigitsAt = (bytes: Buffer, at: number): number => (bytes[at]! - ZERO) * 10 + bytes[at + 1]! - ZERO;

function isMoment(bytes: Buffer, start: number): boolean {
  for (let at = 0; at < EARLIEST.length; at++)
    if (bytes[start + at]! < EARLIEST[at]! || bytes[start + at]! > LATEST[at]!) return false;
  const [separator, day] = [bytes[start + 10], twoDigitsAt(bytes, start + 8)];
  const isDay = day >= 1 && day <= (DAYS[twoDigitsAt(bytes, start + 5)] ?? 0);
  return isDay && (separator === SPACE || separator === UPPER_T) && twoDigitsAt(bytes, start + 11) < 24;
}

function isText(bytes: Buffer, start: number, end: number, text: string): boolean {
  if (end - start !== text.length) return false;
  for (let at = 0; at < text.length; at++) if (bytes[start + at] !== text.charCodeAt(at)) return false;
  return true;
}

function copyingMoments(zones: string[], ending: Literal, otherwise: Encoder): Encoder {
  return (out, input, start, end) => {
    const { bytes } = input;
    const seconds = start + EARLIEST.length;
    const zone = bytes[seconds] === POINT ? endOfDigits(bytes, seconds + 1, end) : seconds;
    const isPlain = zone <= end && zone !== seconds + 1 && zones.some((text) => isText(bytes, zone, end, text));
    if (!isPlain || !isMoment(bytes, start)) return otherwise(out, input, start, end);
    let last = zone;
    while (last > seconds && (bytes[last - 1] === ZERO || bytes[last - 1] === POINT)) last--;
    out.bytes[out.length++] = QUOTE;
    const separator = out.length + 10;
    out.copy(input, start, last);
    out.bytes[separator] = UPPER_T;
    out.literal(ending);
  };
}

/** Gives what the column's portable encoder gives, but copies the usual values without making strings of them. */
export function copyingPlain({ type, array }: Column, portable: Encoder): Encoder {
  const copying =
    (isPlain: (bytes: Buffer, start: number, end: number) => boolean): Encoder =>
    (out, input, start, end) =>
      isPlain(input.bytes, start, end) ? out.copy(input, start, end) : portable(out, input, start, end);
  if (array) return portable;
  if (type === 'timestamp') return copyingMoments([''], new Literal('"'), portable);
  if (type === 'instant') return copyingMoments(['', 'Z', '+00', '+00:00'], new Literal('Z"'), portable);
  if (type === 'boolean')
    return copying((bytes, start, end) => isText(bytes, start, end, 'true') || isText(bytes, start, end, 'false'));
  if (type !== 'integer' && type !== 'decimal' && type !== 'float') return portable;
  return copying((bytes, start, end) => isJsonNumber(bytes, start, end, type !== 'integer'));
}
