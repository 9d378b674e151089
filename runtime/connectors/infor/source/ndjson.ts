import { isUtf8 } from 'node:buffer';
import { isBlank, tallyOf } from '../../../formats/decode/json-lines.js';
import { Stalled } from '../../../model/errors.js';
import { linesOf } from '../../../model/payload.js';
import type { Column } from '../../../model/schema.js';

/** Whole lines of NDJSON. */
export interface Lines {
  bytes: Buffer;
  /** The columns that a header names. */
  columns?: Column[];
}

/** Lines that have been checked. */
export interface Block extends Lines {
  /** How many are not blank. */
  count: number;
}

export function unreadable(id: string, cause: string): Stalled {
  return new Stalled(
    'UnreadableObject',
    `The data object ${id} ${cause}. Mark it as corrupt in the Data Lake, or leave it out with filter: dl_id ne '${id}'.`,
  );
}

export async function* ndjsonLines(blocks: AsyncIterable<Buffer>): AsyncGenerator<Lines> {
  for await (const bytes of blocks) yield { bytes };
}

/**
 * Throws for a line that is no JSON object, or has no valid variation in `property`. Checking it here lets the error
 * name its data object, and holds up no other table.
 */
export async function* checked(all: AsyncIterable<Lines>, id: string, property?: string): AsyncGenerator<Block> {
  let [number, records] = [0, 0];
  for await (const lines of all) {
    if (!isUtf8(lines.bytes)) throw unreadable(id, 'is not UTF-8');
    const tally = tallyOf(lines.bytes, property);
    number += tally.lines;
    records += tally.records;
    if (tally.flaw === 'NoObject') throw unreadable(id, `is not newline-delimited JSON: line ${number} is no object`);
    if (tally.flaw)
      throw unreadable(id, `has no 64-bit integer or datetime for the variation ${property} in record ${records}`);
    yield { ...lines, count: tally.records };
  }
}

export function withoutFirst(records: number, block: Block): Block {
  if (records <= 0) return block;
  const rest = [...linesOf(block.bytes)].filter((line) => !isBlank(line)).slice(records);
  return { ...block, bytes: Buffer.concat(rest), count: rest.length };
}
