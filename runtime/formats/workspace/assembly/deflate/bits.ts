import { MOST_DEFLATED_BYTES } from '../base/kinds';

/** Up to 26 bits, above the 6 bits that hold their number. */
export type Bits = u32;

/** No byte takes 16 bits, and a block's codes take less than the rest. */
export const OUTPUT: usize = memory.data(2 * MOST_DEFLATED_BYTES + 1024, 16);

/** In bits. */
let written: u32 = 0;

export function bitsOf(value: u32, count: u32): Bits {
  return (value << 6) | count;
}

export function joined(first: Bits, second: Bits): Bits {
  return first + ((second & ~63) << (first & 63)) + (second & 63);
}

export function startOutput(): void {
  written = 0;
  store<u8>(0, 0, OUTPUT);
}

export function put(bits: Bits): void {
  const at = written >> 3;
  store<u64>(at, load<u8>(at, OUTPUT) | (u64(bits >> 6) << (written & 7)), OUTPUT);
  written += bits & 63;
}

/** Puts the bits that a table has for each two-byte token, three at a time. No three may make more than 56. */
export function putEach(tokens: usize, size: u32, table: usize): void {
  let to = written >> 3;
  let count = written & 7;
  let pending: u64 = load<u8>(to, OUTPUT);
  for (let at = tokens; at < tokens + size; at += 6) {
    const three = load<u64>(at);
    const first = load<u32>(table + 4 * u32(u16(three)));
    const second = load<u32>(table + 4 * u32(u16(three >> 16)));
    const third = load<u32>(table + 4 * u32(u16(three >> 32)));
    // A shift heeds only the lowest six bits of its count.
    const bits = (first >> 6) | (u64(second >> 6) << first) | (u64(third >> 6) << (first + second));
    pending |= bits << count;
    count += (first + second + third) & 63;
    store<u64>(to, pending, OUTPUT);
    to += count >> 3;
    pending >>= count & ~7;
    count &= 7;
  }
  written = 8 * to + count;
}

/** Fills the last byte with zeros, and returns the number of bytes. */
export function alignOutput(): u32 {
  put(bitsOf(0, -written & 7));
  return written >> 3;
}
