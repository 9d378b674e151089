import { isUtf8 } from 'node:buffer';
import { Stalled } from '../../errors.js';
import { blocksOf } from '../../infor/lines.js';
import { linesOf } from '../../payload.js';
import type { Column } from '../../schema.js';
import { isBlank, isObject } from '../../transform/decode/json.js';

export interface Block {
  /** A JSON object and a newline each. */
  lines: Buffer[];
  /** The columns that a header names. */
  columns?: Column[];
}

export function unreadable(id: string, cause: string): Stalled {
  return new Stalled(
    'UnreadableObject',
    `The data object ${id} ${cause}. Mark it as corrupt in the Data Lake, or leave it out with filter: dl_id ne '${id}'.`,
  );
}

/** Lines are checked here, where a bad one can be named and holds up no other table. */
export async function* ndjsonBlocks(chunks: AsyncIterable<Buffer>, id: string): AsyncGenerator<Block> {
  let number = 0;
  for await (const block of blocksOf(chunks, `The data object ${id}`)) {
    if (!isUtf8(block)) throw unreadable(id, 'is not UTF-8');
    const lines: Buffer[] = [];
    for (const line of linesOf(block)) {
      number++;
      if (isBlank(line)) continue;
      if (!isObject(line)) throw unreadable(id, `is not newline-delimited JSON: line ${number} is no object`);
      lines.push(line);
    }
    yield { lines };
  }
}
