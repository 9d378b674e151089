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
  if (taken.hash === (await bytes.hash())) return { from: taken.rows };
  if (taken.hash !== bytes.head?.hash) return undefined;
  // An earlier release may have counted other lines as rows, so then they are counted again.
  if (!taken.done || (bytes.head.endsLine && taken.at !== undefined)) return { from: taken.rows };
  let count = 0;
  let doubtful: Cells | undefined;
  try {
    for await (const batch of content.batches(bytes.readHead()))
      [count, doubtful] = [count + batch.length, batch.at(-1)];
  } catch (error) {
    if (!(error instanceof Flaw)) throw error;
    // The whole file is sound, so its last row was cut where it makes no sense now.
    return { from: Math.max(taken.rows - 1, 0), doubtful: taken.rows > 0 ? [] : undefined };
  }
  return { from: Math.max(count - 1, 0), doubtful };
}
