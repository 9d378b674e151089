import { type Input, inputOf } from '../encode/output.js';
import { type Bounds, bufferOf, type Physical } from './fields.js';

const LONGEST_BOUND = 64;
const LAST_ASCII = 0x7f;

/** Whether the value at `a` comes before the one at `b`. */
type Order = (input: Input, a: number, aEnd: number, b: number, bEnd: number) => boolean;

const byBytes: Order = ({ bytes }, a, aEnd, b, bEnd) => {
  let shared = 0;
  const most = Math.min(aEnd - a, bEnd - b);
  while (shared < most && bytes[a + shared] === bytes[b + shared]) shared++;
  return shared < most ? bytes[a + shared]! < bytes[b + shared]! : aEnd - a < bEnd - b;
};

const bySignedBytes: Order = (input, a, aEnd, b, bEnd) => {
  const difference = input.view.getInt8(a) - input.view.getInt8(b);
  return difference === 0 ? byBytes(input, a, aEnd, b, bEnd) : difference < 0;
};

const ORDERS: Partial<Record<Physical['type'], Order>> = {
  INT32: ({ view }, a, _, b) => view.getInt32(a, true) < view.getInt32(b, true),
  INT64: ({ view }, a, _, b) =>
    (view.getInt32(a + 4, true) - view.getInt32(b + 4, true) || view.getUint32(a, true) - view.getUint32(b, true)) < 0,
  // The sign decides between the two zeros.
  DOUBLE: ({ view }, a, _, b) =>
    (view.getFloat64(a, true) - view.getFloat64(b, true) || view.getInt8(a + 7) - view.getInt8(b + 7)) < 0,
};

const orderOf = ({ type, isSigned }: Physical): Order => ORDERS[type] ?? (isSigned ? bySignedBytes : byBytes);

/** The least and greatest of some PLAIN values, and how many were left aside as NaN. */
export function boundsOf(input: Input, length: number, physical: Physical): { bounds?: Bounds; nans: number } {
  const { view, bytes } = input;
  const { width } = physical;
  const isBefore = orderOf(physical);
  const isFloat = physical.type === 'DOUBLE';
  let [min, minEnd, max, maxEnd, nans] = [-1, -1, -1, -1, 0];
  for (let end = 0; end < length;) {
    const start = width > 0 ? end : end + 4;
    end = start + (width || view.getUint32(end, true));
    if (isFloat && Number.isNaN(view.getFloat64(start, true))) {
      nans++;
      continue;
    }
    if (max < 0 || isBefore(input, max, maxEnd, start, end)) {
      max = start;
      maxEnd = end;
    }
    if (min < 0 || (max !== start && isBefore(input, start, end, min, minEnd))) {
      min = start;
      minEnd = end;
    }
  }
  const copy = (start: number, end: number): Uint8Array => new Uint8Array(bytes.subarray(start, end));
  return { bounds: min < 0 ? undefined : { min: copy(min, minEnd), max: copy(max, maxEnd), isExact: true }, nans };
}

export function joinBounds(a: Bounds | undefined, b: Bounds | undefined, physical: Physical): Bounds | undefined {
  if (!a || !b) return a ?? b;
  const isBefore = (x: Uint8Array, y: Uint8Array): boolean =>
    orderOf(physical)(inputOf(Buffer.concat([x, y])), 0, x.length, x.length, x.length + y.length);
  return {
    min: isBefore(b.min, a.min) ? b.min : a.min,
    max: isBefore(a.max, b.max) ? b.max : a.max,
    isExact: a.isExact && b.isExact,
  };
}

/** Cuts long bounds after an ASCII byte, so that text stays valid. Undefined if the greatest value has none to raise. */
export function shortened({ min, max }: Bounds): Bounds | undefined {
  const isExact = Math.max(min.length, max.length) <= LONGEST_BOUND;
  const start = (value: Uint8Array): Uint8Array =>
    value.slice(0, bufferOf(value.subarray(0, LONGEST_BOUND)).findLastIndex((byte) => byte < LAST_ASCII) + 1);
  const lower = min.length <= LONGEST_BOUND ? min : start(min);
  if (max.length <= LONGEST_BOUND) return { min: lower, max, isExact };
  const upper = start(max);
  if (upper.length === 0) return undefined;
  upper[upper.length - 1]!++;
  return { min: lower, max: upper, isExact };
}
