import { MOST_DEFLATED_BYTES } from '../kinds';

/** Up to 56 bits, above the 6 bits that hold their number. */
export type Bits = u64;

/** No byte takes 16 bits, and a block's codes take less than the rest. */
export const OUTPUT: usize = memory.data(2 * MOST_DEFLATED_BYTES + 1024, 16);

/** In bits. */
let written: u32 = 0;

export function bitsOf(value: u64, count: u32): Bits {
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
  store<u64>(at, load<u8>(at, OUTPUT) | ((bits >> 6) << (written & 7)), OUTPUT);
  written += u32(bits) & 63;
}

/** Fills the last byte with zeros, and returns the number of bytes. */
export function alignOutput(): u32 {
  put(bitsOf(0, -written & 7));
  return written >> 3;
}
