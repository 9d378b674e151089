import { Flaw } from '../../../formats/reading/records.js';
import type { Content } from './content.js';
import type { Cells } from './fitting.js';
import type { Taken } from './ledger.js';

/** Where a file that was taken before goes on. */
export interface Resumption {
  /** How many of its rows are staged. */
  from: number;
  /** The row at `from` as it was published. It may have been cut short, if the file was still being written. */
  doubtful?: Cells;
}

/** Undefined for a file that was written anew. */
export async function resumptionOf(content: Content, taken: Taken): Promise<Resumption | undefined> {
  const { bytes } = content;
  const isSame = taken.hash === (await bytes.hash());
  if (!isSame && taken.hash !== bytes.head?.hash) return undefined;
  // Earlier releases counted rules as rows, and may have taken a row for the header.
  const isCountedAlike = taken.at !== undefined;
  const from = taken.rows - (isCountedAlike ? 0 : content.rules.filter((above) => above < taken.rows).length);
  if (isSame || !taken.done || (isCountedAlike && bytes.head!.endsLine)) return { from };
  let count = 0;
  let doubtful: Cells | undefined;
  try {
    for await (const batch of content.batches({ part: bytes.readHead() }))
      [count, doubtful] = [count + batch.length, batch.at(-1)];
  } catch (error) {
    if (!(error instanceof Flaw)) throw error;
    // The whole file is sound, so its last row was cut where it makes no sense now.
    return from > 0 ? { from: from - 1, doubtful: [] } : { from };
  }
  return { from: Math.max(count - 1, 0), doubtful };
}
