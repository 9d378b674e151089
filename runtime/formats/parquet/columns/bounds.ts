import { Order } from '../../workspace/assembly/base/kinds.js';
import { inWorkspace } from '../../workspace/workspace.js';
import { type Bounds, bufferOf, type Physical } from './fields.js';

const LONGEST_BOUND = 64;
const LAST_ASCII = 0x7f;

const ORDERS: Partial<Record<Physical['type'], Order>> = {
  INT32: Order.Int32,
  INT64: Order.Int64,
  DOUBLE: Order.Double,
};

const orderOf = ({ type, isSigned }: Physical): Order => ORDERS[type] ?? (isSigned ? Order.SignedBytes : Order.Bytes);

/** The least and greatest of some PLAIN values, and how many were left aside as NaN. */
export function boundsOf(plain: Buffer, physical: Physical): { bounds?: Bounds; nans: number } {
  const { width } = physical;
  const valueAt = (start: number): Uint8Array =>
    new Uint8Array(plain.subarray(start, start + (width || plain.readUInt32LE(start - 4))));
  return inWorkspace({ text: [plain] }, ({ routines, results }) => {
    const nans = routines.findBounds(orderOf(physical), width, plain.length);
    const [min, max] = [results[0]!, results[1]!];
    return { bounds: min < 0 ? undefined : { min: valueAt(min), max: valueAt(max), isExact: true }, nans };
  });
}

export function joinBounds(a: Bounds | undefined, b: Bounds | undefined, physical: Physical): Bounds | undefined {
  if (!a || !b) return a ?? b;
  const isBefore = (x: Uint8Array, y: Uint8Array): number =>
    inWorkspace({ text: [x, y] }, ({ routines, bytes }) =>
      routines.isBefore(orderOf(physical), 0, x.length, x.length, bytes.length),
    );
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
