import { NEWLINE } from '../../../formats/ascii.js';
import { Output } from '../../../formats/encode/output.js';
import { Stalled } from '../../../model/errors.js';
import { MAX_RECORD_BYTES } from '../../../model/limits.js';

const BLOCK_BYTES = 500_000;
const BOM = Buffer.from('\uFEFF');

/**
 * Regroups an NDJSON document into blocks of whole lines, each ending in a newline. It keeps no chunk while it waits for
 * the next. `what` names the document in errors.
 */
export async function* blocksOf(chunks: AsyncIterable<Buffer>, what: string): AsyncGenerator<Buffer> {
  const waiting = new Output(0);
  let first = true;
  const cut = (end: number): Buffer => {
    const { bytes, length } = waiting;
    const start = first && bytes.subarray(0, BOM.length).equals(BOM) ? BOM.length : 0;
    const block = Buffer.from(bytes.subarray(start, end));
    waiting.length = bytes.copy(bytes, 0, end, length);
    first = false;
    return block;
  };
  for await (const chunk of chunks) {
    const before = waiting.length;
    waiting.reserve(chunk.length);
    waiting.length += chunk.copy(waiting.bytes, before);
    const end = waiting.length >= BLOCK_BYTES ? chunk.lastIndexOf(NEWLINE) + 1 : 0;
    if (end > 0) yield cut(before + end);
    if (waiting.length > MAX_RECORD_BYTES + BLOCK_BYTES) {
      throw new Stalled('RowTooLarge', `${what} has a line of more than ${MAX_RECORD_BYTES / 2 ** 20} MiB.`);
    }
  }
  if (waiting.length === 0) return;
  if (waiting.bytes[waiting.length - 1] !== NEWLINE) waiting.text('\n');
  yield cut(waiting.length);
}
