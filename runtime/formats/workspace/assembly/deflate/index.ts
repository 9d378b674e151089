import { endTextWith, NEWLINE } from '../base/text';
import { writeBlock } from './block';
import { findMatches } from './matches';

export { OUTPUT as DEFLATED } from './bits';

/** Deflates the text to `DEFLATED`, and returns how many bytes that makes. */
export function deflate(size: u32): u32 {
  endTextWith(NEWLINE, size);
  return writeBlock(findMatches(size));
}
