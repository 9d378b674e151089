import { endBlock, startBlock } from './block';
import { findMatches } from './matches';
import { endTextAt } from './text';

export { OUTPUT } from './bits';
export { MOST_BYTES, TEXT } from './text';

/** Deflates the first `length` bytes at `TEXT` to `OUTPUT`, and returns how many that makes. */
export function deflate(length: u32): u32 {
  endTextAt(length);
  startBlock();
  findMatches(length);
  return endBlock(length);
}
