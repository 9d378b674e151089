import { codeOf, MINUS } from '../ascii.js';
import { doubleText, fixedText, shortestFloat } from './floats.js';
import { LogDamaged, packedBytes } from './images.js';
import type { CellWriter } from './line.js';

const [ZERO, POINT] = [codeOf('0'), codeOf('.')];
const GROUP_DIGITS = 9;
const SMALL = 2 ** 31;

export function integerWriter(isUnsigned: boolean): CellWriter {
  return (line, { bytes, view }, start, end) => {
    const size = Math.min(end - start, 4);
    const value = isUnsigned ? bytes.readUIntLE(start, size) : bytes.readIntLE(start, size);
    if (end - start === 8 && view.getInt32(start + 4, true) !== (value < 0 ? -1 : 0)) {
      line.text(String(isUnsigned ? view.getBigUint64(start, true) : view.getBigInt64(start, true)));
    } else if (value >= 0 && value < SMALL) {
      line.natural(value);
    } else {
      line.text(String(value));
    }
  };
}

export const writeBits: CellWriter = (line, { bytes }, start, end) =>
  line.text(String(BigInt(`0x${bytes.toString('hex', start, end)}`)));

/** MariaDB still has YEAR(2). */
export function yearWriter(native: string): CellWriter {
  const modulus = native.startsWith('year(2)') ? 100 : 10_000;
  return (line, { bytes }, start) => line.natural(bytes[start] === 0 ? 0 : (1900 + bytes[start]!) % modulus);
}

/** Gives what a load makes of the server's text, which has D places for a type (M, D). */
export function floatWriter(native: string): CellWriter {
  const places = /^(?!double.*zerofill)\w+\(\d+,(\d+)\)/.exec(native)?.[1];
  const print = places === undefined ? doubleText : (value: number) => fixedText(value, Number(places));
  // A load adds zero to drop the padding, which also turns -0 into 0.
  const zero = native.includes('zerofill') ? 0 : -0;
  return (line, { view }, start, end) => {
    const isSingle = end - start === 4;
    const value = zero + (isSingle ? view.getFloat32(start, true) : view.getFloat64(start, true));
    if (!Number.isFinite(value)) throw new LogDamaged('holds a number that is not finite');
    line.text(isSingle ? shortestFloat(places === undefined ? value : Number(print(value))) : print(value));
  };
}

/** The digits are in groups of nine, counted from the point. The first bit is set for a positive number, and a negative one is inverted. */
export function decimalWriter(precision: number, scale: number): CellWriter {
  const groupsOf = (digits: number): number[] => [
    ...Array.from({ length: Math.floor(digits / GROUP_DIGITS) }, () => GROUP_DIGITS),
    ...(digits % GROUP_DIGITS > 0 ? [digits % GROUP_DIGITS] : []),
  ];
  const whole = groupsOf(precision - scale).reverse();
  const groups = [...whole, ...groupsOf(scale)];
  const sizes = groups.map(packedBytes);
  return (line, { bytes }, start) => {
    const inversion = bytes[start]! & 0x80 ? 0 : 0xff;
    if (inversion) line.byte(MINUS);
    const first = line.length;
    for (let group = 0, at = start; group <= groups.length; group++) {
      if (group === whole.length) {
        if (line.length === first) line.byte(ZERO);
        if (scale > 0) line.byte(POINT);
      }
      if (group === groups.length) break;
      let value = 0;
      for (const end = at + sizes[group]!; at < end; at++) {
        value = value * 256 + (bytes[at]! ^ inversion ^ (at === start ? 0x80 : 0));
      }
      if (value >= 1e9) throw new LogDamaged('holds a decimal with too many digits');
      if (line.length > first) line.digits(value, groups[group]!);
      else if (value > 0) line.natural(value);
    }
  };
}
