import { RESULTS, setInteger } from './base/columns';
import { Order } from './base/kinds';
import { byteAt, commonLength, TEXT, wordAt } from './base/text';

const SIGN_BIT: u32 = 0x80;

/**
 * Looks through a text of PLAIN values, and returns how many are NaN. `RESULTS` gets where the least and the greatest
 * of the others begin, or -1 if there is none. Values of no fixed `width` follow their lengths.
 */
export function findBounds(order: Order, width: u32, size: u32): u32 {
  let least = -1;
  let leastEnd: u32 = 0;
  let greatest = -1;
  let greatestEnd: u32 = 0;
  let nans: u32 = 0;
  for (let end: u32 = 0; end < size;) {
    const start = width > 0 ? end : end + 4;
    end = start + (width > 0 ? width : load<u32>(end, TEXT));
    if (order === Order.Double && isNaN(load<f64>(start, TEXT))) {
      nans++;
      continue;
    }
    if (greatest < 0 || inline.always(isBefore(order, greatest, greatestEnd, start, end))) {
      greatest = start;
      greatestEnd = end;
      if (least >= 0) continue;
    }
    if (least < 0 || inline.always(isBefore(order, start, end, least, leastEnd))) {
      least = start;
      leastEnd = end;
    }
  }
  setInteger(RESULTS, 0, least);
  setInteger(RESULTS, 1, greatest);
  return nans;
}

export function isBefore(order: Order, one: u32, oneEnd: u32, other: u32, otherEnd: u32): bool {
  if (order === Order.Int64) return i64(wordAt(one)) < i64(wordAt(other));
  if (order === Order.Int32) return i32(wordAt(one)) < i32(wordAt(other));
  if (order === Order.Double) return rankOfDouble(wordAt(one)) < rankOfDouble(wordAt(other));
  const most = min(oneEnd - one, otherEnd - other);
  const shared = commonLength(one, other, most);
  if (shared === most) return oneEnd - one < otherEnd - other;
  const sign = order === Order.SignedBytes && shared === 0 ? SIGN_BIT : 0;
  return (byteAt(one + shared) ^ sign) < (byteAt(other + shared) ^ sign);
}

/** Sorts as the doubles do, with the negative zero before the positive one. */
function rankOfDouble(bits: i64): i64 {
  return bits < 0 ? bits ^ i64.MAX_VALUE : bits;
}
